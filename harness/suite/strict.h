/* Tables in which reading a missing key is an error. In a sweep, a silent nil would pass for a param left unset. */
#ifndef UG_SUITE_STRICT_H
#define UG_SUITE_STRICT_H

#include <lua.h>

/* For the table on top of the stack. A key among the words of `lacking` gives "OWNER has no 'KEY'"; any other gives
 * "unknown WHAT 'KEY'" and the nearest key. May raise. */
void ug_make_strict(lua_State *lua, const char *what, const char *owner, const char *lacking);

#endif
