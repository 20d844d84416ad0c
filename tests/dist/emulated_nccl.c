/*
 * A stand-in for NCCL over MPI and the emulated device. It checks the calls' pointers, counts, types and order, and
 * says nothing about the real library.
 */
#include "math/element.h"

#include <dlfcn.h>
#include <mpi.h>
#include <nccl.h>
#include <stdlib.h>

typedef struct transfer {
    tgi_array array;
    size_t count;
    bool summed;
} transfer;

static int open_groups;

static void run_transfer(const void *payload) {
    const transfer *work = payload;
    size_t bytes = work->count * tgi_element_size(work->array.dtype);
    double *host = malloc(work->count * sizeof *host);
    if (work->summed) {
        for (size_t i = 0; i < work->count; i++)
            host[i] = tgi_load_double(work->array, i);
        MPI_Allreduce(MPI_IN_PLACE, host, (int)work->count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        for (size_t i = 0; i < work->count; i++)
            tgi_store_double(work->array, i, host[i]);
    } else {
        MPI_Bcast(memcpy(host, work->array.data, bytes), (int)bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
        memcpy(work->array.data, host, bytes);
    }
    free(host);
}

static ncclResult_t run(void *data, size_t count, ncclDataType_t type, bool summed, cudaStream_t stream) {
    static const tg_dtype dtypes[ncclNumTypes] = {
        [ncclFloat64] = TG_F64, [ncclFloat16] = TG_F16, [ncclBfloat16] = TG_BF16, [ncclInt64] = TG_I64};
    void (*on_device)(cudaStream_t, void (*)(const void *), const void *, size_t) =
        dlsym(dlopen("libtapegrad-cuda.so", RTLD_NOW | RTLD_NOLOAD), "emulated_run");
    if (open_groups != 1 || !data || !stream || !on_device)
        return ncclInvalidUsage;
    on_device(stream, run_transfer, &(transfer){{data, dtypes[type]}, count, summed}, sizeof(transfer));
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    return sendbuff == recvbuff && op == ncclSum && comm ? run(recvbuff, count, datatype, true, stream)
                                                         : ncclInvalidArgument;
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
                           ncclComm_t comm, cudaStream_t stream) {
    return sendbuff == recvbuff && root == 0 && comm ? run(recvbuff, count, datatype, false, stream)
                                                     : ncclInvalidArgument;
}

ncclResult_t ncclGroupStart(void) { return open_groups++ ? ncclInvalidUsage : ncclSuccess; }

ncclResult_t ncclGroupEnd(void) { return --open_groups ? ncclInvalidUsage : ncclSuccess; }

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    memset(uniqueId, 'i', sizeof *uniqueId);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    int world_rank, world_size;
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    if (nranks != world_size || rank != world_rank || commId.internal[sizeof commId - 1] != 'i')
        return ncclInvalidArgument;
    *comm = malloc(1);
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) { return ncclCommDestroy(comm); }

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidUsage ? "invalid usage" : "invalid argument";
}
