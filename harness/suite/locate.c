/* The text has compiled, so a rough scanner will do: it only must not take comments and strings for code. */
#include "suite/locate.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

typedef struct scanner {
    const char *at;
    int line;

    /* The last token: a word, a string with its quotes, or one other character. */
    const char *token;
    size_t length;
    int depth; /* of brackets, after it */
} scanner;

static void advance(scanner *s, size_t length)
{
    for (; length && *s->at; length--, s->at++)
        s->line += *s->at == '\n' || (*s->at == '\r' && s->at[1] != '\n');
}

/* Of [[...]] or [==[...]==]; 0 if none starts here. */
static size_t long_bracket_length(const char *at)
{
    const size_t level = *at == '[' ? strspn(at + 1, "=") : 0;
    if (*at != '[' || at[level + 1] != '[')
        return 0;
    for (const char *end = strchr(at, ']'); end; end = strchr(end + 1, ']'))
        if (strspn(end + 1, "=") == level && end[level + 1] == ']')
            return (size_t)(end - at) + level + 2;
    return strlen(at);
}

static size_t blank_length(const char *at)
{
    if (strncmp(at, "--", 2) != 0)
        return strspn(at, " \t\r\n\f\v");
    const size_t bracket = long_bracket_length(at + 2);
    return bracket ? 2 + bracket : strcspn(at, "\r\n");
}

static size_t token_length(const char *at)
{
    size_t length = long_bracket_length(at);
    if (*at == '"' || *at == '\'') {
        for (length = 1; at[length] && at[length] != *at; length++)
            length += at[length] == '\\' && at[length + 1];
        return length + (at[length] != '\0');
    }
    if (length)
        return length;
    while (isalnum((unsigned char)at[length]) || at[length] == '_' || at[length] == '.')
        length++;
    return length ? length : 1;
}

static bool next_token(scanner *s)
{
    for (size_t blank = blank_length(s->at); blank; blank = blank_length(s->at))
        advance(s, blank);
    if (!*s->at)
        return false;
    s->token = s->at;
    s->length = token_length(s->at);
    s->depth += (*s->at == '{' || *s->at == '(') - (*s->at == '}' || *s->at == ')');
    advance(s, s->length);
    return true;
}

static bool token_is(const scanner *s, const char *word)
{
    const size_t quote = *s->token == '"' || *s->token == '\'';
    return s->length == strlen(word) + 2 * quote && strncmp(s->token + quote, word, strlen(word)) == 0;
}

/* Stops just inside the call's opening bracket. */
static bool find_call(scanner *s, int line, const char *function)
{
    while (next_token(s) && s->line <= line) {
        if (s->line == line && token_is(s, function)) {
            s->depth = 0;
            return next_token(s) && s->depth == 1;
        }
    }
    return false;
}

static bool find_key(scanner *s, const char *key)
{
    for (bool starts_field = true; next_token(s) && s->depth > 0; starts_field = strchr("{,;", *s->token) != NULL) {
        scanner ahead = *s;
        if (starts_field && token_is(s, key) && next_token(&ahead) && token_is(&ahead, "="))
            return true;
    }
    return false;
}

int ug_locate(const char *text, int line, const char *function, const char *key, const char *word)
{
    scanner s = {.at = text, .line = 1};
    if (!find_call(&s, line, function) || !find_key(&s, key))
        return line;
    const scanner at_key = s;
    while (next_token(&s) && (s.depth > at_key.depth || (s.depth == at_key.depth && !strchr(",;", *s.token))))
        if (token_is(&s, word))
            return s.line;
    return at_key.line;
}
