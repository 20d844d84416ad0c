/* The work that the VJPs of elementwise computations share. */
#ifndef TGI_OPS_ELEMENTWISE_H
#define TGI_OPS_ELEMENTWISE_H

#include "ops/ops.h"

/*
 * Gives an input the gradient that `request` computes from the whole cotangent in `request.g`, summed over the axes
 * that the input was broadcast along. On its `last_use` the cotangent may be overwritten.
 */
void tgi_give_mapped(const tgi_vjp *back, uint32_t input, tgi_map_request request, bool last_use);

/* The same gradient in ops, from the request's inputs with their histories. Those not read may be absent. */
tg_tensor tgi_map_in_ops(tgi_map_request fused, tg_tensor g, tg_tensor x, tg_tensor y);

#endif
