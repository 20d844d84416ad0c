/* Trains a convolutional autoencoder on Fashion-MNIST, and draws test images above their reconstructions. */
#include "example.h"

static tg_layer *autoencoder(tg_context *ctx) {
    const tg_nn_conv_options *by_two = TG_NN_CONV(.stride = TG_DIMS(2), .padding = TG_DIMS(1));
    const tg_dims kernel = TG_DIMS(4, 4);
    tg_layer *model = tg_nn_sequential(ctx, NULL, 0);
    // clang-format off
    tg_layer_add(model, "encoder", TG_SEQUENTIAL(ctx,
        tg_nn_conv(ctx, 1, 16, kernel, by_two), tg_nn_silu(ctx),
        tg_nn_conv(ctx, 16, 32, kernel, by_two), tg_nn_silu(ctx),
        tg_nn_flatten(ctx), tg_nn_linear(ctx, 1568, 32, NULL)));
    tg_layer_add(model, "decoder", TG_SEQUENTIAL(ctx,
        tg_nn_linear(ctx, 32, 1568, NULL), tg_nn_silu(ctx), tg_nn_unflatten(ctx, TG_DIMS(32, 7, 7)),
        tg_nn_conv_transpose(ctx, 32, 16, kernel, by_two), tg_nn_silu(ctx),
        tg_nn_conv_transpose(ctx, 16, 1, kernel, by_two), tg_nn_sigmoid(ctx)));
    // clang-format on
    return model;
}

static void draw_reconstructions(tg_layer *model, const char *folder, const char *path) {
    tg_context *ctx = tg_layer_context(model);
    tg_dataset *images = tg_dataset_mnist(ctx, folder, TG_TEST_SET);
    tg_loader *loader = tg_loader_create(images, TG_LOADER(.batch_size = 12));
    tg_scope scope = tg_no_grad_begin(ctx);
    tg_batch batch;
    if (tg_loader_next(loader, &batch)) {
        tg_tensor rows[2] = {tg_batch_inputs(batch)};
        rows[1] = tg_forward(model, rows[0]);
        double error = tg_item(tg_mse_loss(rows[1], rows[0], NULL));
        const tg_image_grid_options *layout = TG_IMAGE_GRID(.columns = (int64_t)batch.size, .zoom = 2);
        if (tg_image_grid_save(tg_concat(rows, 2, 0), path, layout) == TG_OK)
            printf("saved %s\nmean squared error %.4f\n", path, error);
    }
    tg_scope_end(scope);
    tg_loader_destroy(loader);
    tg_dataset_destroy(images);
}

int main(int argc, char **argv) {
    arguments args = parse_arguments(
        argc, argv, (arguments){.data = FASHION_MNIST_FOLDER, .epochs = 2, .out = "reconstructions.png"});
    tg_context *ctx = tg_context_create(TG_CONTEXT(.device = args.device, .threads = args.threads));
    tg_dataset *images = tg_dataset_mnist(ctx, args.data, TG_TRAIN_SET);
    tg_loader *loader = tg_loader_create(images, TG_LOADER(.shuffle = true));
    tg_layer *model = autoencoder(ctx);
    tg_optimizer *adam = tg_adam(model, TG_OPTIMIZER(.learning_rate = TG_SET(3e-3)));
    tg_layer_print(model, tg_zeros(ctx, TG_F32, TG_DIMS(1, 1, 28, 28)), stdout);

    for (int epoch = 1; epoch <= args.epochs && tg_error_status(ctx) == TG_OK; epoch++) {
        tg_progress *bar = tg_progress_begin(ctx, tg_dataset_sample_count(images), stdout, "epoch %d", epoch);
        for (tg_batch batch; tg_loader_next(loader, &batch);) {
            tg_scope step = tg_scope_begin(ctx);
            tg_tensor x = tg_batch_inputs(batch);
            tg_tensor loss = tg_mse_loss(tg_forward(model, x), x, NULL);
            tg_optimizer_zero_grad(adam);
            tg_backward(loss);
            tg_optimizer_step(adam);
            tg_progress_update(bar, batch.size, tg_item(loss));
            tg_scope_end(step);
        }
        tg_progress_end(bar);
    }
    draw_reconstructions(model, args.data, args.out);

    tg_optimizer_destroy(adam);
    tg_layer_destroy(model);
    tg_loader_destroy(loader);
    tg_dataset_destroy(images);
    return finish(ctx);
}
