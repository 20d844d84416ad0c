/* Moves whole buffers to and from row-major host arrays of `dtype`. Both are refused inside a captured step. */
#ifndef TGI_OPS_TRANSFER_H
#define TGI_OPS_TRANSFER_H

#include "ops/ops.h"

bool tgi_download(tg_context *context, tgi_buffer *buffer, tg_dtype dtype, void *data);
bool tgi_upload(tg_context *context, tgi_buffer *buffer, tg_dtype dtype, const void *data);

/* Refuses a caller's array that does not match the buffer. */
bool tgi_check_host_array(tg_context *context, const tgi_buffer *buffer, tg_dtype dtype, const void *data,
                          size_t count);

#endif
