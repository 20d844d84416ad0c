/* The transformer's encoder layer, and a stack of them. */
#include "nn/attention_layer.h"
#include "runtime/client/description.h"
#include "runtime/client/options.h"

enum { SEQUENCE, ATTENTION_MASK, KEY_PADDING_MASK, INPUT_COUNT };
enum { DEFAULT_FEEDFORWARD = 2048 };

static tg_tensor through(const tg_layer *layer, const char *child, tg_tensor x) {
    return tg_forward(tg_layer_child(layer, child), x);
}

/* A layer of one input, such as the identity that tg_layer_take() leaves, gets no masks. */
static tg_tensor through_masked(tg_layer *child, const tg_tensor *inputs, size_t count) {
    tg_tensor y;
    tg_forward_many(child, inputs, child && child->input_count == 1 ? 1 : count, &y, 1);
    return y;
}

static tg_tensor attend(const tg_layer *layer, tg_tensor x, const tg_tensor *inputs) {
    tg_tensor given[] = {x, TG_NONE, TG_NONE, inputs[KEY_PADDING_MASK], inputs[ATTENTION_MASK]};
    return through(layer, "dropout1",
                   through_masked(tg_layer_child(layer, "self_attn"), given, sizeof given / sizeof *given));
}

static tg_tensor feed_forward(const tg_layer *layer, tg_tensor x) {
    const tg_nn_transformer_options *options = layer->settings;
    tg_layer *first = tg_layer_child(layer, "linear1");
    x = options->gelu ? tg_gelu_erf(tg_forward(first, x))
                      : tg_forward_with(first, x, TG_FORWARD(.activation = TG_RELU));
    return through(layer, "dropout2", through(layer, "linear2", through(layer, "dropout", x)));
}

static void encoder_layer_forward(tg_layer *layer, const tg_tensor *inputs, tg_tensor *outputs) {
    tg_tensor x = inputs[SEQUENCE];
    if (((const tg_nn_transformer_options *)layer->settings)->norm_first) {
        x = tgi_join(layer, tg_add, x, attend(layer, through(layer, "norm1", x), inputs));
        outputs[0] = tgi_join(layer, tg_add, x, feed_forward(layer, through(layer, "norm2", x)));
    } else {
        x = through(layer, "norm1", tgi_join(layer, tg_add, x, attend(layer, x, inputs)));
        outputs[0] = through(layer, "norm2", tgi_join(layer, tg_add, x, feed_forward(layer, x)));
    }
}

static void describe_encoder_layer(const void *settings, tg_description *description) {
    const tg_nn_transformer_options *options = settings;
    tgi_describe_flag(description, "gelu", options->gelu);
    tgi_describe_flag(description, "norm_first", options->norm_first);
}

/* Fills in the defaults. */
static bool read_options(tg_context *context, const char *caller, int64_t width, int64_t heads,
                         tg_nn_transformer_options *ours, const tg_nn_transformer_options *given) {
    if (!tgi_read_options(context, caller, ours, sizeof *ours, given))
        return false;
    ours->feedforward = ours->feedforward ? ours->feedforward : DEFAULT_FEEDFORWARD;
    ours->dropout = TG_SET(tgi_value_or(ours->dropout, 0.1));
    return tgi_check_attention(context, caller, width, heads, ours->dropout.value) &&
           tgi_check_positive(context, caller, "feedforward", ours->feedforward);
}

static tg_layer *new_norm(tg_context *context, int64_t width, const tg_nn_transformer_options *options) {
    return tg_nn_layer_norm(context, TG_DIMS(width), TG_NN_NORM(.eps = options->eps, .no_bias = options->no_bias));
}

static tg_layer *new_encoder_layer(tg_context *context, int64_t width, int64_t heads,
                                   const tg_nn_transformer_options *options) {
    tg_layer *layer = tgi_layer_new(context, "TransformerEncoderLayer", NULL, options, sizeof *options);
    const tg_nn_linear_options *linear = TG_NN_LINEAR(.no_bias = options->no_bias);
    double p = options->dropout.value;
    tgi_described_by(tgi_with_tensors(layer, encoder_layer_forward, INPUT_COUNT, 1), describe_encoder_layer);
    tg_layer_add(
        layer, "self_attn",
        tg_nn_multihead_attention(context, width, heads,
                                  TG_NN_ATTENTION(.dropout = p, .no_bias = options->no_bias,
                                                  .batch_first = options->batch_first, .causal = options->causal)));
    tg_layer_add(layer, "linear1", tg_nn_linear(context, width, options->feedforward, linear));
    tg_layer_add(layer, "dropout", tg_nn_dropout(context, p));
    tg_layer_add(layer, "linear2", tg_nn_linear(context, options->feedforward, width, linear));
    tg_layer_add(layer, "norm1", new_norm(context, width, options));
    tg_layer_add(layer, "norm2", new_norm(context, width, options));
    tg_layer_add(layer, "dropout1", tg_nn_dropout(context, p));
    tg_layer_add(layer, "dropout2", tg_nn_dropout(context, p));
    return tgi_layer_finish(layer);
}

tg_layer *tg_nn_transformer_encoder_layer(tg_context *context, int64_t width, int64_t heads,
                                          const tg_nn_transformer_options *options) {
    const char *caller = "nn_transformer_encoder_layer";
    tg_nn_transformer_options given;
    if (!read_options(context, caller, width, heads, &given, options))
        return NULL;
    if (given.final_norm)
        tg_fail(context, TG_ERROR_ARGUMENT, "%s: final_norm is for tg_nn_transformer_encoder only", caller);
    return new_encoder_layer(context, width, heads, &given);
}

static void encoder_forward(tg_layer *encoder, const tg_tensor *inputs, tg_tensor *outputs) {
    const tg_layer *layers = tg_layer_child(encoder, "layers");
    tg_tensor given[] = {inputs[SEQUENCE], inputs[ATTENTION_MASK], inputs[KEY_PADDING_MASK]};
    for (size_t i = 0; i < tg_layer_child_count(layers); i++) {
        tg_tensor x = given[SEQUENCE];
        given[SEQUENCE] = through_masked(tg_layer_child_at(layers, i), given, INPUT_COUNT);
        if (tg_is_local(x) && !tgi_same_handle(x, given[SEQUENCE]))
            tg_disown(x);
    }
    bool has_norm = *(const bool *)encoder->settings;
    outputs[0] = has_norm ? through(encoder, "norm", given[SEQUENCE]) : given[SEQUENCE];
}

tg_layer *tg_nn_transformer_encoder(tg_context *context, int64_t width, int64_t heads, int64_t depth,
                                    const tg_nn_transformer_options *options) {
    const char *caller = "nn_transformer_encoder";
    tg_nn_transformer_options given;
    if (!read_options(context, caller, width, heads, &given, options) ||
        !tgi_check_positive(context, caller, "the depth", depth))
        return NULL;
    tg_layer *encoder = tgi_layer_new(context, "TransformerEncoder", NULL, &given.final_norm, sizeof given.final_norm);
    tgi_with_tensors(encoder, encoder_forward, INPUT_COUNT, 1);
    tg_layer *layers =
        tg_layer_add(encoder, "layers", tg_layer_create(context, TG_LAYER_DEFINITION(.type = "ModuleList")));
    for (int64_t i = 0; i < depth && tg_error_status(context) == TG_OK; i++)
        tg_layer_add(layers, NULL, new_encoder_layer(context, width, heads, &given));
    if (given.final_norm)
        tg_layer_add(encoder, "norm", new_norm(context, width, &given));
    return tgi_layer_finish(encoder);
}
