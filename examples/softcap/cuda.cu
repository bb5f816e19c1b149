#include <ulpgate/kernel.h>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class T>
struct Matrix {
    T *data;
    int64_t pitch;

    explicit Matrix(const DLTensor *tensor) : data(static_cast<T *>(tensor->data)), pitch(tensor->strides[0])
    {
    }
    __device__ T &operator[](int64_t col) const
    {
        return data[blockIdx.x * pitch + col];
    } // a block takes a row
};

template <class T>
__global__ void softcap(Matrix<T> x, Matrix<T> d_y, Matrix<T> y, Matrix<T> d_x, int64_t cols, float cap)
{
    for (int64_t col = threadIdx.x; col < cols; col += blockDim.x) {
        const float t = tanhf(float(x[col]) / cap);
        y[col] = T(cap * t);
        d_x[col] = T(float(d_y[col]) * (1 - t * t));
    }
}

template <class T>
static ug_status launch(ug_call *call)
{
    const auto matrix = [call](const char *name) { return Matrix<T>(call->tensor(call, name)); };
    const int64_t *shape = call->tensor(call, "x")->shape;
    softcap<<<shape[0], 256, 0, static_cast<cudaStream_t>(call->stream)>>>(
        matrix("x"), matrix("d_y"), matrix("y"), matrix("d_x"), shape[1], float(call->number(call, "cap")));
    const cudaError_t status = cudaGetLastError();
    return status == cudaSuccess ? UG_OK : call->stop(call, UG_FAILED, cudaGetErrorString(status));
}

static ug_status fused(ug_call *call)
{
    const DLDataType type = call->tensor(call, "x")->dtype;
    if (type.code == kDLBfloat)
        return launch<__nv_bfloat16>(call);
    return type.bits == 16 ? launch<__half>(call) : launch<float>(call);
}

extern "C" const ug_kernel softcap_cuda = {
    .size = sizeof(ug_kernel),
    .op = "softcap",
    .name = "fused",
    .backend = "cuda",
    .fused = fused,
};
