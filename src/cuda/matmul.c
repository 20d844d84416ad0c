/* Matrix products through cuBLAS. A row-major a·b is the column-major b·a. */
#include "cuda/device.h"
#include <limits.h>

typedef struct matrix {
    tgi_array array;
    cublasOperation_t operation;
    int leading;
    uint64_t span;
} matrix;

void tgi_cuda_stop_cublas(tgi_cuda *cuda) {
    if (cuda->cublas)
        CUBLAS_OK(cuda, cublasDestroy, cuda->cublas);
    cuda->cublas = NULL;
}

static bool start_cublas(tgi_cuda *cuda) {
    cublasHandle_t handle = NULL;
    cuda->cublas = CUBLAS_OK(cuda, cublasCreate, &handle) ? handle : NULL;
    if (cuda->cublas && CUBLAS_OK(cuda, cublasSetMathMode, handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))
        return true;
    tgi_cuda_stop_cublas(cuda);
    cuda->may_lack_room = true; /* whatever status it gave */
    return false;
}

/* With a workspace of our own, a CUDA graph holds no allocation of cuBLAS's. */
bool tgi_cuda_give_workspace(tgi_cuda *cuda, tgi_branch *branch) {
    void *workspace = branch->cublas_workspace;
    if (!workspace && !CUDA_OK(cuda, cudaMalloc, &workspace, TGI_CUBLAS_WORKSPACE_BYTES))
        return false;
    branch->cublas_workspace = workspace;
    return true;
}

/* Setting the stream resets the workspace. */
static bool ready_cublas(tgi_cuda *cuda) {
    if (cuda->cublas_stream == cuda->stream)
        return true;
    tgi_branch *branch = &cuda->branches[cuda->branch];
    bool ready =
        (cuda->cublas || start_cublas(cuda)) && tgi_cuda_give_workspace(cuda, branch) &&
        CUBLAS_OK(cuda, cublasSetStream, cuda->cublas, cuda->stream) &&
        CUBLAS_OK(cuda, cublasSetWorkspace, cuda->cublas, branch->cublas_workspace, TGI_CUBLAS_WORKSPACE_BYTES);
    cuda->cublas_stream = ready ? cuda->stream : NULL;
    return ready;
}

/* False if neither the rows nor the columns are dense and apart. The stride of an axis of length 1 means nothing. */
static bool describe(matrix *described, const tgi_matmul_args *a, bool left) {
    const uint32_t *stride = left ? a->a_stride : a->b_stride;
    uint32_t rows = left ? a->m : a->k, columns = left ? a->k : a->n;
    bool by_rows = (stride[1] == 1 || columns == 1) && (stride[0] >= columns || rows == 1);
    bool by_columns = (stride[0] == 1 || rows == 1) && (stride[1] >= rows || columns == 1);
    uint32_t leading = by_rows ? (rows == 1 ? columns : stride[0]) : (columns == 1 ? rows : stride[1]);
    uint64_t span = tgi_factor_span(a, left);
    *described = (matrix){left ? a->a : a->b, by_rows ? CUBLAS_OP_N : CUBLAS_OP_T, (int)leading, span};
    return (by_rows || by_columns) && span <= INT_MAX;
}

/* One call covers the batch's innermost axis. */
static bool multiply(tgi_cuda *cuda, const tgi_matmul_args *a, const matrix *left, const matrix *right, tgi_array out) {
    static const float single_factors[] = {1, 0};
    static const double double_factors[] = {1, 0};
    bool wide = out.dtype == TG_F64;
    const void *one = wide ? (const void *)&double_factors[0] : &single_factors[0];
    const void *zero = wide ? (const void *)&double_factors[1] : &single_factors[1];
    cublasComputeType_t compute = tgi_cublas_compute_type(left->array.dtype, cuda->allow_tf32);
    int last = a->batch.rank - 1, m = (int)a->m, n = (int)a->n, k = (int)a->k, run = (int)a->batch.size[last];
    cudaDataType type = tgi_cuda_data_type(left->array.dtype);
    bool queued = tgi_cuda_end_chain(cuda);
    for (uint64_t first = 0; queued && first < tgi_walk_count(&a->batch); first += (uint64_t)run) {
        uint64_t at[TGI_WALK_ARRAYS];
        tgi_walk_offsets(&a->batch, first, at);
        const void *x = tgi_array_at(left->array, at[1]).data, *y = tgi_array_at(right->array, at[2]).data;
        void *product = tgi_array_at(out, first * a->m * a->n).data;
        cuda->tally.products += !cuda->building;
        queued = run == 1
                     ? CUBLAS_OK(cuda, cublasGemmEx, cuda->cublas, right->operation, left->operation, n, m, k, one, y,
                                 type, right->leading, x, type, left->leading, zero, product,
                                 tgi_cuda_data_type(out.dtype), n, compute, CUBLAS_GEMM_DEFAULT)
                     : CUBLAS_OK(cuda, cublasGemmStridedBatchedEx, cuda->cublas, right->operation, left->operation, n,
                                 m, k, one, y, type, right->leading, a->batch.stride[2][last], x, type, left->leading,
                                 a->batch.stride[1][last], zero, product, tgi_cuda_data_type(out.dtype), n,
                                 (long long)m * n, run, compute, CUBLAS_GEMM_DEFAULT);
    }
    return queued;
}

/* cuBLASLt's heuristics take every matrix to be aligned as a whole buffer is. */
static bool try_fused(tgi_cuda *cuda, const tgi_matmul_args *a, const matrix *left, const matrix *right, bool *done) {
    tg_dtype dtype = a->a.dtype;
    uintptr_t addresses = (uintptr_t)a->a.data | (uintptr_t)a->b.data | (uintptr_t)a->out.data;
    /* An activation that is not fused leaves the sums as they are without it. */
    bool follows = a->activation != TG_RELU && a->out.dtype == TG_F32;
    if (!tgi_cuda_may_fuse(dtype, a->out, a->bias, follows ? TG_NO_ACTIVATION : a->activation) || a->b.dtype != dtype ||
        a->bias.dtype != a->out.dtype || tgi_walk_count(&a->batch) > 1 || addresses % TGI_DEVICE_ALIGNMENT)
        return true;
    tgi_problem problem = {.operation = TGI_PRODUCT,
                           .dtype = dtype,
                           .allow_tf32 = cuda->allow_tf32,
                           .batch = a->m,
                           .in_channels = a->k,
                           .out_channels = a->n,
                           .wide_result = a->out.dtype != dtype,
                           .wide_bias = a->out.dtype != dtype,
                           .has_bias = true,
                           .rectifies = a->activation == TG_RELU,
                           .leading = {(uint32_t)left->leading, a->n, (uint32_t)right->leading},
                           .transposed = {left->operation == CUBLAS_OP_T, false, right->operation == CUBLAS_OP_T}};
    tgi_epilogue_args rest = {a->out, a->out, {0}, a->m * a->n, a->n, a->activation};
    return tgi_cuda_fused_product(cuda, &problem,
                                  (void *[TGI_POINTERS]){a->a.data, a->out.data, a->b.data, a->bias.data}, done) &&
           (!*done || !follows || tgi_cuda_finish(cuda, TG_F32, &rest));
}

bool tgi_cuda_matmul(tgi_cuda *cuda, tg_dtype precision, const tgi_matmul_args *a) {
    uint64_t count = tgi_walk_count(&a->batch) * a->m * a->n;
    matrix left, right;
    if (cuda->strict || !count || count > INT_MAX || !a->k || a->k > INT_MAX || !describe(&left, a, true) ||
        !describe(&right, a, false))
        return tgi_cuda_run_own(cuda, TGI_KERNEL_matmul, precision, a);
    bool done = false, sound = ready_cublas(cuda) && try_fused(cuda, a, &left, &right, &done);
    if (!sound || done)
        return sound;
    tg_dtype dtype = a->a.dtype == a->b.dtype ? a->a.dtype : precision;
    tgi_epilogue_args epilogue = {a->out, a->out, a->bias, (uint32_t)count, a->n, a->activation};
    /* A 16-bit result is rounded once, so sums that an epilogue follows stay wide. */
    bool in_place =
        a->out.dtype == precision || (a->out.dtype == dtype && !a->bias.data && a->activation == TG_NO_ACTIVATION);
    return (in_place || tgi_cuda_scratch(cuda, precision, count, &epilogue.sums)) &&
           tgi_cuda_convert(cuda, &left.array, dtype, left.span) &&
           tgi_cuda_convert(cuda, &right.array, dtype, right.span) && multiply(cuda, a, &left, &right, epilogue.sums) &&
           tgi_cuda_finish(cuda, precision, &epilogue);
}
