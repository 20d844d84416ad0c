/* What every write in place does before and after. */
#ifndef TGI_OPS_IN_PLACE_H
#define TGI_OPS_IN_PLACE_H

#include "ops/ops.h"

/* The slot of a live handle that is not the result of a recorded op, or NULL with an error raised. */
tgi_slot *tgi_resolve_writable(tg_context *context, tg_tensor tensor, const char *name);

/* Tells backward and the recording that a buffer, if there is one, was written. A call that failed wrote nothing. */
static inline void tgi_mark_written(const tg_context *context, tgi_buffer *buffer) {
    if (buffer && !tgi_failed(context))
        tgi_owner(buffer)->version++;
}

#endif
