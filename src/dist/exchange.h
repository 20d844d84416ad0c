/* Moving tensors between the ranks. */
#ifndef TGI_DIST_EXCHANGE_H
#define TGI_DIST_EXCHANGE_H

#include "dist/group.h"

/* A tensor to overwrite with the ranks' sum, or else with that of rank 0. */
typedef struct tgi_piece {
    tg_tensor tensor;
    bool summed;
    /* The exchange notes these while no error can hide them. */
    tg_dtype dtype;
    size_t count;
    void *device_data;
} tgi_piece;

/*
 * Exchanges pieces that the ranks have agreed on. This rank's terms of the sums are multiplied by `weight`, which is 1
 * for integers. It begins and ends with an agreement, so it takes a pending error, and has one outcome on all ranks.
 */
bool tgi_exchange(tg_dist *dist, tgi_piece *pieces, size_t count, double weight);

#ifdef TGI_WITH_NCCL
#define TGI_HAS_NCCL true
#else
#define TGI_HAS_NCCL false
#endif

/* Call these under TGI_HAS_NCCL. Opening has one outcome on all ranks, and may leave something to close. */
bool tgi_nccl_open(tg_dist *dist);
void tgi_nccl_close(tg_dist *dist);
/* Queues one bucket on the context's stream. */
void tgi_nccl_exchange(tg_dist *dist, const tgi_piece *pieces, size_t count);

#endif
