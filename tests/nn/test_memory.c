/* Memory: none is taken in a steady step, and running out at any point loses nothing. */
#include "run.h"

typedef struct budget {
    int64_t left; /* Allocations; negative for no limit. */
    size_t held_bytes;
} budget;

static void *allocate(void *user, size_t bytes) {
    budget *memory = user;
    if (memory->left == 0)
        return NULL;
    memory->left--;
    memory->held_bytes += bytes;
    return aligned_alloc(64, bytes);
}

static void release(void *user, void *block, size_t bytes) {
    ((budget *)user)->held_bytes -= bytes;
    free(block);
}

static tg_status build_another_run(const run *self) {
    tg_key_state keys = tg_context_key_state(self->ctx);
    run another = start_run(self->ctx, 3);
    tg_layer_to(another.parts.model, TG_BF16);
    tg_optimizer_destroy(tg_rmsprop(another.parts.model, TG_OPTIMIZER(.momentum = TG_SET(0.5))));
    end_run(&another);
    tg_context_set_key_state(self->ctx, keys);
    return tg_error_status(self->ctx);
}

static tg_status convert(const run *self) { return tg_layer_to(self->parts.model, TG_F64); }

static tg_status add_group(const run *self) {
    return tg_optimizer_add_layer(self->parts.optimizer, tg_layer_child(self->parts.model, "6"), NULL);
}

static tg_status step(const run *self) { return tg_optimizer_step(self->parts.optimizer); }

static tg_status save(const run *self) { return tg_checkpoint_save(&self->parts, test_path("saved")); }

static tg_status load(const run *self) { return tg_checkpoint_load(&self->parts, test_path("earlier")); }

static void fail_each_allocation(tg_status (*call)(const run *self)) {
    budget memory = {.left = -1};
    tg_context *ctx = test_context(TG_CONTEXT(.device = "cpu", .allocator = {allocate, release, &memory}));
    run self = start_run(ctx, 1);
    train_until(&self, 1, test_path("earlier"));
    train_until(&self, 2, NULL);
    uint64_t before = run_fingerprint(&self), tensors = tg_memory(ctx).tensors;
    for (int64_t allowed = 0;; allowed++) {
        tg_empty_cache(ctx);
        memory.left = allowed;
        tg_status status = call(&self);
        memory.left = -1;
        if (status == TG_OK && allowed > 0)
            break;
        assert_fails(ctx, status, TG_ERROR_MEMORY, "memory");
        assert_int_equal(run_fingerprint(&self), before);
        assert_int_equal(tg_memory(ctx).tensors, tensors);
    }
    end_run(&self);
    tg_context_destroy(ctx);
    assert_int_equal(memory.held_bytes, 0);
}

static void a_call_that_runs_out_of_memory_changes_nothing(void **state) {
    (void)state;
    tg_status (*const calls[])(const run *) = {build_another_run, convert, add_group, step, save, load};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        fail_each_allocation(calls[i]);
}

static void steady_training_allocates_nothing(void **state) {
    tg_context *ctx = *state;
    run self = start_run(ctx, 1);
    train_until(&self, 12, NULL);
    tg_memory_usage before = tg_memory(ctx);
    train_until(&self, 36, NULL);
    assert_int_equal(tg_memory(ctx).allocations, before.allocations);
    assert_int_equal(tg_memory(ctx).live_bytes, before.live_bytes);
    end_run(&self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_that_runs_out_of_memory_changes_nothing),
        CONTEXT_TEST(steady_training_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
