#include "explain/print.h"

#include "analysis/figures.h"
#include "core/tensor.h"
#include "explain/layout.h"
#include "store/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LABEL_WIDTH = 10, TEXT_WIDTH = 96, WORST_OF_A_PASS = 1 };

static char *printable(char *text)
{
    char *safe = ug_text_printable(text);
    free(text);
    return safe;
}

void ug_print_heading(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = printable(ug_vformat(format, arguments));
    va_end(arguments);
    fprintf(out, "%s\n", text);
    free(text);
}

void ug_print_block(FILE *out, const char *label, char *text)
{
    text = printable(text);
    for (const char *line = text; *(line += strspn(line, "\n")); line += strcspn(line, "\n"), label = "")
        fprintf(out, "  %-*s%.*s\n", LABEL_WIDTH, label, (int)strcspn(line, "\n"), line);
    free(text);
}

void ug_print_prose(FILE *out, const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = ug_vformat(format, arguments), *line = text, *space = NULL;
    va_end(arguments);
    for (char *at = text; *at; at++) {
        line = *at == '\n' ? at + 1 : line;
        space = *at == ' ' ? at : space;
        if (at - line >= TEXT_WIDTH && space && space > line) {
            *space = '\n';
            line = space + 1;
        }
    }
    ug_print_block(out, label, text);
}

/* Enough digits to tell a value of the format from its neighbours, and to place the exact one between them. */
static ug_label show_value(double x, ug_dtype dtype)
{
    ug_label label = ug_show_number(x);
    if (ug_dtype_is_float(dtype) && isfinite(x))
        snprintf(label.text, sizeof label.text, "%.*g", 3 - (int)log10(ug_ulp(1, dtype)), x);
    return label;
}

static ug_label show_ulps(const ug_suspect *s, ug_dtype dtype)
{
    ug_label label = {"-"};
    if (ug_dtype_is_float(dtype) && isfinite(s->stored + s->exact) && s->exact != 0)
        snprintf(label.text, sizeof label.text, "%+.3g", (s->stored - s->exact) / ug_ulp(s->exact, dtype));
    return label;
}

static char *worst_table(const char *name, const ug_finding *f, int count)
{
    const ug_dtype dtype = f->score.dtype;
    const int width = (int)UG_MAX(strlen(name) + strlen(ug_show_shape(&f->shape).text), strlen("element"));
    const bool has_budget = f->trouble != UG_VOID_ELEMENTS && !(f->score.norm_allowed > 0);
    char *table = ug_format("%-*s %16s %16s", width, "element", "stored", "exact");
    if (has_budget)
        ug_append(&table, " ", "%10s %10s %12s", "ulps off", "budget",
                  f->trouble == UG_TOO_WIDE ? "deviations" : "budget used");
    for (const ug_suspect *s = f->worst; s < f->worst + UG_MIN(count, f->num_worst); s++) {
        ug_append(&table, "\n", "%s%-*s %16s %16s", name, width - (int)strlen(name),
                  ug_show_index(&f->shape, s->index).text, show_value(s->stored, dtype).text,
                  show_value(s->exact, dtype).text);
        if (has_budget)
            ug_append(&table, " ", "%10s %10.3g %12s", show_ulps(s, dtype).text, s->budget,
                      ug_show_used(s->badness).text);
    }
    return table;
}

static ug_label show_code(double value, ug_dtype dtype)
{
    ug_label label;
    const int length = snprintf(label.text, sizeof label.text, "%0*llX", 2 * (int)ug_dtype_bytes(dtype),
                                (unsigned long long)ug_encode(value, dtype));
    if (ug_dtype_is_float(dtype))
        snprintf(label.text + length, sizeof label.text - (size_t)length, " = %.9g", value);
    return label;
}

static char *mismatch_table(const char *name, const ug_finding *f)
{
    const int width = (int)UG_MAX(strlen(name) + strlen(ug_show_shape(&f->shape).text), strlen("element"));
    const int each = ug_dtype_is_float(f->score.dtype) ? 28 : 10;
    char *table = ug_format("%-*s %*s %*s", width, "element", each, "stored", each, "expected");
    for (const ug_suspect *s = f->worst; s < f->worst + f->num_worst; s++)
        ug_append(&table, "\n", "%s%-*s %*s %*s", name, width - (int)strlen(name),
                  ug_show_index(&f->shape, s->index).text, each, show_code(s->stored, f->score.dtype).text, each,
                  show_code(s->exact, f->score.dtype).text);
    return table;
}

static char *say_trouble(const ug_finding *f)
{
    const long long marked = f->marks.count, elements = f->score.elements - f->score.unsampled;
    if (f->score.by_bits && f->trouble == UG_OUTSIDE_BUDGET)
        return ug_format("%lld of %lld have the wrong bits", marked, elements);
    if (f->score.by_bits)
        return ug_format("each element has admitted bits%s", f->trouble == UG_TOO_WIDE ? ", but not the whole" : "");
    if (f->score.norm_allowed > 0)
        return ug_format("off by %.3g of its norm, where the statistical test allows %.3g; no element has a budget of "
                         "its own",
                         f->score.norm_error, f->score.norm_allowed);
    if (f->trouble == UG_OUTSIDE_BUDGET)
        return ug_format("%lld of %lld outside the budget", marked, elements);
    if (f->trouble == UG_VOID_ELEMENTS)
        return ug_format("%lld of %lld void", marked, elements);
    if (f->trouble == UG_TOO_WIDE)
        return ug_format("within the budget, but spread used is %s, and %lld of %lld are over %d deviations out",
                         ug_show_used(f->score.spread_used).text, marked, elements, UG_FAR_DEVIATIONS);
    return ug_format("within the budget, %s correctly rounded", ug_show_share(f->score.share_rounded).text);
}

static char *say_where(const ug_case *c, int tensor, const ug_finding *f)
{
    ug_names all = ug_names_split(c->op->tensors[tensor].shape), axes = {0};
    ug_error ignored;
    for (int64_t i = 0; i < all.count; i++)
        if (ug_find_param(c->op, all.items[i], &ignored) >= 0 || c->op->extent(c, all.items[i]) != UG_NO_AXIS)
            ug_names_add(&axes, all.items[i]);
    char *words =
        f->marks.count > 0 && f->marks.extent > 1 ? ug_layout_words(&f->marks, &f->sample, &f->shape, &axes) : NULL;
    ug_names_free(&all);
    ug_names_free(&axes);
    return words;
}

void ug_print_finding(FILE *out, const ug_case *c, int tensor, const ug_finding *f)
{
    const char *name = c->op->tensors[tensor].name;
    char *trouble = say_trouble(f), *where = say_where(c, tensor, f);
    ug_print_heading(out, "\n%s, %s %s: %s", name, ug_dtype_name(f->score.dtype), ug_show_shape(&f->shape).text,
                     trouble);
    if (f->score.unsampled > 0)
        ug_print_prose(out, "sample", "%s of it was judged; --oracle whole judges all",
                       ug_show_share(1 - (double)f->score.unsampled / (double)f->score.elements).text);
    if (f->kind.name)
        ug_print_prose(out, "kind", "%s: %s", f->kind.name, f->kind.words);
    if (where)
        ug_print_prose(out, "where", "%s%s", f->score.norm_allowed > 0 && f->kind.name ? "the largest errors: " : "",
                       where);
    if (where && f->marks.count < f->marks.extent)
        ug_print_block(out, "map", ug_layout_map(&f->marks, &f->sample, &f->shape));
    if (f->num_worst > 0 && f->score.by_bits)
        ug_print_block(out, "first", mismatch_table(name, f));
    else if (f->num_worst > 0)
        ug_print_block(out, f->trouble == UG_VOID_ELEMENTS ? "first" : "worst",
                       worst_table(name, f, f->trouble == UG_NO_TROUBLE ? WORST_OF_A_PASS : UG_WORST_KEPT));
    if (f->score.max_ulps > 0 && f->trouble != UG_OUTSIDE_BUDGET)
        ug_print_prose(out, "ulps", "largest %.3g, rms %.3g, bias %.3g", f->score.max_ulps, f->score.rms_ulps,
                       f->score.bias_ulps);
    free(trouble);
    free(where);
}

void ug_print_finding_briefly(FILE *out, const ug_case *c, int tensor, const ug_finding *f)
{
    char *text = say_trouble(f), *where = say_where(c, tensor, f);
    if (f->kind.name)
        ug_append(&text, "; ", "%s", f->kind.name);
    if (where)
        ug_append(&text, "; ", "%s", where);
    ug_print_prose(out, "fault", "%s: %s", c->op->tensors[tensor].name, text);
    free(text);
    free(where);
}
