#include "formats/tape_format.h"
#include "io/file.h"
#include "runtime/client/options.h"
#include "runtime/client/status.h"
#include "system/clock.h"
#include <tapegrad/core.h>

typedef struct run {
    tg_tape_file *file;
    tg_replay_options options;
    bool backward;
    size_t moving_count;  /* The leaves that have a direction, unless those are ignored. */
    tg_tensor *values;    /* One per node. */
    tg_tensor *operands;  /* Of the node that is running. */
    tg_tensor *wanted;    /* The leaves that require a gradient. */
    tg_tensor *gradients; /* Theirs. */
    tg_tensor *moving, *directions, *products;
} run;

/* A copy, so that neither an op that writes in place nor the caller can change what the next replay starts from. */
static tg_tensor fresh_copy(const run *state, tg_tensor stored) {
    tg_dtype dtype = tg_dtype_of(stored);
    if (state->options.in_f64 && dtype != TG_I64 && dtype != TG_F64)
        return tg_cast(stored, TG_F64);
    return tg_copy_to(state->file->context, stored);
}

static bool check_node(const run *state, size_t index) {
    if (tg_error_status(state->file->context) == TG_OK)
        return true;
    tgi_prefix_error(state->file->context, "node %zu", index);
    return false;
}

/* It is rounded to the leaf's dtype first, so that a replay in f64 moves the same way. */
static tg_tensor direction_of(const run *state, const tgi_file_node *node) {
    tg_dtype dtype = tg_dtype_of(node->leaf);
    return fresh_copy(state, tg_dtype_of(node->direction) == dtype ? node->direction : tg_cast(node->direction, dtype));
}

static bool make_leaves(run *state) {
    tg_tape_file *file = state->file;
    size_t wanted = 0, moving = 0;
    for (size_t i = 0; i < file->length; i++) {
        if (file->nodes[i].op_id != TGI_LEAF_OP)
            continue;
        state->values[i] = fresh_copy(state, file->nodes[i].leaf);
        if (file->nodes[i].requires_grad)
            state->wanted[wanted++] = tg_set_requires_grad(state->values[i], true);
        if (state->moving_count && !tg_is_none(file->nodes[i].direction)) {
            state->moving[moving] = state->values[i];
            state->directions[moving++] = direction_of(state, &file->nodes[i]);
        }
        if (!check_node(state, i))
            return false;
    }
    return true;
}

static tg_tensor apply_node(const run *state, const tgi_file_node *node) {
    tg_context *context = state->file->context;
    for (size_t i = 0; i < node->input_count; i++)
        state->operands[i] = node->inputs[i] < 0 ? TG_NONE : state->values[node->inputs[i]];
    const char *op = tg_op_name(node->op_id);
    tg_tensor value =
        tg_apply(context, op, state->operands, node->input_count, node->attributes, node->attribute_count);
    if (!state->options.in_f64 || !tg_is_valid(value) || tg_dtype_of(value) == TG_F64 || tg_dtype_of(value) == TG_I64)
        return value;
    /* Only a cast leaves f64. Its rounding is part of the computation, so it stays. */
    tg_tensor widened = tg_cast(value, TG_F64);
    tg_disown(value);
    return widened;
}

/* Frees an intermediate once no later node reads it, as a program's scopes would. */
static void release_if_done(const run *state, size_t index, size_t now) {
    const tg_tape_file *file = state->file;
    if (file->nodes[index].last_use == now && file->nodes[index].op_id != TGI_LEAF_OP && index + 1 < file->length) {
        tg_disown(state->values[index]);
        state->values[index] = TG_NONE;
    }
}

static bool run_forward(const run *state) {
    bool grad_enabled = tg_grad_enabled(state->file->context);
    for (size_t index = 0; index < state->file->length; index++) {
        const tgi_file_node *node = &state->file->nodes[index];
        if (node->op_id != TGI_LEAF_OP)
            state->values[index] = apply_node(state, node);
        if (state->options.observe && tg_is_valid(state->values[index]))
            state->options.observe(state->options.user, index, state->values[index]);
        tg_set_grad_enabled(state->file->context, grad_enabled); /* `observe` may have switched them. */
        if (!check_node(state, index))
            return false;
        for (size_t i = 0; i < node->input_count; i++) {
            if (node->inputs[i] >= 0)
                release_if_done(state, (size_t)node->inputs[i], index);
        }
        release_if_done(state, index, index);
    }
    return true;
}

static tg_tensor fit_to_root(tg_tensor cotangent, tg_tensor root) {
    if (!tg_dims_equal(tg_shape(root), tg_shape(cotangent)))
        tg_fail(root.context, TG_ERROR_FORMAT, "the seed has the shape %s, but the root has %s",
                tg_dims_format(tg_shape(cotangent)).text, tg_dims_format(tg_shape(root)).text);
    bool differs = tg_requires_grad(root) && tg_dtype_of(cotangent) != tg_dtype_of(root);
    return differs ? tg_cast(cotangent, tg_dtype_of(root)) : cotangent;
}

static void fill_with_zeros(tg_tensor *results, const tg_tensor *like, size_t count) {
    for (size_t i = 0; i < count; i++)
        results[i] = tg_full_like(like[i], 0);
}

/* Returns the tangent, and keeps the tape for the gradients, whose fused VJPs give other bits than the rules do. */
static tg_tensor run_directions(const run *state, tg_tensor root, tg_tensor cotangent) {
    if (!tg_requires_grad(root)) {
        fill_with_zeros(state->products, state->moving, state->backward ? state->moving_count : 0);
        return tg_full_like(root, 0);
    }
    if (state->backward)
        tg_hvp(tg_sum(tg_mul(root, cotangent), TG_NO_DIMS, false), state->moving, state->directions, state->products,
               state->moving_count, NULL);
    return tg_jvp(root, state->moving, state->directions, state->moving_count, NULL);
}

static void run_backward(const run *state, tg_tensor root, tg_tensor cotangent) {
    size_t count = state->file->gradient_count;
    if (tg_requires_grad(root))
        tg_gradients(root, state->wanted, state->gradients, count, TG_BACKWARD(.cotangent = cotangent));
    else
        fill_with_zeros(state->gradients, state->wanted, count);
}

static void add_result(const run *state, tg_replay *replay, const char *kind, size_t node, tg_tensor tensor) {
    tgi_tensor_name *name = &state->file->result_names[replay->count];
    *name = tgi_name_tensor(kind, node);
    state->file->results[replay->count++] = (tg_named_tensor){name->text, tg_keep(tensor)};
}

static void list_results(const run *state, tg_replay *replay, tg_tensor tangent) {
    const tg_tape_file *file = state->file;
    add_result(state, replay, "value", file->length - 1, state->values[file->length - 1]);
    for (size_t i = 0, next = 0; state->backward && next < file->gradient_count; i++) {
        if (file->nodes[i].requires_grad)
            add_result(state, replay, "grad", i, state->gradients[next++]);
    }
    if (state->moving_count)
        add_result(state, replay, "tangent", file->length - 1, tangent);
    for (size_t i = 0, next = 0; state->backward && next < state->moving_count; i++) {
        if (!tg_is_none(file->nodes[i].direction))
            add_result(state, replay, "hvp", i, state->products[next++]);
    }
}

static void replay_in_scope(run *state, tg_replay *replay) {
    tg_tape_file *file = state->file;
    tg_set_grad_enabled(file->context, state->backward || state->moving_count);
    tg_tensor cotangent = state->backward ? fresh_copy(state, file->cotangent) : TG_NONE;
    if (!make_leaves(state) || tg_synchronize(file->context) != TG_OK)
        return;
    double start = tgi_seconds();
    if (!run_forward(state))
        return;
    tg_tensor root = state->values[file->length - 1];
    if (state->backward)
        cotangent = fit_to_root(cotangent, root);
    tg_tensor tangent = state->moving_count ? run_directions(state, root, cotangent) : TG_NONE;
    if (state->backward)
        run_backward(state, root, cotangent);
    if (tg_synchronize(file->context) != TG_OK)
        return;
    *replay = (tg_replay){file->results, 0, tgi_seconds() - start};
    list_results(state, replay, tangent);
}

tg_status tg_tape_file_replay(tg_tape_file *file, tg_replay *replay, const tg_replay_options *options) {
    tg_context *context = file ? file->context : NULL;
    run state = {.file = file};
    if (replay)
        *replay = (tg_replay){0};
    if (!file || !tgi_require(context, "tape_file_replay", "replay", replay) ||
        !tgi_read_options(context, "tape_file_replay", &state.options, sizeof state.options, options))
        return tgi_object_status(context);
    state.backward = !state.options.forward_only && !tg_is_none(file->cotangent);
    state.moving_count = state.options.forward_only ? 0 : file->direction_count;
    size_t handles = file->length + file->most_inputs + 2 * file->gradient_count + 3 * state.moving_count;
    state.values = tg_allocate(context, handles, sizeof(tg_tensor));
    if (state.values) {
        state.operands = state.values + file->length;
        state.wanted = state.operands + file->most_inputs;
        state.gradients = state.wanted + file->gradient_count;
        state.moving = state.gradients + file->gradient_count;
        state.directions = state.moving + state.moving_count;
        state.products = state.directions + state.moving_count;
        tg_scope scope = tg_scope_begin(context);
        replay_in_scope(&state, replay);
        tg_scope_end(scope);
        if (replay->count && !tg_is_valid(replay->results[0].tensor)) {
            tg_fail(context, TG_ERROR_STATE,
                    "tape_file_replay: observe left a scope open, and the results went with it");
            *replay = (tg_replay){0};
        }
    }
    tg_free(state.values);
    return tgi_object_status(context);
}
