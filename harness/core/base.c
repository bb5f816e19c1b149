#include "core/base.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void *or_abort(void *memory)
{
    if (!memory) {
        fputs("ulpgate: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *ug_alloc(size_t count, size_t size)
{
    return or_abort(calloc(count ? count : 1, size));
}

/* The capacity is the least power of two that holds the count, so it need not be stored. */
void *ug_grow(void *items, int64_t count, size_t size)
{
    if ((count & (count - 1)) == 0)
        items = or_abort(realloc(items, (size_t)(count ? 2 * count : 1) * size));
    memset((char *)items + (size_t)count * size, 0, size);
    return items;
}

char *ug_copy(const char *text)
{
    return text ? or_abort(strdup(text)) : NULL;
}

char *ug_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    return or_abort(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *ug_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = ug_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void ug_append(char **text, const char *separator, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *tail = ug_vformat(format, arguments);
    va_end(arguments);
    char *whole = *text && **text ? ug_format("%s%s%s", *text, separator, tail) : ug_copy(tail);
    free(tail);
    free(*text);
    *text = whole;
}

bool ug_fail(ug_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = ug_vformat(format, arguments);
    va_end(arguments);
    snprintf(error->message, sizeof error->message, "%s", text);
    free(text);
    return false;
}

ug_label ug_show_number(double x)
{
    ug_label label;
    if (fabs(x) < 1e15 && x == floor(x)) {
        snprintf(label.text, sizeof label.text, "%.0f", x);
        return label;
    }
    for (int digits = 1; digits <= 17; digits++) {
        snprintf(label.text, sizeof label.text, "%.*g", digits, isnan(x) ? fabs(x) : x);
        if (strtod(label.text, NULL) == x)
            break;
    }
    return label;
}

/* Three figures or more, in the largest unit that keeps the amount at 1 or above. */
static ug_label show_scaled(double amount, double step, const char *const *units, int num_units)
{
    int unit = 0;
    for (; amount >= step && unit + 1 < num_units; unit++)
        amount /= step;
    const int decimals = unit == 0 || amount >= 100 ? 0 : amount >= 10 ? 1 : 2;
    ug_label label;
    snprintf(label.text, sizeof label.text, "%.*f %s", decimals, amount, units[unit]);
    return label;
}

ug_label ug_show_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    return show_scaled(bytes, 1024, units, UG_COUNT(units));
}

ug_label ug_show_time(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    return show_scaled(ns, 1000, units, UG_COUNT(units));
}

void ug_names_add(ug_names *names, const char *name)
{
    *UG_PUSH(names->items, names->count) = ug_copy(name);
}

int64_t ug_names_find(const ug_names *names, const char *name)
{
    for (int64_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0)
            return i;
    return -1;
}

ug_names ug_names_split(const char *words)
{
    ug_names names = {0};
    while (words && *(words += strspn(words, " "))) {
        const size_t length = strcspn(words, " ");
        *UG_PUSH(names.items, names.count) = ug_format("%.*s", (int)length, words);
        words += length;
    }
    return names;
}

void ug_names_free(ug_names *names)
{
    for (int64_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    *names = (ug_names){0};
}

enum { LONGEST_WORD = 63 };

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static int edit_distance(const char *a, const char *b)
{
    const int m = (int)strnlen(a, LONGEST_WORD), n = (int)strnlen(b, LONGEST_WORD);
    int d[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= m; i++) {
        for (int j = 0; j <= n; j++) {
            if (i == 0 || j == 0) {
                d[i][j] = i + j;
                continue;
            }
            const int differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            d[i][j] = UG_MIN(UG_MIN(d[i - 1][j], d[i][j - 1]) + 1, d[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                d[i][j] = UG_MIN(d[i][j], d[i - 2][j - 2] + 1);
        }
    }
    return d[m][n];
}

const char *ug_nearest(const char *word, const ug_names *choices)
{
    const char *nearest = NULL;
    int least = (int)strnlen(word, LONGEST_WORD) / 3 + 2;
    for (int64_t i = 0; i < choices->count; i++) {
        const char *choice = choices->items[i];
        const bool extends = strlen(choice) >= 3 && strncmp(word, choice, strlen(choice)) == 0;
        const int distance = UG_MIN(edit_distance(word, choice), extends ? 2 : LONGEST_WORD);
        if (distance < least) {
            least = distance;
            nearest = choice;
        }
    }
    return nearest;
}

bool ug_fail_unknown(ug_error *error, const char *what, const char *word, const ug_names *choices)
{
    const char *nearest = ug_nearest(word, choices);
    char *all = NULL;
    for (int64_t i = 0; i < choices->count; i++)
        if (ug_names_find(choices, choices->items[i]) == i)
            ug_append(&all, ", ", "%s", choices->items[i]);
    if (nearest)
        ug_fail(error, "unknown %s '%s'; did you mean '%s'?", what, word, nearest);
    else if (all)
        ug_fail(error, "unknown %s '%s'; the choices are %s", what, word, all);
    else
        ug_fail(error, "unknown %s '%s'; there are none", what, word);
    free(all);
    return false;
}

int ug_choose(const char *what, const char *word, const char *choices, ug_error *error)
{
    ug_names names = ug_names_split(choices);
    const int64_t place = ug_names_find(&names, word);
    if (place < 0)
        ug_fail_unknown(error, what, word, &names);
    ug_names_free(&names);
    return (int)place;
}

bool ug_glob(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, 0) == 0;
}

double ug_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
