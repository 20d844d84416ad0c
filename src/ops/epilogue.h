/* The bias and the activation that a kernel applies to its own result, and their gradients. */
#ifndef TGI_OPS_EPILOGUE_H
#define TGI_OPS_EPILOGUE_H

#include "common/activations.h"
#include "ops/ops.h"

/*
 * The kernel writes `written` and applies `fused`. That is the op's output and its activation, unless the derivative
 * needs what the output would lose: the value before an activation such as SiLU, or more than 16 bits.
 */
typedef struct tgi_epilogue {
    tg_activation activation, fused;
    tgi_buffer *written, *output;
} tgi_epilogue;

/* What the kernels of a convolution or a norm apply for an activation. */
static inline tg_activation tgi_kernel_activation(const tg_context *context, tg_activation activation) {
    return activation == TG_SILU && !context->strict ? TGI_QUICK_SILU : activation;
}

/* Makes all the buffers, with `last_axis` innermost. */
tgi_epilogue tgi_begin_epilogue(const tgi_call *call, tg_activation activation, int last_axis);

/* Saves what the activation's derivative reads under the number `saved_as`, and returns the output. */
tgi_buffer *tgi_end_epilogue(const tgi_call *call, const tgi_epilogue *epilogue, uint32_t saved_as);

/* The dtype that holds the gradient before the activation without a rounding. */
static inline tg_dtype tgi_activation_grad_dtype(tg_activation activation, tg_dtype dtype) {
    return activation == TG_NO_ACTIVATION || activation == TG_RELU ? dtype : tgi_wide(dtype);
}

/* Gives input `bias` its gradient, and returns the gradient before the activation with `channel_axis` innermost. */
tgi_buffer *tgi_epilogue_vjp(const tgi_vjp *back, tg_activation activation, uint32_t saved_as, uint32_t bias,
                             int channel_axis);

/* In ops: the gradient before the activation, from what the epilogue saved, or else from the value `z` there. */
tg_tensor tgi_activation_rule(const tgi_vjp *back, tg_activation activation, uint32_t saved, tgi_buffer *z);

/* In ops: gives input `bias` its gradient, and returns the gradient before the activation. */
tg_tensor tgi_epilogue_rule(const tgi_vjp *back, tg_activation activation, uint32_t saved, uint32_t bias,
                            int channel_axis);

#endif
