#include "store/text.h"

#include "core/base.h"

#include <stdio.h>
#include <string.h>

/* The bytes of the character at `text`, or 0 if it is cut short, overlong, a surrogate or past U+10FFFF. */
static int character_length(const unsigned char *text, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    *code = text[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xC0 || *code >= 0xF8)
        return 0;
    const int length = *code < 0xE0 ? 2 : *code < 0xF0 ? 3 : 4;
    *code &= 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3FU);
    }
    const bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < least[length] || *code > 0x10FFFF || surrogate ? 0 : length;
}

static bool is_control(uint32_t code)
{
    return (code < 0x20 && code != '\n' && code != '\t') || (code >= 0x7F && code < 0xA0);
}

static char *spell_out(const char *text, bool controls_too)
{
    enum { SPELT = 4 };
    const unsigned char *from = (const unsigned char *)(text ? text : "");
    char *clean = ug_alloc(strlen((const char *)from) + 1, SPELT), *to = clean;
    while (*from) {
        uint32_t code;
        int length = character_length(from, &code);
        if (length == 0 || (controls_too && is_control(code))) {
            to += snprintf(to, SPELT + 1, "\\x%02x", *from++);
            continue;
        }
        while (length--)
            *to++ = (char)*from++;
    }
    return clean;
}

char *ug_text_valid(const char *text)
{
    return spell_out(text, false);
}

char *ug_text_printable(const char *text)
{
    return spell_out(text, true);
}
