/* The softmax inside other ops. */
#ifndef TGI_OPS_SOFTMAX_H
#define TGI_OPS_SOFTMAX_H

#include "ops/ops.h"

/* The softmax or its logarithm in the wide dtype, stored with `axis` innermost. */
tgi_buffer *tgi_wide_softmax(tg_context *context, tgi_buffer *x, int axis, bool logarithm);

#endif
