/* What the kernels tuned for Hopper share: asynchronous copies into shared memory, and launches in clusters. */
#pragma once

#include "simt/simt.h"

namespace simt::sm90
{

constexpr const char *archs = "sm_90";
constexpr size_t max_shared_bytes = 227 << 10; /* of a block, static and dynamic together */

SIMT_DEVICE uint32_t shared_address(const void *pointer)
{
    return uint32_t(__cvta_generic_to_shared(pointer));
}

/* Starts to copy a pack into shared memory. The same thread may read it, with no barrier, after commit() and wait(). */
template <class T>
SIMT_DEVICE void stage(Pack<T> *slot, const Span<T> &span, int col, T fill = {})
{
    if (span.whole(col))
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(slot)), "l"(span.data + col)
                     : "memory");
    else
        store_words(slot, gather(span.data, span.size, col, fill).words);
}

/* Closes a group of this thread's copies. It may be empty. */
SIMT_DEVICE void commit()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits for all of this thread's groups but the newest `pending`. */
template <int pending>
SIMT_DEVICE void wait()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

/* A kernel with its block's shape. Construction lifts CUDA's default limits on shared memory and cluster size. */
template <class... Params>
class Launcher
{
  public:
    Launcher(Call &call, void (*kernel)(Params...), int num_threads, size_t shared_bytes, int cluster_size = 1)
        : call_(call), kernel_(kernel), cluster_size_(cluster_size)
    {
        cluster_.id = cudaLaunchAttributeClusterDimension;
        cluster_.val.clusterDim = {unsigned(cluster_size), 1, 1};
        config_.gridDim = cluster_size;
        config_.blockDim = num_threads;
        config_.dynamicSmemBytes = shared_bytes;
        config_.stream = static_cast<cudaStream_t>(call.raw->stream);
        config_.attrs = &cluster_;
        config_.numAttrs = cluster_size > 1;
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(shared_bytes)));
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    }

    Launcher(const Launcher &) = delete;

    /* How many clusters the GPU holds at once. */
    int capacity()
    {
        int count = 0;
        if (cluster_size_ > 1) {
            check(cudaOccupancyMaxActiveClusters(&count, kernel_, &config_));
            return count;
        }
        check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel_, int(config_.blockDim.x),
                                                            config_.dynamicSmemBytes));
        return count * call_.raw->multiprocessors;
    }

    void launch(int64_t num_clusters, Params... params)
    {
        if (num_clusters * cluster_size_ > max_blocks)
            call_.fail("the grid has too many blocks");
        config_.gridDim = unsigned(num_clusters * cluster_size_);
        if (call_.ok())
            check(cudaLaunchKernelEx(&config_, kernel_, params...));
    }

  private:
    void check(cudaError_t error)
    {
        call_.fail(error_text(error));
    }

    Call &call_;
    void (*kernel_)(Params...);
    int cluster_size_;
    cudaLaunchAttribute cluster_ = {};
    cudaLaunchConfig_t config_ = {};
};

} // namespace simt::sm90
