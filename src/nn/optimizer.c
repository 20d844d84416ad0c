/* Optimizers: their groups, their state and their step. */
#include "nn/optimizer.h"
#include "common/options.h"
#include "common/status.h"

tg_optimizer *tg_optimizer_create(tg_context *context, tg_update_rule rule, const tg_optimizer_options *options) {
    tg_optimizer_options given;
    if (!tgi_read_options(context, "optimizer_create", &given, sizeof given, options))
        return NULL;
    if ((unsigned)rule > TG_UPDATE_RMSPROP)
        tg_fail(context, TG_ERROR_ARGUMENT, "optimizer_create: %d is no update rule", (int)rule);
    tg_optimizer *optimizer = tg_error_status(context) == TG_OK ? tg_allocate(context, 1, sizeof *optimizer) : NULL;
    if (!optimizer)
        return NULL;
    optimizer->context = context;
    optimizer->references = 1;
    optimizer->momentum_is_set = tgi_is_set(given.momentum);
    optimizer->rule = rule == TG_UPDATE_SGD && given.nesterov ? TG_UPDATE_NESTEROV : rule;
    tgi_default_settings(rule, optimizer->defaults);
    if (tgi_resolve_settings(optimizer, tgi_rule_name(rule), &given, optimizer->defaults))
        tgi_start_loss_scaling(optimizer, &given);
    if (tg_error_status(context) == TG_OK)
        return optimizer;
    tg_optimizer_destroy(optimizer);
    return NULL;
}

static tg_optimizer *optimizer_of(const tg_layer *model, tg_update_rule rule, const tg_optimizer_options *options) {
    tg_optimizer *optimizer = tg_optimizer_create(tg_layer_context(model), rule, options);
    if (tg_optimizer_add_layer(optimizer, model, NULL) == TG_OK)
        return optimizer;
    tg_optimizer_destroy(optimizer);
    return NULL;
}

tg_optimizer *tg_sgd(const tg_layer *model, const tg_optimizer_options *options) {
    return optimizer_of(model, TG_UPDATE_SGD, options);
}

tg_optimizer *tg_adam(const tg_layer *model, const tg_optimizer_options *options) {
    return optimizer_of(model, TG_UPDATE_ADAM, options);
}

tg_optimizer *tg_adamw(const tg_layer *model, const tg_optimizer_options *options) {
    return optimizer_of(model, TG_UPDATE_ADAMW, options);
}

tg_optimizer *tg_rmsprop(const tg_layer *model, const tg_optimizer_options *options) {
    return optimizer_of(model, TG_UPDATE_RMSPROP, options);
}

static void release_state(const tg_update_slot *slot) {
    tg_disown(slot->steps);
    tg_disown(slot->first);
    tg_disown(slot->second);
    tg_disown(slot->master);
}

/* Releases the groups and the state that `optimizer` has and `base`, from which it grew, has not. */
static void release_beyond(const tg_optimizer *optimizer, const tg_optimizer *base) {
    for (size_t i = 0; i < optimizer->count; i++) {
        if (i >= base->count)
            release_state(&optimizer->slots[i]);
        else if (tg_is_none(base->slots[i].first))
            tg_disown(optimizer->slots[i].first);
    }
    for (size_t i = base->group_count; i < optimizer->group_count; i++) {
        tg_disown(optimizer->groups[i].settings);
        if (tgi_scales_loss(optimizer))
            tg_disown(optimizer->groups[i].applied);
    }
}

static void free_lists(const tg_optimizer *optimizer) {
    tg_free(optimizer->slots);
    tg_free(optimizer->pending);
    tg_free(optimizer->groups);
}

void tg_optimizer_destroy(tg_optimizer *optimizer) {
    if (!optimizer || --optimizer->references > 0)
        return;
    release_beyond(optimizer, &(tg_optimizer){0});
    tg_disown(optimizer->scaler.scale);
    tg_disown(optimizer->scaler.clean_steps);
    tg_disown(optimizer->scaler.idle_settings);
    free_lists(optimizer);
    tg_free(optimizer);
}

tg_tensor tgi_new_moment(tg_tensor parameter) {
    tg_dtype dtype = tg_dtype_of(parameter) == TG_F64 ? TG_F64 : TG_F32;
    return tg_persist(tg_zeros(parameter.context, dtype, tg_shape(parameter)));
}

void tgi_add_momentum_buffers(tg_optimizer *optimizer) {
    tg_context *context = optimizer->context;
    for (size_t i = 0; i < optimizer->count; i++) {
        const tg_update_slot *slot = &optimizer->slots[i];
        optimizer->pending[i].new_first = tg_is_none(slot->first) ? tgi_new_moment(slot->parameter) : TG_NONE;
    }
    for (size_t i = 0; i < optimizer->count; i++) {
        tg_tensor buffer = optimizer->pending[i].new_first;
        if (tg_error_status(context) != TG_OK) {
            tg_disown(buffer);
        } else if (!tg_is_none(buffer)) {
            optimizer->slots[i].first = buffer;
            tg_invalidate_steps(context);
        }
    }
}

static tg_update_slot *slot_of(tg_optimizer *optimizer, tg_tensor parameter) {
    for (size_t i = 0; i < optimizer->count; i++)
        if (tgi_same_handle(optimizer->slots[i].parameter, parameter))
            return &optimizer->slots[i];
    tg_update_slot *slot = &optimizer->slots[optimizer->count++];
    slot->parameter = parameter;
    slot->steps = tg_persist(tg_scalar(optimizer->context, TG_I64, 0));
    if (tgi_is_adam(optimizer->rule) || optimizer->rule == TG_UPDATE_RMSPROP)
        slot->second = tgi_new_moment(parameter);
    if (tgi_is_16_bit(tg_dtype_of(parameter))) {
        slot->master = tg_persist(tg_cast(parameter, TG_F32));
        optimizer->has_masters = true;
    }
    return slot;
}

static bool check_parameters(const tg_optimizer *optimizer, const tg_tensor *parameters, size_t count) {
    const char *caller = tgi_rule_name(optimizer->rule);
    if (!parameters || !count) {
        tg_fail(optimizer->context, TG_ERROR_ARGUMENT, "%s: the group has no parameters", caller);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (parameters[i].context != optimizer->context || !tg_is_valid(parameters[i]))
            tg_fail(optimizer->context, TG_ERROR_HANDLE, "%s: parameter %zu is not a live tensor of this context",
                    caller, i);
        else if (tg_dtype_of(parameters[i]) == TG_I64)
            tg_fail(optimizer->context, TG_ERROR_ARGUMENT, "%s: parameter %zu is i64", caller, i);
        else if (tg_dtype_of(parameters[i]) == TG_F16 && tgi_scales_loss(optimizer))
            tg_fail(optimizer->context, TG_ERROR_ARGUMENT,
                    "%s: parameter %zu is f16, so its gradient would vanish again when the loss scale is divided "
                    "out; keep the model f32 and use tg_layer_autocast()",
                    caller, i);
    }
    return tg_error_status(optimizer->context) == TG_OK;
}

/* A copy of the optimizer whose lists have room for one more group of `count` parameters. */
static bool with_room(const tg_optimizer *optimizer, size_t count, tg_optimizer *grown) {
    *grown = *optimizer;
    grown->slots = tg_allocate(optimizer->context, optimizer->count + count, sizeof *grown->slots);
    grown->pending = tg_allocate(optimizer->context, optimizer->count + count, sizeof *grown->pending);
    grown->groups = tg_allocate(optimizer->context, optimizer->group_count + 1, sizeof *grown->groups);
    if (!grown->slots || !grown->pending || !grown->groups) {
        free_lists(grown);
        return false;
    }
    if (optimizer->group_count) {
        memcpy(grown->slots, optimizer->slots, optimizer->count * sizeof *grown->slots);
        memcpy(grown->groups, optimizer->groups, optimizer->group_count * sizeof *grown->groups);
    }
    return true;
}

static void append_group(tg_optimizer *optimizer, const tg_tensor *parameters, size_t count, const double *settings,
                         bool with_momentum) {
    tg_context *context = optimizer->context;
    tg_scope scope = tg_no_grad_begin(context);
    tgi_group *group = &optimizer->groups[optimizer->group_count++];
    group->settings = tg_persist(tg_from_host(context, TG_F64, TG_DIMS(TG_SETTING_COUNT), settings));
    group->applied = tgi_scales_loss(optimizer) ? tg_persist(tg_copy_to(context, group->settings)) : group->settings;
    for (size_t i = 0; i < count; i++) {
        tg_update_slot *slot = slot_of(optimizer, parameters[i]);
        slot->settings = group->applied;
        if (tg_is_none(slot->first) && (tgi_is_adam(optimizer->rule) || with_momentum))
            slot->first = tgi_new_moment(parameters[i]);
    }
    tg_scope_end(scope);
}

/* Forgets the parameters that have been freed, as those of a layer that was replaced. False if there are none. */
static bool drop_stale_slots(tg_optimizer *optimizer) {
    size_t kept = 0;
    for (size_t i = 0; i < optimizer->count; i++) {
        if (tg_is_valid(optimizer->slots[i].parameter))
            optimizer->slots[kept++] = optimizer->slots[i];
        else
            release_state(&optimizer->slots[i]);
    }
    bool dropped = kept < optimizer->count;
    optimizer->count = kept;
    return dropped;
}

tg_status tg_optimizer_add_group(tg_optimizer *optimizer, const tg_tensor *parameters, size_t count,
                                 const tg_optimizer_options *options) {
    tg_context *context = tg_optimizer_context(optimizer);
    tg_optimizer_options given;
    if (!optimizer || !tgi_read_options(context, "optimizer_add_group", &given, sizeof given, options))
        return tgi_object_status(context);
    if (given.nesterov || given.loss_scale != 0 || given.loss_scale_interval)
        return tg_fail(context, TG_ERROR_ARGUMENT,
                       "optimizer_add_group: nesterov and loss_scale are options of the whole optimizer");
    double settings[TG_SETTING_COUNT];
    memcpy(settings, optimizer->defaults, sizeof settings);
    tg_optimizer grown;
    if (!tgi_resolve_settings(optimizer, "optimizer_add_group", &given, settings) ||
        !check_parameters(optimizer, parameters, count) || !with_room(optimizer, count, &grown))
        return tgi_object_status(context);
    append_group(&grown, parameters, count, settings, optimizer->momentum_is_set || tgi_is_set(given.momentum));
    if (tg_error_status(context) == TG_OK) {
        free_lists(optimizer);
        *optimizer = grown;
        drop_stale_slots(optimizer);
        tg_invalidate_steps(context);
    } else {
        release_beyond(&grown, optimizer);
        free_lists(&grown);
    }
    return tgi_object_status(context);
}

tg_status tg_optimizer_add_layer(tg_optimizer *optimizer, const tg_layer *layer, const tg_optimizer_options *options) {
    tg_context *context = tg_optimizer_context(optimizer);
    if (!optimizer)
        return TG_ERROR_HANDLE;
    if (!layer)
        return tg_fail(context, TG_ERROR_HANDLE, "optimizer_add_layer: the layer is NULL");
    tg_state_dict *state = tg_layer_state_dict(layer);
    if (!state)
        return tg_fail(context, TG_ERROR_STATE, "optimizer_add_layer: the layer's context has an error pending");
    tg_tensor *parameters = tg_allocate(context, state->count + 1, sizeof *parameters);
    if (parameters) {
        size_t count = 0;
        for (size_t i = 0; i < state->count; i++)
            if (state->entries[i].role == TG_STATE_PARAMETER)
                parameters[count++] = state->entries[i].tensor;
        if (count == 0 && drop_stale_slots(optimizer))
            tg_invalidate_steps(context);
        else
            tg_optimizer_add_group(optimizer, parameters, count, options);
    }
    tg_free(parameters);
    tg_free(state);
    return tgi_object_status(context);
}

void tg_optimizer_zero_grad(tg_optimizer *optimizer) {
    for (size_t i = 0; optimizer && i < optimizer->count; i++)
        tg_zero_grad(optimizer->slots[i].parameter);
}

/* Where a parameter is no longer its master rounded, someone has written to it, as loading weights does. */
static void follow_outside_writes(const tg_update_slot *slot) {
    tg_scope scope = tg_scope_begin(slot->parameter.context);
    tg_tensor unchanged = tg_eq(tg_cast(slot->master, tg_dtype_of(slot->parameter)), slot->parameter);
    tg_assign(slot->master, tg_where(unchanged, slot->master, tg_cast(slot->parameter, TG_F32)));
    tg_scope_end(scope);
}

tg_status tg_optimizer_step(tg_optimizer *optimizer) {
    if (!optimizer)
        return TG_ERROR_HANDLE;
    if (!optimizer->has_masters && !tgi_scales_loss(optimizer))
        return tg_update(optimizer->context, optimizer->rule, optimizer->slots, optimizer->count);
    tg_scope scope = tg_no_grad_begin(optimizer->context);
    for (size_t i = 0; i < optimizer->count; i++)
        if (!tg_is_none(optimizer->slots[i].master) && tg_has_grad(optimizer->slots[i].parameter))
            follow_outside_writes(&optimizer->slots[i]);
    if (tgi_scales_loss(optimizer))
        tgi_scaled_update(optimizer);
    else
        tg_update(optimizer->context, optimizer->rule, optimizer->slots, optimizer->count);
    tg_scope_end(scope);
    return tgi_object_status(optimizer->context);
}

tg_context *tg_optimizer_context(const tg_optimizer *optimizer) { return optimizer ? optimizer->context : NULL; }

size_t tg_optimizer_group_count(const tg_optimizer *optimizer) { return optimizer ? optimizer->group_count : 0; }

static void list_state(tgi_dict_builder *builder, const void *owner) {
    const tg_optimizer *optimizer = owner;
    bool adam = tgi_is_adam(optimizer->rule);
    for (size_t i = 0; i < optimizer->group_count; i++)
        tgi_dict_add(builder, optimizer->groups[i].settings, TG_STATE_BUFFER, "%s_groups.%zu",
                     tgi_rule_name(optimizer->rule), i);
    for (size_t i = 0; i < optimizer->count; i++) {
        const tg_update_slot *slot = &optimizer->slots[i];
        tgi_dict_add(builder, slot->steps, TG_STATE_BUFFER, "state.%zu.step", i);
        tgi_dict_add(builder, slot->first, TG_STATE_BUFFER, "state.%zu.%s", i, adam ? "exp_avg" : "momentum_buffer");
        tgi_dict_add(builder, slot->second, TG_STATE_BUFFER, "state.%zu.%s", i, adam ? "exp_avg_sq" : "square_avg");
        tgi_dict_add(builder, slot->master, TG_STATE_BUFFER, "state.%zu.master", i);
    }
    tgi_dict_add(builder, optimizer->scaler.scale, TG_STATE_BUFFER, "loss_scale");
    tgi_dict_add(builder, optimizer->scaler.clean_steps, TG_STATE_BUFFER, "steps_since_overflow");
}

tg_state_dict *tg_optimizer_state_dict(const tg_optimizer *optimizer) {
    return optimizer ? tgi_dict_build(optimizer->context, list_state, optimizer) : NULL;
}
