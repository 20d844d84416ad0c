/* Part of the emulated device: lets the emulated NCCL reach its memory, after what the stream already holds. */
#include "../cuda/emulator/emulator.h"
#include <cuda_runtime_api.h>

TG_API void emulated_run(cudaStream_t stream, void (*run)(const void *payload), const void *payload, size_t bytes) {
    {
        INFALLIBLE_CALL;
        enqueue(stream, run, payload, bytes, 1, NULL);
    }
    cudaStreamSynchronize(stream);
}
