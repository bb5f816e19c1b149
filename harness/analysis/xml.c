#include "analysis/xml.h"

#include "core/base.h"
#include "store/text.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_ENTITY = 6 };

/* U+FFFE and U+FFFF are valid UTF-8, but no characters of XML. */
static bool is_forbidden(const char *text)
{
    return strncmp(text, "\xef\xbf\xbe", 3) == 0 || strncmp(text, "\xef\xbf\xbf", 3) == 0;
}

char *ug_xml_escape(const char *text, bool one_line)
{
    static const char *const entities[256] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&quot;", ['\''] = "&#39;"};
    char *clean = ug_text_printable(text);
    char *escaped = ug_alloc(strlen(clean) + 1, LONGEST_ENTITY), *to = escaped;
    for (const char *c = clean; *c; c++) {
        if (entities[(unsigned char)*c]) {
            to = stpcpy(to, entities[(unsigned char)*c]);
        } else if (*c == '\n' && one_line) {
            to = stpcpy(to, "&#10;");
        } else if (is_forbidden(c)) {
            to = stpcpy(to, "\uFFFD");
            c += 2;
        } else {
            *to++ = *c;
        }
    }
    free(clean);
    return escaped;
}

void ug_xml_print(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (const char *c = format; *c; c++) {
        if (c[0] == '%' && (c[1] == 's' || c[1] == 'a')) {
            char *text = ug_xml_escape(va_arg(arguments, const char *), *++c == 'a');
            fputs(text, out);
            free(text);
        } else {
            fputc(*c, out);
        }
    }
    va_end(arguments);
}
