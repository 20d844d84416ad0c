/* The geometry that convolutions and pools share. */
#ifndef TGI_OPS_WINDOWS_H
#define TGI_OPS_WINDOWS_H

#include "ops/ops.h"

/* The per-axis lists of a spatial op. After tgi_check_windows() each has one entry per spatial axis. */
typedef struct tgi_window_lists {
    tg_dims kernel, stride, padding, dilation;
} tgi_window_lists;

/* Gives a list of no entries `fallback` for each axis, and repeats a single entry. */
bool tgi_spread_list(tg_context *context, const char *name, tg_dims *list, int rank, int64_t fallback);

/* Checks the spatial rank, the lists and x's spatial axes, in the documented order. */
bool tgi_check_windows(tg_context *context, tgi_window_lists *lists, int rank, const tg_dims *x);

/* The axis of x's channels: 1 with a batch axis, and 0 without. */
static inline int tgi_channel_axis(const tg_dims *x, int rank) { return x->count - rank - 1; }

/* a·b for values within UInt32, held low enough that a few such terms can be added. */
static inline int64_t tgi_capped_product(int64_t a, int64_t b) {
    return (int64_t)tgi_min((uint64_t)a * (uint64_t)b, (uint64_t)1 << 60);
}

/* Replaces the spatial axes of `shape` by the number of sliding windows along each. */
bool tgi_count_windows(tg_context *context, const tgi_window_lists *lists, bool ceil_mode, tg_dims *shape);

/* Windows over a tensor of shape `in` that give one of shape `out`. All values must have been checked. */
tgi_windows tgi_windows_of(const tgi_window_lists *lists, const tg_dims *in, const tg_dims *out);

#endif
