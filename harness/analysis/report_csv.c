/* A row for each result, with every column of the results table. */
#include "analysis/csv.h"
#include "analysis/formats.h"

void ug_report_csv(FILE *out, const ug_report_data *data)
{
    ug_csv_head(out, &ug_results_table);
    fputs(data->speedups ? ",speedup\n" : "\n", out);
    for (int64_t i = 0; i < data->records->num_results; i++) {
        ug_csv_row(out, &ug_results_table, &data->records->results[i]);
        if (data->speedups) {
            fputc(',', out);
            ug_csv_real(out, data->speedups[i]);
        }
        fputc('\n', out);
    }
}
