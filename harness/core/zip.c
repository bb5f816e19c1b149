#include "core/zip.h"

#include "core/memory.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

/* The fixed parts of the records, each of which starts with a signature of 4 bytes. */
enum { LOCAL_BYTES = 30, ENTRY_BYTES = 46, END_BYTES = 22, END64_BYTES = 56, LOCATOR_BYTES = 20 };
enum { STORED = 0, DEFLATED = 8, ENCRYPTED = 1, WIDE_FIELDS = 1 };
enum { MOST_DIRECTORY_BYTES = 32 << 20, MOST_COMMENT_BYTES = 65535, MOST_PACKING = 1032 };

static uint64_t number_at(const unsigned char *at, size_t bytes)
{
    uint64_t number = 0;
    memcpy(&number, at, bytes);
    return number;
}

static bool holds(const ug_zip *zip, uint64_t offset, uint64_t bytes)
{
    return offset <= zip->bytes && bytes <= zip->bytes - offset;
}

static const unsigned char *record_at(const ug_zip *zip, uint64_t offset, uint64_t bytes, const char *signature)
{
    return holds(zip, offset, bytes) && memcmp(zip->data + offset, signature, 4) == 0 ? zip->data + offset : NULL;
}

bool ug_is_zip(const void *data, int64_t bytes)
{
    return bytes >= 4 && (memcmp(data, "PK\3\4", 4) == 0 || memcmp(data, "PK\5\6", 4) == 0);
}

static bool find_directory(const ug_zip *zip, uint64_t *offset, uint64_t *bytes, ug_error *error)
{
    const unsigned char *end = NULL;
    for (uint64_t back = END_BYTES; !end && back <= UG_MIN(zip->bytes, END_BYTES + MOST_COMMENT_BYTES); back++)
        end = record_at(zip, zip->bytes - back, END_BYTES, "PK\5\6");
    if (!end)
        return ug_fail(error, "this is a zip archive with no directory; was it cut short?");
    const unsigned char *locator = record_at(zip, (uint64_t)(end - zip->data) - LOCATOR_BYTES, LOCATOR_BYTES, "PK\6\7");
    const unsigned char *wide = locator ? record_at(zip, number_at(locator + 8, 8), END64_BYTES, "PK\6\6") : NULL;
    *bytes = wide ? number_at(wide + 40, 8) : number_at(end + 12, 4);
    *offset = wide ? number_at(wide + 48, 8) : number_at(end + 16, 4);
    if (*bytes > MOST_DIRECTORY_BYTES)
        return ug_fail(error, "the archive's directory is %s; the limit is %s", ug_show_bytes((double)*bytes).text,
                       ug_show_bytes(MOST_DIRECTORY_BYTES).text);
    return holds(zip, *offset, *bytes) || ug_fail(error, "the archive's directory lies outside it");
}

/* A field that is all ones has its true value, in 64 bits, among the entry's extras. */
static void widen(ug_zip_member *member, const unsigned char *extras, uint64_t bytes)
{
    uint64_t *const fields[] = {&member->bytes, &member->packed_bytes, &member->offset}, at = 0;
    while (at + 4 <= bytes && number_at(extras + at, 2) != WIDE_FIELDS)
        at += 4 + number_at(extras + at + 2, 2);
    at += 4;
    for (int i = 0; i < UG_COUNT(fields); i++) {
        if (*fields[i] == UINT32_MAX && at + 8 <= bytes) {
            *fields[i] = number_at(extras + at, 8);
            at += 8;
        }
    }
}

bool ug_zip_open(ug_zip *zip, const void *data, int64_t bytes, ug_error *error)
{
    *zip = (ug_zip){data, (uint64_t)bytes};
    uint64_t at = 0, size = 0;
    if (!find_directory(zip, &at, &size, error))
        return false;
    for (const uint64_t end = at + size; at < end;) {
        const unsigned char *entry = record_at(zip, at, ENTRY_BYTES, "PK\1\2");
        const uint64_t name = entry ? number_at(entry + 28, 2) : 0, extras = entry ? number_at(entry + 30, 2) : 0;
        if (!entry || at + ENTRY_BYTES + name + extras > end)
            return ug_fail(error, "the archive's directory is damaged");
        ug_zip_member *member = UG_PUSH(zip->members, zip->count);
        *member = (ug_zip_member){.name = memcpy(ug_alloc(name + 1, 1), entry + ENTRY_BYTES, name),
                                  .flags = number_at(entry + 8, 2),
                                  .method = number_at(entry + 10, 2),
                                  .checksum = number_at(entry + 16, 4),
                                  .packed_bytes = number_at(entry + 20, 4),
                                  .bytes = number_at(entry + 24, 4),
                                  .offset = number_at(entry + 42, 4)};
        widen(member, entry + ENTRY_BYTES + name, extras);
        at += ENTRY_BYTES + name + extras + number_at(entry + 32, 2);
    }
    return true;
}

void ug_zip_close(ug_zip *zip)
{
    for (int64_t i = 0; i < zip->count; i++)
        free(zip->members[i].name);
    free(zip->members);
    *zip = (ug_zip){0};
}

static bool inflate_member(const ug_zip_member *member, const unsigned char *packed, void **buffer, ug_error *error)
{
    const int64_t room = ug_available_memory();
    *buffer = member->bytes < (uint64_t)room ? malloc(member->bytes + 1) : NULL;
    z_stream stream = {.next_in = packed, .next_out = *buffer};
    if (!*buffer || inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return ug_fail(error, "it unpacks to %s, and %s of memory is available",
                       ug_show_bytes((double)member->bytes).text, ug_show_bytes((double)room).text);
    int status = Z_OK;
    while (status == Z_OK) {
        stream.avail_in = (uInt)UG_MIN(member->packed_bytes - stream.total_in, UINT_MAX);
        stream.avail_out = (uInt)UG_MIN(member->bytes + 1 - stream.total_out, UINT_MAX);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return (status == Z_STREAM_END && stream.total_out == member->bytes) || ug_fail(error, "it is damaged");
}

const unsigned char *ug_zip_read(const ug_zip *zip, const ug_zip_member *member, void **buffer, ug_error *error)
{
    *buffer = NULL;
    const unsigned char *local = record_at(zip, member->offset, LOCAL_BYTES, "PK\3\4");
    const uint64_t start =
        local ? member->offset + LOCAL_BYTES + number_at(local + 26, 2) + number_at(local + 28, 2) : 0;
    const bool stored = member->method == STORED;
    if (member->flags & ENCRYPTED || (!stored && member->method != DEFLATED)) {
        ug_fail(error, "it is encrypted, or packed by another method than deflate");
    } else if (!local || !holds(zip, start, member->packed_bytes) ||
               (stored ? member->bytes != member->packed_bytes : member->bytes / MOST_PACKING > member->packed_bytes)) {
        ug_fail(error, "it is damaged: its place or its size is impossible");
    } else if (stored || inflate_member(member, zip->data + start, buffer, error)) {
        const unsigned char *bytes = stored ? zip->data + start : *buffer;
        if (crc32_z(0, bytes, member->bytes) == member->checksum)
            return bytes;
        ug_fail(error, "it is damaged: its checksum is wrong");
    }
    return NULL;
}
