/* Copies between the host and the device. */
#include "cuda/device.h"

enum { SEGMENT_BYTES = 2 << 20 };

/* The new segment becomes the current one, just before the oldest. */
static bool insert_segment(tgi_cuda *cuda) {
    tgi_staging *ring = &cuda->staging;
    void *data = NULL;
    cudaEvent_t drained = NULL;
    if (!CUDA_OK(cuda, cudaHostAlloc, &data, SEGMENT_BYTES, cudaHostAllocDefault))
        return false;
    if (!CUDA_OK(cuda, cudaEventCreateWithFlags, &drained, cudaEventDisableTiming)) {
        CUDA_OK(cuda, cudaFreeHost, data);
        return false;
    }
    ring->current = ring->count ? ring->current + 1 : 0;
    tgi_segment *place = &ring->segments[ring->current];
    memmove(place + 1, place, (ring->count++ - ring->current) * sizeof *place);
    *place = (tgi_segment){data, drained};
    ring->used = 0;
    return true;
}

/* The ring grows rather than wait for the device, until it is full. */
static bool next_segment(tgi_cuda *cuda) {
    tgi_staging *ring = &cuda->staging;
    if (!ring->count)
        return insert_segment(cuda);
    uint32_t oldest = (ring->current + 1) % ring->count;
    if (!CUDA_OK(cuda, cudaEventRecord, ring->segments[ring->current].drained, cuda->stream))
        return false;
    if (ring->count < TGI_STAGING_SEGMENTS && cudaEventQuery(ring->segments[oldest].drained) == cudaErrorNotReady) {
        (void)cudaGetLastError();
        return insert_segment(cuda);
    }
    if (!CUDA_OK(cuda, cudaEventSynchronize, ring->segments[oldest].drained))
        return false;
    ring->current = oldest;
    ring->used = 0;
    return true;
}

bool tgi_cuda_upload(tgi_cuda *cuda, void *device_data, const void *host_data, size_t bytes) {
    tgi_staging *ring = &cuda->staging;
    for (size_t done = 0, part; done < bytes; done += part) {
        part = tgi_min(bytes - done, SEGMENT_BYTES);
        if ((!ring->count || ring->used + part > SEGMENT_BYTES) && !next_segment(cuda))
            return false;
        void *staged = memcpy(ring->segments[ring->current].data + ring->used, (const char *)host_data + done, part);
        ring->used += tgi_round_up(part, TGI_DEVICE_ALIGNMENT);
        if (!CUDA_OK(cuda, cudaMemcpyAsync, (char *)device_data + done, staged, part, cudaMemcpyHostToDevice,
                     cuda->stream))
            return false;
    }
    return true;
}

bool tgi_cuda_download(tgi_cuda *cuda, void *host_data, const void *device_data, size_t bytes) {
    if (bytes && !CUDA_OK(cuda, cudaMemcpyAsync, host_data, device_data, bytes, cudaMemcpyDeviceToHost, cuda->stream))
        return false;
    if (!tgi_cuda_wait(cuda))
        return false;
    cuda->staging.used = 0;
    return true;
}

void tgi_cuda_free_staging(tgi_cuda *cuda) {
    for (uint32_t i = 0; i < cuda->staging.count; i++) {
        CUDA_OK(cuda, cudaEventDestroy, cuda->staging.segments[i].drained);
        CUDA_OK(cuda, cudaFreeHost, cuda->staging.segments[i].data);
    }
}
