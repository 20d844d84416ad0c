/* Running a layer: its scope, its hooks, mixed precision and the epilogue. */
#include "common/activations.h"
#include "nn/hooks.h"
#include "nn/support.h"
#include "runtime/client/options.h"
#include "runtime/client/status.h"

/* The nearest layer above it that is running, or NULL for the user. */
static const tg_layer *caller_of(const tg_layer *layer) {
    const tg_layer *caller = layer->parent;
    while (caller && !caller->running)
        caller = caller->parent;
    return caller;
}

static tg_tensor cast_floating(tg_tensor x, tg_dtype dtype) {
    return tg_is_none(x) || tg_dtype_of(x) == TG_I64 ? x : tgi_as_dtype(x, dtype);
}

tg_tensor tgi_weight(const tg_layer *layer, const char *name) {
    tg_tensor weight = tgi_member_tensor(layer, name);
    return layer->casts ? cast_floating(weight, layer->computes_in) : weight;
}

static void cast_all(tg_tensor *tensors, size_t count, tg_dtype dtype) {
    for (size_t i = 0; i < count; i++)
        tensors[i] = cast_floating(tensors[i], dtype);
}

tg_tensor *tgi_in_one_dtype(const tg_layer *layer, tg_tensor *tensors, size_t count) {
    for (size_t i = 1; layer->casts && i < count; i++) {
        if (tg_dtype_of(tensors[i]) != tg_dtype_of(tensors[0])) {
            cast_all(tensors, count, layer->computes_in);
            break;
        }
    }
    return tensors;
}

tg_tensor tgi_join(const tg_layer *layer, tg_tensor (*op)(tg_tensor, tg_tensor), tg_tensor a, tg_tensor b) {
    tg_tensor both[] = {a, b};
    tgi_in_one_dtype(layer, both, 2);
    return op(both[0], both[1]);
}

tg_tensor tgi_apply_epilogue(const tg_layer *layer, tg_tensor y, const tg_forward_options *epilogue) {
    if (!tg_is_none(epilogue->residual))
        y = tgi_join(layer, tg_add, y, epilogue->residual);
    switch (epilogue->activation) {
#define APPLY(enumerator, name, reads_input)                                                                           \
    case enumerator: return tg_##name(y);
        TGI_ACTIVATIONS(APPLY)
    default: return y;
    }
}

/* Appends the layer's path to the pending error, unless a layer below it has done so. */
__attribute__((noinline)) /* Its buffers would be in each frame of a deep model. */
static void
name_in_error(const tg_layer *layer) {
    static const char lead[] = " (in layer \"";
    const tg_layer *root = tgi_root_of(layer);
    char path[TGI_LONGEST_PATH];
    if (root == layer || strstr(tg_error(layer->context), lead) || !tgi_layer_path(root, layer, path))
        return;
    tgi_error error = tgi_take_error(layer->context);
    tg_fail(layer->context, error.status, "%s%s%s\", %s)", error.message, lead, path, layer->type);
}

/* What a hook puts in a tensor's place is cast as the tensor was. */
static void run_hooks(tg_layer *layer, tg_hook_point point, tg_tensor *tensors, size_t count) {
    tgi_run_layer_hooks(layer, point, tensors, count);
    if (layer->casts)
        cast_all(tensors, count, layer->computes_in);
}

static void call_forward_many(tg_layer *layer, const tg_tensor *inputs, tg_tensor *outputs) {
    layer->definition.forward_many(layer, inputs, outputs);
    for (size_t i = 0; i < layer->output_count; i++) {
        if (tgi_is_live_in(layer, outputs[i]))
            continue;
        tg_fail(layer->context, TG_ERROR_HANDLE, "forward: %s gave no live tensor of its context as output %zu",
                layer->type, i);
        outputs[i] = tg_poison(layer->context);
    }
}

/* All that happens in the dtype that the layer computes in. */
static void compute(tg_layer *layer, tg_tensor *inputs, tg_tensor *outputs, tg_forward_options *epilogue) {
    if (layer->casts) {
        cast_all(inputs, layer->input_count, layer->computes_in);
        epilogue->residual = cast_floating(epilogue->residual, layer->computes_in);
    }
    if (layer->hooks[TG_BEFORE_FORWARD])
        run_hooks(layer, TG_BEFORE_FORWARD, inputs, layer->input_count);
    if (tg_error_status(layer->context) != TG_OK)
        return;
    bool shows_outputs = layer->hooks[TG_AFTER_FORWARD] != NULL, grad_enabled = tg_grad_enabled(layer->context);
    if (layer->definition.forward_many)
        call_forward_many(layer, inputs, outputs);
    else
        outputs[0] = layer->forward(layer, inputs[0], shows_outputs ? &(tg_forward_options){0} : epilogue);
    tg_set_grad_enabled(layer->context, grad_enabled); /* What a user's forward has switched ends with it. */
    if (shows_outputs)
        run_hooks(layer, TG_AFTER_FORWARD, outputs, layer->output_count);
    outputs[0] = tgi_apply_epilogue(layer, outputs[0], epilogue);
}

/* It overwrites `inputs`. The outputs start as TG_NONE; the first `kept` outlive the call, unless it fails. */
static bool run(tg_layer *layer, tg_tensor *inputs, tg_tensor *outputs, size_t kept, tg_forward_options *epilogue) {
    const tg_layer *caller = caller_of(layer);
    layer->depth = caller ? caller->depth + 1 : 0;
    if (layer->depth >= TG_MAX_LAYER_DEPTH) {
        tg_fail(layer->context, TG_ERROR_ARGUMENT, "forward: more than %d layers run inside one another",
                TG_MAX_LAYER_DEPTH);
        return false;
    }
    tg_scope scope = layer->recomputes ? tg_recompute_begin(layer->context) : tg_scope_begin(layer->context);
    tg_dtype dtype = layer->computes_in;
    layer->running++;
    compute(layer, inputs, outputs, epilogue);
    layer->running--;
    tg_dtype wanted = dtype != TG_F32 && caller ? caller->computes_in : TG_F32;
    if (wanted != dtype)
        cast_all(outputs, layer->output_count, wanted);
    layer->traced = layer->tracing;
    bool done = tg_error_status(layer->context) == TG_OK;
    for (size_t i = 0; done && i < layer->output_count; i++) {
        if (layer->tracing)
            layer->traced_shapes[i] = tg_shape(outputs[i]);
        if (i < kept)
            tg_keep(outputs[i]);
    }
    tg_scope_end(scope);
    for (size_t i = 0; done && i < kept; i++) {
        done = tg_is_valid(outputs[i]);
        if (!done)
            tg_fail(layer->context, TG_ERROR_STATE,
                    "forward: %s left a scope open, and its result went with it; call tg_keep and tg_scope_end",
                    layer->type);
    }
    if (!done)
        name_in_error(layer);
    return done;
}

static bool check_counts(const tg_layer *layer, size_t inputs, size_t outputs) {
    if (layer->takes_fewer ? inputs && outputs && inputs <= layer->input_count && outputs <= layer->output_count
                           : inputs == layer->input_count && outputs == layer->output_count)
        return true;
    tg_fail(layer->context, TG_ERROR_ARGUMENT,
            "forward: %s takes %zu input%s and gives %zu output%s, not %zu and %zu%s", layer->type, layer->input_count,
            layer->input_count == 1 ? "" : "s", layer->output_count, layer->output_count == 1 ? "" : "s", inputs,
            outputs, inputs == 1 && outputs == 1 ? "; see tg_forward_many" : "");
    name_in_error(layer);
    return false;
}

__attribute__((noinline)) /* As for name_in_error(). */
static tg_tensor
run_with_first_tensors(tg_layer *layer, tg_tensor x, tg_forward_options *epilogue) {
    tg_tensor inputs[TG_MAX_LAYER_TENSORS] = {x}, outputs[TG_MAX_LAYER_TENSORS] = {{0}};
    return run(layer, inputs, outputs, 1, epilogue) ? outputs[0] : tg_poison(layer->context);
}

tg_tensor tgi_run_layer(tg_layer *layer, tg_tensor x, tg_forward_options epilogue) {
    if (layer->takes_fewer)
        return run_with_first_tensors(layer, x, &epilogue);
    tg_tensor y = TG_NONE;
    return check_counts(layer, 1, 1) && run(layer, &x, &y, 1, &epilogue) ? y : tg_poison(layer->context);
}

tg_tensor tg_forward_with(tg_layer *layer, tg_tensor x, const tg_forward_options *options) {
    tg_context *context = layer ? layer->context : x.context;
    tg_forward_options epilogue;
    if (!tgi_read_options(context, "forward", &epilogue, sizeof epilogue, options))
        return tg_poison(context);
    if (!layer)
        tg_fail(context, TG_ERROR_HANDLE, "forward: the layer is NULL");
    else if (!tgi_is_live_in(layer, x))
        tg_fail(context, TG_ERROR_HANDLE, "forward: the input of %s is not a live tensor of its context", layer->type);
    else if (!tgi_activation_name(epilogue.activation))
        tg_fail(context, TG_ERROR_ARGUMENT, "forward: %d is no activation", (int)epilogue.activation);
    else if (tg_error_status(context) == TG_OK)
        return tgi_run_layer(layer, x, epilogue);
    return tg_poison(context);
}

tg_tensor tg_forward(tg_layer *layer, tg_tensor x) { return tg_forward_with(layer, x, NULL); }

static bool check_inputs(const tg_layer *layer, const tg_tensor *inputs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!tgi_is_input_of(layer, inputs[i], i)) {
            tg_fail(layer->context, TG_ERROR_HANDLE, "forward: input %zu of %s is not a live tensor of its context", i,
                    layer->type);
            name_in_error(layer);
            return false;
        }
    }
    return true;
}

tg_status tg_forward_many(tg_layer *layer, const tg_tensor *inputs, size_t input_count, tg_tensor *outputs,
                          size_t output_count) {
    tg_context *context = layer ? layer->context : inputs && input_count ? inputs[0].context : NULL;
    tg_tensor on_stack[2 * TG_MAX_LAYER_TENSORS] = {{0}}, *given = on_stack;
    size_t room = !layer ? 0 : layer->input_count > layer->output_count ? layer->input_count : layer->output_count;
    if (room > TG_MAX_LAYER_TENSORS) /* Only a graph has so many. */
        given = tg_allocate(context, 2 * room, sizeof *given);
    tg_tensor *made = given ? given + room : NULL;
    bool done = false;
    if (!layer)
        tg_fail(context, TG_ERROR_HANDLE, "forward: the layer is NULL");
    else if ((!inputs && layer->input_count) || !outputs)
        tg_fail(context, TG_ERROR_ARGUMENT, "forward: the %s of %s are NULL", inputs ? "outputs" : "inputs",
                layer->type);
    else if (given && tg_error_status(context) == TG_OK && check_counts(layer, input_count, output_count) &&
             check_inputs(layer, inputs, input_count))
        done = run(layer, inputs ? memcpy(given, inputs, input_count * sizeof *inputs) : given, made, output_count,
                   &(tg_forward_options){0});
    for (size_t i = 0; outputs && i < output_count; i++)
        outputs[i] = done ? made[i] : tg_poison(context);
    if (given != on_stack)
        tg_free(given);
    return tgi_object_status(tg_layer_context(layer));
}
