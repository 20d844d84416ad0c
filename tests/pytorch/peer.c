/*
 * pytorch_peer MODEL OPTIMIZER SCHEDULE GRADIENTS FOLDER
 *
 * Loads FOLDER/start if there is one, and takes a step on each of the "inputs" and "targets" in FOLDER/data. Then it
 * writes the weights to FOLDER/weights, and each step's loss and rate and the "prediction" for the data's "probe" to
 * FOLDER/results. All are safetensors files. GRADIENTS is plain, accumulate, clip_norm or clip_value.
 */
#include "peer.h"
#include "example.h"

#include <string.h>
#include <unistd.h>

enum { MOST_STEPS = 64 };

static tg_tensor row(tg_tensor all, int64_t index) { return tg_squeeze(tg_slice(all, 0, index, index + 1, 1), 0); }

static double learn(tg_layer *model, tg_optimizer *optimizer, const char *gradients, tg_tensor x, tg_tensor target) {
    int parts = strcmp(gradients, "accumulate") == 0 ? 2 : 1;
    int64_t size = tg_size(x, 0) / parts;
    double total = 0;
    tg_optimizer_zero_grad(optimizer);
    for (int64_t first = 0; first < parts * size; first += size) {
        tg_tensor y = tg_forward(model, tg_slice(x, 0, first, first + size, 1));
        tg_tensor loss = tg_mse_loss(y, tg_slice(target, 0, first, first + size, 1), NULL);
        tg_backward(tg_optimizer_scale_loss(optimizer, loss));
        total += tg_item(loss);
    }
    if (strcmp(gradients, "clip_norm") == 0)
        tg_clip_grad_norm(optimizer, 0.4);
    if (strcmp(gradients, "clip_value") == 0)
        tg_clip_grad_value(optimizer, 0.05);
    tg_optimizer_step(optimizer);
    return total;
}

int main(int argc, char **argv) {
    if (argc != 6 || chdir(argv[5]) != 0) {
        fputs("usage: pytorch_peer MODEL OPTIMIZER SCHEDULE GRADIENTS FOLDER\n", stderr);
        return 2;
    }
    tg_context *ctx = tg_context_create(NULL);
    tg_safetensors *data = tg_safetensors_open(ctx, "data");
    tg_tensor inputs = tg_safetensors_read(data, "inputs"), targets = tg_safetensors_read(data, "targets");
    int64_t steps = tg_size(inputs, 0);
    if (steps > MOST_STEPS)
        tg_fail(ctx, TG_ERROR_ARGUMENT, "the data has more than %d steps", MOST_STEPS);

    tg_layer *model = peer_model(ctx, argv[1]);
    tg_layer_to(model, tg_dtype_of(targets));
    if (access("start", F_OK) == 0)
        tg_weights_load(model, "start", NULL);
    tg_optimizer *optimizer = peer_optimizer(model, argv[2]);
    tg_schedule *schedule = peer_schedule(optimizer, argv[3], steps);
    double losses[MOST_STEPS] = {0}, rates[MOST_STEPS] = {0};
    for (int64_t i = 0; i < steps && tg_error_status(ctx) == TG_OK; i++) {
        tg_scope step = tg_scope_begin(ctx);
        rates[i] = tg_optimizer_setting(optimizer, 0, TG_SETTING_LEARNING_RATE);
        losses[i] = learn(model, optimizer, argv[4], row(inputs, i), row(targets, i));
        if (schedule)
            tg_schedule_step(schedule);
        tg_scope_end(step);
    }

    tg_layer_eval(model);
    tg_named_tensor results[] = {{"losses", tg_from_host(ctx, TG_F64, TG_DIMS(steps), losses)},
                                 {"rates", tg_from_host(ctx, TG_F64, TG_DIMS(steps), rates)},
                                 {"prediction", tg_forward(model, tg_safetensors_read(data, "probe"))}};
    tg_safetensors_save(ctx, results, 3, "results", NULL);
    tg_weights_save(model, "weights");

    tg_schedule_destroy(schedule);
    tg_optimizer_destroy(optimizer);
    tg_layer_destroy(model);
    tg_safetensors_close(data);
    return finish(ctx);
}
