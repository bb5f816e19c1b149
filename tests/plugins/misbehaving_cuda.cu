/* Kernels for misbehaving.c's op, y = 3 x on dense rows, that misbehave in ways which only a GPU allows. */
#include <ulpgate/kernel.h>

#include <cuda_runtime.h>

namespace
{

__global__ void triple(const float *x, float *y, int64_t count, const float *first_copy)
{
    const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count)
        y[i] = 3 * (i == 0 && first_copy ? *first_copy : x[i]);
}

float *data(ug_call *call, const char *name)
{
    return static_cast<float *>(call->tensor(call, name)->data);
}

cudaStream_t stream_of(ug_call *call)
{
    return static_cast<cudaStream_t>(call->stream);
}

ug_status launch(ug_call *call, cudaStream_t stream, int extra = 0, const float *first_copy = nullptr)
{
    const int64_t count = int64_t(call->number(call, "rows") * call->number(call, "cols")) + extra;
    triple<<<unsigned(count / 256 + 1), 256, 0, stream>>>(data(call, "x"), data(call, "y"), count, first_copy);
    return cudaGetLastError() == cudaSuccess ? UG_OK : UG_FAILED;
}

cudaStream_t side_stream()
{
    static cudaStream_t side;
    if (!side)
        cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    return side;
}

ug_status honest(ug_call *call)
{
    return launch(call, stream_of(call));
}

ug_status writes_after(ug_call *call)
{
    return launch(call, stream_of(call), 1);
}

ug_status strays(ug_call *call)
{
    return launch(call, side_stream());
}

ug_status forks_and_joins(ug_call *call)
{
    static cudaEvent_t event;
    if (!event)
        cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    cudaEventRecord(event, stream_of(call));
    cudaStreamWaitEvent(side_stream(), event);
    const ug_status status = launch(call, side_stream());
    cudaEventRecord(event, side_stream());
    cudaStreamWaitEvent(stream_of(call), event);
    return status;
}

ug_status synchronises(ug_call *call)
{
    const ug_status status = honest(call);
    cudaStreamSynchronize(stream_of(call));
    return status;
}

/* Takes x[0] through the host, behind the stream's back, so a graph keeps the value that it had at the capture. */
ug_status peeks(ug_call *call)
{
    static float *first;
    if (!first)
        cudaMallocHost(&first, sizeof *first);
    cudaMemcpyAsync(first, data(call, "x"), sizeof *first, cudaMemcpyDeviceToHost, side_stream());
    cudaStreamSynchronize(side_stream());
    return launch(call, stream_of(call), 0, first);
}

ug_status faults(ug_call *call)
{
    triple<<<1, 1, 0, stream_of(call)>>>(nullptr, nullptr, 1, nullptr);
    return UG_OK;
}

template <ug_status (*forward)(ug_call *), uint32_t flags = 0>
const ug_kernel *kernel(const char *name)
{
    static const ug_kernel declared = {
        .size = sizeof declared, .flags = flags, .op = "triple", .name = name, .backend = "cuda", .forward = forward};
    return &declared;
}

} // namespace

const ug_plugin *ug_plugin_entry()
{
    static const ug_kernel *const kernels[] = {kernel<faults>("faults"),
                                               kernel<honest>("honest"),
                                               kernel<writes_after>("writes_after"),
                                               kernel<strays>("strays"),
                                               kernel<forks_and_joins>("forks_and_joins"),
                                               kernel<synchronises>("synchronises"),
                                               kernel<synchronises, UG_SYNCHRONISES>("synchronises_openly"),
                                               kernel<peeks>("peeks"),
                                               nullptr};
    static const ug_plugin plugin = {
        .size = sizeof plugin, .abi = UG_ABI, .name = "misbehaving_cuda", .kernels = kernels};
    return &plugin;
}
