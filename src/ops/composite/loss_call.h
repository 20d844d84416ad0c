/* The frame of a loss that is made of ops. It computes in f32 for 16-bit inputs, and rounds once. */
#ifndef TGI_OPS_COMPOSITE_LOSS_CALL_H
#define TGI_OPS_COMPOSITE_LOSS_CALL_H

#include "ops/composite/composite.h"
#include "ops/composite/loss_options.h"

typedef struct tgi_loss_call {
    tgi_composite frame;
    tg_loss_options options;
    const char *first_name;
    tg_dtype dtype;
    tg_tensor first; /* the first input, in the working type */
} tgi_loss_call;

/* Of the second input it takes only the context, to refuse a first one that has none. */
tgi_loss_call tgi_loss_begin(const char *name, tg_tensor first, const char *first_name, tg_tensor second,
                             const tg_loss_options *options, unsigned used);

tg_tensor tgi_loss_end(const tgi_loss_call *call, tg_tensor result);

/* The same for terms that the options' reduction has yet to combine. */
tg_tensor tgi_loss_end_reduced(const tgi_loss_call *call, tg_tensor terms);

/* Raises an error in the loss's name, unless one is pending. */
void tgi_loss_refuse(const tgi_loss_call *call, const char *format, ...) TG_PRINTF(2, 3);

void tgi_loss_check_shape(const tgi_loss_call *call, tg_tensor x, const char *name, tg_dims shape);

/* A further input, which must have the first one's dtype, in the working type. */
tg_tensor tgi_loss_operand(const tgi_loss_call *call, tg_tensor x, const char *name);

/* The same for a target that must have the first one's shape too. */
tg_tensor tgi_loss_target(const tgi_loss_call *call, tg_tensor target);

/* A scalar in the working type. */
tg_tensor tgi_loss_constant(const tgi_loss_call *call, double value);

/* The focal losses' miss^gamma, for a probability `miss` that may be 0. */
tg_tensor tgi_focusing(const tgi_loss_call *call, tg_tensor miss, double gamma);

#endif
