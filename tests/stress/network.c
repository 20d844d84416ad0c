#include "network.h"

enum { CHANNELS = 16, CLASSES = 5 };

tg_layer *varied_cnn(tg_context *ctx) {
    const tg_nn_conv_options *padded = TG_NN_CONV(.padding = TG_DIMS(1));
    return TG_SEQUENTIAL(
        ctx, tg_nn_conv(ctx, 3, CHANNELS, TG_DIMS(3, 3), padded), tg_nn_batch_norm(ctx, CHANNELS, NULL),
        tg_nn_relu(ctx), tg_nn_conv(ctx, CHANNELS, CHANNELS, TG_DIMS(3, 3), padded), tg_nn_gelu(ctx),
        tg_nn_max_pool(ctx, TG_POOL(.kernel = TG_DIMS(2, 2))),
        tg_nn_conv(ctx, CHANNELS, CHANNELS, TG_DIMS(2, 2), TG_NN_CONV(.groups = CHANNELS)),
        tg_nn_conv_transpose(ctx, CHANNELS, 2, TG_DIMS(4, 4), TG_NN_CONV(.stride = TG_DIMS(2))),
        tg_nn_group_norm(ctx, 1, 2, NULL), tg_nn_adaptive_avg_pool(ctx, TG_POOL(.output = TG_DIMS(3, 3))),
        tg_nn_flatten(ctx), tg_nn_linear(ctx, 18, CLASSES, NULL));
}

tg_status add_gradients(tg_layer *model, const tg_optimizer *optimizer, int64_t samples, int64_t height,
                        int64_t width) {
    tg_context *ctx = tg_layer_context(model);
    tg_scope scope = tg_scope_begin(ctx);
    tg_dtype dtype = tg_dtype_of(tg_layer_tensor(model, "0.weight"));
    tg_tensor images = tg_uniform(ctx, dtype, TG_DIMS(samples, 3, height, width), -1, 1, 1);
    tg_tensor classes = tg_uniform(ctx, TG_I64, TG_DIMS(samples), 0, CLASSES, 2);
    tg_backward(tg_optimizer_scale_loss(optimizer, tg_cross_entropy(tg_forward(model, images), classes, NULL)));
    tg_scope_end(scope);
    return tg_error_status(ctx);
}
