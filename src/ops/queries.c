/* Questions about a tensor. A live handle is answered while an error is pending too. */
#include "ops/ops.h"

static const tgi_buffer *buffer_of(tg_tensor tensor, const char *caller) {
    const tgi_slot *slot = tgi_find(tensor);
    slot = slot ? slot : tgi_enter_with(tensor, caller);
    return slot ? slot->buffer : NULL;
}

tg_dims tg_shape(tg_tensor tensor) {
    const tgi_buffer *buffer = buffer_of(tensor, "shape");
    return buffer ? tg_dims_of(buffer->shape.at, buffer->shape.count) : TG_NO_DIMS;
}

int tg_rank(tg_tensor tensor) {
    const tgi_buffer *buffer = buffer_of(tensor, "rank");
    return buffer ? buffer->shape.count : 0;
}

int64_t tg_size(tg_tensor tensor, int axis) {
    const tgi_buffer *buffer = buffer_of(tensor, "size");
    int64_t at = axis;
    tgi_enter(tensor.context, "size");
    return buffer && tgi_resolve_axis(tensor.context, &at, buffer->shape.count) ? buffer->shape.at[at] : 0;
}

size_t tg_numel(tg_tensor tensor) {
    const tgi_buffer *buffer = buffer_of(tensor, "numel");
    return buffer ? tgi_count(buffer) : 0;
}

tg_dtype tg_dtype_of(tg_tensor tensor) {
    const tgi_buffer *buffer = buffer_of(tensor, "dtype_of");
    return buffer ? tgi_dtype(buffer) : TG_F32;
}
