/* Products on CUDA, by cuBLASLt. Unlike cuBLAS it says how much workspace a product needs, can be kept from summing in
 * T, and lets the addend differ from the result. Its first choice of kernel is taken, never the winner of a race, so
 * that bits repeat from one process to the next.
 *
 * It is column-major, where a row-major matrix reads as its transpose. So it is asked for outᵀ = bᵀ aᵀ. */
#include "simt/blas.h"

#include <cstdlib>
#include <cublasLt.h>
#include <dlfcn.h>
#include <string>

namespace simt::blas
{
namespace
{

/* Only products that are split along their sum take much. */
constexpr uint64_t most_workspace_bytes = 16 << 20;

/* In a process that has PyTorch's copy loaded, the plain name finds that. */
void *open_library()
{
    const std::string file = "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR);
    const char *home = std::getenv("CUDA_HOME");
    void *library = dlopen(file.c_str(), RTLD_LAZY);
    for (const char *root : {home, "/usr/local/cuda"})
        if (root && !library)
            library = dlopen((root + ("/lib64/" + file)).c_str(), RTLD_LAZY);
    return library;
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a name to declare */
#define FUNCTION(member, symbol) decltype(&symbol) member = reinterpret_cast<decltype(&symbol)>(find(#symbol))

struct Library {
    void *file = open_library();
    const char *failure = nullptr;
    cublasLtHandle_t handle = nullptr;
    FUNCTION(create, cublasLtCreate);
    FUNCTION(describe_status, cublasLtGetStatusString);
    FUNCTION(init_layout, cublasLtMatrixLayoutInit_internal);
    FUNCTION(init_operation, cublasLtMatmulDescInit_internal);
    FUNCTION(set_operation, cublasLtMatmulDescSetAttribute);
    FUNCTION(init_preference, cublasLtMatmulPreferenceInit_internal);
    FUNCTION(set_preference, cublasLtMatmulPreferenceSetAttribute);
    FUNCTION(choose, cublasLtMatmulAlgoGetHeuristic);
    FUNCTION(matmul, cublasLtMatmul);

    Library()
    {
        if (!failure && create(&handle) != CUBLAS_STATUS_SUCCESS)
            failure = "needs cuBLASLt, which would not start";
    }

    void *find(const char *name)
    {
        void *function = file ? dlsym(file, name) : nullptr;
        if (!function)
            failure = "needs cuBLASLt, which is not on the loader's path, in $CUDA_HOME or in /usr/local/cuda";
        return function;
    }
};

const Library &lt()
{
    static const Library library;
    return library;
}

uint32_t alignment_of(const View &view)
{
    const uintptr_t address = reinterpret_cast<uintptr_t>(view.data) | 256;
    return uint32_t(address & -address);
}

/* A product in cuBLASLt's terms. The first failure sticks. */
class Plan
{
  public:
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;

    explicit Plan(const Product &p) : views_{p.b, p.a, p.addend.data ? p.addend : p.out, p.out}, weights_(p.weights)
    {
        const cudaDataType type = p.format == Format::bf16  ? CUDA_R_16BF
                                  : p.format == Format::f16 ? CUDA_R_16F
                                                            : CUDA_R_32F;
        for (int i = 0; i < 4; i++)
            check(lt().init_layout(&layouts_[i], sizeof *layouts_, type, views_[i].cols, views_[i].rows,
                                   views_[i].pitch));
        describe_operation();
        if (status == CUBLAS_STATUS_SUCCESS)
            choose_kernel();
    }

    size_t workspace_bytes() const
    {
        return choice_.workspaceSize;
    }

    void run(void *workspace, cudaStream_t stream)
    {
        const float *given = weights_.on_device;
        if (status == CUBLAS_STATUS_SUCCESS)
            check(lt().matmul(lt().handle, &operation_, given ? given : &weights_.of_product, views_[0].data,
                              &layouts_[0], views_[1].data, &layouts_[1], given ? given + 1 : &weights_.of_addend,
                              views_[2].data, &layouts_[2], views_[3].data, &layouts_[3], &choice_.algo, workspace,
                              workspace_bytes(), stream));
    }

  private:
    void check(cublasStatus_t result)
    {
        if (status == CUBLAS_STATUS_SUCCESS)
            status = result;
    }

    void describe_operation()
    {
        const auto set = [&](cublasLtMatmulDescAttributes_t attribute, int32_t value) {
            check(lt().set_operation(&operation_, attribute, &value, sizeof value));
        };
        check(lt().init_operation(&operation_, sizeof operation_, CUBLAS_COMPUTE_32F, CUDA_R_32F));
        set(CUBLASLT_MATMUL_DESC_TRANSA, views_[0].transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
        set(CUBLASLT_MATMUL_DESC_TRANSB, views_[1].transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
        set(CUBLASLT_MATMUL_DESC_POINTER_MODE,
            weights_.on_device ? CUBLASLT_POINTER_MODE_DEVICE : CUBLASLT_POINTER_MODE_HOST);
    }

    void choose_kernel()
    {
        cublasLtMatmulPreferenceOpaque_t preference = {};
        const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
            check(lt().set_preference(&preference, attribute, &value, sizeof value));
        };
        check(lt().init_preference(&preference, sizeof preference));
        set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace_bytes);
        set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
        set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(views_[0]));
        set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(views_[1]));
        set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(views_[2]));
        set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(views_[3]));
        int found = 0;
        check(lt().choose(lt().handle, &operation_, &layouts_[0], &layouts_[1], &layouts_[2], &layouts_[3], &preference,
                          1, &choice_, &found));
        if (found == 0)
            check(CUBLAS_STATUS_NOT_SUPPORTED);
    }

    View views_[4]; /* its A, B, C and D */
    Weights weights_;
    cublasLtMatrixLayoutOpaque_t layouts_[4] = {};
    cublasLtMatmulDescOpaque_t operation_ = {};
    cublasLtMatmulHeuristicResult_t choice_ = {};
};

} // namespace

const char *open()
{
    return lt().failure;
}

ug_status multiply(ug_call *call, const Product &product)
{
    if (const char *why = open())
        return call->stop(call, UG_FAILED, why);
    Plan plan(product);
    void *workspace = nullptr;
    if (plan.status == CUBLAS_STATUS_SUCCESS && plan.workspace_bytes() > 0) {
        workspace = call->allocate(call, plan.workspace_bytes());
        if (!workspace)
            return call->stop(call, UG_NO_ROOM, "no memory for cuBLASLt's workspace");
    }
    plan.run(workspace, static_cast<cudaStream_t>(call->stream));
    if (workspace)
        call->release(call, workspace); /* its next user comes later on the stream */
    if (plan.status == CUBLAS_STATUS_SUCCESS)
        return UG_OK;
    return call->stop(call, UG_FAILED, (std::string("cuBLASLt: ") + lt().describe_status(plan.status)).c_str());
}

} // namespace simt::blas
