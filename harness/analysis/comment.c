#include "analysis/comment.h"

#include "analysis/xml.h"

#include <stdlib.h>
#include <string.h>

enum { LAST_LINE_BYTES = 1000 };

ug_part *ug_comment_part(ug_comment *comment, int rank, const char *noun, const char *head_format, ...)
{
    va_list arguments;
    va_start(arguments, head_format);
    ug_part *part = UG_PUSH(comment->parts, comment->num_parts);
    *part = (ug_part){rank, noun, ug_vformat(head_format, arguments), ug_copy("")};
    va_end(arguments);
    return part;
}

void ug_part_add(ug_part *part, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *UG_PUSH(part->items.items, part->items.count) = ug_vformat(format, arguments);
    va_end(arguments);
}

void ug_part_table(ug_part *part, ug_sheet *sheet)
{
    ug_names lines = ug_sheet_lines(sheet);
    for (int64_t i = 0; i < lines.count; i++) {
        if (i < 2)
            ug_append(&part->head, "", "%s", lines.items[i]);
        else
            ug_names_add(&part->items, lines.items[i]);
    }
    ug_names_free(&lines);
}

void ug_part_fold(ug_part *part, const char *summary)
{
    char *text = ug_xml_escape(summary, true), *head = part->head;
    part->head = ug_format("\n<details><summary>%s</summary>\n%s", text, head);
    ug_append(&part->foot, "", "\n</details>\n");
    free(head);
    free(text);
}

/* Keeps the first items that fit, and gives the bytes that it will print. */
static size_t fit(ug_part *part, size_t room)
{
    size_t bytes = strlen(part->head) + strlen(part->foot);
    int64_t kept = 0;
    while (kept < part->items.count && bytes + strlen(part->items.items[kept]) <= room)
        bytes += strlen(part->items.items[kept++]);
    part->omitted += part->items.count - kept;
    while (part->items.count > kept)
        free(part->items.items[--part->items.count]);
    return kept > 0 ? bytes : 0;
}

static bool is_orphan(const ug_comment *comment, const ug_part *part)
{
    while (part > comment->parts && part->follows)
        part--;
    return part->items.count == 0;
}

static void fit_by_rank(ug_comment *comment)
{
    size_t room = UG_COMMENT_BYTES - LAST_LINE_BYTES;
    for (int rank = 0, last = 0; rank <= last; rank++) {
        for (ug_part *part = comment->parts; part < comment->parts + comment->num_parts; part++) {
            last = UG_MAX(last, part->rank);
            const size_t share = part->most_bytes ? UG_MIN(part->most_bytes, room) : room;
            if (part->rank == rank)
                room -= fit(part, is_orphan(comment, part) ? 0 : share);
        }
    }
}

static void print_left_out(ug_comment *comment, const char *elsewhere, FILE *out)
{
    char *list = NULL;
    for (int64_t i = 0; i < comment->num_parts; i++) {
        const char *noun = comment->parts[i].noun;
        int64_t count = 0;
        for (int64_t j = i; comment->parts[i].omitted + count > 0 && j < comment->num_parts; j++) {
            if (strcmp(comment->parts[j].noun, noun) == 0) {
                count += comment->parts[j].omitted;
                comment->parts[j].omitted = 0;
            }
        }
        if (count > 0)
            ug_append(&list, ", ", "%lld of the %s", (long long)count, noun);
    }
    if (list)
        fprintf(out, "\nLeft out, to fit in a comment: %s. %s\n", list, elsewhere);
    free(list);
}

void ug_comment_finish(ug_comment *comment, const char *elsewhere, FILE *out)
{
    fit_by_rank(comment);
    for (int64_t p = 0; p < comment->num_parts; p++) {
        ug_part *part = &comment->parts[p];
        for (int64_t i = 0; i < part->items.count; i++)
            fprintf(out, "%s%s%s", i == 0 ? part->head : "", part->items.items[i],
                    i + 1 == part->items.count ? part->foot : "");
        ug_names_free(&part->items);
        free(part->head);
        free(part->foot);
    }
    print_left_out(comment, elsewhere, out);
    free(comment->parts);
    *comment = (ug_comment){0};
}
