/* Buckets of CUDA tensors through NCCL, in place and on the context's stream, so that the host does not wait. */
#include "dist/exchange.h"

#include <dlfcn.h>
#include <nccl.h>
#include <string.h>

#define NCCL_LIBRARY "libnccl.so.2"
#define NCCL_FUNCTIONS(X)                                                                                              \
    X(ncclGetErrorString)                                                                                              \
    X(ncclGetUniqueId)                                                                                                 \
    X(ncclCommInitRank)                                                                                                \
    X(ncclCommDestroy) X(ncclCommAbort) X(ncclGroupStart) X(ncclGroupEnd) X(ncclAllReduce) X(ncclBroadcast)

typedef struct tgi_nccl {
#define DECLARE(name) __typeof__(name) *name;
    NCCL_FUNCTIONS(DECLARE)
    ncclComm_t comm;
    cudaStream_t stream;
} tgi_nccl;

#define NCCL_OK(dist, function, ...) nccl_ok(dist, (dist)->nccl->function(__VA_ARGS__), #function)

static bool nccl_ok(tg_dist *dist, ncclResult_t result, const char *call) {
    if (result != ncclSuccess)
        tg_fail(dist->context, TG_ERROR_DEVICE,
                "dist: %s failed: %s. NCCL needs a GPU for each rank; the option no_nccl does without it", call,
                dist->nccl->ncclGetErrorString(result));
    return result == ncclSuccess;
}

static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

/* The library is never unloaded, since it keeps threads. */
static bool load(tg_dist *dist) {
    void *library = dlopen(NCCL_LIBRARY, RTLD_NOW | RTLD_LOCAL);
#define FIND(name) &&find(library, #name, &dist->nccl->name)
    if (library NCCL_FUNCTIONS(FIND))
        return true;
    tg_fail(dist->context, TG_ERROR_DEVICE, "dist_create: NCCL is unavailable (%s); the option no_nccl does without it",
            dlerror());
    return false;
}

bool tgi_nccl_open(tg_dist *dist) {
    ncclUniqueId id = {0};
    tgi_nccl *nccl = dist->nccl = tg_allocate(dist->context, 1, sizeof *nccl);
    if (nccl && load(dist)) {
        nccl->stream = tg_context_stream(dist->context); /* NCCL takes the device that this makes current. */
        if (dist->rank == 0)
            NCCL_OK(dist, ncclGetUniqueId, &id);
    }
    if (!tgi_agree(dist, "has loaded NCCL") || !nccl ||
        !MPI_OK(dist, MPI_Bcast, &id, sizeof id, MPI_BYTE, 0, dist->comm))
        return false;
    if (!NCCL_OK(dist, ncclCommInitRank, &nccl->comm, dist->rank_count, id, dist->rank))
        nccl->comm = NULL;
    return tgi_agree(dist, "has started NCCL");
}

/* After an error, queued work may be waiting for a rank that will never send. */
void tgi_nccl_close(tg_dist *dist) {
    if (dist->nccl->comm && dist->closed)
        NCCL_OK(dist, ncclCommAbort, dist->nccl->comm);
    else if (dist->nccl->comm)
        NCCL_OK(dist, ncclCommDestroy, dist->nccl->comm);
    tg_free(dist->nccl);
}

void tgi_nccl_exchange(tg_dist *dist, const tgi_piece *pieces, size_t count) {
    static const ncclDataType_t types[] = {[TG_F32] = ncclFloat32,
                                           [TG_F64] = ncclFloat64,
                                           [TG_F16] = ncclFloat16,
                                           [TG_BF16] = ncclBfloat16,
                                           [TG_I64] = ncclInt64};
    const tgi_nccl *nccl = dist->nccl;
    if (!nccl_ok(dist, nccl->ncclGroupStart(), "ncclGroupStart"))
        return;
    for (const tgi_piece *piece = pieces; piece < pieces + count; piece++) {
        void *data = piece->device_data;
        if (piece->count && piece->summed)
            NCCL_OK(dist, ncclAllReduce, data, data, piece->count, types[piece->dtype], ncclSum, nccl->comm,
                    nccl->stream);
        else if (piece->count)
            NCCL_OK(dist, ncclBroadcast, data, data, piece->count, types[piece->dtype], 0, nccl->comm, nccl->stream);
    }
    nccl_ok(dist, nccl->ncclGroupEnd(), "ncclGroupEnd");
}
