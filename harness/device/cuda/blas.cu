/* cuBLAS, loaded at run time, for the GEMM ceiling. */
#include "device/gpu/gpu.cuh"

#include <cublas_v2.h>

namespace backend
{
namespace
{

using GemmEx = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void *,
                                  const void *, cudaDataType, int, const void *, cudaDataType, int, const void *,
                                  void *, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);

struct Blas {
    cublasHandle_t handle = nullptr;
    GemmEx gemm = nullptr;

    Blas()
    {
        void *library = open_toolkit_library("libcublas.so." + std::to_string(CUBLAS_VER_MAJOR));
        if (!library)
            return;
        const auto create = reinterpret_cast<decltype(&cublasCreate_v2)>(dlsym(library, "cublasCreate_v2"));
        const auto set_stream = reinterpret_cast<decltype(&cublasSetStream_v2)>(dlsym(library, "cublasSetStream_v2"));
        if (create(&handle) == CUBLAS_STATUS_SUCCESS && set_stream(handle, stream) == CUBLAS_STATUS_SUCCESS)
            gemm = reinterpret_cast<GemmEx>(dlsym(library, "cublasGemmEx"));
    }
};

} // namespace

bool gemm(int n, const void *a, const void *b, void *c)
{
    static const Blas blas;
    const float one = 1, zero = 0;
    return blas.gemm &&
           blas.gemm(blas.handle, CUBLAS_OP_T, CUBLAS_OP_N, n, n, n, &one, a, CUDA_R_16BF, n, b, CUDA_R_16BF, n, &zero,
                     c, CUDA_R_16BF, n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT) == CUBLAS_STATUS_SUCCESS;
}

} // namespace backend
