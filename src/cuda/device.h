/*
 * The CUDA back end's state, and what its files ask of each other.
 *
 * A function that returns false has put the status in `failure` and the cause in the back end's message.
 */
#ifndef TGI_CUDA_DEVICE_H
#define TGI_CUDA_DEVICE_H

#include "backend/backend.h"
#include "cuda/kernels/list.h"
#include "cuda/plan_cache.h"
#include "math/element.h"
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <stdio.h>

enum {
    TGI_STAGING_SEGMENTS = 128,
    TGI_SCRATCH_PIECES = 8,
    TGI_TICKETS = 512, /* for each branch */
    TGI_BRANCHES = 3,
    TGI_DEVICE_ALIGNMENT = 256 /* of cudaMalloc(), and so of every buffer and piece of scratch */
};

/* Pinned memory that uploads pass through. */
typedef struct tgi_segment {
    char *data;
    char *mirror; /* optional: on the device, where an upload waits until the work before it is done */
    cudaEvent_t drained;
} tgi_segment;

/* A ring whose current segment is being filled. The one after it is the oldest. */
typedef struct tgi_staging {
    tgi_segment segments[TGI_STAGING_SEGMENTS];
    uint32_t count, current;
    size_t used;
    cudaStream_t stream; /* to the mirrors */
    cudaEvent_t arrived;
} tgi_staging;

/* Memory that lasts for one launch. */
typedef struct tgi_scratch {
    tgi_block *pieces[TGI_SCRATCH_PIECES];
    uint32_t count;
    uint64_t bytes;
} tgi_scratch;

struct tgi_journal {
    cudaGraphExec_t executable;
    tgi_block *spare; /* the temporaries' memory, which nothing else may use while the journal exists */
    bool uses_branch[TGI_BRANCHES];
    uint64_t scratch_bytes[TGI_BRANCHES];
    tgi_block *scratch[TGI_BRANCHES];
    size_t plan_count;
    tgi_plan *plans[]; /* those of cuDNN that it runs: one at most for each launch */
};

/* What launches that may run at once cannot share. All work outside a CUDA graph is on the first branch. */
typedef struct tgi_branch {
    cudaStream_t stream;
    cudaEvent_t junction; /* where it leaves the first branch, and where it joins it again */
    void *cublas_workspace;
} tgi_branch;

/* The launches of a step that is running for the first time. */
typedef struct tgi_open_journal {
    bool open;
    struct tgi_journal_entry *first, *last;
    tgi_block *spare;
    uint64_t scratch_bytes; /* of the launch under way */
} tgi_open_journal;

/* What a journal's rewrites tell the launch that is being issued. Each is optional. */
typedef struct tgi_hints {
    tgi_array packed_weight; /* a convolution's weight, or room for its gradient, as cuDNN takes it */
    tgi_array residual;      /* for cuDNN to add to a convolution's result */
    int64_t *counter;        /* for channel_normalize to advance */
} tgi_hints;

/* For the report. A plan counts its own uses. What runs in a replay is counted once, when it is captured. */
typedef struct tgi_tally {
    uint64_t launches[TGI_DEVICE_KERNEL_COUNT], products;
    uint64_t graphs, replays, failed_graphs;
    char graph_failure[TGI_MESSAGE_SIZE];
} tgi_tally;

typedef struct tgi_cuda {
    tgi_backend base;
    tg_status failure;
    bool may_lack_room; /* the failure may be that CUDA or a library found the device full */
    tgi_cache *host, memory;
    cudaError_t memory_error; /* of cudaMalloc() or cudaFree(), which the cache cannot pass on */
    int ordinal, capability;
    size_t cudnn_version;
    tgi_tally tally;
    bool strict, allow_tf32, autotune;
    bool overlaps_launches; /* our kernels wait for the launch before them themselves */
    tgi_branch branches[TGI_BRANCHES];
    uint32_t branch; /* the one that work goes to, and its stream */
    cudaStream_t stream;
    tgi_staging staging;
    tgi_scratch scratch;
    tgi_open_journal journal;
    tgi_journal *building; /* set while a journal is issued into its CUDA graph */
    tgi_hints hints;
    tgi_chain_args chain; /* launches that are held back meanwhile */
    tg_dtype chain_precision;
    uint32_t *tickets; /* zeros, by which the blocks of a launch find the last of them */

    /* The libraries start at their first use. */
    cublasHandle_t cublas;
    cudnnHandle_t cudnn;
    cudaStream_t cublas_stream, cudnn_stream;
    tgi_plan_cache plans;
} tgi_cuda;

/* status.c */
bool tgi_cuda_fail(tgi_cuda *cuda, tg_status status, const char *format, ...) TG_PRINTF(3, 4);
bool tgi_cuda_ok(tgi_cuda *cuda, cudaError_t error, const char *call);
bool tgi_cublas_ok(tgi_cuda *cuda, cublasStatus_t status, const char *call);
bool tgi_cudnn_ok(tgi_cuda *cuda, cudnnStatus_t status, const char *call);

#define CUDA_OK(cuda, function, ...) tgi_cuda_ok(cuda, function(__VA_ARGS__), #function)
#define CUBLAS_OK(cuda, function, ...) tgi_cublas_ok(cuda, function(__VA_ARGS__), #function)
#define CUDNN_OK(cuda, function, ...) tgi_cudnn_ok(cuda, function(__VA_ARGS__), #function)

/* The current device belongs to the thread, and a context may move between threads. */
static inline bool tgi_cuda_enter(tgi_cuda *cuda) { return CUDA_OK(cuda, cudaSetDevice, cuda->ordinal); }
static inline bool tgi_cuda_wait(tgi_cuda *cuda) { return CUDA_OK(cuda, cudaStreamSynchronize, cuda->stream); }

/* These make a stream, or an event that only orders work, unless it exists. A failure leaves it NULL. */
static inline bool tgi_cuda_need_stream(tgi_cuda *cuda, cudaStream_t *stream) {
    if (!*stream && !CUDA_OK(cuda, cudaStreamCreateWithFlags, stream, cudaStreamNonBlocking))
        *stream = NULL;
    return *stream != NULL;
}

static inline bool tgi_cuda_need_event(tgi_cuda *cuda, cudaEvent_t *event) {
    if (!*event && !CUDA_OK(cuda, cudaEventCreateWithFlags, event, cudaEventDisableTiming))
        *event = NULL;
    return *event != NULL;
}

static inline uint32_t *tgi_cuda_tickets(const tgi_cuda *cuda) {
    return cuda->tickets + (size_t)cuda->branch * TGI_TICKETS;
}

/* memory.c */
void tgi_cuda_init_memory(tgi_cuda *cuda, const tg_context_options *options);
void *tgi_cuda_take_host(tgi_cuda *cuda, uint64_t bytes);
tgi_block *tgi_cuda_take(tgi_cuda *cuda, uint64_t bytes);
tgi_block *tgi_cuda_take_storage(tgi_cuda *cuda, uint64_t bytes);
void tgi_cuda_give_storage(tgi_cuda *cuda, tgi_block *block);
void tgi_cuda_give_list(tgi_cuda *cuda, tgi_block *first);
bool tgi_cuda_scratch(tgi_cuda *cuda, tg_dtype dtype, uint64_t count, tgi_array *array);
void tgi_cuda_release_scratch(tgi_cuda *cuda);

/* transfer.c */
bool tgi_cuda_upload(tgi_cuda *cuda, void *device_data, const void *host_data, size_t bytes);
bool tgi_cuda_download(tgi_cuda *cuda, void *host_data, const void *device_data, size_t bytes);
/* For when the device is full. False if there were none. */
bool tgi_cuda_free_mirrors(tgi_cuda *cuda);
void tgi_cuda_free_staging(tgi_cuda *cuda);

/* launch.c: runs a kernel of the back-end interface by the best means. */
bool tgi_cuda_launch(tgi_cuda *cuda, tgi_kernel kernel, tg_dtype precision, const void *arguments);

/* sorting.c */
bool tgi_cuda_sort(tgi_cuda *cuda, tg_dtype precision, const tgi_sort_args *a);
bool tgi_cuda_topk_mask(tgi_cuda *cuda, tg_dtype precision, const tgi_rank_args *a);
bool tgi_cuda_scatter(tgi_cuda *cuda, tg_dtype precision, const tgi_index_args *a);
bool tgi_cuda_spread_points(tgi_cuda *cuda, tg_dtype precision, const tgi_points_args *a);

/* queue.c */
bool tgi_cuda_run(tgi_cuda *cuda, tgi_device_kernel kernel, tg_dtype precision, const void *arguments, tgi_teams teams);
/* Queues the launches that are held back. Call it before a library queues work. */
bool tgi_cuda_end_chain(tgi_cuda *cuda);

/* channels.c */
bool tgi_cuda_channels(tgi_cuda *cuda, tgi_kernel kernel, tg_dtype precision, const tgi_channel_args *a);
bool tgi_cuda_normalizes_quads(const tgi_channel_args *a);
bool tgi_cuda_sum_columns(tgi_cuda *cuda, const tgi_sum_args *a);

/* bundles.c. Absent arrays suit. */
bool tgi_takes_bundles(uint64_t elements, const tgi_array *arrays, size_t count);
bool tgi_copies_bundles(const tgi_copy_args *a);
bool tgi_transposes_bundles(const tgi_copy_args *a);
bool tgi_maps_bundles(const tgi_map_args *a);
bool tgi_sums_bundles(const tgi_sum_args *a);
bool tgi_pools_bundles(const tgi_pool_args *a, bool is_forward);
tgi_teams tgi_bundle_teams(uint64_t elements);

/* depthwise.c */
bool tgi_is_depthwise(const tgi_conv_args *a);
bool tgi_cuda_depthwise(tgi_cuda *cuda, tgi_kernel kernel, const tgi_conv_args *given);

/* own_kernels.c */
bool tgi_cuda_argmax(tgi_cuda *cuda, const tgi_rank_args *a);
bool tgi_cuda_run_own(tgi_cuda *cuda, tgi_kernel kernel, tg_dtype precision, const void *arguments);
static inline tgi_teams tgi_thread_per_item(uint64_t items) { return (tgi_teams){items, 1, false}; }
static inline tgi_teams tgi_block_per_item(uint64_t items) { return (tgi_teams){items, TGI_BLOCK_THREADS, false}; }
/* Teams that share `terms` terms per item, where neighbouring items are neighbours in memory. */
tgi_teams tgi_column_teams(uint64_t items, uint64_t terms);

/* operands.c: brings arrays into the dtype and the layout that a library or a tuned kernel needs, and back. */
typedef struct tgi_permutation {
    uint64_t size[4], stride[4]; /* of the source, in the order of the dense target; a size of 0 ends them */
} tgi_permutation;
bool tgi_cuda_permute(tgi_cuda *cuda, tgi_array target, tgi_array source, tgi_permutation axes);
/* Replaces the array by a copy in scratch memory. */
bool tgi_cuda_repack(tgi_cuda *cuda, tgi_array *array, tg_dtype dtype, tgi_permutation axes);
bool tgi_cuda_convert(tgi_cuda *cuda, tgi_array *array, tg_dtype dtype, uint64_t count);
static inline uint64_t tgi_repacked_count(const tgi_repacking *of) {
    return (uint64_t)of->filters * of->rows * of->columns;
}
bool tgi_cuda_repack_weights(tgi_cuda *cuda, tgi_repack_args *list);
bool tgi_cuda_finish(tgi_cuda *cuda, tg_dtype precision, const tgi_epilogue_args *epilogue);

/* footprint.c. The elements from the first of a product's left or right factor to its last, over the whole batch. */
uint64_t tgi_factor_span(const tgi_matmul_args *a, bool left);

/* check.c, matmul.c, conv.c, direct_conv.c and pool.c */
bool tgi_cuda_check(tgi_cuda *cuda, const tgi_check_args *a);
bool tgi_cuda_matmul(tgi_cuda *cuda, tg_dtype precision, const tgi_matmul_args *a);
void tgi_cuda_stop_cublas(tgi_cuda *cuda);
bool tgi_cuda_give_workspace(tgi_cuda *cuda, tgi_branch *branch);
bool tgi_cuda_conv(tgi_cuda *cuda, tgi_kernel kernel, tg_dtype precision, const tgi_conv_args *a);
/* Whether a convolution that has run before repacks its weight. cuDNN's side of the repacking gets no address. */
bool tgi_cuda_conv_repacks(const tgi_cuda *cuda, tgi_kernel kernel, tg_dtype precision, const tgi_conv_args *a,
                           tgi_array residual, tgi_repacking *repacking);
/* Whether cuDNN has an engine that also adds the residual. It may run the convolution to find out. */
bool tgi_cuda_takes_residual(tgi_cuda *cuda, tg_dtype precision, const tgi_conv_args *a, tgi_array residual);
bool tgi_cuda_direct_conv(tgi_cuda *cuda, tgi_kernel kernel, tg_dtype precision, const tgi_conv_args *a);
bool tgi_cuda_pool(tgi_cuda *cuda, tgi_kernel kernel, tg_dtype precision, const tgi_pool_args *a);

/* The elements on each side of a convolution. */
static inline uint64_t tgi_conv_count(const tgi_conv_args *a, tgi_operand side) {
    return side == TGI_X   ? a->batch * tgi_volume(a->windows.in) * a->in_channels
           : side == TGI_Y ? a->batch * tgi_volume(a->windows.out) * a->out_channels
                           : (uint64_t)a->out_channels * (a->in_channels / a->groups) * tgi_volume(a->windows.kernel);
}

/* engines.c */
/* Runs a problem through cuDNN, choosing its engine at first sight. If the plan has none, nothing has run. */
bool tgi_cudnn_run(tgi_cuda *cuda, const tgi_problem *problem, void *const data[TGI_POINTERS], tgi_plan **plan);
/* If there are too many, forgets those that no CUDA graph or open journal needs. */
bool tgi_cuda_bound_plans(tgi_cuda *cuda);
tgi_plan *tgi_cuda_keep_plan(tgi_cuda *cuda, const tgi_plan *found);
void tgi_cuda_stop_cudnn(tgi_cuda *cuda);

/* Whether the libraries are offered an epilogue. Their other activations are approximations, or other formulas. */
static inline bool tgi_cuda_may_fuse(tg_dtype dtype, tgi_array out, tgi_array bias, tg_activation activation) {
    return bias.data && (uintptr_t)bias.data % TGI_DEVICE_ALIGNMENT == 0 && dtype != TG_F64 &&
           (out.dtype == dtype || out.dtype == TG_F32) && (bias.dtype == dtype || bias.dtype == TG_F32) &&
           (activation == TG_NO_ACTIVATION || activation == TG_RELU);
}

/* fused_product.c. Unless it is `done`, cuBLASLt has nothing for the problem. */
bool tgi_cuda_fused_product(tgi_cuda *cuda, const tgi_problem *problem, void *const data[TGI_POINTERS], bool *done);

/* trials.c: the operands on which a library's candidates first run. End a trial even if it failed to begin. */
typedef struct tgi_trial {
    const tgi_problem *problem;
    void *data[TGI_POINTERS];
    tgi_block *bias;
} tgi_trial;
bool tgi_begin_trial(tgi_cuda *cuda, tgi_trial *trial, const tgi_problem *problem, void *const data[TGI_POINTERS]);
bool tgi_judge_trial(tgi_cuda *cuda, const tgi_trial *trial, bool *passed);
void tgi_end_trial(tgi_cuda *cuda, tgi_trial *trial);

/* report.c */
void tgi_cuda_note_use(tgi_cuda *cuda, tgi_plan *plan);
void tgi_cuda_begin_report(tgi_cuda *cuda);
bool tgi_cuda_print_report(const tgi_cuda *cuda, FILE *stream);

/* graph.c, and the files of journal.h */
typedef bool tgi_cuda_work(tgi_cuda *cuda, const void *work);
/* The device time of work that may run again without harm. It must just have run, so that its scratch is cached. */
bool tgi_cuda_time(tgi_cuda *cuda, tgi_cuda_work *issue, const void *work, float *milliseconds);
void tgi_journal_add(tgi_cuda *cuda, tgi_kernel kernel, tg_dtype precision, const void *arguments);
void tgi_journal_note_freed(tgi_cuda *cuda, const tgi_block *block);
void tgi_journal_abandon(tgi_cuda *cuda);
void tgi_journal_note_failure(tgi_cuda *cuda);
tgi_journal *tgi_journal_close(tgi_cuda *cuda);
void tgi_cuda_destroy_journal(tgi_cuda *cuda, tgi_journal *journal);
void tgi_cuda_stop_branches(tgi_cuda *cuda);

#endif
