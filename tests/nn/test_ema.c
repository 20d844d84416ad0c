/* The average of the weights. tests/pytorch compares it with PyTorch itself. */
#include "core/counting_allocator.h"
#include "models.h"

static void take_in(tg_ema *ema, tg_tensor weight, double value) {
    tg_fill(weight, value);
    assert_int_equal(tg_ema_update(ema), TG_OK);
}

static void the_average_is_applied_and_taken_back(void **state) {
    const tg_dtype dtypes[] = {TG_F64, TG_F32, TG_F16, TG_BF16};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        tg_tensor w = VECTOR(*state, dtypes[i], 100);
        tg_layer *model = holder_of(w);
        tg_ema *ema = tg_ema_create(model, TG_EMA(.decay = TG_SET(0.75)));
        take_in(ema, w, 8);
        take_in(ema, w, 4);
        assert_int_equal(tg_ema_apply(ema), TG_OK);
        assert_values(w, 7);
        assert_int_equal(tg_ema_restore(ema), TG_OK);
        assert_values(w, 4);
        tg_ema_destroy(ema);
        tg_layer_destroy(model);
    }
}

static void small_changes_of_a_16_bit_weight_add_up(void **state) {
    tg_tensor w = VECTOR(*state, TG_BF16, 1);
    tg_layer *model = holder_of(w);
    tg_ema *ema = tg_ema_create(model, NULL);
    for (int i = 0; i <= 693; i++)
        take_in(ema, w, i ? 2 : 1);
    tg_ema_apply(ema);
    assert_values(w, 1.5);
    tg_ema_destroy(ema);
    tg_layer_destroy(model);
}

static tg_tensor update_average(void *ema, const tg_tensor *inputs) {
    (void)inputs;
    tg_ema_update(ema);
    return TG_NONE;
}

static void a_captured_update_counts_on(void **state) {
    tg_tensor w = VECTOR(*state, TG_F64, 0);
    tg_layer *model = holder_of(w);
    tg_ema *ema = tg_ema_create(model, TG_EMA(.uniform = true));
    tg_step *step = tg_step_create(*state, update_average, ema);
    for (int i = 1; i <= 7; i++) {
        tg_fill(w, i);
        tg_step_run(step, NULL, 0);
    }
    tg_ema_apply(ema);
    assert_values_near(w, 1e-15, 4);
    tg_step_run(step, NULL, 0);
    assert_error(*state, TG_ERROR_STATE, "ema_update", "tg_ema_restore");
    tg_step_destroy(step);
    tg_ema_destroy(ema);
    tg_layer_destroy(model);
}

static void a_checkpoint_holds_it(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_cnn(ctx);
    tg_optimizer *sgd = tg_sgd(model, TG_OPTIMIZER(.learning_rate = TG_SET(0.1)));
    tg_ema *ema = tg_ema_create(model, TG_EMA(.warm_up = true)), *same = tg_ema_create(model, TG_EMA(.warm_up = true));
    tg_ema *other = tg_ema_create(model, NULL);
    tg_tensor x = test_randn(ctx, TG_F32, CNN_INPUT);
    for (int i = 0; i < 3; i++) {
        descend(model, sgd, x);
        tg_ema_update(ema);
    }
    const char *path = test_path("ema");
    assert_int_equal(tg_checkpoint_save(TG_CHECKPOINT(.model = model, .ema = ema), path), TG_OK);
    assert_int_equal(tg_checkpoint_load(TG_CHECKPOINT(.model = model, .ema = same), path), TG_OK);
    assert_int_equal(fingerprint(tg_ema_state_dict(same)), fingerprint(tg_ema_state_dict(ema)));
    assert_fails(ctx, tg_checkpoint_load(TG_CHECKPOINT(.model = model, .ema = other), path), TG_ERROR_FORMAT, "warm_up",
                 "TG_PART_EMA");
    assert_int_equal(
        tg_checkpoint_load(TG_CHECKPOINT(.model = model, .ema = other, .allow_changes = TG_PART_EMA), path), TG_OK);
    tg_ema_apply(ema);
    assert_fails(ctx, tg_checkpoint_save(TG_CHECKPOINT(.model = model, .ema = ema), path), TG_ERROR_STATE,
                 "tg_ema_restore");
    tg_ema_destroy(ema);
    tg_ema_destroy(same);
    tg_ema_destroy(other);
    tg_optimizer_destroy(sgd);
    tg_layer_destroy(model);
}

static void misuse_is_named(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_mlp(ctx, 1);
    assert_not_created(ctx, tg_ema_create(model, TG_EMA(.decay = TG_SET(1))), "decay is 1");
    assert_not_created(ctx, tg_ema_create(model, TG_EMA(.uniform = true, .warm_up = true)), "uniform");
    assert_int_equal(tg_ema_update(NULL), TG_ERROR_HANDLE);
    tg_ema *ema = tg_ema_create(model, NULL);
    assert_fails(ctx, tg_ema_apply(ema), TG_ERROR_STATE, "no update");
    assert_fails(ctx, tg_ema_restore(ema), TG_ERROR_STATE, "its own weights");
    tg_layer_to(model, TG_F64);
    assert_fails(ctx, tg_ema_update(ema), TG_ERROR_HANDLE, "0.weight", "stale");
    tg_layer_destroy(model);
    tg_ema_destroy(ema);
}

static void running_out_of_memory_changes_nothing(void **state) {
    (void)state;
    tg_status status = TG_ERROR_MEMORY;
    for (size_t allowed = 1; status != TG_OK; allowed++) {
        ledger accounts = {0};
        tg_context *ctx = tg_context_create(TG_CONTEXT(.allocator = counting_allocator(&accounts)));
        tg_layer *model = small_cnn(ctx);
        tg_layer_to(model, TG_BF16);
        uint64_t weights = weights_of(model);
        accounts.dry_from = accounts.calls + allowed;
        tg_ema *ema = tg_ema_create(model, NULL);
        tg_ema_update(ema);
        tg_ema_apply(ema);
        status = tg_error_status(ctx);
        accounts.dry_from = 0;
        tg_clear_error(ctx);
        assert_int_equal(weights_of(model), weights);
        assert_int_equal(tg_ema_is_applied(ema), status == TG_OK);
        tg_ema_destroy(ema);
        tg_layer_destroy(model);
        tg_context_destroy(ctx);
        assert_int_equal(accounts.live_blocks, 0);
    }
}

static void a_mask_keeps_its_infinities(void **state) {
    tg_tensor w = VECTOR(*state, TG_F32, 0);
    tg_layer *model = holder_of(w);
    tg_tensor mask = tg_layer_add_buffer(model, "mask", VECTOR(*state, TG_F32, 0, -INFINITY));
    tg_ema *ema = tg_ema_create(model, NULL);
    for (int i = 0; i < 3; i++)
        take_in(ema, w, 1);
    tg_ema_apply(ema);
    assert_same_bits(mask, VECTOR(*state, TG_F32, 0, -INFINITY));
    tg_ema_destroy(ema);
    tg_layer_destroy(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(the_average_is_applied_and_taken_back),
        CONTEXT_TEST(small_changes_of_a_16_bit_weight_add_up),
        CONTEXT_TEST(a_captured_update_counts_on),
        CONTEXT_TEST(a_checkpoint_holds_it),
        CONTEXT_TEST(misuse_is_named),
        cmocka_unit_test(running_out_of_memory_changes_nothing),
        CONTEXT_TEST(a_mask_keeps_its_infinities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
