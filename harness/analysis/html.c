#include "analysis/html.h"

#include "analysis/xml.h"
#include "page_files.h"
#include "store/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_ROWS = 50 };

const char *ug_tone_class(ug_tone tone)
{
    static const char *const classes[] = {[UG_PLAIN] = "",  [UG_STRONG] = "strong",     [UG_GOOD] = "good",
                                          [UG_BAD] = "bad", [UG_DOUBTFUL] = "doubtful", [UG_FAINT] = "faint"};
    return classes[tone];
}

void ug_html_begin(FILE *out, const char *title)
{
    ug_xml_print(out,
                 "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                 "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                 "<meta http-equiv=\"Content-Security-Policy\" "
                 "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
                 "<title>%s</title>\n",
                 title);
    fprintf(out, "<style>\n%s</style>\n</head>\n<body>\n", page_css);
    ug_xml_print(out, "<header><h1>%s</h1><nav></nav></header>\n<main>\n", title);
}

void ug_html_end(FILE *out)
{
    fprintf(out, "</main>\n<script>\n%s</script>\n</body>\n</html>\n", page_js);
}

void ug_html_heading(FILE *out, const char *text)
{
    ug_xml_print(out, "<h2>%s</h2>\n", text);
}

void ug_html_paragraph(FILE *out, const char *text)
{
    ug_xml_print(out, "<p>%s</p>\n", text);
}

/* With no `<` in it, it cannot end the element that holds it. */
static void print_json_string(FILE *out, const char *raw)
{
    char *text = ug_text_printable(raw);
    fputc('"', out);
    for (const char *c = text; *c; c++) {
        const size_t plain = strcspn(c, "\"\\\n\t<");
        fwrite(c, 1, plain, out);
        c += plain;
        if (!*c)
            break;
        fprintf(out, *c == '\n' ? "\\n" : "\\u%04x", *c);
    }
    fputc('"', out);
    free(text);
}

/* "text", or ["text", value or null, "tone"]. */
static void print_json_cell(FILE *out, const ug_sheet_cell *cell)
{
    const bool bare = isnan(cell->value) && cell->tone == UG_PLAIN;
    fputs(bare ? "" : "[", out);
    print_json_string(out, cell->text);
    if (bare)
        return;
    if (isnan(cell->value))
        fputs(",null", out);
    else
        fprintf(out, ",%.7g", fmax(fmin(cell->value, 1e308), -1e308));
    if (cell->tone != UG_PLAIN)
        fprintf(out, ",\"%s\"", ug_tone_class(cell->tone));
    fputc(']', out);
}

/* A browser reads 100,000 rows in a moment as JSON, but not as elements. Each is its cells, then its detail. */
static void print_all_rows(FILE *out, const ug_sheet *sheet, int64_t rows)
{
    fputs("<script type=\"application/json\">[", out);
    for (int64_t i = 0; i < rows; i++) {
        fputs(i ? ",\n[" : "[", out);
        for (int64_t c = 0; c < sheet->num_columns; c++) {
            print_json_cell(out, &sheet->columns[c].cells[i]);
            fputc(',', out);
        }
        print_json_string(out, i < sheet->details.count ? sheet->details.items[i] : "");
        fputc(']', out);
    }
    fputs("]</script>\n", out);
}

static const char *align_class(const ug_sheet_column *column)
{
    return column->align == UG_RIGHT ? "right" : "left";
}

/* What shows where scripts are not allowed. */
static void print_first_page(FILE *out, const ug_sheet *sheet, int64_t rows)
{
    const ug_sheet_column *end = sheet->columns + sheet->num_columns;
    fputs("<div class=\"scroll\"><table>\n<thead><tr>", out);
    for (const ug_sheet_column *column = sheet->columns; column < end; column++)
        ug_xml_print(out, "<th class=\"%a\">%s</th>", align_class(column), column->title);
    fputs("</tr></thead>\n<tbody>\n", out);
    for (int64_t i = 0; i < UG_MIN(rows, PAGE_ROWS); i++) {
        fputs("<tr>", out);
        for (const ug_sheet_column *column = sheet->columns; column < end; column++)
            ug_xml_print(out, "<td class=\"%a %a\">%s</td>", align_class(column), ug_tone_class(column->cells[i].tone),
                         column->cells[i].text);
        fputs("</tr>\n", out);
    }
    fputs("</tbody></table></div>\n", out);
    if (rows > PAGE_ROWS)
        fprintf(out, "<p class=\"rest\">The other %lld rows need JavaScript.</p>\n", (long long)(rows - PAGE_ROWS));
}

void ug_html_table(FILE *out, ug_sheet *sheet)
{
    ug_sheet_drop_empty_columns(sheet);
    const int64_t rows = ug_sheet_rows(sheet);
    if (rows > 0) {
        fprintf(out, "<div class=\"sheet\" data-page=\"%d\">\n", PAGE_ROWS);
        print_first_page(out, sheet, rows);
        print_all_rows(out, sheet, rows);
        fputs("</div>\n", out);
    }
    ug_sheet_free(sheet);
}

bool ug_html_plots(FILE *out, const ug_plot *plots, int64_t count)
{
    ug_error error;
    ug_names drawn = {0};
    const bool ok = ug_plots_draw(plots, count, &drawn, &error);
    if (!ok)
        ug_xml_print(out, "<p class=\"notice\">There are no plots: %s.</p>\n", error.message);
    fputs("<div class=\"plots\">\n", out);
    for (int64_t i = 0; i < drawn.count; i++) {
        ug_xml_print(out, "<figure data-topic=\"%a\" data-kind=\"%a\">\n", plots[i].topic, plots[i].kind);
        fprintf(out, "%s</figure>\n", drawn.items[i]);
    }
    fputs("</div>\n", out);
    ug_names_free(&drawn);
    return ok;
}
