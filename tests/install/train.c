/* A user's program: a CNN learns to tell horizontal from vertical stripes. It fails unless the loss falls. */
#include <tapegrad/tapegrad.h>

enum { COUNT = 32, SIDE = 8 };

int main(void) {
    static float images[COUNT][SIDE][SIDE];
    int64_t classes[COUNT];
    for (int n = 0; n < COUNT; n++) {
        classes[n] = n % 2;
        for (int i = 0; i < SIDE * SIDE; i++)
            images[n][i / SIDE][i % SIDE] = (float)(((n % 2 ? i : i / SIDE) + n / 2) % 2);
    }
    tg_context *ctx = tg_context_create(NULL);
    tg_tensor x = tg_from_host(ctx, TG_F32, TG_DIMS(COUNT, 1, SIDE, SIDE), images);
    tg_tensor y = tg_from_host(ctx, TG_I64, TG_DIMS(COUNT), classes);
    tg_layer *model = TG_SEQUENTIAL(ctx, tg_nn_conv(ctx, 1, 8, TG_DIMS(3, 3), NULL), tg_nn_relu(ctx),
                                    tg_nn_flatten(ctx), tg_nn_linear(ctx, 288, 2, NULL));
    tg_optimizer *adam = tg_adam(model, TG_OPTIMIZER(.learning_rate = TG_SET(0.01)));
    double last_loss = 1;
    for (int i = 0; i < 50; i++) {
        tg_scope step = tg_scope_begin(ctx);
        tg_tensor loss = tg_cross_entropy(tg_forward(model, x), y, NULL);
        tg_optimizer_zero_grad(adam);
        tg_backward(loss);
        tg_optimizer_step(adam);
        last_loss = tg_item(loss);
        tg_scope_end(step);
    }
    bool learned = tg_weights_save(model, "stripes.safetensors") == TG_OK && last_loss < 0.01;
    printf("tapegrad %s, loss %.5f %s\n", tg_version(), last_loss, tg_error(ctx));
    tg_optimizer_destroy(adam);
    tg_layer_destroy(model);
    tg_context_destroy(ctx);
    return !learned;
}
