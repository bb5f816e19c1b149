/* The table given to sweep, train and their like, copied out of Lua. Nothing here raises a Lua error. */
#ifndef UG_SUITE_DECLARATION_H
#define UG_SUITE_DECLARATION_H

#include "suite/sandbox.h"

typedef enum ug_value_kind {
    UG_VALUE_TEXT = 1,
    UG_VALUE_NUMBER = 2,
    UG_VALUE_BOOLEAN = 4,
    UG_VALUE_FILE = 8,
    UG_VALUE_FUNCTION = 16,
    UG_VALUE_LIST = 32 /* only among the kinds that a key takes */
} ug_value_kind;

typedef struct ug_value {
    ug_value_kind kind;
    char *text; /* every kind has one: a number reads back exactly, and a file is its path as written */
} ug_value;

/* A lone value counts as a list of one. */
typedef struct ug_field {
    char *key;
    ug_value *values;
    int64_t count;
    bool is_list;
} ug_field;

typedef struct ug_declaration {
    lua_State *lua; /* the table is at index 1 */
    const char *name;
    const char *const
        *tables;      /* optional, and ends with NULL: keys whose tables stay in Lua, and count as empty lists */
    ug_field *fields; /* sorted by key */
    int64_t num_fields;

    ug_error error;
    bool placed;                      /* the error already names its line */
    ug_label blamed_key, blamed_word; /* or else these help to find it */
} ug_declaration;

/* A key that a declaration takes. A list of them ends with a NULL name. */
typedef struct ug_key {
    const char *name;
    int kinds;
    bool required;
} ug_key;

bool ug_declaration_read(ug_declaration *d);
bool ug_declaration_read_at(ug_declaration *d, int table); /* of one inside it, at that index */
void ug_declaration_free(ug_declaration *d);

const ug_field *ug_field_of(const ug_declaration *d, const char *key); /* NULL if absent */

/* The required keys are there, and each of `keys` that is there has values of its kinds. */
bool ug_check_values(ug_declaration *d, const ug_key *keys);

/* There are no other keys. */
bool ug_check_keys(ug_declaration *d, const ug_key *keys, const char *what);

/* Lays the error at a key and, unless it is NULL, at one of its values. Returns false. */
bool ug_blame(ug_declaration *d, const char *key, const ug_value *value);

/* The Lua function file(path). It may raise. */
int ug_lua_file(lua_State *lua);

#endif
