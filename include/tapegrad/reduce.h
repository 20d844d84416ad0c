/** @file
 * Ops along axes: sums, softmax and selections. A negative axis counts from the end.
 */
#ifndef TAPEGRAD_REDUCE_H
#define TAPEGRAD_REDUCE_H

#include <tapegrad/types.h>

TG_BEGIN_DECLARATIONS

/** The sum over some axes, or over all for TG_NO_DIMS. It accumulates in f64, and takes i64 too. */
TG_API tg_tensor tg_sum(tg_tensor x, tg_dims axes, bool keepdim);

/** The mean over some axes, or over all for TG_NO_DIMS. */
TG_API tg_tensor tg_mean(tg_tensor x, tg_dims axes, bool keepdim);

/** The i64 position of the first maximum along an axis; NaN counts as the maximum. */
TG_API tg_tensor tg_argmax(tg_tensor x, int axis, bool keepdim);

/** eˣ / Σ eˣ along an axis. */
TG_API tg_tensor tg_softmax(tg_tensor x, int axis);

/** x − log Σ eˣ along an axis. */
TG_API tg_tensor tg_log_softmax(tg_tensor x, int axis);

/** 1 at the k largest entries along the last axis, else 0; earlier entries win ties. It has no gradient. */
TG_API tg_tensor tg_topk_mask(tg_tensor x, int64_t k);

TG_END_DECLARATIONS

#endif
