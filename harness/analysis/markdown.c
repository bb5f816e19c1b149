#include "analysis/markdown.h"

#include "analysis/figures.h"
#include "store/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PADDING = 64 }; /* one long cell does not widen all the others */

/* An underscore within a word is not markup, and names are full of them. */
static bool is_markup(const char *text, size_t i)
{
    if (text[i] == '_')
        return i == 0 || !isalnum((unsigned char)text[i - 1]) || !isalnum((unsigned char)text[i + 1]);
    const bool in_address = strncmp(text + i, "://", 3) == 0 || (i >= 3 && strncmp(text + i - 3, "www.", 4) == 0);
    return in_address || strchr("\\`*[<|&~$#", text[i]) != NULL;
}

/* GitHub finds @name and #1 after it has undone the backslashes, but not across a comment. A step, as in y@12, is
 * neither a mention nor an address. */
static bool is_reference(const char *text, size_t i)
{
    const char *after = text + i + 1;
    if (text[i] != '@')
        return text[i] == '#' && isdigit((unsigned char)*after);
    const char end = after[strspn(after, "0123456789")];
    const bool is_step = i > 0 && isalnum((unsigned char)text[i - 1]) && strchr(" ,:)", end);
    return isalnum((unsigned char)*after) && !is_step;
}

char *ug_markdown_escape(const char *text)
{
    static const char comment[] = "<!---->";
    char *clean = ug_text_printable(text);
    char *escaped = ug_alloc(strlen(clean) + 1, 1 + sizeof comment), *to = escaped;
    for (size_t i = 0; clean[i]; i++) {
        if (is_markup(clean, i))
            *to++ = '\\';
        if (clean[i] == '\n' && clean[i + 1])
            *to++ = ';';
        *to++ = clean[i] == '\n' || clean[i] == '\t' ? ' ' : clean[i];
        if (is_reference(clean, i))
            to = stpcpy(to, comment);
    }
    free(clean);
    return escaped;
}

static void print_and_free(FILE *out, char *text)
{
    fputs(text, out);
    free(text);
}

void ug_markdown_text(FILE *out, const char *text)
{
    print_and_free(out, ug_markdown_escape(text));
}

char *ug_markdown_fence(const char *lines)
{
    size_t length = 3;
    for (const char *run = strchr(lines, '`'); run; run = strchr(run + strspn(run, "`"), '`'))
        length = UG_MAX(length, strspn(run, "`") + 1);
    char *fence = memset(ug_alloc(length + 1, 1), '`', length);
    char *block = ug_format("%s\n%s%s\n", fence, lines, fence);
    free(fence);
    return block;
}

void ug_markdown_block(FILE *out, const char *lines)
{
    print_and_free(out, ug_markdown_fence(lines));
}

static bool is_bold(const ug_sheet_cell *cell)
{
    return (cell->tone == UG_STRONG || cell->tone == UG_BAD) && *cell->text;
}

/* The title, a place for the rule, and the cells. Figures line up raw too, whether or not stars follow them. */
static ug_names mark_up(const ug_sheet_column *column)
{
    bool any_bold = false;
    for (int64_t i = 0; i < column->num_cells; i++)
        any_bold |= is_bold(&column->cells[i]);
    ug_names texts = {0};
    *UG_PUSH(texts.items, texts.count) = ug_markdown_escape(column->title);
    ug_names_add(&texts, "--");
    for (int64_t i = 0; i < column->num_cells; i++) {
        char *text = ug_markdown_escape(column->cells[i].text);
        const char *stars = is_bold(&column->cells[i]) ? "**" : "";
        const char *after = any_bold && !*stars && column->align == UG_RIGHT ? "  " : stars;
        *UG_PUSH(texts.items, texts.count) = ug_format("%s%s%s", stars, text, after);
        free(text);
    }
    return texts;
}

static void add_to_lines(ug_names *lines, const ug_sheet_column *column)
{
    ug_names texts = mark_up(column);
    int width = 0;
    for (int64_t i = 0; i < texts.count; i++)
        width = UG_MAX(width, (int)UG_MIN(ug_count_characters(texts.items[i]), MOST_PADDING));
    char rule[MOST_PADDING + 1] = "";
    memset(rule, '-', (size_t)width);
    rule[UG_MAX(width, 1) - 1] = column->align == UG_RIGHT ? ':' : '-';
    for (int64_t i = 0; i < lines->count; i++) {
        const char *text = i == 1 ? rule : texts.items[i];
        const int padding = (int)UG_MAX(width - ug_count_characters(text), 0);
        const int before = column->align == UG_RIGHT ? padding : 0;
        ug_append(&lines->items[i], "", " %*s%s%*s |", before, "", text, padding - before, "");
    }
    ug_names_free(&texts);
}

ug_names ug_sheet_lines(ug_sheet *sheet)
{
    ug_sheet_drop_empty_columns(sheet);
    const int64_t rows = ug_sheet_rows(sheet);
    ug_names lines = {0};
    while (rows > 0 && lines.count < 2 + rows)
        ug_names_add(&lines, "|");
    for (int64_t c = 0; c < sheet->num_columns; c++)
        add_to_lines(&lines, &sheet->columns[c]);
    for (int64_t i = 0; i < lines.count; i++)
        ug_append(&lines.items[i], "", "\n");
    ug_sheet_free(sheet);
    return lines;
}

void ug_sheet_finish(ug_sheet *sheet, FILE *out)
{
    ug_names lines = ug_sheet_lines(sheet);
    for (int64_t i = 0; i < lines.count; i++)
        fputs(lines.items[i], out);
    ug_names_free(&lines);
}
