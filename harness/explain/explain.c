#include "explain/explain.h"

#include "analysis/figures.h"
#include "analysis/measures.h"
#include "analysis/report.h"
#include "explain/print.h"
#include "explain/reproducer.h"
#include "explain/shrink.h"
#include "explain/stored.h"
#include "store/store.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *advice_for(const ug_replay *r, const ug_attempt *a)
{
    const ug_verdict verdict = a->result.verdict;
    if (verdict == UG_CRASH && r->catalog.client.device.gpu)
        return "To find the line, put `compute-sanitizer --target-processes all` before `ulpgate` in the command "
               "below.";
    if (verdict == UG_CRASH)
        return "To find the line, run the command below with ulpgate and the plugin built under AddressSanitizer.";
    if (verdict == UG_TIMEOUT)
        return "If it is only slow, raise --timeout. If it hangs, look for a barrier that some threads never reach.";
    if (verdict == UG_UNDECIDED)
        return "This is no fault of the kernel's. Void elements can hold anything, so judge it on tamer inputs.";
    if (verdict == UG_FAIL && !ug_attempt_culprit(a) && a->result.num_outputs > 0)
        return "No value of the launch that was judged is wrong, so the fault shows only by running the kernel.";
    return "";
}

static void print_attempt(FILE *out, const ug_replay *r, const ug_attempt *a)
{
    char *differences = ug_replay_differences(r, &a->result);
    ug_print_heading(out, "%s: %s", ug_verdict_name(a->result.verdict), r->stored->id);
    ug_print_prose(out, "reason", "%s", ug_or_empty(a->result.reason));
    ug_print_prose(out, "warning", "%s", ug_or_empty(a->result.warnings));
    ug_print_prose(out, "replay", "%s", differences);
    if (a->c.pattern && !a->c.pattern->random && a->c.pattern->doc && *a->c.pattern->doc)
        ug_print_prose(out, "inputs", "constructed, so errors may follow their pattern: %s", a->c.pattern->doc);
    ug_print_prose(out, "contract", "%s", ug_or_empty(a->contracts));
    ug_print_prose(out, "note", "%s", advice_for(r, a));
    for (int t = 0; t < UG_MAX_TENSORS; t++) {
        if (a->survey.findings[t].score.elements == 0)
            continue;
        char *measures = ug_describe_measures(&a->result, a->c.op->tensors[t].name);
        ug_print_finding(out, &a->c, t, &a->survey.findings[t]);
        ug_print_prose(out, "measures", "%s", ug_or_empty(measures));
        free(measures);
    }
    free(differences);
}

static const char *why_not_shrunk(const ug_replay *r, const ug_attempt *first)
{
    if (!first->c.pattern)
        return "its inputs are saved tensors";
    if (first->result.verdict == UG_TIMEOUT)
        return "each try would wait for the timeout";
    return r->options->tries == 0 ? "--tries is 0" : NULL;
}

static ug_attempt *print_smallest(FILE *out, ug_replay *r, const ug_attempt *first)
{
    if (why_not_shrunk(r, first)) {
        ug_print_prose(out, "case", "the same, not shrunk: %s", why_not_shrunk(r, first));
        return NULL;
    }
    fflush(out);
    const ug_shrinking s = ug_shrink(r, first);
    const ug_attempt *a = s.smallest;
    ug_print_block(out, "case", ug_copy(a ? a->result.id : "the same: no smaller one was found with this fault"));
    if (a && ug_attempt_culprit(first))
        ug_print_finding_briefly(out, &a->c, first->survey.chief, &a->survey.findings[first->survey.chief]);
    else if (a)
        ug_print_prose(out, "fault", "%s", a->result.reason);
    if (s.cut_short && s.tries == r->options->tries)
        ug_print_prose(out, "tries", "%d, which is all that --tries allows; there may be a smaller case", s.tries);
    else if (s.cut_short)
        ug_print_prose(out, "tries", "%d, which took the %d s allowed; there may be a smaller case", s.tries,
                       UG_SHRINK_SECONDS);
    else
        ug_print_prose(out, "tries", "%d", s.tries);
    return s.smallest;
}

static bool print_saved(FILE *out, const ug_replay *r, const ug_attempt *a, ug_error *error)
{
    const ug_finding *culprit = ug_attempt_culprit(a);
    if (!culprit) {
        ug_print_prose(out, "saved", "nothing: check judges only values, so it cannot see this fault");
    } else if (culprit->trouble == UG_TOO_WIDE && !culprit->score.by_bits) {
        ug_print_prose(out, "saved", "nothing: on saved tensors the spread test only warns, so check would pass them");
    } else if (!a->kept) {
        ug_print_prose(out, "saved", "nothing: its tensors take %s, and the limit is %s",
                       ug_show_bytes((double)a->bytes).text, ug_show_bytes(UG_LARGEST_REPRODUCER).text);
    } else {
        char *path = ug_reproducer_save(r, a, error);
        if (!path)
            return false;
        ug_print_block(out, "saved", ug_format("%s, with %s of tensors", path, ug_show_bytes((double)a->bytes).text));
        ug_print_block(out, "check", ug_reproducer_check_command(r, a, path));
        free(path);
    }
    return true;
}

static bool print_reproducer(FILE *out, ug_replay *r, const ug_attempt *first, ug_error *error)
{
    ug_print_heading(out, "\nReproducer");
    ug_attempt *smaller = print_smallest(out, r, first);
    const ug_attempt *a = smaller ? smaller : first;
    ug_print_block(out, "run", a->c.pattern ? ug_reproducer_run_command(r, &a->c) : ug_copy(r->stored->replay));
    const bool ok = !r->options->save || print_saved(out, r, a, error);
    ug_attempt_free(smaller);
    return ok;
}

/* Timing is slow, so it is tried only for a fault that does not show without it. */
static ug_attempt *first_attempt(ug_replay *r, ug_error *error)
{
    ug_attempt *plain = ug_attempt_make(r, &r->c, true, error);
    if (!plain || !r->has_kernel || plain->result.verdict != UG_PASS || !ug_verdict_is_bad(r->stored->verdict))
        return plain;
    r->timing = true;
    ug_attempt *timed = ug_attempt_make(r, &r->c, true, error);
    r->timing = timed && ug_verdict_is_bad(timed->result.verdict);
    ug_attempt_free(r->timing ? plain : timed);
    return r->timing ? timed : plain;
}

static bool explain_result(FILE *out, ug_replay *r, ug_error *error)
{
    ug_attempt *first = ug_replay_open(r, error) ? first_attempt(r, error) : NULL;
    bool ok = first && (first->result.verdict != UG_SKIPPED || r->stored->verdict == UG_SKIPPED ||
                        ug_fail(error, "it is skipped here: %s", first->result.reason));
    if (ok) {
        print_attempt(out, r, first);
        ok = !r->has_kernel || !ug_verdict_is_bad(first->result.verdict) || print_reproducer(out, r, first, error);
    } else {
        ug_report_result(out, r->stored);
        ug_fail(error, "the result is shown as it was stored, and cannot be replayed: %s", error->message);
    }
    ug_attempt_free(first);
    ug_replay_close(r);
    return ok;
}

bool ug_explain(FILE *out, const ug_explain_options *options, ug_error *error)
{
    const char *output = options->judging.output;
    if (output && !options->overwrite && lstat(output, &(struct stat){0}) == 0)
        return ug_fail(error, "%s exists; --force overwrites it", output);
    ug_records records = {0};
    const ug_result *stored =
        ug_store_read(options->path, &records, error) ? ug_stored_find(&records, options, error) : NULL;
    const bool ok = stored && explain_result(out, &(ug_replay){options, stored, &records.runs[stored->run]}, error);
    ug_records_free(&records);
    return ok;
}
