/* Writes that change a tensor and record nothing. */
#include "ops/in_place.h"
#include "ops/transfer.h"
#include "tape/faults.h"

tgi_slot *tgi_resolve_writable(tg_context *context, tg_tensor tensor, const char *name) {
    tgi_slot *slot = tgi_resolve(context, tensor, name);
    if (!slot || tgi_is_leaf(slot->node))
        return slot;
    tgi_refuse(context,
               "%s is the result of a recorded op (%s), not a leaf, so it cannot be written in place; see tg_copy_to",
               name, slot->node->op->name);
    return NULL;
}

static tgi_buffer *begin(tg_tensor target, const char *caller) {
    const tgi_slot *slot =
        tgi_enter(target.context, caller) ? tgi_resolve_writable(target.context, target, "the target") : NULL;
    return slot ? slot->buffer : NULL;
}

static tg_status end(tg_tensor target, tgi_buffer *written) {
    tgi_mark_written(target.context, written);
    return tgi_status_of(target);
}

/* The source, or a temporary copy if writing the target would change it on the way. NULL with an error raised. */
static tgi_buffer *source_for(tg_context *context, tgi_buffer *target, tg_tensor source) {
    const tgi_slot *slot = tgi_resolve(context, source, "the source");
    if (!slot)
        return NULL;
    tgi_buffer *buffer = slot->buffer;
    tg_dims joint = target->shape;
    if (!tgi_broadcast_with(&joint, &buffer->shape) || !tgi_same_shape(&joint, &target->shape)) {
        tgi_refuse(context, "the source has shape %s, which does not broadcast to the target's %s",
                   tg_dims_format(buffer->shape).text, tg_dims_format(target->shape).text);
        return NULL;
    }
    return tgi_owner(buffer) == tgi_owner(target) ? tgi_clone(context, buffer, tgi_dtype(buffer), TGI_PLAIN) : buffer;
}

tg_status tg_write(tg_tensor target, tg_dtype dtype, const void *data, size_t count) {
    tgi_buffer *buffer = begin(target, "write");
    if (buffer && tgi_check_host_array(target.context, buffer, dtype, data, count))
        tgi_upload(target.context, buffer, dtype, data);
    return end(target, buffer);
}

tg_status tg_assign(tg_tensor target, tg_tensor source) {
    tgi_buffer *buffer = begin(target, "assign");
    if (!buffer)
        return tgi_status_of(target);
    tgi_buffer *mark = target.context->temporaries, *values = source_for(target.context, buffer, source);
    if (values)
        tgi_copy_into(target.context, buffer, values);
    tgi_drop_temporaries(target.context, mark);
    return end(target, buffer);
}

tg_status tg_fill(tg_tensor target, double value) {
    tgi_buffer *buffer = begin(target, "fill");
    if (buffer && tgi_check_fill_value(target.context, "the value", tgi_dtype(buffer), value))
        tgi_fill(target.context, buffer, value);
    return end(target, buffer);
}

tg_status tg_blend(tg_tensor target, double keep, tg_tensor source, double add) {
    tg_context *context = target.context;
    tgi_buffer *buffer = begin(target, "blend");
    if (!buffer)
        return tgi_status_of(target);
    tgi_buffer *mark = context->temporaries, *values = source_for(context, buffer, source);
    if (values && (tgi_dtype(buffer) == TG_I64 || tgi_dtype(values) != tgi_dtype(buffer)))
        tgi_refuse(context, "the target has dtype %s and the source has %s; they must have one floating dtype",
                   tg_dtype_name(tgi_dtype(buffer)), tg_dtype_name(tgi_dtype(values)));
    else if (values)
        tgi_map_into(context, buffer, (tgi_map_request){TGI_MAP_blend_value, buffer, values, NULL, keep, add});
    tgi_drop_temporaries(context, mark);
    return end(target, buffer);
}

tg_status tg_increment(tg_tensor target, int32_t amount) {
    tgi_buffer *buffer = begin(target, "increment");
    if (buffer && tgi_dtype(buffer) != TG_I64)
        tgi_refuse(target.context, "the target has dtype %s; it must be i64", tg_dtype_name(tgi_dtype(buffer)));
    else if (buffer)
        tgi_map_into(target.context, buffer, (tgi_map_request){TGI_MAP_shift_value, .x = buffer, .p = amount});
    return end(target, buffer);
}

static void *lend(tg_context *context, const tgi_buffer *buffer) {
    if (!buffer || !tgi_outside_step(context))
        return NULL;
    if (buffer->last_axis == TGI_PLAIN)
        return tgi_data_of(buffer);
    tgi_refuse(context, "the tensor is not stored in row-major order; tg_copy_to gives a copy that is");
    return NULL;
}

const void *tg_data(tg_tensor tensor) {
    const tgi_slot *slot = tgi_enter_with(tensor, "data");
    return lend(tensor.context, slot ? slot->buffer : NULL);
}

void *tg_mutable_data(tg_tensor target) {
    tgi_buffer *buffer = begin(target, "mutable_data");
    void *data = lend(target.context, buffer);
    tgi_mark_written(target.context, buffer);
    return data;
}
