#include "run.h"

static tg_status read_sample(void *user, size_t index, void *input, void *target) {
    (void)user;
    for (size_t i = 0; i < 36; i++)
        ((float *)input)[i] = (float)(tg_derive_key(index, i) % 256) / 256;
    *(int64_t *)target = (int64_t)(index % 3);
    return TG_OK;
}

run start_run(tg_context *ctx, uint64_t seed) {
    tg_context_set_key_state(ctx, (tg_key_state){seed, 0});
    run self = {ctx, *TG_CHECKPOINT(.model = small_cnn(ctx))};
    self.parts.optimizer = tg_adamw(
        self.parts.model, TG_OPTIMIZER(.learning_rate = TG_SET(0.02), .loss_scale = 8, .loss_scale_interval = 9));
    self.parts.schedule = tg_lr_one_cycle(self.parts.optimizer, RUN_STEPS, NULL);
    tg_dataset *samples =
        tg_dataset_callback(ctx, TG_DATASET_DEFINITION(.sample_count = RUN_SAMPLES, .input_shape = TG_DIMS(1, 6, 6),
                                                       .target_type = TG_STORED_I64, .read = read_sample));
    self.parts.loader = tg_loader_create(samples, TG_LOADER(.batch_size = 4, .shuffle = true, .random_flip = true));
    tg_dataset_destroy(samples);
    return self;
}

tg_status train_until(const run *self, int64_t steps, const char *path) {
    const tg_checkpoint *parts = &self->parts;
    while (tg_schedule_position(parts->schedule) < steps && tg_error_status(self->ctx) == TG_OK) {
        tg_batch batch;
        if (!tg_loader_next(parts->loader, &batch))
            continue;
        tg_scope step = tg_scope_begin(self->ctx);
        tg_tensor x = tg_batch_inputs(batch);
        tg_tensor noise = tg_randn(self->ctx, TG_F32, tg_shape(x), tg_next_key(self->ctx));
        tg_tensor logits = tg_forward(parts->model, tg_add(x, tg_scale(noise, 0.1)));
        tg_optimizer_zero_grad(parts->optimizer);
        tg_backward(tg_optimizer_scale_loss(parts->optimizer, tg_cross_entropy(logits, tg_batch_targets(batch), NULL)));
        tg_optimizer_step(parts->optimizer);
        tg_schedule_step(parts->schedule);
        tg_scope_end(step);
        if (path)
            tg_checkpoint_save(parts, path);
    }
    return tg_error_status(self->ctx);
}

uint64_t run_fingerprint(const run *self) {
    tg_position at = tg_loader_position(self->parts.loader);
    tg_key_state keys = tg_context_key_state(self->ctx);
    return weights_of(self->parts.model) ^ fingerprint(tg_optimizer_state_dict(self->parts.optimizer)) ^
           fingerprint(tg_schedule_state_dict(self->parts.schedule)) ^ tg_derive_key(at.epoch, at.sample) ^
           tg_derive_key(~keys.seed, keys.drawn);
}

void end_run(const run *self) {
    tg_loader_destroy(self->parts.loader);
    tg_schedule_destroy(self->parts.schedule);
    tg_optimizer_destroy(self->parts.optimizer);
    tg_layer_destroy(self->parts.model);
}
