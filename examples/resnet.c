#include "resnet.h"

/* Batch norm follows, so a bias would do nothing. */
static tg_layer *conv(tg_context *ctx, int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride) {
    return tg_nn_conv(ctx, inputs, outputs, TG_DIMS(kernel, kernel),
                      TG_NN_CONV(.stride = TG_DIMS(stride), .padding = TG_DIMS(kernel / 2), .no_bias = true));
}

static tg_tensor block_forward(tg_layer *self, tg_tensor x) {
    tg_tensor shortcut = tg_forward(tg_layer_child(self, "downsample"), x);
    tg_tensor h = tg_forward(tg_layer_child(self, "conv1"), x);
    h = tg_forward_with(tg_layer_child(self, "bn1"), h, TG_FORWARD(.activation = TG_RELU));
    h = tg_forward(tg_layer_child(self, "conv2"), h);
    /* The norm, the sum and the ReLU are one op. */
    return tg_forward_with(tg_layer_child(self, "bn2"), h, TG_FORWARD(.residual = shortcut, .activation = TG_RELU));
}

tg_layer *residual_block(tg_context *ctx, int64_t inputs, int64_t outputs, int64_t stride) {
    tg_layer *block = tg_layer_create(ctx, TG_LAYER_DEFINITION(.type = "ResidualBlock", .forward = block_forward));
    tg_layer_add(block, "conv1", conv(ctx, inputs, outputs, 3, stride));
    tg_layer_add(block, "bn1", tg_nn_batch_norm(ctx, outputs, NULL));
    tg_layer_add(block, "conv2", conv(ctx, outputs, outputs, 3, 1));
    tg_layer_add(block, "bn2", tg_nn_batch_norm(ctx, outputs, NULL));
    tg_layer_add(block, "downsample",
                 stride == 1 && inputs == outputs
                     ? tg_nn_identity(ctx)
                     : TG_SEQUENTIAL(ctx, conv(ctx, inputs, outputs, 1, stride), tg_nn_batch_norm(ctx, outputs, NULL)));
    return block;
}

static tg_layer *stage(tg_context *ctx, int64_t inputs, int64_t outputs, int64_t stride) {
    return TG_SEQUENTIAL(ctx, residual_block(ctx, inputs, outputs, stride), residual_block(ctx, outputs, outputs, 1));
}

tg_layer *resnet18(tg_context *ctx, int64_t classes) {
    tg_layer *net = tg_nn_sequential(ctx, NULL, 0);
    tg_layer_add(net, "conv1", conv(ctx, 3, 64, 7, 2));
    tg_layer_add(net, "bn1", tg_nn_batch_norm(ctx, 64, NULL));
    tg_layer_add(net, "relu", tg_nn_relu(ctx));
    tg_layer_add(net, "maxpool",
                 tg_nn_max_pool(ctx, TG_POOL(.kernel = TG_DIMS(3, 3), .stride = TG_DIMS(2), .padding = TG_DIMS(1))));
    tg_layer_add(net, "layer1", stage(ctx, 64, 64, 1));
    tg_layer_add(net, "layer2", stage(ctx, 64, 128, 2));
    tg_layer_add(net, "layer3", stage(ctx, 128, 256, 2));
    tg_layer_add(net, "layer4", stage(ctx, 256, 512, 2));
    tg_layer_add(net, "avgpool", tg_nn_adaptive_avg_pool(ctx, TG_POOL(.output = TG_DIMS(1, 1))));
    tg_layer_add(net, "flatten", tg_nn_flatten(ctx));
    tg_layer_add(net, "fc", tg_nn_linear(ctx, 512, classes, NULL));
    return net;
}
