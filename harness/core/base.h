/* Allocation, growing arrays, text and the clock.
 *
 * Bookkeeping allocations abort when memory runs out, as GMP's do. Anything whose size a user chooses (tensors, files)
 * is allocated elsewhere, checked, and refused with a message. */
#ifndef UG_CORE_BASE_H
#define UG_CORE_BASE_H

#include <ulpgate/types.h>

#include <stdarg.h>

#define UG_MIN(a, b) ((a) < (b) ? (a) : (b))
#define UG_MAX(a, b) ((a) > (b) ? (a) : (b))

void *ug_alloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc)); /* zeroed */

/* Makes room in an array that only this function has sized, and zeroes element `count`. */
void *ug_grow(void *items, int64_t count, size_t size) __attribute__((returns_nonnull));

/* Appends a zeroed element and gives its address: `*UG_PUSH(list->items, list->count) = item;` */
// NOLINTNEXTLINE(bugprone-sizeof-expression): the elements may be pointers
#define UG_PUSH(items, count) ((items) = ug_grow((items), (count), sizeof *(items)), &(items)[(count)++])

/* New strings, for the caller to free. Copying NULL gives NULL. */
char *ug_copy(const char *text);
char *ug_format(const char *format, ...) UG_PRINTF(1) __attribute__((returns_nonnull));
char *ug_vformat(const char *format, va_list arguments) __attribute__((returns_nonnull));

/* Adds to a heap string, which may be NULL. The separator goes first unless the string is empty. */
void ug_append(char **text, const char *separator, const char *format, ...) UG_PRINTF(3);

/* Short text by value, to use within one expression: printf("%s", ug_show_bytes(n).text). */
typedef struct ug_label {
    char text[96];
} ug_label;

ug_label ug_show_number(double x); /* the shortest decimal that reads back as x */
ug_label ug_show_bytes(double bytes);
ug_label ug_show_time(double ns);

/* A list of owned strings. All zeros is the empty list. */
typedef struct ug_names {
    char **items;
    int64_t count;
} ug_names;

void ug_names_add(ug_names *names, const char *name);
int64_t ug_names_find(const ug_names *names, const char *name); /* -1 if absent */
ug_names ug_names_split(const char *words);                     /* at spaces; NULL gives the empty list */
void ug_names_free(ug_names *names);

/* The choice that the word is likely a misspelling of, or NULL. */
const char *ug_nearest(const char *word, const ug_names *choices);

/* Fails with "unknown WHAT 'WORD'; did you mean 'X'?", or with all the choices if none is near. */
bool ug_fail_unknown(ug_error *error, const char *what, const char *word, const ug_names *choices);

/* The place of a word among `choices`, which have spaces between them; or -1, having failed as above. */
int ug_choose(const char *what, const char *word, const char *choices, ug_error *error);

/* Matches result ids: `*` crosses `/`, and `?` and `[...]` are as in the shell. */
bool ug_glob(const char *pattern, const char *text);

double ug_seconds(void); /* monotonic */

#endif
