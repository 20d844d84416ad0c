/** @file
 * Ops that rearrange elements, in any dtype. A negative axis counts from the end.
 */
#ifndef TAPEGRAD_SHAPE_H
#define TAPEGRAD_SHAPE_H

#include <tapegrad/types.h>

TG_BEGIN_DECLARATIONS

/** The same elements in another shape, of which one entry may be -1. It may share memory with x. */
TG_API tg_tensor tg_reshape(tg_tensor x, tg_dims shape);

/** Merges the axes from `first_axis` on into one. */
TG_API tg_tensor tg_flatten(tg_tensor x, int first_axis);

/** Inserts an axis of length 1. */
TG_API tg_tensor tg_unsqueeze(tg_tensor x, int axis);

/** Removes an axis of length 1. */
TG_API tg_tensor tg_squeeze(tg_tensor x, int axis);

/** Axis i of the result is axis `axes.at[i]` of x. It may share memory with x. */
TG_API tg_tensor tg_permute(tg_tensor x, tg_dims axes);

/** Swaps two axes. */
TG_API tg_tensor tg_transpose(tg_tensor x, int axis_a, int axis_b);

/** Joins `count` tensors along an axis. */
TG_API tg_tensor tg_concat(const tg_tensor *tensors, size_t count, int axis);

/** Python's `start:stop:step` along an axis, as a copy. The step is positive; INT64_MAX stops at the end. */
TG_API tg_tensor tg_slice(tg_tensor x, int axis, int64_t start, int64_t stop, int64_t step);

/** The entries along an axis that an i64 index of rank 0 or 1 names. */
TG_API tg_tensor tg_index_select(tg_tensor x, tg_tensor index, int axis);

/** Adds zeros around the trailing axes, which are listed in axis order. A negative amount crops. */
TG_API tg_tensor tg_pad(tg_tensor x, tg_dims before, tg_dims after);

/** Repeats each element along the trailing axes: nearest-neighbour upsampling. */
TG_API tg_tensor tg_upsample(tg_tensor x, tg_dims scale);

/** A tensor that shares x's memory and has no history. */
TG_API tg_tensor tg_detach(tg_tensor x);

TG_END_DECLARATIONS

#endif
