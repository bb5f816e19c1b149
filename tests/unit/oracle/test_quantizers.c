/* The quantizers' references: known bytes, layouts, what each contract admits, and the figures. */
#include "core/random.h"
#include "sample.h"

#include <stdio.h>
#include <stdlib.h>

static int64_t count_of(const sample *s, const char *name)
{
    return ug_tensor_count(tensor_of(s, name));
}

static void put(const sample *s, const char *name, int64_t index, double value)
{
    ug_tensor_set(tensor_of(s, name), index, value);
}

static double get(const sample *s, const char *name, int64_t index)
{
    return ug_tensor_get(tensor_of(s, name), index);
}

/* "576 1 | 3": blocks, each filled up with zeros. */
static sample *given(const char *op, const char *params, const char *contract, const char *blocks)
{
    const int width = op[0] == 'n' ? 16 : 32;
    int count = 1;
    for (const char *at = blocks; *at; at++)
        count += *at == '|';
    sample *s =
        sample_new(case_from("%s_quantize f32 zeros rows=1 cols=%d %s", op, count * width, params), contract, 0);
    memset(tensor_of(s, "x")->data, 0, (size_t)ug_tensor_bytes(tensor_of(s, "x")));
    int index = 0, block = 0;
    for (char *at = (char *)blocks; *(at += strspn(at, " "));) {
        if (*at == '|') {
            index = ++block * width;
            at++;
        } else {
            put(s, "x", index++, strtod(at, &at));
        }
    }
    store_exact(s);
    return s;
}

/* "79 30 | 00": the first elements of each part, of which the tensor has equal ones. */
static void assert_bits(const sample *s, const char *name, const char *hex)
{
    const ug_tensor *tensor = tensor_of(s, name);
    int64_t parts = 1, part = 0, index = 0;
    for (const char *at = hex; *at; at++)
        parts += *at == '|';
    for (char *at = (char *)hex; *(at += strspn(at, " "));) {
        if (*at == '|') {
            index = ++part * count_of(s, name) / parts;
            at++;
            continue;
        }
        const unsigned long long stored = ug_encode(ug_tensor_get(tensor, index++), tensor->dtype);
        if (stored != strtoull(at, &at, 16))
            fail_msg("%s: %s[%d] is %llX, against '%s'", s->c.op->name, name, (int)index - 1, stored, hex);
    }
}

TEST(test_vectors_give_their_bytes)
{
    static const struct {
        const char *op, *params, *contract, *x, *scale, *q, *tensor_scale;
    } vectors[] = {
        {"mxfp8", "", "", "576 1", "80", "79 30"},
        {"mxfp8", "", "", "448 256 -17 19", "7F", "7E 78 D8 5A"},
        {"mxfp8", "", "", "450 -0", "80", "76 80"},
        {"mxfp8", "scale_rule=floor", "", "450 -0", "7F", "7E 80"},
        {"mxfp8", "", "", "448 0x1p-10 0x3p-10 -0x1p-11", "7F", "7E 00 02 80"},
        {"mxfp8", "", "", "0 | 0x1p-127 0x1p-133", "00 00", "00 | 38 08"},
        {"mxfp8", "", "", "nan 1 | inf 1", "FF FF", "7F 7F | 7F 7F"},
        {"mxfp8", "", "te", "nan 1 | inf 1", "77 FE", "7F 78 | 7E 00"},
        {"mxfp8", "", "", "0x1.fffffep127", "F7", "78"},
        {"mxfp8", "", "", "0x1.c00002p-119 | 0x1.c00004p-119 | 0x1.c00002p8", "00 01 80", "7E | 76 | 76"},
        {"mxfp8", "format=e5m2", "", "57344 1 | 57345", "7F 80", "7B 3C | 77"},
        {"mxfp8", "format=e5m2 scale_rule=floor", "", "65535", "7F", "7B"},
        {"mxfp4", "", "", "7 1", "80", "16"},
        {"mxfp4", "scale_rule=floor", "", "7 1", "7F", "27"},
        {"nvfp4", "", "", "2688 | 6 0.25 1.25 2.5 5 0.75 1.75 -3.5", "7E 38", "07 | 07 42 26 E4", "3F800000"},
        {"nvfp4", "", "", "1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 | 0", "7E 00", "77 77 | 00", "39C30C31"},
        {"nvfp4", "", "", "0", "00", "00", "0"},
        {"nvfp4", "", "", "2688 | 0x1p-8 -0x1p-9", "7E 00", "07 | F7", "3F800000"},
        {"nvfp4", "", "", "6 nan -3 -0", "7E", "77 8D", "3B124925"},
        {"nvfp4", "", "", "7 0.875", "7E", "17", "3B2AAAAB"},
        {"nvfp4", "", "torchao", "7 0.875", "7E", "27", "3B2AAAAB"},
        {"nvfp4", "", "torchao", "2688 | 0x1p-6 0x1p-8", "7E 08", "07 | 02", "3F800000"},
        {"nvfp4", "", "torchao", "7 | 2.875", "7E 73", "07 | 07", "3B2AAAAB"},
        {"nvfp4", "", "torchao_cuda", "7 | 2.875", "7E 74", "07 | 07", "3B2AAAAB"},
        {"nvfp4", "", "", "inf 3 | 6", "7E 38", "07 | 07", "7F800000"},
        {"fp8", "", "", "3 1 -0.5", NULL, "7E 71 E9", "3BDB6DB7"},
        {"fp8", "pow2=true", "", "3 1 -0.5", NULL, "7C 70 E8", "3C000000"},
        {"fp8", "scaling=1x128", "", "3 1 -0.5", "3C000000", "7C 70 E8"},
        {"fp8", "scaling=128x128 pow2=false", "", "3 1 -0.5", "3BDB6DB7", "7E 71 E9"},
        {"fp8", "", "", "0x1p-126", NULL, "48", "00200000"},
        {"fp8", "amax_eps=448", "", "1 nan", NULL, "38 7F", "3F800000"},
        {"fp8", "format=e5m2", "", "-inf 1", NULL, "FB 3C", "3F800000"},
        {"fp8", "format=e4m3fnuz", "", "240 -0 nan -1e-9 -1", NULL, "7F 00 80 00 C0", "3F800000"},
    };
    for (int i = 0; i < UG_COUNT(vectors); i++) {
        sample *s = given(vectors[i].op, vectors[i].params, vectors[i].contract, vectors[i].x);
        assert_bits(s, "q", vectors[i].q);
        assert_bits(s, "scale", vectors[i].scale ? vectors[i].scale : "");
        if (vectors[i].tensor_scale)
            assert_bits(s, "tensor_scale", vectors[i].tensor_scale);
        assert_true(passes(s));
        sample_free(s);
    }
}

TEST(a_block_whose_scale_overflows_takes_the_largest_t)
{
    sample *s = sample_new(case_from("fp8_quantize bf16 tiny rows=1 cols=1 scaling=1x128 pow2=false"), NULL, 0);
    store_exact(s);
    assert_true(get(s, "scale", 0) == 1 / 0x1.fep127F);
    sample_free(s);
}

/* The second scale is 9, and 1 / 9 is 0.111328125 in bf16, which takes 22.5 past the tie at 2.5. */
TEST(te_fast_rounds_its_multiplier_to_bf16)
{
    for (int fast = 0; fast < 2; fast++) {
        sample *s = sample_new(case_from("nvfp4_quantize bf16 zeros rows=1 cols=32"), fast ? "te_fast" : "", 0);
        set_values(s, "x", (double[32]){2688, [16] = 54, 22.5});
        store_exact(s);
        assert_bits(s, "q", fast ? "07 | 57" : "07 | 47");
        sample_free(s);
    }
}

static sample *delayed(const char *params, const double *history, double amax)
{
    sample *s = sample_new(case_from("fp8_quantize f32 zeros rows=1 cols=2 scaling=delayed %s", params), NULL, 0);
    set_values(s, "x", (double[]){-amax, 1});
    set_values(s, "amax_history", history);
    put(s, "encode_scale", 0, 256);
    store_exact(s);
    return s;
}

TEST(a_delayed_scale_comes_from_the_history_which_then_turns)
{
    sample *s = delayed("history=4", (double[]){0, 7, 3, 4}, 2);
    assert_bits(s, "q", "FE 78");
    assert_true(get(s, "tensor_scale", 0) == 0x1p-8 && get(s, "amax", 0) == 2 && get(s, "new_encode_scale", 0) == 64);
    assert_memory_equal(tensor_of(s, "new_amax_history")->data, ((float[]){0, 3, 4, 2}), 4 * sizeof(float));
    sample_free(s);

    s = delayed("history=2 amax_algo=most_recent margin=2", (double[]){3.5, 100}, 2);
    assert_true(get(s, "new_encode_scale", 0) == 32 && get(s, "new_amax_history", 1) == 3.5);
    sample_free(s);

    s = delayed("history=1", (double[]){0}, INFINITY);
    assert_true(get(s, "new_encode_scale", 0) == 256 && get(s, "new_amax_history", 0) == 0);
    sample_free(s);
}

static int64_t swizzled(int64_t i, int64_t j, int64_t cols)
{
    return 512 * (i / 128 * ((cols + 3) / 4) + j / 4) + 16 * (i % 32) + 4 * (i % 128 / 32) + j % 4;
}

/* Another case of the same op, on the same x or on its transpose. */
static sample *again(const sample *s, const char *params, bool transposed)
{
    const int64_t rows = ug_int(&s->c, 0), cols = ug_int(&s->c, 1);
    sample *other = sample_new(case_from("%s bf16 normal rows=%d cols=%d %s", s->c.op->name,
                                         (int)(transposed ? cols : rows), (int)(transposed ? rows : cols), params),
                               NULL, 0);
    for (int64_t i = 0; i < rows * cols; i++)
        put(other, "x", transposed ? i % cols * rows + i / cols : i, get(s, "x", i));
    store_exact(other);
    return other;
}

static void assert_same(const sample *a, const char *name, const sample *b, const char *b_name, bool transposed)
{
    const ug_tensor *left = tensor_of(a, name), *right = tensor_of(b, b_name);
    const int64_t rows = ug_tensor_rows(left), cols = ug_tensor_cols(left);
    assert_int_equal(rows * cols, ug_tensor_count(right));
    for (int64_t i = 0; i < rows * cols; i++)
        assert_true(ug_tensor_get(left, i) == ug_tensor_get(right, transposed ? i % cols * rows + i / cols : i));
}

TEST(the_columns_are_the_rows_of_the_transpose)
{
    static const char *const modes[][2] = {{"mxfp8", ""},
                                           {"mxfp8", "block_2d=true"},
                                           {"mxfp8", "swizzle=true"},
                                           {"mxfp4", ""},
                                           {"nvfp4", "rht=true"},
                                           {"nvfp4", "row_scaled=true"},
                                           {"nvfp4", "block_2d=true swizzle=true"},
                                           {"fp8", "scaling=1x128"},
                                           {"fp8", "scaling=128x128 pow2=false"}};
    for (int i = 0; i < UG_COUNT(modes); i++) {
        sample *s = sample_new(
            case_from("%s_quantize bf16 normal rows=160 cols=288 direction=both %s", modes[i][0], modes[i][1]), NULL,
            1);
        store_exact(s);
        sample *turned = again(s, modes[i][1], true);
        const bool upright = strcmp(modes[i][0], "mxfp8") == 0;
        assert_same(s, "q_col", turned, "q", upright);
        assert_same(s, "scale_col", turned, "scale", upright && !strstr(modes[i][1], "swizzle"));
        if (modes[i][0][0] == 'n')
            assert_same(s, "tensor_scale_col", turned, "tensor_scale", false);
        sample_free(turned);
        sample_free(s);
    }
}

TEST(the_swizzle_moves_each_scale_and_pads_with_zeros)
{
    assert_true(swizzled(33, 5, 8) == 533 && swizzled(129, 2, 8) == 1042);
    for (int64_t blocks = 1; blocks <= 9; blocks += 4) {
        sample *s = sample_new(case_from("nvfp4_quantize bf16 normal rows=131 cols=%d", 16 * (int)blocks), NULL, 1);
        store_exact(s);
        sample *tiled = again(s, "swizzle=true", false);
        assert_int_equal(count_of(tiled, "scale"), 256 * (blocks + 3));
        for (int64_t i = 0; i < 256; i++)
            for (int64_t j = 0; j < blocks + 3; j++)
                assert_true(get(tiled, "scale", swizzled(i, j, blocks)) ==
                            (i < 131 && j < blocks ? get(s, "scale", i * blocks + j) : 0));
        put(tiled, "scale", swizzled(131, 0, blocks), 1);
        assert_false(passes(tiled));
        assert_contains(tiled->candidate.findings.details[tensor_of(tiled, "scale") - tiled->candidate.outputs],
                        "padding");
        sample_free(tiled);
        sample_free(s);
    }
}

TEST(a_square_block_has_one_amax)
{
    sample *s =
        sample_new(case_from("mxfp8_quantize bf16 normal rows=64 cols=64 block_2d=true direction=both"), NULL, 1);
    put(s, "x", 40 * 64 + 3, -448);
    store_exact(s);
    for (int i = 0; i < 128; i++) {
        assert_true((get(s, "scale", i) == 0x7F) == (i >= 64 && i % 2 == 0));
        assert_true((get(s, "scale_col", i) == 0x7F) == (i / 32 == 2));
    }
    assert_same(s, "q", s, "q_col", false);
    sample_free(s);
}

TEST(the_hadamard_transform_is_its_sum_and_both_leaves_the_rows_alone)
{
    sample *s = sample_new(case_from("nvfp4_quantize bf16 normal rows=16 cols=32 rht=true"), NULL, 1);
    store_exact(s);
    sample *plain = again(s, "", false), *both = again(s, "rht=true direction=both", false);
    assert_same(plain, "q", both, "q", false);
    for (int k = 0; k < 16 * 32; k++) {
        double sum = 0;
        for (int i = 0; i < 16; i++)
            sum += get(s, "x", k / 16 * 16 + i) * ((0xD7E8 >> i ^ __builtin_popcount((unsigned)(i & k))) & 1 ? -1 : 1);
        put(plain, "x", k, sum / 4);
    }
    store_exact(plain);
    assert_same(plain, "q", s, "q", false);
    assert_same(plain, "scale", s, "scale", false);

    ug_error error;
    set_values(s, "x", (double[16 * 32]){1, 0x1p-15});
    assert_true(ug_judge(&s->trial, &s->candidate, 1, &error));
    put(s, "x", 1, 0x1p-16);
    assert_false(ug_judge(&s->trial, &s->candidate, 1, &error));
    assert_contains(error.message, "only where the sums are exact");
    sample_free(both);
    sample_free(plain);
    sample_free(s);
}

TEST(contracts_admit_their_alternatives_and_no_more)
{
    static const struct {
        const char *op, *params, *contract, *x;
        int byte;
        bool admitted;
    } trials[] = {
        {"mxfp8", "", "", "-0 1", 0x00, false},           {"mxfp8", "", "te", "-0 1", 0x00, true},
        {"mxfp8", "", "te", "0 1", 0x80, false},          {"mxfp8", "", "te", "-1e-9 1", 0x00, false},
        {"mxfp8", "", "", "1 inf", 0x12, true},           {"mxfp8", "", "te", "1 inf", 0x12, false},
        {"mxfp8", "", "te", "nan 1", 0xFF, true},         {"mxfp8", "", "te", "nan 1", 0x7E, false},
        {"mxfp4", "", "te", "6 -0", 0x07, true},          {"mxfp4", "", "te", "6 -0", 0x8F, false},
        {"mxfp4", "", "", "6 nan", 0xAB, true},           {"nvfp4", "", "", "6 nan", 0xF7, false},
        {"fp8", "format=e5m2", "", "nan", 0xFD, true},    {"fp8", "format=e5m2", "", "nan", 0x7C, false},
        {"fp8", "format=e5m2", "", "inf", 0x7C, false},   {"fp8", "format=e4m3fnuz", "", "inf", 0x80, true},
        {"fp8", "format=e4m3fnuz", "", "9", 0x80, false}, {"fp8", "format=e4m3fnuz", "", "-0", 0x80, false},
    };
    for (int i = 0; i < UG_COUNT(trials); i++) {
        sample *s = given(trials[i].op, trials[i].params, trials[i].contract, trials[i].x);
        put(s, "q", 0, trials[i].byte);
        if (passes(s) != trials[i].admitted)
            fail_msg("trial %d: %s under '%s' on %s", i, trials[i].op, trials[i].contract, trials[i].x);
        sample_free(s);
    }
}

static const char *detail_of(const sample *s, const char *name)
{
    return s->candidate.findings.details[tensor_of(s, name) - s->candidate.outputs];
}

TEST(a_mismatch_shows_the_block_and_both_codes_and_scales)
{
    sample *s = given("mxfp4", "", "", "1 | 7 1");
    put(s, "q", 16, 0x26);
    put(s, "scale", 1, 0x7F);
    assert_false(passes(s));
    assert_contains(detail_of(s, "q"), "block     x[0, 32:64], amax 7\n              7 1 0 0");
    assert_contains(detail_of(s, "q"), "input     x[0, 33] = 1, times 0.5 = 0.5");
    assert_contains(detail_of(s, "q"), "expected  code 1 = 0.5, scale 80 = 2, product 1\n");
    assert_contains(detail_of(s, "q"), "stored    code 2 = 1, scale 7F = 1, product 1");
    assert_contains(detail_of(s, "scale"), "x[0, 32] = 7");
    sample_free(s);
}

/* Whichever byte is wrong, one element fails, and its description finds that byte again from its place in x. */
TEST(any_wrong_byte_is_found_and_described)
{
    static const char *const cases[] = {
        "mxfp8_quantize bf16 normal rows=160 cols=160 direction=both",
        "mxfp8_quantize bf16 normal rows=128 cols=256 direction=both swizzle=true block_2d=true",
        "nvfp4_quantize bf16 normal rows=144 cols=48 direction=both stochastic=true",
        "group_requantize bf16 normal rows=384 cols=256 groups=6 sizes=gaps"};
    static const char *const names[] = {"q_col", "scale_col", "q", "scale"};
    for (int i = 0; i < UG_COUNT(cases); i++) {
        sample *s = sample_new(case_from("%s", cases[i]), NULL, 1);
        store_exact(s);
        for (int turn = 0; turn < 8; turn++) {
            const char *name = names[turn % (cases[i][0] == 'g' ? 2 : 4)];
            const int64_t index = (int64_t)(ug_random((uint64_t)i, (uint64_t)turn) % (uint64_t)count_of(s, name));
            const int right = (int)get(s, name, index), wrong = right ^ 1;
            const bool nibble = name[0] == 'q' && cases[i][0] == 'n';
            put(s, name, index, wrong);
            assert_false(passes(s));
            assert_true(score_of(s, name)->failed == 1 && score_of(s, name)->worst_index == index);
            char words[16];
            snprintf(words, sizeof words, "%s %0*X =", name[0] == 'q' ? "code" : "scale", 2 - nibble,
                     nibble ? wrong % 16 : wrong);
            assert_contains(strstr(detail_of(s, name), "stored"), words);
            put(s, name, index, right);
        }
        sample_free(s);
    }
}

static double measure_of(const sample *s, const char *name)
{
    const ug_findings *findings = &s->candidate.findings;
    for (int i = 0; i < findings->num_measures; i++)
        if (strcmp(findings->measures[i].name, name) == 0)
            return findings->measures[i].value;
    return NAN;
}

TEST(the_error_of_a_recipe_is_measured)
{
    sample *s = given("mxfp4", "scale_rule=floor", "", "7.5 6.5 1 -0.125 | nan");
    assert_true(passes(s));
    assert_near(measure_of(s, "snr"), 10 * log10((56.25 + 42.25 + 1 + 0x1p-6) / (2.25 + 0.25 + 0x1p-6)), 1e-9);
    assert_near(measure_of(s, "saturated"), 1 / 32.0, 0);
    assert_near(measure_of(s, "flushed"), 1 / 32.0, 0);
    sample_free(s);

    s = given("nvfp4", "", "", "2688 | 0x1p-8");
    assert_true(passes(s) && measure_of(s, "flushed") == 1 / 32.0);
    sample_free(s);

    s = sample_new(case_from("nvfp4_quantize bf16 normal rows=400 cols=400"), NULL, 1);
    store_exact(s);
    assert_true(passes(s));
    const double alone = measure_of(s, "snr");
    s->trial.threads = 3;
    assert_true(passes(s) && measure_of(s, "snr") == alone && alone > 20 && alone < 21);
    sample_free(s);
}

/* Judges under own_rng the codes that these random bytes give. */
static sample *drawn(int rows, int (*byte_of)(uint64_t random, double x))
{
    sample *s = sample_new(case_from("nvfp4_quantize f32 between rows=%d cols=320 stochastic=true", rows), NULL, 1);
    for (int64_t i = 0; i < count_of(s, "x"); i++)
        put(s, "rbits", i, byte_of(ug_random(7, (uint64_t)i), get(s, "x", i)));
    store_exact(s);
    assert_true(ug_terms_parse(s->c.op, "own_rng", &s->trial.terms, &(ug_error){0}));
    return s;
}

static int fair(uint64_t random, double x)
{
    (void)x;
    return (int)(random % 256);
}

static int short_by_a_sixteenth(uint64_t random, double x)
{
    (void)x;
    return (int)(random % 224);
}

static int to_nearest(uint64_t random, double x)
{
    (void)random, (void)x;
    return 128;
}

/* Towards +infinity: over both signs together, the sizes are unbiased. */
static int leaning_up(uint64_t random, double x)
{
    return (int)(random % 224) + (x > 0 ? 32 : 0);
}

TEST(own_rng_admits_fair_draws_and_rejects_biased_ones)
{
    sample *s = drawn(256, fair);
    assert_true(passes(s) && score_of(s, "q")->spread_used < 0.5 && !s->candidate.findings.warnings[0]);
    assert_true(fabs(measure_of(s, "bias")) < 0.01 && measure_of(s, "bias_allowed") < 1 / 32.0);
    memset(tensor_of(s, "q")->data, 0, (size_t)count_of(s, "q"));
    assert_true(!passes(s) && score_of(s, "q")->failed > count_of(s, "q") / 2);
    sample_free(s);

    int (*const biased[])(uint64_t, double) = {short_by_a_sixteenth, to_nearest, leaning_up};
    for (int i = 0; i < UG_COUNT(biased); i++) {
        s = drawn(256, biased[i]);
        assert_true(!passes(s) && score_of(s, "q")->failed == 0);
        assert_contains(detail_of(s, "q"), "its rounding is biased");
        sample_free(s);
    }

    s = drawn(1, fair);
    assert_true(passes(s));
    assert_contains(s->candidate.findings.warnings, "could pass");
    sample_free(s);
}

TEST(own_rng_admits_only_neighbours)
{
    static const int bytes[][2] = {{0x47, true},  {0x57, true},  {0x37, false},
                                   {0x67, false}, {0xC7, false}, {0x46, false}};
    sample *s = given("nvfp4", "stochastic=true", "own_rng", "2688 | 6 2.25 1");
    for (int i = 0; i < UG_COUNT(bytes); i++) {
        put(s, "q", 8, bytes[i][0]);
        assert_int_equal(passes(s), bytes[i][1]);
    }
    put(s, "q", 8, 0x47);
    put(s, "q", 9, 0x03);
    assert_false(passes(s));
    sample_free(s);
}

static void copy(const sample *to, const char *name, const sample *from, const char *from_name)
{
    assert_int_equal(ug_tensor_bytes(tensor_of(to, name)), ug_tensor_bytes(tensor_of(from, from_name)));
    memcpy(tensor_of(to, name)->data, tensor_of(from, from_name)->data, (size_t)ug_tensor_bytes(tensor_of(to, name)));
}

/* The quantizer's signal to noise is that of x against what dequantize makes of its outputs. */
TEST(dequantize_undoes_each_quantizer)
{
    static const char *const modes[][2] = {{"mxfp8", "swizzle=true format=e5m2"},
                                           {"mxfp8", ""},
                                           {"mxfp4", ""},
                                           {"nvfp4", "swizzle=true row_scaled=true"},
                                           {"fp8", "format=e4m3fnuz"},
                                           {"fp8", "scaling=1x128"},
                                           {"fp8", "scaling=128x128"}};
    static const char *const names[][3] = {{"q", "scale", "tensor_scale"}, {"q_col", "scale_col", "tensor_scale_col"}};
    for (int i = 0; i < 2 * UG_COUNT(modes); i++) {
        const char *const *mode = modes[i / 2], *way = i % 2 ? "col" : "row";
        sample *s = sample_new(
            case_from("%s_quantize f32 spread rows=160 cols=192 direction=%s %s", mode[0], way, mode[1]), NULL, 1);
        sample *back = sample_new(
            case_from("dequantize f32 normal rows=160 cols=192 direction=%s scheme=%s %s", way, mode[0], mode[1]), NULL,
            1);
        store_exact(s);
        for (int k = 0; k < 3; k++)
            if (count_of(back, names[i % 2][k]) > 0)
                copy(back, names[i % 2][k], s, names[i % 2][k]);
        store_exact(back);
        double signal = 0, noise = 0;
        for (int64_t k = 0; k < count_of(s, "x"); k++) {
            signal += pow(get(s, "x", k), 2);
            noise += pow(get(s, "x", k) - get(back, "y", k), 2);
        }
        assert_true(passes(s) && measure_of(s, "snr") > 15);
        assert_near(measure_of(s, "snr"), 10 * log10(signal / noise), 1e-4);
        sample_free(back);
        sample_free(s);
    }
}

TEST(dequantize_has_its_known_values)
{
    sample *s = sample_new(case_from("dequantize bf16 normal rows=1 cols=96"), NULL, 0);
    set_values(s, "q", (double[96]){0x38, 0x80, [32] = 0x00, [64] = 0xF8});
    set_values(s, "scale", (double[]){0x00, 0xFF, 0xF7});
    store_exact(s);
    assert_bits(s, "y", "0040 8000 | 7FFF | FF80");
    put(s, "y", 1, 0);
    assert_false(passes(s));
    sample_free(s);

    for (int te = 0; te < 2; te++) {
        s = sample_new(case_from("dequantize f32 normal rows=1 cols=16 scheme=nvfp4 amax=true"), te ? "te" : "", 0);
        set_values(s, "q", (double[8]){0xD7});
        put(s, "scale", 0, 0x7E);
        put(s, "tensor_scale", 0, 0.25);
        put(s, "amax", 0, 7);
        store_exact(s);
        assert_true(get(s, "y", 1) == (te ? -3 * (448.0F * 7 * 0x1.861862p-12F) : -336));
        sample_free(s);
    }
}

TEST(each_group_is_quantized_and_swizzled_on_its_own)
{
    sample *s = sample_new(case_from("group_requantize bf16 normal rows=512 cols=256 groups=6 y=true"), NULL, 1);
    set_values(s, "group_sizes", (double[]){0, 128, 0, 0, 256, 0});
    store_exact(s);
    assert_true(passes(s) && score_of(s, "q_col")->judged == 384 * 256 && score_of(s, "scale_col")->judged == 384 * 8);
    for (int64_t i = 0; i < 384 * INT64_C(8); i++)
        assert_true(get(s, "scale_swizzled", swizzled(i / 8, i % 8, 8)) == get(s, "scale", i));
    for (int64_t start = 0, rows = 128; start < 384; start += rows, rows *= 2) {
        sample *group = sample_new(
            case_from("mxfp8_quantize f32 normal rows=%d cols=256 direction=col swizzle=true", (int)rows), NULL, 0);
        for (int64_t i = 0, at = start * 256; i < rows * 256; i++, at++) {
            put(group, "x", i, ug_decode((uint64_t)get(s, "q", at), UG_E4M3) * exp2(get(s, "scale", at / 32) - 127));
            assert_true(get(s, "y", at) == get(group, "x", i));
        }
        store_exact(group);
        assert_memory_equal(tensor_of(group, "q_col")->data, (char *)tensor_of(s, "q_col")->data + start * 256,
                            rows * 256);
        assert_memory_equal(tensor_of(group, "scale_col")->data, (char *)tensor_of(s, "scale_col")->data + start * 8,
                            rows * 8);
        sample_free(group);
    }
    sample_free(s);
}

TEST(te_fast_requantizes_differently_only_under_tiny_scales)
{
    for (int tiny = 0; tiny < 2; tiny++) {
        sample *s = sample_new(
            case_from("group_requantize bf16 %s rows=128 cols=128 groups=1", tiny ? "tiny" : "normal"), "te", 1);
        store_exact(s);
        assert_true(ug_terms_parse(s->c.op, "te_fast", &s->trial.terms, &(ug_error){0}));
        assert_int_equal(passes(s), !tiny);
        sample_free(s);
    }
}

/* How many different bytes a tensor holds; with `scale`, how many different pairs of a code and its scale. */
static int variety(const sample *s, const char *name, const char *scale)
{
    bool seen[1 << 16] = {0};
    int count = 0;
    for (int64_t i = 0; i < count_of(s, name); i++) {
        const int key = (int)get(s, name, i) + (scale ? 256 * (int)get(s, scale, i / 32) : 0);
        count += !seen[key];
        seen[key] = true;
    }
    return count;
}

/* At the sizes that `edges` gives them. */
TEST(patterns_reach_every_code_and_scale)
{
    static const struct {
        const char *c, *tensor, *paired;
        int variety;
    } reaches[] = {
        {"mxfp8_quantize bf16 ties rows=33 cols=160", "q", NULL, 254},
        {"mxfp8_quantize f16 ties rows=33 cols=160 format=e5m2", "q", NULL, 248},
        {"mxfp8_quantize bf16 ties rows=64 cols=96 direction=both", "scale_col", NULL, 1},
        {"fp8_quantize bf16 ties rows=12 cols=256 format=e5m2fnuz", "q", NULL, 255},
        {"mxfp8_quantize f32 thresholds rows=129 cols=416", "scale", NULL, 0xF8},
        {"nvfp4_quantize bf16 thresholds rows=256 cols=256", "scale", NULL, 0x7F},
        {"dequantize bf16 all_codes rows=256 cols=256", "q", "scale", 1 << 16},
    };
    for (int i = 0; i < UG_COUNT(reaches); i++) {
        sample *s = sample_new(case_from("%s", reaches[i].c), NULL, 0);
        store_exact(s);
        assert_int_equal(variety(s, reaches[i].tensor, reaches[i].paired), reaches[i].variety);
        sample_free(s);
    }
}

/* A refusal ends a whole run, so a contract must call unfit any pattern that it would refuse. */
TEST(no_contract_refuses_a_pattern_that_it_calls_fit)
{
    static const char *const cases[] = {
        "nvfp4_quantize %s normal rows=16 cols=48 direction=both row_scaled=true noop=true",
        "nvfp4_quantize %s normal rows=3 cols=16 stochastic=true",
        "nvfp4_quantize bf16 normal rows=16 cols=16 direction=both rht=true",
        "fp8_quantize %s normal rows=1 cols=1 scaling=delayed",
        "dequantize %s normal rows=3 cols=16 scheme=nvfp4 swizzle=true amax=true"};
    for (int i = 0; i < 3 * UG_COUNT(cases); i++) {
        for (ug_case c = case_from(cases[i / 3], (const char *[]){"bf16", "f16", "f32"}[i % 3]); c.pattern->name;
             c.pattern++) {
            for (const ug_contract *contract = c.op->contracts; !ug_case_unfit(&c) && contract->name; contract++) {
                if (ug_terms_unfit((ug_terms){contract}, &c))
                    continue;
                sample *s = sample_new(c, contract->name, 3);
                assert_true(!c.op->check_inputs || c.op->check_inputs(&c, s->inputs, &(ug_error){0}));
                store_exact(s);
                assert_true(passes(s));
                sample_free(s);
            }
        }
    }
}

TEST(bad_cases_are_refused)
{
    static const char *const refusals[][2] = {
        {"mxfp8_quantize bf16 normal rows=1 cols=33", "cols must be a multiple of the block of 32, not 33"},
        {"mxfp8_quantize bf16 normal rows=33 cols=32 block_2d=true", "rows must be a multiple"},
        {"mxfp4_quantize bf16 normal rows=16 cols=32 direction=both", "rows must be a multiple"},
        {"nvfp4_quantize bf16 normal rows=16 cols=16 row_scaled=true block_2d=true", "cannot go with block_2d"},
        {"nvfp4_quantize bf16 normal rows=16 cols=16 row_scaled=true rht=true", "cannot go with rht"},
        {"nvfp4_quantize f16 normal rows=16 cols=16 rht=true", "only for bf16"},
        {"fp8_quantize f16 normal rows=1 cols=1 history=0", "history must be at least 1"},
        {"dequantize bf16 normal rows=1 cols=32 format=e4m3fnuz", "format = e4m3fnuz does not go with scheme = mxfp8"},
        {"dequantize bf16 normal rows=1 cols=32 scheme=fp8 swizzle=true", "swizzle = true does not go"},
        {"group_requantize bf16 normal rows=128 cols=96 groups=1", "cols must be a multiple of 128"},
    };
    ug_error error;
    for (int i = 0; i < UG_COUNT(refusals); i++) {
        const ug_case c = case_from("%s", refusals[i][0]);
        assert_false(ug_case_check(&c, &error));
        assert_contains(error.message, refusals[i][1]);
    }
    sample *s = sample_new(case_from("group_requantize bf16 normal rows=256 cols=128 groups=2"), NULL, 0);
    for (int i = 0; i < 3; i++) {
        put(s, "group_sizes", 1, (double[]){-128, 64, 256}[i]);
        assert_false(s->c.op->check_inputs(&s->c, s->inputs, &error));
        assert_contains(error.message, i < 2 ? "group_sizes[1] is" : "add up to 384, past the 256 rows");
    }
    sample_free(s);

    s = given("nvfp4", "", "torchao", "1");
    put(s, "x", 1, NAN);
    assert_false(ug_judge(&s->trial, &s->candidate, 1, &error));
    assert_contains(error.message, "x must be finite");
    sample_free(s);
}

TEST(floors_move_each_tensor_once_and_a_large_x_twice_for_its_amax)
{
    static const struct {
        const char *op, *params;
        double bytes;
    } floors[] = {
        {"mxfp8", "", 3 + 1 / 32.0},
        {"mxfp8", "direction=both", 4 + 2 / 32.0},
        {"mxfp4", "", 2.5 + 1 / 32.0},
        {"nvfp4", "", 4.5 + 1 / 16.0},
        {"nvfp4", "rows=1024", 2.5 + 1 / 16.0},
        {"nvfp4", "row_scaled=true", 2.5 + 1 / 16.0},
        {"fp8", "", 5},
        {"fp8", "scaling=delayed", 3},
        {"fp8", "scaling=1x128", 3 + 1 / 32.0},
    };
    for (int i = 0; i < UG_COUNT(floors); i++) {
        const ug_case c = case_from("%s_quantize bf16 normal rows=16384 cols=8192 %s", floors[i].op, floors[i].params);
        ug_tensor tensors[UG_MAX_TENSORS];
        ug_case_tensors(&c, tensors);
        assert_near(c.op->floor(&c, tensors).bytes / (double)ug_tensor_count(tensors), floors[i].bytes, 1e-3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_vectors_give_their_bytes),
        cmocka_unit_test(a_block_whose_scale_overflows_takes_the_largest_t),
        cmocka_unit_test(te_fast_rounds_its_multiplier_to_bf16),
        cmocka_unit_test(a_delayed_scale_comes_from_the_history_which_then_turns),
        cmocka_unit_test(the_columns_are_the_rows_of_the_transpose),
        cmocka_unit_test(the_swizzle_moves_each_scale_and_pads_with_zeros),
        cmocka_unit_test(a_square_block_has_one_amax),
        cmocka_unit_test(the_hadamard_transform_is_its_sum_and_both_leaves_the_rows_alone),
        cmocka_unit_test(contracts_admit_their_alternatives_and_no_more),
        cmocka_unit_test(a_mismatch_shows_the_block_and_both_codes_and_scales),
        cmocka_unit_test(any_wrong_byte_is_found_and_described),
        cmocka_unit_test(the_error_of_a_recipe_is_measured),
        cmocka_unit_test(own_rng_admits_fair_draws_and_rejects_biased_ones),
        cmocka_unit_test(own_rng_admits_only_neighbours),
        cmocka_unit_test(dequantize_undoes_each_quantizer),
        cmocka_unit_test(dequantize_has_its_known_values),
        cmocka_unit_test(each_group_is_quantized_and_swizzled_on_its_own),
        cmocka_unit_test(te_fast_requantizes_differently_only_under_tiny_scales),
        cmocka_unit_test(patterns_reach_every_code_and_scale),
        cmocka_unit_test(no_contract_refuses_a_pattern_that_it_calls_fit),
        cmocka_unit_test(bad_cases_are_refused),
        cmocka_unit_test(floors_move_each_tensor_once_and_a_large_x_twice_for_its_amax),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
