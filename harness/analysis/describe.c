/* One result in full, as plain text. */
#include "analysis/figures.h"
#include "analysis/formats.h"
#include "analysis/measures.h"
#include "store/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void add_lines(char **text, const char *label, const char *lines)
{
    for (const char *line = ug_or_empty(lines); *(line += strspn(line, "\n")); line += strcspn(line, "\n"))
        ug_append(text, "\n", "  %s%.*s", label, (int)strcspn(line, "\n"), line);
}

/* Adds to a list of figures, unless this one is blank. */
static void add_figure(char **list, const char *before, const char *figure, const char *after)
{
    if (figure && *figure)
        ug_append(list, ", ", "%s%s%s", before, figure, after);
}

/* Ends a list of figures as a line of the text. */
static void add_list(char **text, const char *label, char *list)
{
    add_lines(text, label, list);
    free(list);
}

static ug_label show_three_digits(double x)
{
    ug_label label = {""};
    if (!isnan(x))
        snprintf(label.text, sizeof label.text, "%.3g", x);
    return label;
}

static void add_errors(char **text, const ug_output *output)
{
    char *list = NULL;
    add_figure(&list, "largest ", show_three_digits(output->max_ulps).text, "");
    add_figure(&list, "rms ", show_three_digits(output->rms_ulps).text, "");
    add_figure(&list, "bias ", show_three_digits(output->bias_ulps).text, "");
    add_figure(&list, "", ug_show_share(output->share_rounded).text, " correctly rounded");
    add_list(text, "  error in ulps: ", list);
}

static void add_norm(char **text, const ug_output *output)
{
    ug_append(text, "\n", "  %s (%s): %soff by %.3g of its norm, where the statistical test allows %.3g",
              ug_or_empty(output->tensor), ug_or_empty(output->dtype), output->failed > 0 ? "FAILED, " : "",
              output->norm_error, output->norm_allowed);
    add_errors(text, output);
}

static void add_bits(char **text, const ug_result *result, const ug_output *output)
{
    ug_append(text, "\n", "  %s (%s): ", ug_or_empty(output->tensor), ug_or_empty(output->dtype));
    if (output->failed > 0)
        ug_append(text, "", "FAILED, %lld of %lld have the wrong bits", (long long)output->failed,
                  (long long)output->judged);
    else if (output->judged == 0)
        ug_append(text, "", "must stay untouched");
    else
        ug_append(text, "", "%s%lld with admitted bits", output->spread_used > 1 ? "FAILED, biased, though " : "",
                  (long long)output->judged);
    add_list(text, "  ", ug_describe_measures(result, output->tensor));
}

static void add_output(char **text, const ug_output *output)
{
    const char *tensor = ug_or_empty(output->tensor);
    const bool failed = output->failed > 0 || output->spread_used > 1;
    ug_append(text, "\n", "  %s (%s): ", tensor, ug_or_empty(output->dtype));
    if (output->failed > 0)
        ug_append(text, "", "FAILED, %lld of %lld outside the budget", (long long)output->failed,
                  (long long)output->judged);
    else
        ug_append(text, "", "%s%lld within the budget", failed ? "FAILED, too noisy, though " : "",
                  (long long)output->judged);
    if (output->unsampled > 0)
        ug_append(text, ", ", "%lld outside the sample", (long long)output->unsampled);
    if (output->judged + output->unsampled < output->elements)
        ug_append(text, ", ", "%lld not judged", (long long)(output->elements - output->judged - output->unsampled));
    add_figure(text, "budget used ", ug_show_used(output->budget_used).text, "");
    add_figure(text, "spread used ", ug_show_used(output->spread_used).text, "");
    if (failed)
        ug_append(text, "\n", "    worst: %s%s stored %s, exact %s, budget %.3g", tensor,
                  ug_or_empty(output->worst_index), ug_show_number(output->worst_stored).text,
                  ug_show_number(output->worst_exact).text, output->worst_budget);
    add_errors(text, output);
}

/* A variant of a train has hundreds, so it shows only the first that fail. */
static void add_outputs(char **text, const ug_result *result)
{
    enum { MOST_OF_A_VARIANT = 3 };
    long long failed = 0;
    for (const ug_output *output = result->outputs; output < result->outputs + result->num_outputs; output++)
        if (ug_result_is_by_bits(result))
            add_bits(text, result, output);
        else if (result->num_steps == 0 || (output->failed > 0 && failed++ < MOST_OF_A_VARIANT))
            (output->norm_allowed > 0 ? add_norm : add_output)(text, output);
    if (result->num_steps > 0)
        ug_append(text, "\n", "  %lld of its %lld judged outputs fail", failed, (long long)result->num_outputs);
}

static void add_judging(char **text, const ug_result *result)
{
    char *list = NULL;
    add_figure(&list, "contract ", result->contract, "");
    add_figure(&list, "engine ", result->engine, "");
    add_figure(&list, "coverage ", ug_show_share(result->coverage).text, "");
    add_figure(&list, "on ", result->device, "");
    add_list(text, "", list);
}

static void add_timing(char **text, const ug_result *result)
{
    if (!ug_result_is_timed(result))
        return;
    char *list = ug_copy(ug_show_time(result->time_ns).text);
    add_figure(&list, "", result->method, "");
    add_figure(&list, "", ug_show_ratio(ug_time_over_floor(result)).text, " the floor");
    add_list(text, "time: ", list);
}

char *ug_describe_result(const ug_result *result)
{
    char *text = ug_format("%s: %s", ug_verdict_name(result->verdict), ug_or_empty(result->id));
    add_lines(&text, "", result->reason);
    add_lines(&text, "warning: ", result->warnings);
    add_outputs(&text, result);
    add_lines(&text, "kernels: ", result->lineup);
    add_judging(&text, result);
    add_timing(&text, result);
    add_lines(&text, "contracts that admit it: ", result->admitted_by);
    if (result->verdict != UG_PASS)
        add_lines(&text, "replay: ", result->replay);
    ug_append(&text, "", "\n");
    char *printable = ug_text_printable(text);
    free(text);
    return printable;
}
