/* Changes to a whole tree of layers: modes, freezing and dtypes. */
#include "common/status.h"
#include "nn/layer.h"
#include "nn/support.h"

static void set_training(tg_layer *root, bool training) {
    for (tg_layer *layer = root; layer; layer = tgi_next_layer(root, layer)) {
        if (layer->training != training)
            tg_invalidate_steps(layer->context);
        layer->training = training;
    }
}

void tg_layer_train(tg_layer *layer) { set_training(layer, true); }

void tg_layer_eval(tg_layer *layer) { set_training(layer, false); }

bool tg_layer_is_training(const tg_layer *layer) { return layer && layer->training && !layer->tracing; }

static void for_each_parameter(tg_layer *root, void (*action)(tg_tensor parameter)) {
    for (tg_layer *layer = root; layer; layer = tgi_next_layer(root, layer))
        for (const tgi_member *member = layer->members; member; member = member->next)
            if (member->role == TG_STATE_PARAMETER)
                action(member->tensor);
}

static void freeze(tg_tensor parameter) { tg_zero_grad(tg_set_requires_grad(parameter, false)); }

static void unfreeze(tg_tensor parameter) { tg_set_requires_grad(parameter, true); }

static tg_status change_parameters(tg_layer *root, void (*action)(tg_tensor parameter)) {
    if (tg_error_status(tg_layer_context(root)) == TG_OK)
        for_each_parameter(root, action);
    return tgi_object_status(tg_layer_context(root));
}

tg_status tg_layer_freeze(tg_layer *layer) { return change_parameters(layer, freeze); }

tg_status tg_layer_unfreeze(tg_layer *layer) { return change_parameters(layer, unfreeze); }

void tg_layer_zero_grad(tg_layer *layer) { for_each_parameter(layer, tg_zero_grad); }

typedef struct conversion {
    tgi_member *member;
    tg_tensor converted;
} conversion;

static tg_dtype stored_dtype(const tgi_member *member, tg_dtype wanted) {
    if (tg_dtype_of(member->tensor) == TG_I64)
        return TG_I64;
    return member->at_least_f32 && tgi_is_16_bit(wanted) ? TG_F32 : wanted;
}

/* Counts the members that change their dtype and, given a list, enters them. */
static size_t list_conversions(tg_layer *root, tg_dtype dtype, conversion *list) {
    size_t count = 0;
    for (tg_layer *layer = root; layer; layer = tgi_next_layer(root, layer)) {
        for (tgi_member *member = layer->members; member; member = member->next) {
            if (stored_dtype(member, dtype) == tg_dtype_of(member->tensor))
                continue;
            if (list)
                list[count].member = member;
            count++;
        }
    }
    return count;
}

/* The two holders would part without a word. */
static void refuse_outside_holder(const tg_layer *part, const tgi_member *member) {
    const tg_layer *root = tgi_root_of(part);
    for (const tg_layer *layer = root; layer && root != part; layer = tgi_next_layer(root, layer))
        for (const tgi_member *other = layer->members; other; other = other->next)
            if (tgi_same_handle(other->tensor, member->tensor) && !tgi_is_within(layer, part))
                tg_fail(part->context, TG_ERROR_ARGUMENT,
                        "layer_to: \"%s\" is shared with a %s outside this layer; convert the whole model",
                        member->name, layer->type);
}

/* A shared tensor is converted once, and stays shared. */
static tg_tensor convert(const conversion *list, size_t index, tg_dtype dtype) {
    const tgi_member *member = list[index].member;
    for (size_t i = 0; i < index; i++)
        if (tgi_same_handle(list[i].member->tensor, member->tensor))
            return list[i].converted;
    tg_tensor converted = tg_cast(member->tensor, stored_dtype(member, dtype));
    return tg_set_requires_grad(converted, tg_requires_grad(member->tensor));
}

tg_status tg_layer_to(tg_layer *layer, tg_dtype dtype) {
    tg_context *context = tg_layer_context(layer);
    if (dtype == TG_I64 || tg_dtype_size(dtype) == 0)
        tg_fail(context, TG_ERROR_ARGUMENT, "layer_to: the dtype is %s; it must be a floating-point type",
                tg_dtype_name(dtype));
    size_t count = tg_error_status(context) == TG_OK ? list_conversions(layer, dtype, NULL) : 0;
    conversion *list = count ? tg_allocate(context, count, sizeof *list) : NULL;
    if (!list)
        return tgi_object_status(context);
    count = list_conversions(layer, dtype, list);
    tg_scope scope = tg_no_grad_begin(context);
    for (size_t i = 0; i < count; i++) {
        refuse_outside_holder(layer, list[i].member);
        list[i].converted = convert(list, i, dtype);
    }
    for (size_t i = 0; i < count && tg_error_status(context) == TG_OK; i++)
        tgi_hold_member(list[i].member, list[i].converted);
    tg_scope_end(scope);
    tg_free(list);
    return tg_error_status(context);
}

tg_status tg_layer_autocast(tg_layer *layer, tg_dtype dtype) {
    tg_context *context = tg_layer_context(layer);
    if (dtype != TG_F32 && !tgi_is_16_bit(dtype))
        tg_fail(context, TG_ERROR_ARGUMENT, "layer_autocast: the dtype is %s; it must be f16, bf16 or f32",
                tg_dtype_name(dtype));
    for (tg_layer *at = layer; at && tg_error_status(context) == TG_OK; at = tgi_next_layer(layer, at)) {
        bool has_autocast = at == layer;
        tg_dtype autocast = has_autocast ? dtype : TG_F32;
        if (at->has_autocast != has_autocast || at->autocast != autocast)
            tg_invalidate_steps(context);
        at->has_autocast = has_autocast;
        at->autocast = autocast;
    }
    return tgi_object_status(context);
}
