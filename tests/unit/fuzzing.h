/* Seeded damage to valid files. FUZZ_SEED chooses other damage, and FUZZ_SCALE multiplies the rounds. */
#ifndef TESTS_FUZZING_H
#define TESTS_FUZZING_H

#include "sample_files.h"

typedef struct sample {
    char *bytes;
    size_t size;
} sample;

static inline long from_environment(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

static inline long fuzz_rounds(long in_ci)
{
    return in_ci * from_environment("FUZZ_SCALE", 1);
}

static inline size_t below(size_t limit)
{
    static uint64_t state;
    state = (state ? state : (uint64_t)from_environment("FUZZ_SEED", 0) + 1) * 6364136223846793005U + 1;
    return limit ? (state >> 33) % limit : 0;
}

#define ANY_OF(list) ((list)[below(UG_COUNT(list))])

static inline sample read_sample(const char *path)
{
    enum { MOST_BYTES = 1 << 20 };
    sample s = {ug_alloc(MOST_BYTES, 1)};
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    s.size = fread(s.bytes, 1, MOST_BYTES, file);
    fclose(file);
    return s;
}

static inline void replace_span(sample *s, size_t at, size_t length, const char *with, size_t added)
{
    char *bytes = ug_alloc(s->size - length + added + 1, 1);
    memcpy(bytes, s->bytes, at);
    memcpy(bytes + at, with, added);
    memcpy(bytes + at + added, s->bytes + at + length, s->size - at - length);
    free(s->bytes);
    *s = (sample){bytes, s->size - length + added};
}

/* Half of the changes keep the size, as formats with offsets need if the damage is to get past their first check. */
static inline void damage_once(sample *s)
{
    static const char *const words[] = {
        "0",    "1",   "-1",   "2",    "7",    "0.5", "1e308", "4294967296", "9223372036854775807",
        "null", "nil", "true", "0/0",  "{}",   "[]",  "\"\"",  "\"",         "'",
        "\\",   "{",   "}",    "[[",   "]",    "(",   ")",     ",",          "--",
        "/*",   "\r",  "\n",   "\xC3", "%s%n", "F4",  "U8",    "I16",        "f32",
        "edges"};
    static const uint64_t numbers[] = {0, 1, 8, 0x7F, 0xFFFF, INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX};
    size_t at = below(s->size);
    const size_t room = s->size - at, wish = 1 + below(24), span = UG_MIN(wish, room), width = (size_t)1 << below(4);
    const char *word = ANY_OF(words);
    const size_t kind = room ? below(16) : 16;
    if (kind < 3) {
        s->bytes[at] = (char)(s->bytes[at] ^ 1 << below(8));
    } else if (kind < 5) {
        memcpy(s->bytes + at, &ANY_OF(numbers), UG_MIN(width, room));
    } else if (kind < 8) {
        at += strcspn(s->bytes + at, "0123456789");
        if (at < s->size)
            s->bytes[at] = (char)('0' + below(10));
    } else if (kind < 12) { /* a value, in JSON, Lua or Python */
        at += strcspn(s->bytes + at, ":=[(,");
        at += at < s->size;
        replace_span(s, at, strcspn(s->bytes + at, ",}])"), word, strlen(word));
    } else if (kind < 14) {
        replace_span(s, at, span * below(2), word, strlen(word) * below(2));
    } else if (kind == 14) {
        replace_span(s, below(s->size), 0, s->bytes + at, span);
    } else {
        replace_span(s, at, room, "", 0);
    }
}

/* A new sample, with a zero after its bytes. */
static inline sample damaged(sample whole)
{
    sample s = {memcpy(ug_alloc(whole.size + 1, 1), whole.bytes, whole.size), whole.size};
    do
        damage_once(&s);
    while (below(3) == 0);
    return s;
}

/* The file stays behind if the test dies, in the folder that ulpgate's unit tests make under TMPDIR. */
static inline void write_anew(const char *path, sample s)
{
    remove(path);
    write_bytes(path, s.bytes, s.size);
}

static inline void write_damaged(const char *path, sample whole)
{
    const sample s = damaged(whole);
    write_anew(path, s);
    free(s.bytes);
}

/* Damage that is always refused, or never, reaches little of a parser. */
static inline void assert_mixed(const char *what, long accepted, long rounds)
{
    print_message("%s: %ld of %ld accepted\n", what, accepted, rounds);
    assert_in_range(accepted, 1, rounds - 1);
}

#endif
