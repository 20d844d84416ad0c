/* Turns the statuses of CUDA, cuBLAS and cuDNN into the back end's. */
#include "cuda/device.h"
#include <stdarg.h>
#include <stdio.h>

bool tgi_cuda_fail(tgi_cuda *cuda, tg_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cuda->base.message, sizeof cuda->base.message, format, arguments);
    va_end(arguments);
    cuda->failure = status;
    cuda->may_lack_room = false;
    return false;
}

typedef enum lack { NOTHING, HOST_MEMORY, DEVICE_MEMORY } lack;

static bool call_failed(tgi_cuda *cuda, lack lacking, const char *call, const char *name, const char *reason) {
    (void)cudaGetLastError(); /* or the next library to ask would take it for its own */
    tgi_cuda_fail(cuda, lacking ? TG_ERROR_MEMORY : TG_ERROR_DEVICE, "%s%s failed with %s: %s",
                  lacking ? "out of memory: " : "", call, name, reason);
    cuda->may_lack_room = lacking == DEVICE_MEMORY;
    return false;
}

bool tgi_cuda_ok(tgi_cuda *cuda, cudaError_t error, const char *call) {
    return error == cudaSuccess || call_failed(cuda, error == cudaErrorMemoryAllocation ? DEVICE_MEMORY : NOTHING, call,
                                               cudaGetErrorName(error), cudaGetErrorString(error));
}

bool tgi_cublas_ok(tgi_cuda *cuda, cublasStatus_t status, const char *call) {
    return status == CUBLAS_STATUS_SUCCESS ||
           call_failed(cuda, status == CUBLAS_STATUS_ALLOC_FAILED ? DEVICE_MEMORY : NOTHING, call,
                       cublasGetStatusName(status), cublasGetStatusString(status));
}

bool tgi_cudnn_ok(tgi_cuda *cuda, cudnnStatus_t status, const char *call) {
    if (status == CUDNN_STATUS_SUCCESS)
        return true;
    char reason[TGI_MESSAGE_SIZE] = "";
    cudnnGetLastErrorString(reason, sizeof reason);
    lack lacking = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED     ? HOST_MEMORY
                   : status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ? DEVICE_MEMORY
                                                                                    : NOTHING;
    return call_failed(cuda, lacking, call, cudnnGetErrorString(status), reason);
}
