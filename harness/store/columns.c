/* Every column, once. To add one: a field in records.h, a line here and a row in docs/format.md. */
#include "store/columns.h"

// clang-format off
#define COLUMN(field, type, unit, doc) {#field, offsetof(RECORD, field), UG_COLUMN_##type, unit, doc}
#define LIST(record, field) {&ug_##field##_table, offsetof(record, field), offsetof(record, num_##field)}
#define ALL(array) array, UG_COUNT(array)
// clang-format on

#define RECORD ug_plugin_record
static const ug_column plugin_columns[] = {
    COLUMN(name, TEXT, "", "The plugin's own name"),
    COLUMN(path, TEXT, "", "The file that was loaded; a shipped one is relative to the installation"),
    COLUMN(commit, TEXT, "", "Its commit; ends in -dirty if its tree had changes"),
    COLUMN(compiler, TEXT, "", "What compiled it"),
    COLUMN(digest, TEXT, "", "A hash of the file"),
};
#undef RECORD

#define RECORD ug_mark_record
static const ug_column mark_columns[] = {
    COLUMN(glob, TEXT, "", "The result ids that it covers"),
    COLUMN(reason, TEXT, "", "The defect"),
    COLUMN(place, TEXT, "", "Where the suite has it, as edges.lua:12"),
};
#undef RECORD

#define RECORD ug_run
static const ug_column run_columns[] = {
    COLUMN(started, TEXT, "", "When the run began: UTC, ISO 8601"),
    COLUMN(command, TEXT, "", "The command line"),
    COLUMN(suite, TEXT, "", "The suite, as the user named it"),
    COLUMN(suite_text, TEXT, "", "The suite's source"),
    COLUMN(files_digest, TEXT, "", "A hash of the saved inputs that the suite names; empty if it names none"),
    COLUMN(configs_digest, TEXT, "",
           "A hash of what `hf_config` and `include` gave the suite; empty if it calls neither"),
    COLUMN(seed, INTEGER, "", "The seed of the inputs"),
    COLUMN(shard, TEXT, "", "The part of the suite that was run, as 0/4; empty for all of it"),
    COLUMN(backend, TEXT, "", "host, cuda or hip; none for check"),
    COLUMN(arch, TEXT, "", "The device's architecture, as sm_90 or host"),
    COLUMN(device, TEXT, "", "The device's name"),
    COLUMN(driver, TEXT, "", "The device's driver"),
    COLUMN(cpu, TEXT, "", "The host's processor"),
    COLUMN(threads, COUNT, "", "Threads of the oracle"),
    COLUMN(version, TEXT, "", "The version of ulpgate"),
    COLUMN(commit, TEXT, "", "The commit of ulpgate; ends in -dirty if the tree had changes"),
    COLUMN(compiler, TEXT, "", "What compiled ulpgate"),
    COLUMN(libraries, TEXT, "", "The libraries in use, with their versions"),
    COLUMN(copy_bytes_per_s, REAL, "byte/s", "The copy rate measured in this run, read plus written"),
    COLUMN(gemm_flops_per_s, REAL, "flop/s", "The GEMM rate measured in this run"),
    COLUMN(empty_launch_ns, REAL, "ns", "The time of a kernel that does nothing"),
    COLUMN(clock_mhz, REAL, "MHz", "The device's default clock"),
    COLUMN(part, TEXT, "", "Under --devices, this device's part of the shard, as 0/2; empty for all of it"),
    COLUMN(split, TEXT, "", "A hash of which case went to which shard; empty if the suite was not divided"),
    COLUMN(filters, TEXT, "", "The globs of --filter, a line each"),
    COLUMN(complete, COUNT, "", "1 if it ended with every result that it was to run, 0 if not"),
};
#undef RECORD

#define RECORD ug_output
static const ug_column output_columns[] = {
    COLUMN(tensor, TEXT, "", "The output's name"),
    COLUMN(dtype, TEXT, "", "The format that it was stored in"),
    COLUMN(elements, COUNT, "", "Its size"),
    COLUMN(judged, COUNT, "", "Elements that were judged; the rest are void or unsampled"),
    COLUMN(unsampled, INTEGER, "", "Elements that the sample of a huge matrix product left out"),
    COLUMN(failed, COUNT, "", "Judged elements outside their budget"),
    COLUMN(budget_used, REAL, "", "The largest share of a budget used: 0 is correctly rounded, above 1 fails"),
    COLUMN(spread_used, REAL, "", "The errors' spread over its limit: above 1 fails; NaN if not tested"),
    COLUMN(max_ulps, REAL, "ulp", "The largest error against the exact value"),
    COLUMN(rms_ulps, REAL, "ulp", "The root mean square error"),
    COLUMN(bias_ulps, REAL, "ulp", "The mean error, positive away from zero"),
    COLUMN(share_rounded, REAL, "", "The share of judged elements that are correctly rounded"),
    COLUMN(worst_index, TEXT, "", "The element that used the most of its budget; empty for a scalar"),
    COLUMN(worst_stored, REAL, "", "What the kernel stored there"),
    COLUMN(worst_exact, REAL, "", "The exact value there"),
    COLUMN(worst_budget, REAL, "", "The budget there, as an absolute error"),
    COLUMN(digest, TEXT, "", "A hash of the stored bits: 16 hex digits"),
    COLUMN(unrepeatable, INTEGER, "", "1 if the kernel declares that the bits may differ from launch to launch"),
    COLUMN(norm_error, REAL, "", "Under the statistical test, the error's norm over the exact output's; otherwise NaN"),
    COLUMN(norm_allowed, REAL, "",
           "What that test allows: above 0.25 is undecided. It judges and fails all elements as one"),
};
#undef RECORD

#define RECORD ug_bin
static const ug_column bin_columns[] = {
    COLUMN(top_ulps, REAL, "ulp", "The largest error that the bin takes: 0.5, 1, 2, ... 8192, or infinity"),
    COLUMN(elements, COUNT, "", "Judged elements whose error is at most that, and too large for the bin before"),
};
#undef RECORD

#define RECORD ug_measure_record
static const ug_column measure_columns[] = {
    COLUMN(tensor, TEXT, "", "The output that was measured"),
    COLUMN(name, TEXT, "", "The op's name for the figure, as snr"),
    COLUMN(unit, TEXT, "", "Its unit, as dB or share"),
    COLUMN(value, REAL, "", "The figure"),
};
#undef RECORD

#define RECORD ug_tolerance_record
static const ug_column tolerance_columns[] = {
    COLUMN(name, TEXT, "", "The name that the suite gave to an assert_close"),
    COLUMN(failed, COUNT, "", "Elements, of all the outputs, that it finds not close to the exact answer"),
};
#undef RECORD

#define RECORD ug_sample
static const ug_column sample_columns[] = {
    COLUMN(time_ns, REAL, "ns", "Forward plus backward"),
    COLUMN(forward_ns, REAL, "ns", "The forward pass; NaN for a fused kernel"),
    COLUMN(backward_ns, REAL, "ns", "The backward pass; NaN for a fused kernel"),
    COLUMN(clock_mhz, REAL, "MHz", "The device's clock over the sample"),
};
#undef RECORD

#define RECORD ug_round_record
static const ug_column round_columns[] = {
    COLUMN(set, INTEGER, "", "0; or 1 for the rounds in other processes that confirm a change"),
    COLUMN(old_ns, REAL, "ns", "The median of the old build's launches"),
    COLUMN(new_ns, REAL, "ns", "The median of the new build's"),
};
#undef RECORD

#define RECORD ug_gradient_record
static const ug_column gradient_columns[] = {
    COLUMN(tensor, TEXT, "", "The weight, as LAYER.TENSOR"),
    COLUMN(norm, REAL, "", "The Euclidean norm of its gradient"),
    COLUMN(digest, TEXT, "", "A hash of the gradient's bits, which compares only on one backend"),
};
#undef RECORD

#define RECORD ug_step_record
static const ug_column step_columns[] = {
    COLUMN(number, INTEGER, "", "The step, from 1"),
    COLUMN(loss, REAL, "", "The loss on the step's batch, before the update"),
    COLUMN(gradient_norm, REAL, "", "The Euclidean norm of all the weights' gradients together"),
    COLUMN(digest, TEXT, "", "A hash of their bits, which compares only on one backend"),
    COLUMN(time_ns, REAL, "ns", "Forward, backward and update"),
    COLUMN(peak_bytes, COUNT, "byte", "The peak of memory above the weights, the optimizer's state and the batch"),
    COLUMN(f32_loss, REAL, "", "The loss of the envelope's run in f32"),
    COLUMN(envelope_low, REAL, "", "The least loss among the envelope's other runs"),
    COLUMN(envelope_high, REAL, "", "The greatest"),
};
#undef RECORD

#define RECORD ug_result
static const ug_column result_columns[] = {
    COLUMN(id, TEXT, "", "OP/DTYPE/PARAMS/INPUTS/KERNEL; with device and seed, the result's key"),
    COLUMN(run, INTEGER, "", "The row of runs that made it"),
    COLUMN(op, TEXT, "", "The op"),
    COLUMN(dtype, TEXT, "", "The case's dtype"),
    COLUMN(params, TEXT, "", "The case's params, as rows=129,hidden=4097"),
    COLUMN(inputs, TEXT, "", "The input pattern"),
    COLUMN(kernel, TEXT, "", "The kernel; saved for check"),
    COLUMN(contract, TEXT, "", "The contract that it was judged by"),
    COLUMN(arch, TEXT, "", "The device's architecture, as sm_90 or host"),
    COLUMN(device, TEXT, "", "The device's name"),
    COLUMN(seed, INTEGER, "", "The seed of the inputs"),
    COLUMN(verdict, VERDICT, "", "pass, fail, crash, timeout, undecided, known or skipped"),
    COLUMN(reason, TEXT, "", "Why it is not a pass, a line for each cause"),
    COLUMN(warnings, TEXT, "", "Warnings, a line each"),
    COLUMN(admitted_by, TEXT, "", "For a failure of the numbers: the contracts that would pass it, or none"),
    COLUMN(replay, TEXT, "", "The command that runs this result alone"),
    COLUMN(checks, TEXT, "", "The checks that were applied, with spaces between"),
    COLUMN(engine, TEXT, "", "The oracle's engine: mpfr, fast or whole; bits if it needed none"),
    COLUMN(budget_used, REAL, "", "The largest of the outputs': 0 is correctly rounded, above 1 fails"),
    COLUMN(spread_used, REAL, "", "The largest of the outputs': above 1 fails"),
    COLUMN(coverage, REAL, "", "Judged elements over all elements"),
    COLUMN(judge_ns, REAL, "ns", "Wall time of the oracle's pass, shared by kernels of one case and contract"),
    COLUMN(time_ns, REAL, "ns", "The median of forward plus backward: the span, or under a profiler the busy time"),
    COLUMN(time_q1_ns, REAL, "ns", "Its lower quartile"),
    COLUMN(time_q3_ns, REAL, "ns", "Its upper quartile"),
    COLUMN(forward_ns, REAL, "ns", "The median forward pass; NaN for a fused kernel"),
    COLUMN(backward_ns, REAL, "ns", "The median backward pass; NaN for a fused kernel"),
    COLUMN(span_ns, REAL, "ns", "The median time from the start of the first work to the end of the last"),
    COLUMN(busy_ns, REAL, "ns", "The part of the span in which the device was at work"),
    COLUMN(launches, COUNT, "", "Kernels, copies and fills in one launch"),
    COLUMN(method, TEXT, "", "How it was timed: events, cupti, roctracer, clock or emulated; empty if it was not"),
    COLUMN(cache, TEXT, "", "The cache before each sample: cold or warm"),
    COLUMN(stop_rule, TEXT, "", "What ended the sampling: steady, settled, samples or time"),
    COLUMN(discarded, COUNT, "", "Samples thrown away for a low clock"),
    COLUMN(floor_ns, REAL, "ns", "The op's least bytes and FLOPs at the run's copy and GEMM rates"),
    COLUMN(floor_bytes, REAL, "byte", "The least that the op must read and write"),
    COLUMN(floor_flops, REAL, "flop", "The least arithmetic that it must do"),
    COLUMN(peak_bytes, COUNT, "byte", "The peak of memory above the inputs"),
    COLUMN(input_bytes, COUNT, "byte", "The size of the inputs"),
    COLUMN(inputs_digest, TEXT, "", "A hash of the inputs' bits"),
    COLUMN(roundings, TEXT, "", "What the contract allows, as normed:bf16 serial; or none"),
    COLUMN(time_change, TEXT, "", "Against the old build: slower, faster, same or undecided; empty if not paired"),
    COLUMN(old_time_ns, REAL, "ns", "The old build's median over the paired rounds"),
    COLUMN(time_ratio, REAL, "", "The median over the rounds of the new time over the old"),
    COLUMN(time_ratio_low, REAL, "", "The low end of its 99.7% interval"),
    COLUMN(time_ratio_high, REAL, "", "The high end"),
    COLUMN(time_threshold, REAL, "", "The least change that counts, as a share of the time"),
    COLUMN(lineup, TEXT, "", "For a variant of a train: its kernels as OP/KERNEL, and recompute if it does"),
    COLUMN(gap_limit, REAL, "", "How far its loss may be from the f32 run's, at any step"),
    COLUMN(gap_used, REAL, "", "Its widest gap over that limit: above 1 fails"),
    COLUMN(place, COUNT, "", "Its case's place in the suite, from 0"),
    COLUMN(failed_checks, TEXT, "", "The checks that it failed, with spaces between; also crash, timeout or error"),
    COLUMN(default_inputs, COUNT, "", "1 if the inputs are the op's first pattern, which is ordinary random data"),
    COLUMN(twin, TEXT, "", "For a planted fault: the kernel that is the same without it"),
    COLUMN(worker_ns, REAL, "ns", "Wall time in the worker, for which it held the device; without paired rounds"),
    COLUMN(warmup_ns, REAL, "ns", "The part of that in prepare and the first launch, where kernels compile and tune"),
    COLUMN(sampling_ns, REAL, "ns", "The part of that in timing, with the restoring and evicting between samples"),
};
#undef RECORD

static const ug_list run_lists[] = {LIST(ug_run, plugins), LIST(ug_run, old_plugins), LIST(ug_run, marks)};
static const ug_list output_lists[] = {LIST(ug_output, bins)};
static const ug_list step_lists[] = {LIST(ug_step_record, gradients)};
static const ug_list result_lists[] = {LIST(ug_result, outputs),  LIST(ug_result, samples),
                                       LIST(ug_result, rounds),   LIST(ug_result, steps),
                                       LIST(ug_result, measures), LIST(ug_result, tolerances)};
static const ug_list root_lists[] = {LIST(ug_records, runs), LIST(ug_records, results)};

const ug_table ug_plugins_table = {"plugins", "plugin", sizeof(ug_plugin_record), ALL(plugin_columns)};
const ug_table ug_old_plugins_table = {"old_plugins", "old_plugin", sizeof(ug_plugin_record), ALL(plugin_columns)};
const ug_table ug_marks_table = {"marks", "mark", sizeof(ug_mark_record), ALL(mark_columns)};
const ug_table ug_rounds_table = {"rounds", "round", sizeof(ug_round_record), ALL(round_columns)};
const ug_table ug_bins_table = {"bins", "bin", sizeof(ug_bin), ALL(bin_columns)};
const ug_table ug_outputs_table = {"outputs", "output", sizeof(ug_output), ALL(output_columns), ALL(output_lists)};
const ug_table ug_samples_table = {"samples", "sample", sizeof(ug_sample), ALL(sample_columns)};
const ug_table ug_gradients_table = {"gradients", "gradient", sizeof(ug_gradient_record), ALL(gradient_columns)};
const ug_table ug_steps_table = {"steps", "step", sizeof(ug_step_record), ALL(step_columns), ALL(step_lists)};
const ug_table ug_measures_table = {"measures", "measure", sizeof(ug_measure_record), ALL(measure_columns)};
const ug_table ug_tolerances_table = {"tolerances", "tolerance", sizeof(ug_tolerance_record), ALL(tolerance_columns)};
const ug_table ug_runs_table = {"runs", "run", sizeof(ug_run), ALL(run_columns), ALL(run_lists)};
const ug_table ug_results_table = {"results", "result", sizeof(ug_result), ALL(result_columns), ALL(result_lists)};
const ug_table ug_records_table = {.record_size = sizeof(ug_records), .lists = ALL(root_lists)};
