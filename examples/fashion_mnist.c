/* Trains a small CNN on Fashion-MNIST, saves its weights and prints its accuracy on the test set. */
#include "example.h"

static tg_layer *convnet(tg_context *ctx) {
    const tg_nn_conv_options *same_size = TG_NN_CONV(.padding = TG_DIMS(1));
    const tg_pool_options *halve = TG_POOL(.kernel = TG_DIMS(2, 2));
    // clang-format off
    return TG_SEQUENTIAL(ctx,
        tg_nn_conv(ctx, 1, 32, TG_DIMS(3, 3), same_size), tg_nn_relu(ctx), tg_nn_max_pool(ctx, halve),
        tg_nn_conv(ctx, 32, 64, TG_DIMS(3, 3), same_size), tg_nn_relu(ctx), tg_nn_max_pool(ctx, halve),
        tg_nn_flatten(ctx),
        tg_nn_linear(ctx, 3136, 128, NULL), tg_nn_relu(ctx),
        tg_nn_linear(ctx, 128, 10, NULL));
    // clang-format on
}

static tg_loader *load(tg_context *ctx, const char *folder, tg_dataset_part part) {
    tg_dataset *images = tg_dataset_mnist(ctx, folder, part);
    tg_loader *loader = tg_loader_create(images, TG_LOADER(.batch_size = 64, .shuffle = part == TG_TRAIN_SET));
    tg_dataset_destroy(images); /* The loader keeps what it needs. */
    return loader;
}

int main(int argc, char **argv) {
    arguments args = parse_arguments(
        argc, argv, (arguments){.data = FASHION_MNIST_FOLDER, .epochs = 3, .out = "fashion_mnist.safetensors"});

    /* The first error sticks to the context and ends the loops, so one check at the end is enough. */
    tg_context *ctx = tg_context_create(TG_CONTEXT(.device = args.device, .threads = args.threads, .seed = 1));
    tg_loader *train = load(ctx, args.data, TG_TRAIN_SET);
    tg_loader *test = load(ctx, args.data, TG_TEST_SET);
    tg_layer *model = convnet(ctx);
    tg_optimizer *adam = tg_adam(model, TG_OPTIMIZER(.learning_rate = TG_SET(4e-3)));
    tg_schedule *schedule = tg_lr_one_cycle(adam, args.epochs * (int64_t)tg_loader_batch_count(train), NULL);
    if (tg_error_status(ctx) == TG_OK)
        printf("training on %s\n", tg_context_description(ctx));

    for (int epoch = 1; epoch <= args.epochs && tg_error_status(ctx) == TG_OK; epoch++) {
        tg_progress *bar = tg_progress_begin(ctx, tg_loader_sample_count(train), stdout, "epoch %d", epoch);
        for (tg_batch batch; tg_loader_next(train, &batch);) {
            tg_scope step = tg_scope_begin(ctx); /* Frees the step's tensors when it ends. */
            tg_tensor logits = tg_forward(model, tg_batch_inputs(batch));
            tg_tensor loss = tg_cross_entropy(logits, tg_batch_targets(batch), NULL);
            tg_optimizer_zero_grad(adam);
            tg_backward(loss);
            tg_optimizer_step(adam);
            tg_schedule_step(schedule);
            tg_progress_update(bar, batch.size, tg_item(loss));
            tg_scope_end(step);
        }
        tg_progress_end(bar);
    }

    double score = accuracy(model, test);
    if (tg_weights_save(model, args.out) == TG_OK)
        printf("saved the weights in %s\ntest accuracy %.1f%%\n", args.out, 100 * score);

    tg_schedule_destroy(schedule);
    tg_optimizer_destroy(adam);
    tg_layer_destroy(model);
    tg_loader_destroy(test);
    tg_loader_destroy(train);
    return finish(ctx);
}
