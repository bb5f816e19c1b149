/* hipBLAS, loaded at run time, for the GEMM ceiling. Its few names are declared here, so a build needs no header. */
#include "device/gpu/gpu.cuh"

namespace backend
{
namespace
{

enum { AS_STORED = 111, TRANSPOSED = 112, BF16 = 14, COMPUTE_F32 = 2, ANY_ALGORITHM = 160 };

struct Blas {
    void *handle = nullptr;
    int (*gemm)(void *, int, int, int, int, int, const void *, const void *, int, int, const void *, int, int,
                const void *, void *, int, int, int, int) = nullptr;

    /* In ROCm 6 the plain name takes an older set of types. */
    Blas()
    {
        constexpr bool before_7 = HIP_VERSION_MAJOR < 7;
        void *library = open_toolkit_library(before_7 ? "libhipblas.so.2" : "libhipblas.so.3");
        library = library ? library : open_toolkit_library("libhipblas.so");
        int (*create)(void **);
        int (*set_stream)(void *, hipStream_t);
        if (find(library, "hipblasCreate", create) && find(library, "hipblasSetStream", set_stream) &&
            create(&handle) == 0 && set_stream(handle, stream) == 0)
            find(library, before_7 ? "hipblasGemmEx_v2" : "hipblasGemmEx", gemm);
    }
};

} // namespace

bool gemm(int n, const void *a, const void *b, void *c)
{
    static const Blas blas;
    const float one = 1, zero = 0;
    return blas.gemm && blas.gemm(blas.handle, TRANSPOSED, AS_STORED, n, n, n, &one, a, BF16, n, b, BF16, n, &zero, c,
                                  BF16, n, COMPUTE_F32, ANY_ALGORITHM) == 0;
}

} // namespace backend
