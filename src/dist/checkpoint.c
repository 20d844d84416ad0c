/* Checkpoints, whose file only rank 0 touches. */
#include "dist/group.h"
#include "runtime/client/options.h"

static bool is_whole(const tg_state_dict *dict) {
    bool whole = dict && (dict->entries || !dict->count);
    for (size_t i = 0; whole && i < dict->count; i++)
        whole = dict->entries[i].name != NULL;
    return whole;
}

static tg_checkpoint read_parts(tg_dist *dist, const char *caller, const tg_checkpoint *checkpoint) {
    tg_checkpoint parts;
    tgi_read_options(dist->context, caller, &parts, sizeof parts, checkpoint);
    if (!parts.model || tg_layer_context(parts.model) != dist->context)
        tg_fail(dist->context, TG_ERROR_HANDLE, "%s: the model is NULL or is not in the group's context", caller);
    for (size_t i = 0; i < parts.extra_count && tgi_dist_ok(dist); i++)
        if (!parts.extras || !is_whole(parts.extras[i]))
            tg_fail(dist->context, TG_ERROR_ARGUMENT, "%s: extra %zu is NULL or has an entry without a name", caller,
                    i);
    return parts;
}

/* The file can hold only rank 0's gradients, so the others' must not differ. */
static bool agree_on_gradients(tg_dist *dist, const tg_optimizer *optimizer) {
    double total = 0;
    tg_optimizer_entry entry;
    tg_scope scope = tg_scope_begin(dist->context);
    for (size_t i = 0; !tg_is_none((entry = tg_optimizer_at(optimizer, i)).parameter); i++)
        total += entry.awaits_step ? tgi_one_norm(tg_grad(entry.parameter)) : 0;
    tg_scope_end(scope);
    return tgi_agree(dist, "saves before a step, with gradients of 1-norm %.9g that were not averaged", total);
}

tg_status tg_dist_checkpoint_save(tg_dist *dist, const tg_checkpoint *checkpoint, const char *path) {
    if (!dist)
        return tgi_dist_status(dist);
    tg_checkpoint parts = read_parts(dist, "dist_checkpoint_save", checkpoint);
    tg_synchronize(dist->context); /* A bad value that a device has met must not reach the file. */
    if (tgi_agree(dist, "calls tg_dist_checkpoint_save") && agree_on_gradients(dist, parts.optimizer) &&
        dist->rank == 0)
        tg_checkpoint_save(checkpoint, path);
    tgi_agree(dist, "has saved a checkpoint");
    return tgi_dist_status(dist);
}

#define LOAD "tg_dist_checkpoint_load"

typedef bool (*dict_action)(tg_dist *dist, const char *call, const tg_state_dict *dict);

static void apply_and_free(tg_dist *dist, dict_action action, tg_state_dict *dict) {
    action(dist, LOAD, dict);
    tg_free(dict);
}

/* The optimizer's parameters or their gradients, as a block for tg_free(). */
static tg_state_dict *held_tensors(tg_dist *dist, const tg_optimizer *optimizer, bool gradients) {
    size_t count = 0;
    while (!tg_is_none(tg_optimizer_at(optimizer, count).parameter))
        count++;
    tg_state_dict *dict = tg_allocate(dist->context, 1, sizeof *dict + count * sizeof(tg_state_entry));
    if (!dict)
        return NULL;
    tg_state_entry *entries = (tg_state_entry *)(dict + 1);
    dict->entries = entries;
    for (size_t i = 0; i < count; i++) {
        tg_tensor parameter = tg_optimizer_at(optimizer, i).parameter;
        if (gradients && tg_has_grad(parameter))
            entries[dict->count++] = (tg_state_entry){"gradient", tg_grad(parameter), TG_STATE_BUFFER};
        else if (!gradients && tg_is_valid(parameter))
            entries[dict->count++] = (tg_state_entry){"in the optimizer", parameter, TG_STATE_PARAMETER};
    }
    return dict;
}

/* Every dict that a load writes to, but for the gradients. A schedule sets the rates of its optimizer. */
static void for_each_dict(tg_dist *dist, const tg_checkpoint *parts, dict_action action) {
    const tg_optimizer *scheduled = tg_schedule_optimizer(parts->schedule);
    apply_and_free(dist, action, tg_layer_state_dict(parts->model));
    apply_and_free(dist, action, tg_optimizer_state_dict(parts->optimizer));
    apply_and_free(dist, action, held_tensors(dist, parts->optimizer, false));
    apply_and_free(dist, action, tg_schedule_state_dict(parts->schedule));
    apply_and_free(dist, action, tg_ema_state_dict(parts->ema));
    apply_and_free(dist, action, tg_lbfgs_state_dict(parts->lbfgs));
    apply_and_free(dist, action, tg_optimizer_state_dict(scheduled == parts->optimizer ? NULL : scheduled));
    for (size_t i = 0; i < parts->extra_count; i++)
        action(dist, LOAD, parts->extras[i]);
}

/* A list of truths that rank 0 sends. One pass over an object counts them, one notes them, and one takes them on. */
typedef struct flag_list {
    bool *at;
    size_t count;
    bool received;
} flag_list;

/* Returns the value that the flag is to have. */
static bool pass_flag(flag_list *flags, bool own) {
    size_t index = flags->count++;
    if (flags->at && !flags->received)
        flags->at[index] = own;
    return flags->at && flags->received ? flags->at[index] : own;
}

static void broadcast_flags(tg_dist *dist, void (*pass)(flag_list *flags, const void *owner), const void *owner) {
    flag_list flags = {0};
    if (tgi_dist_ok(dist))
        pass(&flags, owner);
    size_t count = flags.count;
    flags = (flag_list){.at = tg_allocate(dist->context, count, sizeof *flags.at)};
    if (tgi_dist_ok(dist))
        pass(&flags, owner);
    if (tgi_agree(dist, "resumes %zu layers or parameters", count) &&
        tgi_broadcast(dist, flags.at, count * sizeof *flags.at, 0))
        pass(&(flag_list){flags.at, .received = true}, owner);
    tg_free(flags.at);
}

// NOLINTNEXTLINE(misc-no-recursion): the model has a state dict, which limits its depth.
static void pass_modes(flag_list *flags, const void *owner) {
    tg_layer *layer = (tg_layer *)owner;
    bool training = tg_layer_is_training(layer);
    if (pass_flag(flags, training) != training)
        (training ? tg_layer_eval : tg_layer_train)(layer);
    for (size_t i = 0; i < tg_layer_child_count(layer); i++)
        pass_modes(flags, tg_layer_child_at(layer, i));
}

static void pass_parameters(flag_list *flags, const void *owner) {
    const tg_state_dict *dict = owner;
    for (size_t i = 0; dict && i < dict->count; i++) {
        tg_tensor tensor = dict->entries[i].tensor;
        bool trained = tg_requires_grad(tensor);
        if (pass_flag(flags, trained) != trained)
            tg_zero_grad(tg_set_requires_grad(tensor, !trained));
    }
}

static void pass_gradients(flag_list *flags, const void *optimizer) {
    tg_tensor parameter;
    for (size_t i = 0; !tg_is_none(parameter = tg_optimizer_at(optimizer, i).parameter); i++) {
        bool held = tg_has_grad(parameter), wanted = pass_flag(flags, held);
        if (held && !wanted)
            tg_zero_grad(parameter);
        else if (wanted && !held)
            tg_set_grad(parameter, tg_full_like(parameter, 0));
    }
}

static bool broadcast_frozen_and_values(tg_dist *dist, const char *call, const tg_state_dict *dict) {
    broadcast_flags(dist, pass_parameters, dict);
    return tgi_broadcast_dict(dist, call, dict);
}

static void broadcast_positions(tg_dist *dist, tg_loader *loader) {
    struct {
        tg_key_state keys;
        tg_position loader;
    } at = {tg_context_key_state(dist->context), tg_loader_position(loader)};
    if (!tgi_agree(dist, "resumes %s a loader", loader ? "with" : "without") || !tgi_broadcast(dist, &at, sizeof at, 0))
        return;
    tg_context_set_key_state(dist->context, at.keys);
    if (loader)
        tg_loader_seek(loader, at.loader);
}

tg_status tg_dist_checkpoint_load(tg_dist *dist, const tg_checkpoint *checkpoint, const char *path) {
    if (!dist)
        return tgi_dist_status(dist);
    tg_checkpoint parts = read_parts(dist, "dist_checkpoint_load", checkpoint);
    if (!tgi_agree(dist, "calls tg_dist_checkpoint_load with %zu extras", parts.extra_count))
        return tgi_dist_status(dist);
    for_each_dict(dist, &parts, tgi_agree_on_tensors); /* Before rank 0 changes anything. */
    if (dist->rank == 0 && tgi_dist_ok(dist))
        tg_checkpoint_load(checkpoint, path);
    tg_scope scope = tg_no_grad_begin(dist->context);
    for_each_dict(dist, &parts, broadcast_frozen_and_values);
    broadcast_flags(dist, pass_modes, parts.model);
    broadcast_flags(dist, pass_gradients, parts.optimizer);
    apply_and_free(dist, tgi_broadcast_dict, held_tensors(dist, parts.optimizer, true));
    tg_scope_end(scope);
    broadcast_positions(dist, parts.loader);
    tgi_agree(dist, "has loaded a checkpoint");
    return tgi_dist_status(dist);
}
