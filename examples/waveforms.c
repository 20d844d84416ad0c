/* A 1-D CNN that tells noisy sine, square and sawtooth waves apart. It shows a user's data set and a captured step. */
#include "example.h"

#include <math.h>

enum { LENGTH = 128, CLASSES = 3 };

static double uniform(tg_key key, uint64_t index) { return (double)(tg_derive_key(key, index) >> 11) * 0x1p-53; }

static tg_status read_wave(void *user, size_t index, void *input, void *target) {
    (void)user;
    tg_key key = tg_derive_key(0, index);
    double cycles = 2 + 6 * uniform(key, LENGTH), start = uniform(key, LENGTH + 1);
    for (uint64_t t = 0; t < LENGTH; t++) {
        double phase = fmod(start + cycles * (double)t / LENGTH, 1);
        double waves[CLASSES] = {sin(6.283185307179586 * phase), phase < 0.5 ? 1 : -1, 2 * phase - 1};
        ((float *)input)[t] = (float)(waves[index % CLASSES] + uniform(key, t) - 0.5);
    }
    *(int64_t *)target = (int64_t)(index % CLASSES);
    return TG_OK;
}

static tg_layer *stage(tg_context *ctx, int64_t inputs, int64_t outputs) {
    return TG_SEQUENTIAL(ctx, tg_nn_conv(ctx, inputs, outputs, TG_DIMS(7), TG_NN_CONV(.no_bias = true)),
                         tg_nn_batch_norm(ctx, outputs, NULL), tg_nn_relu(ctx),
                         tg_nn_max_pool(ctx, TG_POOL(.kernel = TG_DIMS(2))));
}

typedef struct trainer {
    tg_layer *model;
    tg_optimizer *sgd;
} trainer;

/* The CPU calls this for each batch. CUDA records it once per batch shape, and replays it with one launch. */
static tg_tensor train_step(void *user, const tg_tensor *batch) {
    const trainer *self = user;
    tg_optimizer_zero_grad(self->sgd);
    tg_tensor loss = tg_cross_entropy(tg_forward(self->model, batch[0]), batch[1], NULL);
    tg_backward(loss);
    tg_optimizer_step(self->sgd);
    return loss;
}

int main(int argc, char **argv) {
    arguments args = parse_arguments(argc, argv, (arguments){.epochs = 4, .out = "waveforms.svg"});
    tg_context *ctx = tg_context_create(TG_CONTEXT(.device = args.device, .threads = args.threads));
    tg_dataset *waves =
        tg_dataset_callback(ctx, TG_DATASET_DEFINITION(.sample_count = 1200, .input_shape = TG_DIMS(1, LENGTH),
                                                       .target_type = TG_STORED_I64, .read = read_wave));
    tg_dataset *seen = NULL, *unseen = NULL;
    tg_dataset_split(waves, 0.25, 0, &seen, &unseen);
    tg_loader *train = tg_loader_create(seen, TG_LOADER(.batch_size = 32, .shuffle = true));
    tg_loader *validation = tg_loader_create(unseen, NULL);

    tg_layer *model = TG_SEQUENTIAL(ctx, stage(ctx, 1, 8), stage(ctx, 8, 16),
                                    tg_nn_adaptive_avg_pool(ctx, TG_POOL(.output = TG_DIMS(1))), tg_nn_flatten(ctx),
                                    tg_nn_dropout(ctx, 0.1), tg_nn_linear(ctx, 16, CLASSES, NULL));
    trainer self = {
        model, tg_sgd(model, TG_OPTIMIZER(.learning_rate = TG_SET(0.05), .momentum = TG_SET(0.9), .nesterov = true))};
    tg_schedule *schedule = tg_lr_step(self.sgd, 1, 0.5);
    tg_step *step = tg_step_create(ctx, train_step, &self);
    tg_metrics *curves = tg_metrics_create(ctx);

    double score = 0;
    for (int epoch = 1; epoch <= args.epochs && tg_error_status(ctx) == TG_OK; epoch++) {
        tg_progress *bar = tg_progress_begin(ctx, tg_dataset_sample_count(seen), stdout, "epoch %d", epoch);
        for (tg_batch batch; tg_loader_next(train, &batch);) {
            tg_scope scope = tg_scope_begin(ctx);
            tg_tensor loss = tg_step_run(step, (tg_tensor[]){tg_batch_inputs(batch), tg_batch_targets(batch)}, 2);
            tg_progress_update(bar, batch.size, tg_item(loss));
            tg_scope_end(scope);
        }
        tg_schedule_step(schedule);
        tg_metrics_log(curves, "loss/train", epoch, tg_progress_end(bar));
        score = accuracy(model, validation);
        tg_metrics_log(curves, "accuracy/validation", epoch, score);
    }
    if (tg_metrics_save_svg(curves, args.out, TG_PLOT(.step_name = "epoch")) == TG_OK)
        printf("saved the curves in %s\nvalidation accuracy %.1f%%\n", args.out, 100 * score);

    tg_metrics_destroy(curves);
    tg_step_destroy(step);
    tg_schedule_destroy(schedule);
    tg_optimizer_destroy(self.sgd);
    tg_layer_destroy(model);
    tg_loader_destroy(validation);
    tg_loader_destroy(train);
    tg_dataset_destroy(unseen);
    tg_dataset_destroy(seen);
    tg_dataset_destroy(waves);
    return finish(ctx);
}
