/* Damaged safetensors and .npz files are refused with a message, or give tensors that can be read to their end. */
#include "fuzzing.h"
#include "toy_ops.h"

#include "op/saved.h"

#include <zlib.h>

static const char path[] = "tensors";

static bool is_accepted(void)
{
    const ug_names map = {(char *[]){"y=out"}, 1};
    ug_saved saved;
    ug_error error = {""};
    const bool ok = ug_saved_open_mapped(&saved, &toy, path, (ug_saved_reading){NULL, &map, UG_SAVED_OUTPUTS}, &error);
    for (const ug_tensor *tensor = saved.tensors; ok && tensor < saved.tensors + UG_MAX_TENSORS; tensor++)
        for (int64_t i = 0; tensor->data && i < ug_tensor_count(tensor); i++)
            ug_tensor_get(tensor, i);
    assert_true(ok || strstr(error.message, path));
    ug_saved_close(&saved);
    return ok;
}

static void put_number(FILE *out, uint64_t number, size_t bytes)
{
    fwrite(&number, 1, bytes, out);
}

static sample safetensors_of(sample header)
{
    sample s;
    FILE *out = open_memstream(&s.bytes, &s.size);
    put_number(out, header.size, 8);
    fwrite(header.bytes, 1, header.size, out);
    for (int i = 0; i < 11; i++)
        put_number(out, 0, 8);
    fclose(out);
    return s;
}

TEST(safetensors)
{
    static char text[] = "{\"__metadata__\":{\"eps\":\"1e-5\",\"reduction\":\"none\"},"
                         "\"x\":{\"dtype\":\"BF16\",\"shape\":[1,2,4],\"data_offsets\":[0,16]},"
                         "\"weight\":{\"dtype\":\"F32\",\"shape\":[4],\"data_offsets\":[16,32]},"
                         "\"target\":{\"dtype\":\"I16\",\"shape\":[2],\"data_offsets\":[32,36]},"
                         "\"block\":{\"dtype\":\"F4\",\"shape\":[2],\"data_offsets\":[36,37]},"
                         "\"out\":{\"dtype\":\"F32\",\"shape\":[2,4],\"data_offsets\":[56,88]}}";
    const sample header = {text, strlen(text)}, whole = safetensors_of(header);
    const long rounds = fuzz_rounds(1000);
    long accepted = 0;
    for (long round = 0; round < rounds; round++) {
        const sample part = damaged(header), s = round % 4 ? safetensors_of(part) : damaged(whole);
        write_anew(path, s);
        accepted += is_accepted();
        free(part.bytes);
        free(s.bytes);
    }
    free(whole.bytes);
    assert_mixed("safetensors", accepted, rounds);
}

static sample npy_of(const char *type, const char *order, const char *shape, size_t bytes, bool is_damaged)
{
    char *text = ug_format("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n", type, order, shape);
    sample s, header = {text, strlen(text)};
    header = is_damaged ? damaged(header) : header;
    FILE *out = open_memstream(&s.bytes, &s.size);
    fwrite("\x93NUMPY\1", 1, 8, out);
    put_number(out, header.size, 2);
    fwrite(header.bytes, 1, header.size, out);
    for (size_t i = 0; i < bytes; i++)
        fputc(0, out);
    fclose(out);
    free(is_damaged ? header.bytes : NULL);
    free(text);
    return s;
}

/* Every other member is deflated. Sizes and offsets are in the form for large archives. */
static void add_member(FILE *out, FILE *directory, const char *name, sample content, bool deflated)
{
    unsigned char packed[1024];
    uLongf size = sizeof packed;
    assert_int_equal(compress2(packed, &size, (Bytef *)content.bytes, content.size, 1), Z_OK);
    size = deflated ? size - 6 : content.size; /* less zlib's own header and checksum */
    const uint64_t checksum = crc32(0, (Bytef *)content.bytes, (uInt)content.size), offset = (uint64_t)ftell(out);
    const uint64_t fields[][2] = {{0x02014B50, 4}, {0, 6},          {deflated ? 8 : 0, 2}, {0, 4},
                                  {checksum, 4},   {UINT64_MAX, 8}, {strlen(name), 2},     {28, 2},
                                  {0, 2},          {0, 8},          {UINT32_MAX, 4}};
    for (int i = 0; i < UG_COUNT(fields); i++)
        put_number(directory, fields[i][0], fields[i][1]);
    fputs(name, directory);
    put_number(directory, 24 << 16 | 1, 4);
    fwrite((uint64_t[]){content.size, size, offset}, 8, 3, directory);
    fwrite((char[30]){"PK\3\4"}, 1, 30, out);
    fwrite(deflated ? (char *)packed + 2 : content.bytes, 1, size, out);
}

/* The checksums hold, so that damage to an array's header reaches its parser. */
static sample npz_with_damage_in(int which)
{
    static const struct {
        const char *name, *type, *order, *shape;
        size_t bytes;
    } arrays[] = {{"x.npy", "<V2", "False", "1, 2, 4", 16}, {"weight.npy", ">f4", "False", "4,", 16},
                  {"target.npy", "<i2", "False", "2,", 4},  {"out.npy", "<f8", "True", "2, 4", 64},
                  {"eps.npy", "<f4", "False", "", 4},       {"note.npy", "<U3", "False", "", 12}};
    sample s, list;
    FILE *out = open_memstream(&s.bytes, &s.size), *directory = open_memstream(&list.bytes, &list.size);
    for (int i = 0; i < UG_COUNT(arrays); i++) {
        const sample npy = npy_of(arrays[i].type, arrays[i].order, arrays[i].shape, arrays[i].bytes, i == which);
        add_member(out, directory, arrays[i].name, npy, i % 2);
        free(npy.bytes);
    }
    fclose(directory);
    const uint64_t offset = (uint64_t)ftell(out);
    fwrite(list.bytes, 1, list.size, out);
    fwrite((uint64_t[]){0x06064B50, 0, 0, 0, 0, list.size, offset, 0x07064B50, offset + list.size}, 8, 9, out);
    put_number(out, 1, 4);
    fwrite((char[22]){"PK\5\6"}, 1, 22, out);
    fclose(out);
    free(list.bytes);
    return s;
}

TEST(npz)
{
    const sample whole = npz_with_damage_in(-1);
    write_anew(path, whole);
    assert_true(is_accepted());
    const long rounds = fuzz_rounds(600);
    long accepted = 0;
    for (long round = 0; round < rounds; round++) {
        const sample s = round % 2 ? damaged(whole) : npz_with_damage_in((int)below(5));
        write_anew(path, s);
        accepted += is_accepted();
        free(s.bytes);
    }
    free(whole.bytes);
    assert_mixed("npz", accepted, rounds);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(safetensors), cmocka_unit_test(npz)};
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
