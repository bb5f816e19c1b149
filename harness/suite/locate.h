/* Lua knows only the line on which a call starts. This finds the line of one word in the call's table. */
#ifndef UG_SUITE_LOCATE_H
#define UG_SUITE_LOCATE_H

/* In the call of `function` on `line`: the line of `word` in the value of `key`; failing that the line of `key`;
 * failing that `line`. `word` is a string's contents or a number as written, or empty. */
int ug_locate(const char *text, int line, const char *function, const char *key, const char *word);

#endif
