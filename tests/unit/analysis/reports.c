#include "reports.h"

ug_result *add_result(ug_records *records, const char *op, int rows, const char *kernel, ug_verdict verdict)
{
    if (records->num_runs == 0)
        *UG_PUSH(records->runs, records->num_runs) = ug_run_blank();
    ug_result *result = UG_PUSH(records->results, records->num_results);
    *result = ug_result_blank();
    result->id = ug_format("%s/bf16/rows=%d/normal/%s", op, rows, kernel);
    result->op = ug_copy(op);
    result->params = ug_format("rows=%d", rows);
    result->kernel = ug_copy(kernel);
    result->verdict = verdict;
    return result;
}

ug_result *add_timed(ug_records *records, int rows, const char *kernel, const char *method, double time_ns)
{
    ug_result *result = add_result(records, "rms_norm", rows, kernel, UG_PASS);
    result->method = ug_copy(method);
    result->time_ns = time_ns;
    result->floor_ns = 1000;
    return result;
}

const char *report_of(ug_records *records, const char *format, const char *baseline)
{
    static char *text;
    free(text);
    size_t size;
    ug_error error;
    FILE *out = open_memstream(&text, &size);
    if (!ug_report(out, records, &(ug_report_options){format, baseline}, &error))
        fail_msg("%s", error.message);
    fclose(out);
    ug_records_free(records);
    return text;
}

int count_in(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}
