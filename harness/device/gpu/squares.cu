/* The sum of a tensor's squares, in f64 and in a fixed order, so that it repeats. */
#include "device/gpu/gpu.cuh"

#include <numeric>

namespace backend
{
namespace
{

constexpr int num_blocks = 512, num_threads = 256;

struct Bf16 {
    uint16_t bits;

    __device__ explicit operator float() const
    {
        return __uint_as_float(uint32_t(bits) << 16);
    }
};

template <class T>
__global__ void add_squares(const void *data, int64_t count, double *parts)
{
    __shared__ double sums[num_threads];
    double sum = 0;
    for (int64_t i = blockIdx.x * num_threads + threadIdx.x; i < count; i += num_blocks * num_threads) {
        const double x = float(static_cast<const T *>(data)[i]);
        sum += x * x;
    }
    sums[threadIdx.x] = sum;
    for (unsigned half = num_threads / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        parts[blockIdx.x] = sums[0];
}

} // namespace

double sum_squares(const ug_tensor *tensor)
{
    static double *on_device;
    double parts[num_blocks] = {};
    if (!on_device && !CHECK(GPU(Malloc)(&on_device, sizeof parts)))
        return 0;
    const auto kernel = tensor->dtype == UG_BF16  ? add_squares<Bf16>
                        : tensor->dtype == UG_F16 ? add_squares<Half>
                                                  : add_squares<float>;
    queue(kernel, num_blocks, num_threads, tensor->data, ug_tensor_count(tensor), on_device);
    CHECK(GPU(MemcpyAsync)(parts, on_device, sizeof parts, GPU(MemcpyDeviceToHost), stream));
    CHECK(GPU(StreamSynchronize)(stream));
    return std::accumulate(parts, parts + num_blocks, 0.0);
}

} // namespace backend
