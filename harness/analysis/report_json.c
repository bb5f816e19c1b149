/* One JSON object with the runs and the results, a record a line. Timing samples stay in the HDF5 file. */
#include "analysis/formats.h"
#include "store/json.h"
#include "store/store.h"

#include <stdlib.h>

static void write_item(FILE *out, int64_t index, json_t *object)
{
    char *text = json_dumps(object, 0);
    fprintf(out, "%s\n    %s", index ? "," : "", text);
    free(text);
    json_decref(object);
}

void ug_report_json(FILE *out, const ug_report_data *data)
{
    const ug_records *records = data->records;
    fprintf(out, "{\n  \"format_version\": %d,\n  \"runs\": [", UG_FORMAT_VERSION);
    for (int64_t i = 0; i < records->num_runs; i++)
        write_item(out, i, ug_record_to_json(&ug_runs_table, &records->runs[i], NULL));
    fputs("\n  ],\n  \"results\": [", out);
    for (int64_t i = 0; i < records->num_results; i++) {
        json_t *object = ug_record_to_json(&ug_results_table, &records->results[i], &ug_samples_table);
        if (data->speedups)
            json_object_set_new(object, "speedup", ug_real_to_json(data->speedups[i]));
        write_item(out, i, object);
    }
    fputs("\n  ]\n}\n", out);
}
