/** @file
 * Losses.
 */
#ifndef TAPEGRAD_LOSS_H
#define TAPEGRAD_LOSS_H

#include <tapegrad/types.h>

TG_BEGIN_DECLARATIONS

/** How the elements' losses are combined. */
typedef enum tg_reduction { TG_REDUCE_MEAN = 0, TG_REDUCE_SUM = 1, TG_REDUCE_NONE = 2 } tg_reduction;

/** Options of the losses. */
typedef struct tg_loss_options {
    size_t size;              /**< `sizeof(tg_loss_options)`. */
    tg_reduction reduction;   /**< The mean by default. */
    double label_smoothing;   /**< For tg_cross_entropy(): in [0, 1]. */
    tg_optional ignore_index; /**< For tg_cross_entropy(): a target that does not count; -100 by default. */
} tg_loss_options;

/** Builds a tg_loss_options in place. */
#define TG_LOSS(...) TG_OPTIONS(tg_loss_options, __VA_ARGS__)

/** Cross-entropy of logits (C) or (N, C, ...) against i64 classes of the same shape without C. */
TG_API tg_tensor tg_cross_entropy(tg_tensor logits, tg_tensor target, const tg_loss_options *options);

/** (x − target)², for two tensors of one shape. */
TG_API tg_tensor tg_mse_loss(tg_tensor x, tg_tensor target, const tg_loss_options *options);

/** Binary cross-entropy of sigmoid(logits) against probabilities of the same shape. */
TG_API tg_tensor tg_bce_with_logits(tg_tensor logits, tg_tensor target, const tg_loss_options *options);

TG_END_DECLARATIONS

#endif
