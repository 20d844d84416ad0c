/* Tensors from the host, to the host, and from one context to another. */
#include "ops/transfer.h"
#include "common/float_state.h"
#include "runtime/faults.h"
#include "tape/observers.h"

bool tgi_check_data(tg_context *context, const void *data, uint64_t count) {
    return data || !count || tgi_refuse(context, "the data is NULL");
}

bool tgi_check_host_array(tg_context *context, const tgi_buffer *buffer, tg_dtype dtype, const void *data,
                          size_t count) {
    if (count != tgi_count(buffer))
        return tgi_refuse(context, "the count is %zu, but the tensor of shape %s has %zu elements", count,
                          tg_dims_format(buffer->shape).text, (size_t)tgi_count(buffer));
    return tgi_check_dtype(context, dtype) && tgi_check_data(context, data, count);
}

static tg_tensor from_host(tg_context *context, tg_dtype dtype, const tg_dims *shape, const void *data) {
    tgi_buffer *mark = context->temporaries, *buffer = tgi_new(context, dtype, shape, TGI_PLAIN);
    tgi_upload(context, buffer, dtype, data);
    return tgi_hand_out(context, buffer, mark);
}

tg_tensor tg_from_host(tg_context *context, tg_dtype dtype, tg_dims shape, const void *data) {
    if (!tgi_enter(context, "from_host") || !tgi_check_dtype(context, dtype) ||
        !tgi_check_shape(context, "the tensor", &shape) || !tgi_check_data(context, data, tgi_count_of(&shape)))
        return tg_poison(context);
    return from_host(context, dtype, &shape, data);
}

/* A graph would keep the number that was read, while training changes the tensor. */
static const tgi_slot *enter_to_read(tg_tensor tensor, const char *caller) {
    const tgi_slot *slot = tgi_enter_with(tensor, caller);
    if (!slot || !tensor.context->trace || !tgi_carries_grad(slot->node))
        return slot;
    tgi_raise(tensor.context, TG_ERROR_STATE, "a graph cannot hold a read of a parameter's values; use ops on it");
    return NULL;
}

tg_status tg_read(tg_tensor tensor, tg_dtype dtype, void *data, size_t count) {
    const tgi_slot *slot = enter_to_read(tensor, "read");
    if (slot && tgi_check_host_array(tensor.context, slot->buffer, dtype, data, count))
        tgi_download(tensor.context, slot->buffer, dtype, data);
    return tgi_status_of(tensor);
}

TGI_OUT_OF_LINE static double item(tg_tensor tensor) {
    const tgi_slot *slot = enter_to_read(tensor, "item");
    if (!slot)
        return NAN;
    if (tgi_count(slot->buffer) != 1) {
        tgi_refuse(tensor.context, "the tensor has shape %s; it must have one element",
                   tg_dims_format(slot->buffer->shape).text);
        return NAN;
    }
    union {
        double f64;
        float f32;
        uint16_t half;
        int64_t i64;
    } element = {0};
    tgi_array host = {&element, tgi_dtype(slot->buffer)};
    return tgi_download(tensor.context, slot->buffer, host.dtype, &element) ? tgi_load_double(host, 0) : NAN;
}

double tg_item(tg_tensor tensor) {
    tgi_float_state callers = tgi_enter_ieee();
    double value = item(tensor);
    tgi_leave_ieee(&callers);
    return value;
}

/* The source's errors are raised in the destination too, where the caller looks for them. */
static tg_tensor copy_through_host(tg_context *context, tg_tensor tensor) {
    const tgi_slot *slot = tgi_enter_with(tensor, "copy_to");
    void *host = slot && tgi_outside_step(context) ? tgi_take(context, tgi_bytes(slot->buffer)) : NULL;
    tg_tensor copy = tg_poison(context);
    if (host && tgi_download(tensor.context, slot->buffer, tgi_dtype(slot->buffer), host))
        copy = from_host(context, tgi_dtype(slot->buffer), &slot->buffer->shape, host);
    else
        tgi_raise(context, tensor.context->status, "in the tensor's own context: %s", tg_error(tensor.context));
    tgi_give_back(context, host);
    return copy;
}

tg_tensor tg_copy_to(tg_context *context, tg_tensor tensor) {
    if (!tgi_enter(context, "copy_to"))
        return tg_poison(context);
    if (tensor.context && tensor.context != context)
        return copy_through_host(context, tensor);
    if (context->trace && tgi_trace_follows(context->trace, tensor)) /* Nothing writes to what a trace follows. */
        return tg_detach(tensor);
    const tgi_slot *slot = tgi_resolve(context, tensor, "the tensor");
    if (!slot)
        return tg_poison(context);
    tgi_buffer *mark = context->temporaries;
    return tgi_hand_out(context, tgi_clone(context, slot->buffer, tgi_dtype(slot->buffer), TGI_PLAIN), mark);
}
