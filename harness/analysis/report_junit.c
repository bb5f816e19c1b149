/* A test suite for each op, and a test case for each result. */
#include "analysis/figures.h"
#include "analysis/formats.h"
#include "analysis/junit.h"

#include <stdlib.h>
#include <string.h>

static void add_result(ug_junit *junit, const ug_result *result, ug_varying varies)
{
    static const ug_junit_outcome outcomes[UG_NUM_VERDICTS] = {
        [UG_PASS] = UG_JUNIT_PASSED,    [UG_FAIL] = UG_JUNIT_FAILURE,  [UG_UNDECIDED] = UG_JUNIT_FAILURE,
        [UG_CRASH] = UG_JUNIT_ERROR,    [UG_TIMEOUT] = UG_JUNIT_ERROR, [UG_KNOWN] = UG_JUNIT_SKIPPED,
        [UG_SKIPPED] = UG_JUNIT_SKIPPED};
    const char *verdict = ug_verdict_name(result->verdict), *reason = ug_or_empty(result->reason);
    const bool says_more = result->warnings || (result->verdict != UG_PASS && result->verdict != UG_SKIPPED);
    char *name = ug_name_result(result, varies), *detail = says_more ? ug_describe_result(result) : NULL;
    char *message = ug_format("%s%s%.*s", verdict, *reason ? ": " : "", (int)strcspn(reason, "\n"), reason);
    ug_junit_add(junit, (ug_junit_case){result->op, name, outcomes[result->verdict], verdict, message, detail,
                                        result->time_ns / 1e9});
    free(message);
    free(detail);
    free(name);
}

void ug_report_junit(FILE *out, const ug_report_data *data)
{
    const ug_varying varies = ug_what_varies(&data->latest);
    ug_junit junit = {0};
    for (int64_t i = 0; i < data->latest.count; i++)
        add_result(&junit, data->latest.results[i], varies);
    ug_junit_finish(&junit, "ulpgate", out);
}
