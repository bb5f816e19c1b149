#include "store/json.h"

#include "store/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

json_t *ug_real_to_json(double x)
{
    if (isinf(x))
        return json_string(x > 0 ? "inf" : "-inf");
    return isnan(x) ? json_null() : json_real(x);
}

static json_t *cell_to_json(const ug_column *column, const void *record)
{
    if (ug_column_is_text(column)) {
        char *text = ug_text_valid(ug_cell_text(column, record));
        json_t *string = json_string_nocheck(text);
        free(text);
        return string;
    }
    if (column->type == UG_COLUMN_REAL)
        return ug_real_to_json(*(double *)ug_cell(column, record));
    const int64_t n = *(int64_t *)ug_cell(column, record);
    return column->type == UG_COLUMN_COUNT && n == -1 ? json_null() : json_integer(n);
}

json_t *ug_record_to_json(const ug_table *table, const void *record, const ug_table *without)
{
    json_t *object = json_object();
    for (int c = 0; c < table->num_columns; c++)
        json_object_set_new_nocheck(object, table->columns[c].name, cell_to_json(&table->columns[c], record));
    for (int l = 0; l < table->num_lists; l++) {
        const ug_list *list = &table->lists[l];
        if (list->table == without)
            continue;
        json_t *array = json_array();
        for (int64_t i = 0; i < ug_list_count(list, record); i++)
            json_array_append_new(array, ug_record_to_json(list->table, ug_list_item(list, record, i), without));
        json_object_set_new_nocheck(object, list->table->name, array);
    }
    return object;
}

static bool real_from_json(double *x, const json_t *value)
{
    const char *text = json_string_value(value);
    if (text && (strcmp(text, "inf") == 0 || strcmp(text, "-inf") == 0))
        *x = *text == '-' ? -INFINITY : INFINITY;
    else if (json_is_number(value))
        *x = json_number_value(value);
    else
        return false;
    return true;
}

static bool cell_from_json(const ug_column *column, void *record, const json_t *value, ug_error *error)
{
    if (ug_column_is_text(column)) {
        if (!json_is_string(value))
            return ug_fail(error, "'%s' is not text", column->name);
        return ug_cell_set_text(column, record, json_string_value(value), error);
    }
    if (column->type == UG_COLUMN_REAL)
        return real_from_json(ug_cell(column, record), value) || ug_fail(error, "'%s' is not a number", column->name);
    if (!json_is_integer(value))
        return ug_fail(error, "'%s' is not an integer", column->name);
    *(int64_t *)ug_cell(column, record) = json_integer_value(value);
    return true;
}

bool ug_record_from_json(const ug_table *table, void *record, const json_t *object, ug_error *error)
{
    if (!json_is_object(object))
        return ug_fail(error, "the %s is not an object", table->row_name);
    for (int c = 0; c < table->num_columns; c++) {
        const json_t *value = json_object_get(object, table->columns[c].name);
        if (value && !json_is_null(value) && !cell_from_json(&table->columns[c], record, value, error))
            return false;
    }
    for (int l = 0; l < table->num_lists; l++) {
        const ug_list *list = &table->lists[l];
        const json_t *array = json_object_get(object, list->table->name);
        if (array && !json_is_array(array))
            return ug_fail(error, "'%s' is not a list", list->table->name);
        for (size_t i = 0; i < json_array_size(array); i++)
            if (!ug_record_from_json(list->table, ug_list_push(list, record), json_array_get(array, i), error))
                return false;
    }
    return true;
}
