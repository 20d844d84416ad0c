/* The geometry that convolutions and pools share. */
#ifndef TGI_OPS_WINDOWS_H
#define TGI_OPS_WINDOWS_H

#include "ops/ops.h"

/*
 * The per-axis lists of a spatial op. After tgi_check_windows() each has one entry per spatial axis, except
 * that an uneven padding has two: those before the axes, and then those after them.
 */
typedef struct tgi_window_lists {
    tg_dims kernel, stride, padding, dilation;
} tgi_window_lists;

/* Gives a list of no entries `fallback` for each axis, and repeats a single entry. */
bool tgi_spread_list(tg_context *context, const char *name, tg_dims *list, int rank, int64_t fallback);

/* Checks the lists and x's spatial axes, in the documented order. The caller has checked the spatial rank. */
bool tgi_check_windows(tg_context *context, tgi_window_lists *lists, int rank, const tg_dims *x);

/* The axis of x's channels: 1 with a batch axis, and 0 without. */
static inline int tgi_channel_axis(const tg_dims *x, int rank) { return x->count - rank - 1; }

/* a·b for values within UInt32, held low enough that a few such terms can be added. */
static inline int64_t tgi_capped_product(int64_t a, int64_t b) {
    return (int64_t)tgi_min((uint64_t)a * (uint64_t)b, (uint64_t)1 << 60);
}

/* The cells from a window's first tap to its last, along spatial axis `i`. */
static inline int64_t tgi_window_span(const tgi_window_lists *lists, int i) {
    return tgi_capped_product(lists->kernel.at[i] - 1, lists->dilation.at[i]) + 1;
}

static inline bool tgi_is_uneven(const tgi_window_lists *lists) { return lists->padding.count > lists->kernel.count; }

static inline int64_t tgi_padding_after(const tgi_window_lists *lists, int i) {
    return lists->padding.at[tgi_is_uneven(lists) ? lists->kernel.count + i : i];
}

/*
 * Turns the options `padding_after` and `same` of a C function into an uneven padding, as a tape file holds it. The
 * kernel gives the rank. `output_padding` is NULL but for a transposed convolution, where `same` may raise it.
 */
void tgi_settle_padding(const tgi_op *op, tg_tensor x, tgi_window_lists *lists, tg_dims after, tg_same_padding same,
                        tg_dims *output_padding);

/* Replaces the spatial axes of `shape` by the number of sliding windows along each. */
bool tgi_count_windows(tg_context *context, const tgi_window_lists *lists, bool ceil_mode, tg_dims *shape);

/* Windows over a tensor of shape `in` that give one of shape `out`. All values must have been checked. */
tgi_windows tgi_windows_of(const tgi_window_lists *lists, const tg_dims *in, const tg_dims *out);

#endif
