/*
 * write_models FOLDER: writes NAME.onnx for each op case and each model, and NAME.safetensors with inputs and what
 * tapegrad makes of them. For one that is refused it prints the name and the error. check_writing.py judges them.
 */
#include "../../examples/resnet.h"
#include "core/op_cases.h"

#include <tapegrad/onnx.h>
#include <tapegrad/safetensors.h>
#include <tapegrad/tapegrad.h>

static const char *folder;

/* "y" is the wanted result, and "read_back" what the file gives here. It destroys the graph. */
static void write_case(tg_layer *graph, const char *name, const tg_tensor *inputs, size_t count, tg_tensor wanted) {
    tg_context *ctx = tg_layer_context(graph);
    tg_named_tensor tensors[MOST_INPUTS + 2] = {{"y", wanted}, {"read_back", TG_NONE}};
    char path[1024];
    snprintf(path, sizeof path, "%s/%s.onnx", folder, name);
    tg_layer *read_back = tg_onnx_save(graph, path) == TG_OK ? tg_onnx_load(ctx, path) : NULL;
    tg_forward_many(read_back, inputs, count, &tensors[1].tensor, 1);
    for (size_t i = 0; i < count; i++)
        tensors[2 + i] = (tg_named_tensor){tg_graph_node_at(graph, tg_graph_input(graph, i))->name, inputs[i]};
    snprintf(path, sizeof path, "%s/%s.safetensors", folder, name);
    if (tg_safetensors_save(ctx, tensors, count + 2, path, NULL) != TG_OK)
        printf("%s %s\n", name, tg_error(ctx));
    tg_clear_error(ctx);
    tg_layer_destroy(read_back);
    tg_layer_destroy(graph);
}

static void call_case(void *which, const tg_tensor *inputs, tg_tensor *outputs) {
    outputs[0] = ((const op_case *)which)->call(NULL, inputs);
}

/* None is 0, so that each can divide. */
static tg_tensor whole_numbers(tg_tensor x) { return tg_cast(tg_add(tg_scale(x, 4), tg_sign(x)), TG_I64); }

/* Frees an axis of the first input, and those of the others that line up with it. Each input then doubles there. */
static tg_layer *record_with_free_axis(const op_case *which, tg_tensor *inputs, size_t count, int from_end) {
    tg_free_axis axes[MOST_INPUTS];
    size_t axis_count = 0;
    for (size_t i = 0; i < count; i++)
        if (tg_rank(inputs[i]) >= from_end && tg_size(inputs[i], -from_end) == tg_size(inputs[0], -from_end))
            axes[axis_count++] = (tg_free_axis){i, tg_rank(inputs[i]) - from_end, "length"};
    tg_layer *graph = tg_graph_record_function(inputs[0].context, call_case, (void *)which, inputs, count,
                                               TG_GRAPH_RECORD(.free_axes = axes, .free_axis_count = axis_count));
    for (tg_free_axis *each = axes; each < axes + axis_count; each++)
        inputs[each->input] =
            tg_concat(TENSORS(inputs[each->input], tg_flip(inputs[each->input], TG_DIMS(0))), each->axis);
    return graph;
}

/* A case that cannot be recorded or run so, such as one that reads a value or takes no integers, is left out. */
static void write_op_case(tg_context *ctx, const op_case *which, tg_dtype dtype, int free_from_end) {
    tg_scope scope = tg_no_grad_begin(ctx);
    tg_tensor inputs[MOST_INPUTS], y;
    size_t count = make_inputs(ctx, which, dtype == TG_I64 ? TG_F32 : dtype, inputs);
    for (size_t i = 0; dtype == TG_I64 && i < count; i++)
        inputs[i] = tg_dtype_of(inputs[i]) == TG_I64 ? inputs[i] : whole_numbers(inputs[i]);
    tg_layer *graph = free_from_end ? record_with_free_axis(which, inputs, count, free_from_end)
                                    : tg_graph_record_function(ctx, call_case, (void *)which, inputs, count,
                                                               TG_GRAPH_RECORD(.fixed_sizes = true));
    tg_layer_eval(graph);
    char name[128];
    snprintf(name, sizeof name, free_from_end ? "%s.%s.free%d" : "%s.%s", which->name, tg_dtype_name(dtype),
             free_from_end);
    if (graph && tg_forward_many(graph, inputs, count, &y, 1) == TG_OK)
        write_case(graph, name, inputs, count, y);
    else
        tg_layer_destroy(graph);
    tg_clear_error(ctx);
    tg_scope_end(scope);
}

static void write_variants(tg_context *ctx, const op_case *which) {
    for (int from_end = 0; from_end <= which->inputs[0].shape.count; from_end++)
        write_op_case(ctx, which, TG_F32, from_end);
    write_op_case(ctx, which, TG_F16, 0);
    write_op_case(ctx, which, TG_BF16, 0);
    write_op_case(ctx, which, TG_F64, 0);
    write_op_case(ctx, which, TG_I64, 0);
}

static tg_tensor last_c(const tg_tensor *in, bool reverse) {
    tg_tensor c;
    tg_lstm(in[0], in[1], in[1], TG_NONE, TG_NONE,
            TG_RECURRENT(.c = in[2], .lengths = in[3], .reverse = reverse, .final_c = &c));
    return c;
}

static tg_tensor masked(tg_tensor x, tg_tensor keep) {
    return tg_scaled_dot_product_attention(x, x, x, TG_ATTENTION(.heads = 2, .keep_mask = keep));
}

#define MORE(name, call, ...)                                                                                          \
    static tg_tensor call_##name(void *user, const tg_tensor *in) {                                                    \
        (void)user;                                                                                                    \
        return call;                                                                                                   \
    }
#include "more_cases.h"
#undef MORE

// clang-format off
#define SHAPE(...) {{__VA_ARGS__}, TG_COUNT_ARGUMENTS(__VA_ARGS__)}
#define REAL(...) {REAL_INPUT, 0, SHAPE(__VA_ARGS__)}
#define BELOW(limit, ...) {INDEX_INPUT, limit, SHAPE(__VA_ARGS__)}
// clang-format on
#define MORE(name, call, ...) {#name, call_##name, false, {__VA_ARGS__}},

static const op_case more_cases[] = {
#include "more_cases.h"
};

/* It is recorded in training mode on a batch of 2, and held to the model itself on one of 3. */
static void write_model(const char *name, tg_layer *model, tg_dims shape) {
    tg_context *ctx = tg_layer_context(model);
    tg_scope scope = tg_no_grad_begin(ctx);
    tg_tensor x = tg_cast(test_randn(ctx, TG_F32, shape), strstr(name, "half") ? TG_F16 : TG_F32);
    tg_tensor example = tg_cast(tg_slice(x, 0, 0, 2, 1), TG_F32);
    tg_forward(model, example); /* Moves the running statistics. */
    tg_layer *graph = tg_graph_record(model, &example, 1, TG_GRAPH_RECORD(.output_count = 1));
    tg_layer_eval(model);
    tg_layer_eval(graph);
    tg_layer_to(graph, tg_dtype_of(x));
    char full_name[128];
    snprintf(full_name, sizeof full_name, "model_%s.%s", name, tg_dtype_name(tg_dtype_of(x)));
    if (graph)
        write_case(graph, full_name, &x, 1, tg_forward(tg_dtype_of(x) == TG_F32 ? model : graph, x));
    else
        printf("%s %s\n", full_name, tg_error(ctx));
    tg_clear_error(ctx);
    tg_layer_destroy(model);
    tg_scope_end(scope);
}

static tg_layer *conv(tg_context *ctx, int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride) {
    return tg_nn_conv(ctx, inputs, outputs, TG_DIMS(kernel, kernel),
                      TG_NN_CONV(.stride = TG_DIMS(stride), .padding = TG_DIMS(1)));
}

static tg_layer *doubling(tg_context *ctx, int64_t inputs, int64_t outputs) {
    return tg_nn_conv_transpose(ctx, inputs, outputs, TG_DIMS(4, 4),
                                TG_NN_CONV(.stride = TG_DIMS(2), .padding = TG_DIMS(1)));
}

static tg_layer *normed(tg_context *ctx, tg_layer *layer, int64_t channels) {
    return TG_SEQUENTIAL(ctx, layer, tg_nn_batch_norm(ctx, channels, NULL), tg_nn_relu(ctx));
}

static tg_layer *halving(tg_context *ctx, tg_layer *layer, int axes) {
    return TG_SEQUENTIAL(ctx, layer, tg_nn_max_pool(ctx, TG_POOL(.kernel = {{2, 2}, axes})));
}

static tg_layer *head(tg_context *ctx, int axes, int64_t channels) {
    return TG_SEQUENTIAL(ctx, tg_nn_adaptive_avg_pool(ctx, TG_POOL(.output = {{1, 1}, axes})), tg_nn_flatten(ctx),
                         tg_nn_dropout(ctx, 0.1), tg_nn_linear(ctx, channels, 4, NULL));
}

static tg_layer *dense(tg_context *ctx, int64_t inputs, int64_t outputs, tg_layer *(*activation)(tg_context *)) {
    return TG_SEQUENTIAL(ctx, tg_nn_linear(ctx, inputs, outputs, NULL), activation(ctx));
}

/* Most examples make their model inside main(), so their layers are listed again here. */
static void write_examples(tg_context *ctx) {
    const tg_dims pictures = TG_DIMS(3, 1, 28, 28);
    write_model("fashion_mnist",
                TG_SEQUENTIAL(ctx, conv(ctx, 1, 32, 3, 1), halving(ctx, tg_nn_relu(ctx), 2), conv(ctx, 32, 64, 3, 1),
                              halving(ctx, tg_nn_relu(ctx), 2), tg_nn_flatten(ctx), dense(ctx, 3136, 128, tg_nn_relu),
                              dense(ctx, 128, 10, tg_nn_identity)),
                pictures);
    write_model("autoencoder",
                TG_SEQUENTIAL(ctx, conv(ctx, 1, 16, 4, 2), tg_nn_silu(ctx), conv(ctx, 16, 32, 4, 2), tg_nn_silu(ctx),
                              tg_nn_flatten(ctx), dense(ctx, 1568, 32, tg_nn_identity),
                              dense(ctx, 32, 1568, tg_nn_silu), tg_nn_unflatten(ctx, TG_DIMS(32, 7, 7)),
                              doubling(ctx, 32, 16), tg_nn_silu(ctx), doubling(ctx, 16, 1), tg_nn_sigmoid(ctx)),
                pictures);
    write_model("waveforms",
                TG_SEQUENTIAL(ctx, halving(ctx, normed(ctx, tg_nn_conv(ctx, 1, 8, TG_DIMS(7), NULL), 8), 1),
                              halving(ctx, normed(ctx, tg_nn_conv(ctx, 8, 16, TG_DIMS(7), NULL), 16), 1),
                              head(ctx, 1, 16)),
                TG_DIMS(3, 1, 64));
    for (int half = 0; half < 2; half++)
        write_model(half ? "grad_cam_in_half" : "grad_cam",
                    TG_SEQUENTIAL(ctx, normed(ctx, conv(ctx, 1, 8, 3, 1), 8), normed(ctx, conv(ctx, 8, 16, 3, 2), 16),
                                  normed(ctx, conv(ctx, 16, 16, 3, 1), 16), head(ctx, 2, 16)),
                    pictures);
    write_model("gradient_penalty",
                TG_SEQUENTIAL(ctx, conv(ctx, 1, 8, 4, 2), tg_nn_leaky_relu(ctx, 0.2), conv(ctx, 8, 16, 4, 2),
                              tg_nn_leaky_relu(ctx, 0.2), tg_nn_flatten(ctx), dense(ctx, 256, 1, tg_nn_identity)),
                TG_DIMS(3, 1, 16, 16));
    write_model("heat_equation",
                TG_SEQUENTIAL(ctx, dense(ctx, 2, 16, tg_nn_tanh), dense(ctx, 16, 16, tg_nn_tanh),
                              dense(ctx, 16, 1, tg_nn_identity)),
                TG_DIMS(3, 2));
    write_model("resnet18", resnet18(ctx, 10), TG_DIMS(3, 3, 64, 64));
}

#define LAYERS(...) (tg_layer *[]){__VA_ARGS__}, COUNT_OF(((tg_layer *[]){__VA_ARGS__}))

/* Masks as exporters do, by a product with the lowest f32, though here nothing is masked. */
static tg_tensor mask_nothing(tg_layer *self, tg_tensor x) {
    tg_tensor y = tg_forward(tg_layer_child(self, "map"), x), mask = tg_scale(y, 0);
    tg_tensor lowest = tg_scalar(x.context, TG_F32, -0x1.fffffep127);
    return tg_add(y, tg_add(tg_mul(mask, lowest), tg_mul(mask, tg_neg(lowest))));
}

static void write_other_models(tg_context *ctx) {
    const tg_dims sequences = TG_DIMS(3, 5, 8);
    const tg_nn_recurrent_options *stacked =
        TG_NN_RECURRENT(.layers = 2, .dropout = 0.2, .bidirectional = true, .batch_first = true);
    write_model("lstm", tg_nn_lstm(ctx, 8, 6, stacked), sequences);
    write_model("gru", tg_nn_gru(ctx, 8, 6, stacked), sequences);
    write_model("rnn", tg_nn_rnn(ctx, 8, 6, TG_NN_RECURRENT(.no_bias = true)), sequences);
    write_model(
        "transformer",
        tg_nn_transformer_encoder(
            ctx, 8, 2, 2, TG_NN_TRANSFORMER(.feedforward = 16, .gelu = true, .batch_first = true, .causal = true)),
        sequences);
    tg_layer *inner = tg_nn_residual(
        ctx,
        LAYERS(conv(ctx, 8, 8, 3, 1), tg_nn_group_norm(ctx, 2, 8, NULL), tg_nn_stochastic_depth(ctx, 0.2, TG_DROP_ROW)),
        NULL);
    tg_layer *up = tg_nn_interpolate(ctx, TG_INTERPOLATE(.scale = {2}, .mode = TG_INTERPOLATE_LINEAR));
    write_model("unet",
                TG_SEQUENTIAL(ctx, normed(ctx, conv(ctx, 1, 4, 3, 1), 4),
                              tg_nn_skip_concat(ctx, LAYERS(halving(ctx, conv(ctx, 4, 8, 3, 1), 2), inner, up), 1),
                              tg_nn_channel_dropout(ctx, 0.1), conv(ctx, 12, 2, 3, 1)),
                TG_DIMS(3, 1, 12, 12));
    tg_layer *masking = tg_layer_create(ctx, TG_LAYER_DEFINITION(.forward = mask_nothing));
    tg_layer_add(masking, "map", tg_nn_linear(ctx, 8, 4, NULL));
    write_model("mask_in_half", masking, TG_DIMS(3, 8));
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    folder = argv[1];
    tg_context *ctx = test_context(TG_CONTEXT(.threads = 1));
    for (const op_case *which = op_cases; which < op_cases + op_case_count; which++)
        write_variants(ctx, which);
    for (const op_case *which = more_cases; which < more_cases + COUNT_OF(more_cases); which++)
        write_variants(ctx, which);
    write_examples(ctx);
    write_other_models(ctx);
    tg_context_destroy(ctx);
    return 0;
}
