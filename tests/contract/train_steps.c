/*
 * Usage: train_steps default|strict THREADS FILE NETWORK SIZE...
 *
 * Trains a benchmark network for 20 steps on random batches of the shape SIZE..., and saves its weights, its running
 * statistics and each step's loss. tests/pytorch/same_bits.py compares such files.
 */
#include "example.h"
#include "workloads.h"
#include <stdlib.h>
#include <string.h>

enum { MODE = 1, THREADS, RESULT_FILE, NETWORK, FIRST_SIZE };
enum { STEPS = 20, CLASSES = 10 };

/* The networks take turns with the update rules. */
static tg_optimizer *optimizer_for(const tg_layer *model, const workload *network) {
    switch ((network - workloads) % 4) {
    case 0:
        return tg_sgd(model, TG_OPTIMIZER(.learning_rate = TG_SET(0.01), .momentum = TG_SET(0.9), .nesterov = true));
    case 1: return tg_rmsprop(model, TG_OPTIMIZER(.learning_rate = TG_SET(0.001)));
    case 2: return tg_adam(model, NULL);
    default: return tg_adamw(model, NULL);
    }
}

static double train_step(const workload *network, tg_layer *model, tg_optimizer *optimizer, tg_dims shape) {
    tg_context *ctx = tg_layer_context(model);
    tg_scope scope = tg_scope_begin(ctx);
    tg_tensor x = tg_randn(ctx, TG_F32, shape, tg_next_key(ctx));
    tg_tensor target = network->loss == tg_mse_loss
                           ? tg_sigmoid(x)
                           : tg_uniform(ctx, TG_I64, TG_DIMS(shape.at[0]), 0, CLASSES, tg_next_key(ctx));
    tg_tensor loss = network->loss(tg_forward(model, tg_dropout(x, 0.1, tg_next_key(ctx), TG_NONE)), target, NULL);
    tg_optimizer_zero_grad(optimizer);
    tg_backward(loss);
    tg_clip_grad_norm(optimizer, 1);
    tg_optimizer_step(optimizer);
    double value = tg_item(loss);
    tg_scope_end(scope);
    return value;
}

int main(int argc, char **argv) {
    const workload *network = workloads;
    while (argc > NETWORK && network->name && strcmp(network->name, argv[NETWORK]) != 0)
        network++;
    if (argc <= FIRST_SIZE || argc > FIRST_SIZE + TG_MAX_RANK || !network->name) {
        fputs("usage: train_steps default|strict THREADS FILE NETWORK SIZE...\n", stderr);
        return 2;
    }
    tg_dims shape = TG_NO_DIMS;
    for (int i = FIRST_SIZE; i < argc; i++)
        shape.at[shape.count++] = strtol(argv[i], NULL, 10);
    tg_context *ctx = tg_context_create(
        TG_CONTEXT(.strict = strcmp(argv[MODE], "strict") == 0, .threads = (int)strtol(argv[THREADS], NULL, 10)));
    tg_layer *model = network->build(ctx);
    tg_optimizer *optimizer = optimizer_for(model, network);
    double losses[STEPS] = {0};
    for (int step = 0; step < STEPS && tg_error_status(ctx) == TG_OK; step++)
        losses[step] = train_step(network, model, optimizer, shape);
    tg_layer_add_buffer(model, "losses", tg_from_host(ctx, TG_F64, TG_DIMS(STEPS), losses));
    tg_weights_save(model, argv[RESULT_FILE]);
    tg_optimizer_destroy(optimizer);
    tg_layer_destroy(model);
    return finish(ctx);
}
