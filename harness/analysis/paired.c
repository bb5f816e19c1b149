#include "analysis/paired.h"

#include "analysis/figures.h"
#include "analysis/formats.h"
#include "analysis/html.h"

#include <math.h>

#define TITLE "Against the old build"

ug_label ug_show_change(double ratio)
{
    ug_label label;
    snprintf(label.text, sizeof label.text, "%+.*f%%", fabs(ratio - 1) < 0.2, 100 * (ratio - 1));
    return label;
}

ug_label ug_show_interval(const ug_result *result)
{
    ug_label label;
    snprintf(label.text, sizeof label.text, "%.40s to %.40s", ug_show_change(result->time_ratio_low).text,
             ug_show_change(result->time_ratio_high).text);
    return label;
}

static void add_row(ug_sheet *sheet, const ug_result *result, ug_tone tone)
{
    ug_sheet_add(sheet, "result", UG_LEFT, result->id);
    ug_sheet_add(sheet, "new build is", UG_LEFT, result->time_change)->tone = tone;
    ug_sheet_figure(sheet, "old", result->old_time_ns, ug_show_time);
    ug_sheet_figure(sheet, "new", result->old_time_ns * result->time_ratio, ug_show_time);
    ug_sheet_figure(sheet, "change", result->time_ratio, ug_show_change);
    ug_sheet_add(sheet, "99.7% interval", UG_RIGHT, ug_show_interval(result).text);
}

static ug_sheet sheet_of(const ug_group *results)
{
    static const struct {
        const char *change;
        ug_tone tone;
    } order[] = {{"slower", UG_BAD}, {"faster", UG_GOOD}, {"undecided", UG_DOUBTFUL}, {"same", UG_PLAIN}};
    ug_sheet sheet = {0};
    for (int i = 0; i < UG_COUNT(order); i++)
        for (int64_t r = 0; r < results->count; r++)
            if (ug_same_text(results->results[r]->time_change, order[i].change))
                add_row(&sheet, results->results[r], order[i].tone);
    return sheet;
}

void ug_md_paired(ug_comment *comment, const ug_group *results)
{
    ug_sheet sheet = sheet_of(results);
    ug_part_table(ug_comment_part(comment, UG_RANK_TIMES, "paired times", "\n### " TITLE "\n\n"), &sheet);
}

void ug_html_paired(FILE *out, const ug_group *results)
{
    ug_sheet sheet = sheet_of(results);
    if (ug_sheet_rows(&sheet) == 0)
        return;
    ug_html_heading(out, TITLE);
    ug_html_table(out, &sheet);
}
