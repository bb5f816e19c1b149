/* Stands in for libhipblas.so.3 on an NVIDIA GPU: the functions that ulpgate calls, passed on to cuBLAS. */
#include <cublas_v2.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

/* rocBLAS keeps the parts of a split sum in the compute type. */
EXPORT int hipblasCreate(cublasHandle_t *handle)
{
    const cublasStatus_t status = cublasCreate(handle);
    return status ? status : cublasSetMathMode(*handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}

EXPORT int hipblasSetStream(cublasHandle_t handle, cudaStream_t stream)
{
    return cublasSetStream(handle, stream);
}

EXPORT int hipblasSetAtomicsMode(cublasHandle_t handle, int mode)
{
    return cublasSetAtomicsMode(handle, cublasAtomicsMode_t(mode));
}

EXPORT const char *hipblasStatusToString(int status)
{
    return cublasGetStatusString(cublasStatus_t(status));
}

/* hipDataType has cudaDataType's values. The other enumerations differ. */
EXPORT int hipblasGemmEx(cublasHandle_t handle, int a_op, int b_op, int m, int n, int k, const void *alpha,
                         const void *a, cudaDataType a_type, int a_pitch, const void *b, cudaDataType b_type,
                         int b_pitch, const void *beta, void *c, cudaDataType c_type, int c_pitch, int compute,
                         int algorithm)
{
    enum { op_n = 111, op_t = 112, compute_32f = 2, gemm_default = 160 };
    const auto known = [](int op) { return op == op_n || op == op_t; };
    if (!known(a_op) || !known(b_op) || compute != compute_32f || algorithm != gemm_default)
        return CUBLAS_STATUS_INVALID_VALUE;
    return cublasGemmEx(handle, a_op == op_t ? CUBLAS_OP_T : CUBLAS_OP_N, b_op == op_t ? CUBLAS_OP_T : CUBLAS_OP_N, m,
                        n, k, alpha, a, a_type, a_pitch, b, b_type, b_pitch, beta, c, c_type, c_pitch,
                        CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}
