/* Train and eval modes, frozen parameters, dtypes and mixed precision. */
#include "models.h"

static void eval_mode_changes_no_state(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_cnn(ctx);
    tg_tensor x = test_randn(ctx, TG_F32, CNN_INPUT);
    uint64_t before = weights_of(model);
    tg_layer_eval(model);
    assert_false(tg_layer_is_training(tg_layer_child(model, "5")));
    assert_same_bits(tg_forward(model, x), tg_forward(model, x));
    assert_int_equal(weights_of(model), before);
    tg_layer_train(model);
    tg_forward(model, x);
    assert_int_not_equal(weights_of(model), before);
    tg_layer_destroy(model);
}

static void frozen_parameters_rest_until_unfrozen(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_mlp(ctx, 2), *body = tg_layer_child(model, "0"), *head = tg_layer_child(model, "2");
    tg_optimizer *adamw = tg_adamw(model, NULL);
    tg_tensor x = test_randn(ctx, TG_F32, TG_DIMS(5, 3));
    descend(model, adamw, x);
    assert_int_equal(tg_layer_freeze(body), TG_OK);
    assert_false(tg_has_grad(tg_layer_tensor(body, "weight")));
    uint64_t body_before = weights_of(body), head_before = weights_of(head);
    descend(model, adamw, x);
    assert_int_equal(weights_of(body), body_before);
    assert_int_not_equal(weights_of(head), head_before);

    assert_int_equal(tg_layer_unfreeze(model), TG_OK);
    descend(model, adamw, x);
    assert_int_not_equal(weights_of(body), body_before);
    tg_layer_zero_grad(model);
    assert_false(tg_has_grad(tg_layer_tensor(head, "bias")));
    tg_optimizer_destroy(adamw);
    tg_layer_destroy(model);
}

static void conversion_keeps_statistics_wide_and_frozen_parameters_frozen(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_cnn(ctx);
    tg_layer_freeze(tg_layer_child(model, "0"));
    const tg_dtype dtypes[] = {TG_F64, TG_BF16, TG_F16, TG_F32};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        assert_int_equal(tg_layer_to(model, dtypes[i]), TG_OK);
        assert_int_equal(tg_dtype_of(tg_layer_tensor(model, "1.weight")), dtypes[i]);
        assert_int_equal(tg_dtype_of(tg_layer_tensor(model, "1.running_var")), dtypes[i] == TG_F64 ? TG_F64 : TG_F32);
        assert_int_equal(tg_dtype_of(tg_layer_tensor(model, "1.num_batches_tracked")), TG_I64);
        assert_false(tg_requires_grad(tg_layer_tensor(model, "0.weight")));
        assert_true(tg_requires_grad(tg_layer_tensor(model, "6.weight")));
        assert_int_equal(tg_dtype_of(tg_forward(model, tg_ones(ctx, dtypes[i], CNN_INPUT))), dtypes[i]);
    }
    assert_fails(ctx, tg_layer_to(model, TG_I64), TG_ERROR_ARGUMENT, "i64", "floating-point");
    assert_fails(ctx, tg_layer_autocast(model, TG_F64), TG_ERROR_ARGUMENT, "f64", "f16, bf16 or f32");
    tg_layer_destroy(model);
}

static void autocast_computes_in_16_bits_and_shows_f32(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = TG_SEQUENTIAL(ctx, tg_nn_linear(ctx, 3, 4, NULL), tg_nn_sigmoid(ctx));
    tg_tensor x = test_randn(ctx, TG_F32, TG_DIMS(5, 3)), exact = tg_forward(model, x);
    tg_tensor w = tg_layer_tensor(model, "0.weight"), b = tg_layer_tensor(model, "0.bias");
    for (tg_dtype dtype = TG_F16; dtype <= TG_BF16; dtype++) {
        tg_layer_autocast(tg_layer_child(model, "0"), dtype);
        tg_tensor y = tg_forward(model, x);
        tg_tensor narrow = tg_linear(tg_cast(x, dtype), tg_cast(w, dtype), tg_cast(b, dtype), NULL);
        assert_same_bits(y, tg_sigmoid(tg_cast(narrow, TG_F32)));
        tg_backward(tg_sum(y, TG_NO_DIMS, false));
        assert_int_equal(tg_dtype_of(tg_grad(w)), TG_F32);
    }
    tg_layer_autocast(tg_layer_child(model, "0"), TG_F32);
    assert_same_bits(tg_forward(model, x), exact);
    tg_layer_destroy(model);
}

static void a_cnn_learns_in_each_kind_of_mixed_precision(void **state) {
    tg_context *ctx = *state;
    const struct {
        tg_dtype stored, computed;
        double loss_scale;
    } kinds[] = {{TG_F32, TG_BF16, 0}, {TG_F32, TG_F16, 0x1p24}, {TG_BF16, TG_F32, 0}, {TG_F16, TG_F32, 0}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        tg_layer *model = small_cnn(ctx);
        tg_layer_to(model, kinds[i].stored);
        tg_layer_autocast(model, kinds[i].computed);
        tg_optimizer *adam =
            tg_adam(model, TG_OPTIMIZER(.learning_rate = TG_SET(0.02), .loss_scale = kinds[i].loss_scale));
        tg_tensor x = test_randn(ctx, kinds[i].stored, CNN_INPUT);
        double first = descend(model, adam, x), last = first;
        for (int step = 0; step < 100; step++)
            last = descend(model, adam, x);
        assert_ok(ctx);
        assert_true(last < first / 20);
        assert_true(tg_optimizer_loss_scale(adam) < 0x1p24); /* That scale overflows f16, and must have come down. */
        tg_optimizer_destroy(adam);
        tg_layer_destroy(model);
    }
}

static void master_weights_collect_steps_too_small_for_16_bits(void **state) {
    tg_context *ctx = *state;
    tg_tensor w = VECTOR(ctx, TG_BF16, 1), gradient = VECTOR(ctx, TG_BF16, -1);
    tg_layer *model = holder_of(w);
    tg_optimizer *sgd = tg_sgd(model, TG_OPTIMIZER(.learning_rate = TG_SET(0x1p-10)));
    step_with(sgd, w, gradient);
    assert_values(w, 1);
    for (int step = 1; step < 16; step++)
        step_with(sgd, w, gradient);
    assert_values(w, 1 + 0x1p-6);

    tg_fill(w, 3); /* As loading weights does. */
    step_with(sgd, w, gradient);
    assert_values(w, 3);
    tg_optimizer_destroy(sgd);
    tg_layer_destroy(model);
}

static void autocast_can_be_switched_off_for_a_part_and_for_the_whole(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_mlp(ctx, 2), *head = tg_layer_child(model, "2");
    tg_tensor x = test_randn(ctx, TG_F32, TG_DIMS(5, 3)), exact = tg_forward(model, x);
    tg_layer_autocast(model, TG_BF16);
    tg_layer_autocast(head, TG_F32);
    tg_tensor hidden = tg_forward_with(tg_layer_child(model, "0"), x, TG_FORWARD(.activation = TG_TANH));
    assert_same_bits(hidden, tg_cast(tg_cast(hidden, TG_BF16), TG_F32));
    assert_same_bits(tg_forward(model, x),
                     tg_linear(hidden, tg_layer_tensor(head, "weight"), tg_layer_tensor(head, "bias"), NULL));
    tg_layer_autocast(head, TG_F16);
    tg_layer_autocast(model, TG_F32);
    assert_same_bits(tg_forward(model, x), exact);
    tg_layer_to(model, TG_BF16);
    tg_layer_autocast(model, TG_F16);
    tg_layer_autocast(head, TG_F32);
    assert_close(tg_forward(model, x), exact, 0.05);
    tg_layer_destroy(model);
}

static void keep_in_f32(void *user, tg_layer *layer) {
    (void)user;
    tg_layer_autocast(layer, TG_F32);
}

static void an_f32_part_may_meet_the_rest_in_any_container(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = TG_SEQUENTIAL(
        ctx, tg_nn_transformer_encoder_layer(ctx, 4, 2, TG_NN_TRANSFORMER(.feedforward = 8, .dropout = TG_SET(0))),
        tg_nn_residual(ctx, (tg_layer *[]){tg_nn_layer_norm(ctx, TG_DIMS(4), NULL), tg_nn_tanh(ctx)}, 2, NULL),
        tg_nn_gate(ctx, (tg_layer *[]){tg_nn_tanh(ctx)}, 1),
        tg_nn_skip_concat(ctx, (tg_layer *[]){tg_nn_tanh(ctx)}, 1, 1),
        tg_nn_concat(ctx, (tg_layer *[]){tg_nn_relu(ctx), tg_nn_tanh(ctx)}, 2, 1));
    tg_tensor x = test_randn(ctx, TG_F32, TG_DIMS(3, 4)), exact = tg_forward(model, x);
    tg_layer_autocast(model, TG_F16);
    tg_layer_visit(model, "LayerNorm", keep_in_f32, NULL);
    tg_layer_visit(model, "Tanh", keep_in_f32, NULL);
    assert_close(tg_forward(model, x), exact, 0.02);
    tg_layer_destroy(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(eval_mode_changes_no_state),
        CONTEXT_TEST(frozen_parameters_rest_until_unfrozen),
        CONTEXT_TEST(conversion_keeps_statistics_wide_and_frozen_parameters_frozen),
        CONTEXT_TEST(autocast_computes_in_16_bits_and_shows_f32),
        CONTEXT_TEST(a_cnn_learns_in_each_kind_of_mixed_precision),
        CONTEXT_TEST(master_weights_collect_steps_too_small_for_16_bits),
        CONTEXT_TEST(autocast_can_be_switched_off_for_a_part_and_for_the_whole),
        CONTEXT_TEST(an_f32_part_may_meet_the_rest_in_any_container),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
