/* The step that the VJPs of elementwise computations share. */
#ifndef TGI_OPS_ELEMENTWISE_H
#define TGI_OPS_ELEMENTWISE_H

#include "ops/ops.h"

/*
 * Gives an input the gradient that `request` computes from the whole cotangent in `request.g`, summed over the axes
 * that the input was broadcast along. On its `last_use` the cotangent may be overwritten.
 */
void tgi_give_mapped(const tgi_vjp *step, uint32_t input, tgi_map_request request, bool last_use);

#endif
