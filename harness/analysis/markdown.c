#include "analysis/markdown.h"

#include "store/text.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* An underscore within a word is not markup, and names are full of them. */
static bool is_markup(const char *text, size_t i)
{
    if (text[i] == '_')
        return i == 0 || !isalnum((unsigned char)text[i - 1]) || !isalnum((unsigned char)text[i + 1]);
    return strchr("\\`*[<|&~$#", text[i]) != NULL;
}

static char *escape(const char *raw)
{
    char *text = ug_text_printable(raw);
    char *escaped = ug_alloc(strlen(text) + 1, 2), *to = escaped;
    for (size_t i = 0; text[i]; i++) {
        if (is_markup(text, i))
            *to++ = '\\';
        if (text[i] == '\n' && text[i + 1])
            *to++ = ';';
        *to++ = text[i] == '\n' || text[i] == '\t' ? ' ' : text[i];
    }
    free(text);
    return escaped;
}

void ug_markdown_text(FILE *out, const char *text)
{
    char *escaped = escape(text);
    fputs(escaped, out);
    free(escaped);
}

static void repeat(FILE *out, char c, size_t times)
{
    while (times--)
        fputc(c, out);
}

void ug_markdown_block(FILE *out, const char *lines)
{
    size_t fence = 3;
    for (const char *run = strchr(lines, '`'); run; run = strchr(run + strspn(run, "`"), '`'))
        fence = UG_MAX(fence, strspn(run, "`") + 1);
    repeat(out, '`', fence);
    fprintf(out, "\n%s", lines);
    repeat(out, '`', fence);
    fputc('\n', out);
}

void ug_sheet_add(ug_sheet *sheet, const char *title, ug_align align, const char *text)
{
    char *escaped_title = escape(title);
    int64_t c = 0;
    while (c < sheet->num_columns && strcmp(sheet->columns[c].title, escaped_title) != 0)
        c++;
    if (c == sheet->num_columns)
        *UG_PUSH(sheet->columns, sheet->num_columns) = (ug_sheet_column){ug_copy(escaped_title), align};
    free(escaped_title);
    ug_names *cells = &sheet->columns[c].cells;
    *UG_PUSH(cells->items, cells->count) = escape(text);
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += ((unsigned char)*text & 0xC0) != 0x80;
    return count;
}

/* 0 for a column with nothing in it. */
static size_t column_width(const ug_sheet_column *column)
{
    const size_t least = 2; /* for the rule's colon and a dash */
    size_t width = 0;
    for (int64_t i = 0; i < column->cells.count; i++)
        width = UG_MAX(width, count_characters(column->cells.items[i]));
    return width ? UG_MAX(UG_MAX(width, least), count_characters(column->title)) : 0;
}

enum { TITLE_ROW = -2, RULE_ROW = -1 };

static void print_cell(FILE *out, const ug_sheet_column *column, size_t width, int64_t row)
{
    fputs("| ", out);
    if (row == RULE_ROW) {
        repeat(out, '-', width - 1);
        fputc(column->align == UG_RIGHT ? ':' : '-', out);
    } else {
        assert(row < column->cells.count);
        const char *text = row == TITLE_ROW ? column->title : column->cells.items[row];
        const size_t padding = width - count_characters(text);
        repeat(out, ' ', column->align == UG_RIGHT ? padding : 0);
        fputs(text, out);
        repeat(out, ' ', column->align == UG_LEFT ? padding : 0);
    }
    fputc(' ', out);
}

void ug_sheet_finish(ug_sheet *sheet, FILE *out)
{
    size_t *widths = ug_alloc((size_t)sheet->num_columns, sizeof *widths);
    for (int64_t c = 0; c < sheet->num_columns; c++)
        widths[c] = column_width(&sheet->columns[c]);
    for (int64_t row = TITLE_ROW; sheet->num_columns > 0 && row < sheet->columns[0].cells.count; row++) {
        for (int64_t c = 0; c < sheet->num_columns; c++)
            if (widths[c])
                print_cell(out, &sheet->columns[c], widths[c], row);
        fputs("|\n", out);
    }
    for (int64_t c = 0; c < sheet->num_columns; c++) {
        free(sheet->columns[c].title);
        ug_names_free(&sheet->columns[c].cells);
    }
    free(widths);
    free(sheet->columns);
    *sheet = (ug_sheet){0};
}
