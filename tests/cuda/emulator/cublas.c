/* The emulated cuBLAS: column-major products, with the manual's rules for types and leading dimensions. */
#include "emulator.h"
#include <cublas_v2.h>

struct cublasContext {
    cudaStream_t stream;
    bool has_workspace, reduces_in_full;
};

typedef struct operand {
    tgi_array array;
    uint64_t row_stride, column_stride, batch_stride;
} operand;

typedef struct product {
    operand a, b, c;
    uint64_t m, n, k, count;
    bool tf32;
} product;

const char *cublasGetStatusName(cublasStatus_t status) { return status ? "an emulated error" : "success"; }
const char *cublasGetStatusString(cublasStatus_t status) { return cublasGetStatusName(status); }

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    API_CALL(CUBLAS_STATUS_ALLOC_FAILED);
    REQUIRE(!thread_is_capturing());
    *handle = new_object(sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    INFALLIBLE_CALL;
    delete_object(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    API_CALL(CUBLAS_STATUS_NOT_INITIALIZED);
    handle->stream = streamId;
    handle->has_workspace = false;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t workspaceSizeInBytes) {
    API_CALL(CUBLAS_STATUS_INVALID_VALUE);
    REQUIRE((uintptr_t)workspace % 256 == 0 && is_device_memory(workspace, workspaceSizeInBytes));
    handle->has_workspace = true;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    API_CALL(CUBLAS_STATUS_INVALID_VALUE);
    handle->reduces_in_full = mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    return CUBLAS_STATUS_SUCCESS;
}

static uint64_t place(const operand *of, uint64_t matrix, uint64_t row, uint64_t column) {
    return matrix * of->batch_stride + row * of->row_stride + column * of->column_stride;
}

static void run_product(const void *payload) {
    const product *p = payload;
    for (uint64_t item = 0; item < p->count * p->n * p->m; item++) {
        uint64_t row = item % p->m, column = item / p->m % p->n, matrix = item / p->m / p->n;
        double sum = 0;
        for (uint64_t k = 0; k < p->k; k++) {
            double a = tgi_load_double(p->a.array, place(&p->a, matrix, row, k));
            double b = tgi_load_double(p->b.array, place(&p->b, matrix, k, column));
            sum += p->tf32 ? rounded_to_tf32(a) * rounded_to_tf32(b) : a * b;
        }
        tgi_store_double(p->c.array, place(&p->c, matrix, row, column), sum);
    }
}

static operand operand_of(const void *data, cudaDataType type, cublasOperation_t operation, int rows, int columns,
                          int leading, long long batch_stride) {
    tg_dtype dtype = type == CUDA_R_64F ? TG_F64 : type == CUDA_R_32F ? TG_F32 : type == CUDA_R_16F ? TG_F16 : TG_BF16;
    bool plain = operation == CUBLAS_OP_N;
    REQUIRE(rows > 0 && columns > 0 && leading >= (plain ? rows : columns) && batch_stride >= 0);
    REQUIRE(is_device_memory(data, 1) && (uintptr_t)data % tgi_element_size(dtype) == 0);
    return (operand){{(void *)data, dtype}, plain ? 1 : leading, plain ? leading : 1, batch_stride};
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                          int m, int n, int k, const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long strideA, const void *B, cudaDataType Btype, int ldb,
                                          long long strideB, const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount, cublasComputeType_t computeType,
                                          cublasGemmAlgo_t algo) {
    API_CALL(CUBLAS_STATUS_EXECUTION_FAILED);
    bool wide = computeType == CUBLAS_COMPUTE_64F, tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
    REQUIRE(handle->has_workspace && handle->reduces_in_full && algo == CUBLAS_GEMM_DEFAULT);
    REQUIRE(Atype == Btype && (Ctype == Atype || (!wide && Ctype == CUDA_R_32F)) && wide == (Atype == CUDA_R_64F));
    REQUIRE(wide || (tf32 ? Atype == CUDA_R_32F : computeType == CUBLAS_COMPUTE_32F));
    REQUIRE(wide ? *(const double *)alpha == 1 && *(const double *)beta == 0
                 : *(const float *)alpha == 1 && *(const float *)beta == 0);
    REQUIRE(batchCount == 1 || (batchCount > 1 && strideC >= (long long)ldc * n));
    product p = {operand_of(A, Atype, transa, m, k, lda, strideA),
                 operand_of(B, Btype, transb, k, n, ldb, strideB),
                 operand_of(C, Ctype, CUBLAS_OP_N, m, n, ldc, strideC),
                 m,
                 n,
                 k,
                 batchCount,
                 tf32};
    emulated_device.products++;
    enqueue(handle->stream, run_product, &p, sizeof p, 1, NULL);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n,
                            int k, const void *alpha, const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C, cudaDataType Ctype, int ldc,
                            cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
    return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B, Btype, ldb, 0, beta,
                                      C, Ctype, ldc, 0, 1, computeType, algo);
}
