/* The containers whose input takes more than one way: by sum, product or concatenation the ways meet again. */
#include "common/activations.h"
#include "nn/sequential.h"
#include "runtime/client/description.h"
#include "runtime/client/options.h"

typedef struct residual_settings {
    tg_activation activation;
    char shortcut[TGI_LONGEST_PATH]; /* Empty for none. */
} residual_settings;

static tg_tensor residual_forward(tg_layer *layer, tg_tensor x, tg_forward_options *epilogue) {
    const residual_settings *settings = layer->settings;
    tg_forward_options sum = {.activation = settings->activation, .residual = x};
    if (!sum.activation && tg_is_none(epilogue->residual)) {
        sum.activation = epilogue->activation;
        epilogue->activation = TG_NO_ACTIVATION;
    }
    if (!*settings->shortcut)
        return tgi_apply_epilogue(layer, tgi_run_children(layer, x, &sum, NULL, x), &sum);
    tg_layer *shortcut = tg_layer_child(layer, settings->shortcut);
    sum.residual = tg_forward(shortcut, x);
    if (tg_error_status(layer->context) != TG_OK)
        return tg_poison(layer->context);
    shortcut->running++; /* No hook may replace it while it is being skipped. */
    tg_tensor y = tgi_run_children(layer, x, &sum, shortcut, sum.residual);
    shortcut->running--;
    return tgi_apply_epilogue(layer, y, &sum);
}

static void describe_residual(const void *settings, tg_description *description) {
    const residual_settings *residual = settings;
    if (*residual->shortcut)
        tgi_describe(description, ", shortcut %s", residual->shortcut);
    tgi_describe_flag(description, tgi_activation_name(residual->activation), residual->activation != TG_NO_ACTIVATION);
}

tg_layer *tg_nn_residual(tg_context *context, tg_layer *const *layers, size_t count,
                         const tg_nn_residual_options *options) {
    tg_nn_residual_options given;
    tgi_read_options(context, "nn_residual", &given, sizeof given, options);
    residual_settings settings = {given.activation, ""};
    const char *name = given.shortcut;
    if (!tgi_activation_name(given.activation))
        tg_fail(context, TG_ERROR_ARGUMENT, "nn_residual: %d is no activation", (int)given.activation);
    else if (name && (!*name || strchr(name, '.') || strlen(name) >= sizeof settings.shortcut))
        tg_fail(context, TG_ERROR_ARGUMENT, "nn_residual: the shortcut \"%.64s\" must have 1 to %d bytes and no dot",
                name, TGI_LONGEST_PATH - 1);
    else if (name)
        memcpy(settings.shortcut, name, strlen(name) + 1);
    tg_layer *layer = tgi_layer_new(context, "Residual", residual_forward, &settings, sizeof settings);
    return tgi_with_children(context, "nn_residual", tgi_described_by(layer, describe_residual), layers, count);
}

static tg_tensor run_beside_input(tg_layer *layer, tg_tensor x) {
    return tgi_run_children(layer, x, &(tg_forward_options){0}, NULL, x);
}

static tg_tensor gate_forward(tg_layer *layer, tg_tensor x, tg_forward_options *epilogue) {
    (void)epilogue;
    return tgi_join(layer, tg_mul, x, run_beside_input(layer, x));
}

tg_layer *tg_nn_gate(tg_context *context, tg_layer *const *layers, size_t count) {
    return tgi_with_children(context, "nn_gate", tgi_layer_new(context, "Gate", gate_forward, NULL, 0), layers, count);
}

static void describe_axis(const void *axis, tg_description *description) {
    tgi_describe(description, ", axis %d", *(const int *)axis);
}

static tg_tensor skip_concat_forward(tg_layer *layer, tg_tensor x, tg_forward_options *epilogue) {
    (void)epilogue;
    tg_tensor both[] = {x, run_beside_input(layer, x)};
    return tg_concat(tgi_in_one_dtype(layer, both, 2), 2, *(const int *)layer->settings);
}

tg_layer *tg_nn_skip_concat(tg_context *context, tg_layer *const *layers, size_t count, int axis) {
    tg_layer *layer = tgi_layer_new(context, "SkipConcat", skip_concat_forward, &axis, sizeof axis);
    return tgi_with_children(context, "nn_skip_concat", tgi_described_by(layer, describe_axis), layers, count);
}

static tg_tensor concat_forward(tg_layer *layer, tg_tensor x, tg_forward_options *epilogue) {
    (void)epilogue;
    enum { FEW_BRANCHES = 8 };
    tg_context *context = layer->context;
    size_t count = tg_layer_child_count(layer), done = 0;
    if (!count)
        tg_fail(context, TG_ERROR_ARGUMENT, "forward: Concat has no children, and so nothing to concatenate");
    tg_tensor few[FEW_BRANCHES], *results = count > FEW_BRANCHES ? tg_allocate(context, count, sizeof x) : few;
    /* A hook may add or destroy children. */
    for (tg_layer *child = layer->children; results && child && done < count; child = child->next)
        results[done++] = tg_forward(child, x);
    tgi_in_one_dtype(layer, results, done);
    tg_tensor y = done ? tg_concat(results, done, *(const int *)layer->settings) : tg_poison(context);
    if (results != few)
        tg_free(results);
    return y;
}

tg_layer *tg_nn_concat(tg_context *context, tg_layer *const *layers, size_t count, int axis) {
    tg_layer *layer = tgi_layer_new(context, "Concat", concat_forward, &axis, sizeof axis);
    return tgi_with_children(context, "nn_concat", tgi_described_by(layer, describe_axis), layers, count);
}
