/* What a user is told when the build, the driver and the card do not fit. */
#include "testing.h"

#include "device/mismatch.h"

static const ug_release cuda_12_4 = {12, 4}, cuda_13_0 = {13, 0}, cuda_13_2 = {13, 2};

TEST(a_driver_serves_its_own_major_release_and_older_ones)
{
    ug_error error;
    assert_true(ug_cuda_driver_fits(cuda_13_0, cuda_13_2, &error));
    assert_true(ug_cuda_driver_fits(cuda_13_0, cuda_12_4, &error));
    assert_false(ug_cuda_driver_fits(cuda_12_4, cuda_13_0, &error));
    assert_contains(error.message, "driver is for CUDA 12.4, but ulpgate was built with CUDA 13.0; update the driver");
    assert_contains(error.message, "or build with CUDA 12");
    assert_false(ug_cuda_driver_fits((ug_release){11, 8}, cuda_12_4, &error));
    assert_null(strstr(error.message, "or build"));
    assert_false(ug_cuda_driver_fits((ug_release){0, 0}, cuda_13_0, &error));
    assert_string_equal(error.message, "no NVIDIA driver");
}

TEST(a_build_for_the_card_draws_no_comment)
{
    ug_error advice = {"stale"}, error;
    assert_true(
        ug_cuda_build_fits((ug_gpu_setup){"sm_90", "sm_80 sm_90", cuda_13_0, cuda_13_0}, UG_LOADS, &advice, &error));
    assert_string_equal(advice.message, "");
}

TEST(a_build_for_an_older_card_runs_with_advice)
{
    ug_error advice, error;
    assert_true(ug_cuda_build_fits((ug_gpu_setup){"sm_90", "sm_80", cuda_13_0, cuda_13_0}, UG_LOADS, &advice, &error));
    assert_contains(advice.message, "-DCMAKE_CUDA_ARCHITECTURES=90");
}

TEST(each_refusal_names_its_remedy)
{
    static const struct {
        ug_gpu_setup setup;
        ug_loading loading;
        const char *message;
    } refusals[] = {
        {{"sm_86", "sm_90 sm_100", {13, 0}, {13, 0}},
         UG_NO_CODE,
         "this GPU is sm_86, but ulpgate was built for sm_90 sm_100; build it with -DCMAKE_CUDA_ARCHITECTURES=86"},
        {{"sm_103", "sm_90", {12, 8}, {13, 0}},
         UG_NO_CODE,
         "this GPU is sm_103, but ulpgate was built for sm_90; build it with -DCMAKE_CUDA_ARCHITECTURES=103 and CUDA "
         "12.9 or later, not 12.8"},
        {{"sm_120", "sm_80", {13, 2}, {13, 0}},
         UG_CODE_TOO_NEW,
         "this GPU is sm_120, but ulpgate was built for sm_80, and a driver for CUDA 13.0 cannot compile the PTX of "
         "CUDA 13.2; build it with -DCMAKE_CUDA_ARCHITECTURES=120"},
        {{"sm_75", "sm_80", {13, 0}, {13, 0}}, UG_NO_CODE, "this GPU is sm_75, and ulpgate needs sm_80 or later"},
    };
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        ug_error advice, error;
        assert_false(ug_cuda_build_fits(refusals[i].setup, refusals[i].loading, &advice, &error));
        assert_string_equal(error.message, refusals[i].message);
    }
}

TEST(an_amd_card_needs_its_very_architecture)
{
    ug_error error;
    assert_true(ug_hip_build_fits((ug_gpu_setup){"gfx942", "gfx90a gfx942", {6, 4}, {6, 4}}, &error));
    assert_false(ug_hip_build_fits((ug_gpu_setup){"gfx950", "gfx90a gfx942", {6, 4}, {6, 4}}, &error));
    assert_contains(error.message, "-DULPGATE_HIP_ARCHITECTURES=gfx950 and ROCm 7.0 or later, not 6.4");
}

TEST(a_missing_amd_card_is_told_from_a_missing_driver)
{
    ug_error error;
    assert_false(ug_hip_lacks_device("/dev/null/absent", (ug_release){7, 0}, &error));
    assert_contains(error.message, "no AMD driver");
    assert_false(ug_hip_lacks_device("/dev/null", (ug_release){5, 2}, &error));
    assert_contains(error.message, "HIP 5.2 finds no GPU");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_driver_serves_its_own_major_release_and_older_ones),
        cmocka_unit_test(a_build_for_the_card_draws_no_comment),
        cmocka_unit_test(a_build_for_an_older_card_runs_with_advice),
        cmocka_unit_test(each_refusal_names_its_remedy),
        cmocka_unit_test(an_amd_card_needs_its_very_architecture),
        cmocka_unit_test(a_missing_amd_card_is_told_from_a_missing_driver),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
