#include "sample_files.h"

#include "core/safetensors.h"

#include <glob.h>
#include <sys/stat.h>

static const char path[] = "sample.safetensors";

/* The header is written with ' for ", and the data bytes count up from 1. */
static void write_sample(const char *header, size_t data_bytes)
{
    const uint64_t length = strlen(header);
    char bytes[1024];
    memcpy(bytes, &length, sizeof length);
    for (size_t i = 0; i < length; i++)
        bytes[8 + i] = (char)(header[i] == '\'' ? '"' : header[i]);
    for (size_t i = 0; i < data_bytes; i++)
        bytes[8 + length + i] = (char)(i + 1);
    write_bytes(path, bytes, 8 + length + data_bytes);
}

static void assert_refused(const char *name, const char *message)
{
    ug_safetensors file;
    ug_error error;
    assert_false(ug_safetensors_open(&file, name, &error));
    assert_contains(error.message, name);
    assert_contains(error.message, message);
    ug_safetensors_close(&file);
}

TEST(what_is_written_reads_back)
{
    float x[] = {1, 2, 3, 4, 5, 6};
    int64_t index = -7;
    ug_named_tensor tensors[] = {
        {"x", {x, UG_F32, 2, {2, 3}}}, {"none", {NULL, UG_BF16, 1, {0}}}, {"index", {&index, UG_I64}}};
    const ug_bundle bundle = {tensors, 3, {(char *[]){"eps=1e-5", "note=a=b"}, 2}};
    ug_error error;
    ug_safetensors file;
    assert_true(ug_safetensors_write(path, &bundle, &error));
    assert_true(ug_safetensors_open(&file, path, &error));
    assert_int_equal(file.bundle.count, 3);
    for (int i = 0; i < 3; i++) {
        const ug_tensor *read = &file.bundle.tensors[i].tensor, *written = &tensors[i].tensor;
        assert_string_equal(file.bundle.tensors[i].name, tensors[i].name);
        assert_int_equal(read->dtype, written->dtype);
        assert_int_equal(read->rank, written->rank);
        assert_memory_equal(read->shape, written->shape, sizeof read->shape);
        assert_memory_equal(read->data, written->data, (size_t)ug_tensor_bytes(written));
    }
    assert_int_equal((uintptr_t)file.bundle.tensors[0].tensor.data % 8, 0);
    assert_string_equal(file.bundle.metadata.items[1], "note=a=b");
    ug_safetensors_close(&file);
}

TEST(fp4_is_counted_in_codes_and_read_in_bytes)
{
    write_sample("{'q':{'dtype':'F4','shape':[2,6],'data_offsets':[0,6]},"
                 "'odd':{'dtype':'F4','shape':[2,3],'data_offsets':[6,9]},"
                 "'one':{'dtype':'F4','shape':[],'data_offsets':[9,10]}}",
                 10);
    ug_safetensors file, again;
    ug_error error;
    assert_true(ug_safetensors_open(&file, path, &error));
    assert_contains(file.bundle.tensors[1].unreadable, "odd number of FP4 codes");
    assert_contains(file.bundle.tensors[2].unreadable, "odd number of FP4 codes");
    assert_true(ug_safetensors_write(path, &(ug_bundle){file.bundle.tensors, 1}, &error));
    assert_true(ug_safetensors_open(&again, path, &error));
    const ug_named_tensor *q = again.bundle.tensors;
    assert_true(q->packed && q->tensor.dtype == UG_E2M1 && q->tensor.shape[0] == 2 && q->tensor.shape[1] == 3);
    assert_memory_equal(q->tensor.data, "\1\2\3\4\5\6", 6);
    ug_safetensors_close(&again);
    ug_safetensors_close(&file);

    write_sample("{'q':{'dtype':'F4','shape':[2,6],'data_offsets':[0,12]}}", 12);
    assert_refused(path, "need 6 bytes, but data_offsets span 12");
}

TEST(other_writers_files_are_read)
{
    write_sample("{'b':{'dtype':'I32','shape':[1],'data_offsets':[1,5],'more':1},'__metadata__':null,"
                 "'a':{'dtype':'BOOL','shape':[],'data_offsets':[0,1]},"
                 "'short':{'dtype':'I16','shape':[1],'data_offsets':[5,7]},"
                 "'complex':{'dtype':'C64','shape':[1],'data_offsets':[7,15]},"
                 "'deep':{'dtype':'U8','shape':[1,1,1,1,1,1,1],'data_offsets':[15,16]}}  ",
                 16);
    ug_safetensors file;
    ug_error error;
    assert_true(ug_safetensors_open(&file, path, &error));
    const ug_named_tensor *tensors = file.bundle.tensors;
    assert_near(ug_tensor_get(&tensors[0].tensor, 0), 0x05040302, 0);
    assert_int_equal(tensors[1].tensor.dtype, UG_U8);
    assert_true(tensors[2].integer_bytes == 2 && tensors[2].is_signed);
    assert_string_equal(tensors[3].unreadable, "its dtype, C64, is not supported");
    assert_string_equal(tensors[4].unreadable, "it has 7 axes; the limit is 6");
    ug_safetensors_close(&file);
}

TEST(bad_headers_are_refused)
{
    static const char *const samples[][2] = {
        {"{'x':", "the header is not valid JSON"},
        {"{'x':1,'x':2}", "duplicate"},
        {"[]", "not a safetensors file"},
        {"{'__metadata__':3}", "__metadata__ is not an object"},
        {"{'__metadata__':{'eps':1}}", "metadata 'eps' is not a string"},
        {"{'x':3}", "tensor 'x': data_offsets must be two integers"},
        {"{'x':{'data_offsets':[4,0]}}", "data_offsets must be two integers"},
        {"{'x':{'data_offsets':[-4,0]}}", "data_offsets must be two integers"},
        {"{'x':{'data_offsets':[0,4,8]}}", "data_offsets must be two integers"},
        {"{'x':{'data_offsets':[0,9]}}", "truncated: it ends at byte 9 of the data, and 8 are there"},
        {"{'x':{'data_offsets':[0,4]}}", "dtype must be a string"},
        {"{'x':{'data_offsets':[0,4],'dtype':'F32'}}", "shape must be a list of integers"},
        {"{'x':{'data_offsets':[0,4],'dtype':'F32','shape':[-1,-1]}}", "shape must be a list of integers"},
        {"{'x':{'data_offsets':[0,4],'dtype':'F32','shape':[1.0]}}", "shape must be a list of integers"},
        {"{'x':{'data_offsets':[0,4],'dtype':'F32','shape':[2]}}", "need 8 bytes, but data_offsets span 4"},
        {"{'x':{'data_offsets':[0,0],'dtype':'F32','shape':[4294967296,4294967296]}}", "more than 2^63 bytes"},
        {"{'x':{'data_offsets':[2,6],'dtype':'F32','shape':[]},'y':{'data_offsets':[0,4],'dtype':'F32','shape':[]}}",
         "tensors 'y' and 'x' overlap"},
    };
    for (int i = 0; i < UG_COUNT(samples); i++) {
        write_sample(samples[i][0], 8);
        assert_refused(path, samples[i][1]);
    }
}

TEST(a_file_cut_anywhere_is_refused)
{
    static const char header[] = "{'x':{'dtype':'F32','shape':[2],'data_offsets':[0,8]}}";
    write_sample(header, 8);
    for (off_t length = 8 + sizeof header + 6; length >= 0; length--) {
        assert_int_equal(truncate(path, length), 0);
        assert_refused(path, length < 8 ? "too short for a safetensors file" : "truncated");
    }
}

TEST(other_kinds_of_file_are_named)
{
    static const char *const samples[][2] = {
        {"version https://git-lfs.github.com/spec/v1\n", "this is a Git LFS pointer"},
        {"PK\3\4 and an archive", "this is a zip archive with no directory"},
        {"\x80\2 and some objects", "this is a pickle"},
        {"\x93NUMPY\1 {}", "this is a .npy array"},
        {"<html>Not found</html>", "not a safetensors file"},
    };
    for (int i = 0; i < UG_COUNT(samples); i++) {
        write_text(path, samples[i][0]);
        assert_refused(path, samples[i][1]);
    }
    write_bytes(path, "\0\0\0\4\0\0\0\0{", 9);
    assert_refused(path, "the header is 64.0 MiB; the limit is 32.0 MiB");
    assert_refused("absent", "No such file");
    assert_refused(".", "not a regular file");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused("pipe", "not a regular file");
}

static void assert_not_written(const char *name, const ug_bundle *bundle, const char *message)
{
    ug_error error;
    assert_false(ug_safetensors_write(name, bundle, &error));
    assert_contains(error.message, message);
}

TEST(a_failed_write_leaves_things_as_they_were)
{
    uint8_t code = 1;
    ug_named_tensor tensors[] = {
        {"x", {&code, UG_U8}}, {"x", {&code, UG_U8}}, {"q", {&code, UG_E2M1}}, {"\xFF", {&code, UG_U8}}};
    write_text(path, "version https://git-lfs");
    assert_not_written(path, &(ug_bundle){tensors, 2}, "the name 'x' is taken");
    assert_not_written(path, &(ug_bundle){tensors + 2, 1}, "tensor 'q': safetensors has no dtype for e2m1");
    assert_not_written(path, &(ug_bundle){tensors + 3, 1}, "is not UTF-8");
    assert_not_written(path, &(ug_bundle){.metadata = {(char *[]){"eps"}, 1}}, "metadata 'eps' is not key=value");
    assert_not_written("absent/x", &(ug_bundle){tensors, 1}, "cannot write absent/x: No such file");
    assert_int_equal(mkdir("folder", 0700), 0);
    assert_not_written("folder", &(ug_bundle){tensors, 1}, "cannot write folder: Is a directory");
    assert_refused(path, "Git LFS");
    glob_t drafts;
    assert_int_equal(glob("*.tmp", 0, NULL, &drafts), GLOB_NOMATCH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_reads_back),
        cmocka_unit_test(fp4_is_counted_in_codes_and_read_in_bytes),
        cmocka_unit_test(other_writers_files_are_read),
        cmocka_unit_test(bad_headers_are_refused),
        cmocka_unit_test(a_file_cut_anywhere_is_refused),
        cmocka_unit_test(other_kinds_of_file_are_named),
        cmocka_unit_test(a_failed_write_leaves_things_as_they_were),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
