#include "peer.h"
#include "resnet.h"

#include <string.h>

// clang-format off
static tg_layer *mlp(tg_context *ctx) {
    return TG_SEQUENTIAL(ctx, tg_nn_linear(ctx, 5, 7, NULL), tg_nn_tanh(ctx), tg_nn_linear(ctx, 7, 3, NULL));
}

static tg_layer *signals(tg_context *ctx) {
    return TG_SEQUENTIAL(ctx,
        tg_nn_conv(ctx, 2, 6, TG_DIMS(3), TG_NN_CONV(.dilation = TG_DIMS(2), .no_bias = true)),
        tg_nn_batch_norm(ctx, 6, TG_NN_NORM(.momentum = TG_SET(0.3), .eps = TG_SET(1e-3))), tg_nn_gelu(ctx),
        tg_nn_pad(ctx, TG_DIMS(1), TG_DIMS(2)), tg_nn_avg_pool(ctx, TG_POOL(.kernel = TG_DIMS(2), .ceil_mode = true)),
        tg_nn_conv_transpose(ctx, 6, 4, TG_DIMS(3),
                             TG_NN_CONV(.stride = TG_DIMS(2), .output_padding = TG_DIMS(1), .groups = 2)),
        tg_nn_softplus(ctx), tg_nn_lp_pool(ctx, 2, TG_POOL(.kernel = TG_DIMS(2))),
        tg_nn_batch_norm(ctx, 4, TG_NN_NORM(.no_affine = true, .no_running_stats = true)),
        tg_nn_adaptive_max_pool(ctx, TG_POOL(.output = TG_DIMS(3))), tg_nn_flatten(ctx), tg_nn_log_softmax(ctx, 1));
}

static tg_layer *images(tg_context *ctx) {
    return TG_SEQUENTIAL(ctx,
        tg_nn_conv(ctx, 3, 8, TG_DIMS(3, 2), TG_NN_CONV(.padding = TG_DIMS(1, 0))), tg_nn_relu(ctx),
        tg_nn_max_pool(ctx, TG_POOL(.kernel = TG_DIMS(2, 2))), residual_block(ctx, 8, 8, 1),
        residual_block(ctx, 8, 12, 2), tg_nn_upsample(ctx, TG_DIMS(2, 2)), tg_nn_group_norm(ctx, 3, 12, NULL),
        tg_nn_silu(ctx), tg_nn_conv_transpose(ctx, 12, 4, TG_DIMS(2, 2), NULL), tg_nn_leaky_relu(ctx, 0.2),
        tg_nn_adaptive_avg_pool(ctx, TG_POOL(.output = TG_DIMS(2, 2))), tg_nn_flatten(ctx), tg_nn_linear(ctx, 16, 5, NULL));
}

static tg_layer *volumes(tg_context *ctx) {
    return TG_SEQUENTIAL(ctx,
        tg_nn_unflatten(ctx, TG_DIMS(2, 4, 4, 4)), tg_nn_conv(ctx, 2, 4, TG_DIMS(2, 2, 2), TG_NN_CONV(.groups = 2)),
        tg_nn_sigmoid(ctx), tg_nn_batch_norm(ctx, 4, NULL), tg_nn_clamp(ctx, -1, 1.5), tg_nn_identity(ctx),
        tg_nn_conv_transpose(ctx, 4, 2, TG_DIMS(1, 2, 1), NULL), tg_nn_softmax(ctx, 1));
}

static tg_layer *tokens(tg_context *ctx) {
    return TG_SEQUENTIAL(ctx,
        tg_nn_embedding(ctx, 11, 6), tg_nn_layer_norm(ctx, TG_DIMS(6), NULL),
        tg_nn_linear(ctx, 6, 4, TG_NN_LINEAR(.no_bias = true)),
        tg_nn_layer_norm(ctx, TG_DIMS(5, 4), TG_NN_NORM(.no_bias = true)), tg_nn_dropout(ctx, 0));
}
// clang-format on

static tg_layer *imagenet_resnet18(tg_context *ctx) { return resnet18(ctx, 1000); }

tg_layer *peer_model(tg_context *ctx, const char *name) {
    static const struct {
        const char *name;
        tg_layer *(*build)(tg_context *ctx);
    } models[] = {{"mlp", mlp},         {"signals", signals}, {"images", images},
                  {"volumes", volumes}, {"tokens", tokens},   {"resnet18", imagenet_resnet18}};
    for (size_t i = 0; i < sizeof models / sizeof *models; i++)
        if (strcmp(name, models[i].name) == 0)
            return models[i].build(ctx);
    tg_fail(ctx, TG_ERROR_ARGUMENT, "no model is named %s", name);
    return NULL;
}
