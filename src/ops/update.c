/* The fused parameter update. Every slot is checked before any is changed. */
#include "ops/in_place.h"
#include "tape/capture.h"

static bool check_state(tg_context *context, const char *name, tg_tensor tensor, bool required,
                        const tgi_buffer *parameter) {
    if (!required && tg_is_none(tensor))
        return true;
    const tgi_slot *slot = tgi_resolve_writable(context, tensor, name);
    if (!slot || !tgi_check_operand(context, name, slot->buffer, &parameter->shape))
        return false;
    tg_dtype dtype = tgi_wide(tgi_dtype(parameter));
    if (tgi_dtype(slot->buffer) != dtype)
        return tgi_refuse(context, "%s has dtype %s; expected %s", name, tg_dtype_name(tgi_dtype(slot->buffer)),
                          tg_dtype_name(dtype));
    return slot->buffer->last_axis == TGI_PLAIN ||
           tgi_refuse(context, "%s is not stored in row-major order; tg_copy_to gives a copy that is", name);
}

static bool check_numbers(tg_context *context, const char *name, const tgi_slot *slot, tg_dtype dtype, uint64_t count) {
    return slot && ((tgi_dtype(slot->buffer) == dtype && tgi_count(slot->buffer) == count) ||
                    tgi_refuse(context, "%s has dtype %s and shape %s; it must hold %d of %s", name,
                               tg_dtype_name(tgi_dtype(slot->buffer)), tg_dims_format(slot->buffer->shape).text,
                               (int)count, tg_dtype_name(dtype)));
}

static bool check_slot(tg_context *context, tg_update_rule rule, const tg_update_slot *slot, uint64_t walk) {
    const tgi_slot *leaf = tgi_resolve_writable(context, slot->parameter, "a parameter");
    tgi_note_access(slot->parameter, TGI_READS_GRAD);
    if (!leaf || !leaf->node || !leaf->node->grad)
        return leaf != NULL;
    const tgi_buffer *parameter = leaf->buffer;
    bool adam = rule == TG_UPDATE_ADAM || rule == TG_UPDATE_ADAMW, has_second = adam || rule == TG_UPDATE_RMSPROP;
    if (leaf->node->walk == walk)
        return tgi_refuse(context, "a parameter of shape %s is listed twice", tg_dims_format(parameter->shape).text);
    leaf->node->walk = walk;
    if (!has_second && !tg_is_none(slot->second))
        return tgi_refuse(context, "SGD has no state \"second\"");
    if (tgi_wide(tgi_dtype(parameter)) == tgi_dtype(parameter) && !tg_is_none(slot->master))
        return tgi_refuse(context, "a parameter of dtype %s has no master copy", tg_dtype_name(tgi_dtype(parameter)));
    return check_numbers(context, "settings", tgi_resolve(context, slot->settings, "settings"), TG_F64,
                         TG_SETTING_COUNT) &&
           check_numbers(context, "steps", tgi_resolve_writable(context, slot->steps, "steps"), TG_I64, 1) &&
           check_state(context, "the state \"first\"", slot->first, adam, parameter) &&
           check_state(context, "the state \"second\"", slot->second, has_second, parameter) &&
           check_state(context, "the master copy", slot->master, false, parameter);
}

static void *data_to_write(tg_tensor tensor) {
    const tgi_slot *slot = tgi_find(tensor);
    if (!slot)
        return NULL;
    tgi_mark_written(tensor.context, slot->buffer);
    return tgi_data_of(slot->buffer);
}

static void flush(tg_context *context, tg_dtype precision, tgi_update_args *update) {
    if (update->entry_count) {
        tgi_launch(context, TGI_KERNEL_update, precision, update);
        tgi_launch(context, TGI_KERNEL_update_count, precision, update);
    }
    update->entry_count = 0;
}

static void update_all(tg_context *context, tg_update_rule rule, tg_dtype precision, const tg_update_slot *slots,
                       size_t count) {
    tgi_update_args update; /* too large to clear for nothing */
    update.rule = rule;
    update.entry_count = 0;
    for (const tg_update_slot *slot = slots; slot < slots + count; slot++) {
        const tgi_node *leaf = tgi_find(slot->parameter)->node;
        if (!leaf || !leaf->grad || tgi_wide(leaf->dtype) != precision)
            continue;
        update.entries[update.entry_count++] =
            (tgi_update_entry){.parameter = {data_to_write(slot->parameter), leaf->dtype},
                               .gradient = tgi_array_of(leaf->grad),
                               .first = data_to_write(slot->first),
                               .second = data_to_write(slot->second),
                               .master = data_to_write(slot->master),
                               .settings = tgi_data_of(tgi_find(slot->settings)->buffer),
                               .steps = data_to_write(slot->steps),
                               .count = (uint32_t)tgi_count(leaf->grad)};
        if (update.entry_count == TGI_UPDATE_ENTRIES)
            flush(context, precision, &update);
    }
    flush(context, precision, &update);
}

tg_status tg_update(tg_context *context, tg_update_rule rule, const tg_update_slot *slots, size_t count) {
    if (!tgi_enter(context, "update"))
        return tg_error_status(context);
    if ((unsigned)rule > TG_UPDATE_RMSPROP)
        tgi_refuse(context, "%d is not an update rule", (int)rule);
    else if (count && !slots)
        tgi_refuse(context, "the slots are NULL");
    if (tgi_failed(context) || !slots)
        return context->status;
    uint64_t walk = ++context->backward_passes;
    for (size_t i = 0; i < count; i++)
        if (!check_slot(context, rule, &slots[i], walk))
            return context->status;
    update_all(context, rule, TG_F32, slots, count);
    update_all(context, rule, TG_F64, slots, count);
    return context->status;
}
