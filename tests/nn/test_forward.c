/* Running layers: fusion, early release, users' own layers and errors. */
#include "models.h"

static void a_sequence_fuses_its_activations(void **state) {
    tg_context *ctx = *state;
    tg_layer *(*const activations[])(tg_context *) = {tg_nn_relu, tg_nn_sigmoid, tg_nn_tanh, tg_nn_silu, tg_nn_gelu};
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        tg_layer *model =
            TG_SEQUENTIAL(ctx, tg_nn_conv(ctx, 2, 3, TG_DIMS(2), NULL), activations[i](ctx),
                          TG_SEQUENTIAL(ctx, tg_nn_batch_norm(ctx, 3, NULL)), activations[i](ctx),
                          tg_nn_conv_transpose(ctx, 3, 2, TG_DIMS(2), NULL), activations[i](ctx), tg_nn_softplus(ctx),
                          activations[i](ctx), tg_nn_linear(ctx, 5, 2, NULL), activations[i](ctx));
        tg_tensor x = tg_parameter(test_randn(ctx, TG_F32, TG_DIMS(3, 2, 5))), fused = tg_forward(model, x), apart = x;
        for (size_t at = 0; at < tg_layer_child_count(model); at++)
            apart = tg_forward(tg_layer_child_at(model, at), apart);
        assert_close(fused, apart, 1e-6);
        tg_tensor gradients[2];
        tg_gradients(tg_sum(fused, TG_NO_DIMS, false), &x, &gradients[0], 1, NULL);
        tg_gradients(tg_sum(apart, TG_NO_DIMS, false), &x, &gradients[1], 1, NULL);
        assert_close(gradients[0], gradients[1], 1e-5);
        if (i == 0)
            assert_string_equal(recorded_ops(model, x), "conv batch_norm conv_transpose softplus relu linear ");
        tg_layer_destroy(model);
    }
}

static tg_tensor block_forward(tg_layer *self, tg_tensor x) {
    tg_tensor h = tg_mul(x, tg_layer_tensor(self, "gain"));
    return tg_forward_with(tg_layer_child(self, "bn"), h, TG_FORWARD(.residual = x, .activation = TG_RELU));
}

static tg_tensor apply_layer(void *layer, const tg_tensor *inputs) { return tg_forward(layer, inputs[0]); }

static void a_residual_block_is_fused_and_differentiable(void **state) {
    tg_context *ctx = *state;
    tg_layer *block = tg_layer_create(ctx, TG_LAYER_DEFINITION(.type = "Block", .forward = block_forward));
    tg_layer_add_parameter(block, "gain", VECTOR(ctx, TG_F32, 1, -2, 3));
    tg_layer_add(block, "bn", tg_nn_batch_norm(ctx, 2, NULL));
    tg_layer_to(block, TG_F64);
    tg_tensor x = tg_parameter(test_randn(ctx, TG_F64, TG_DIMS(4, 2, 3)));
    assert_string_equal(recorded_ops(block, x), "mul batch_norm ");
    assert_int_equal(tg_gradcheck(apply_layer, block, TENSORS(x, tg_layer_tensor(block, "gain")), NULL), TG_OK);
    tg_layer_destroy(block);
}

static void any_layer_takes_a_residual_before_the_activation(void **state) {
    tg_context *ctx = *state;
    tg_layer *layers = TG_SEQUENTIAL(ctx, tg_nn_linear(ctx, 3, 3, NULL), tg_nn_batch_norm(ctx, 3, NULL),
                                     small_mlp(ctx, 3), tg_nn_sequential(ctx, NULL, 0),
                                     TG_SEQUENTIAL(ctx, tg_nn_linear(ctx, 3, 3, NULL), tg_nn_sigmoid(ctx)));
    tg_tensor x = test_randn(ctx, TG_F32, TG_DIMS(4, 3));
    tg_tensor residuals[] = {tg_neg(x), VECTOR(ctx, TG_F32, 1, -1, 0.5)};
    for (size_t i = 0; i < 2 * tg_layer_child_count(layers); i++) {
        tg_layer *layer = tg_layer_child_at(layers, i / 2);
        assert_close(tg_forward_with(layer, x, TG_FORWARD(.residual = residuals[i % 2], .activation = TG_TANH)),
                     tg_tanh(tg_add(tg_forward(layer, x), residuals[i % 2])), 1e-6);
    }
    tg_layer_destroy(layers);
}

static void inference_holds_two_intermediates_at_most(void **state) {
    tg_context *ctx = *state;
    enum { BYTES = 1 << 18 };
    tg_layer *model = tg_nn_sequential(ctx, NULL, 0);
    for (int i = 0; i < 12; i++)
        tg_layer_add(model, NULL, i % 2 ? tg_nn_leaky_relu(ctx, 0.5) : TG_SEQUENTIAL(ctx, tg_nn_softplus(ctx)));
    tg_tensor x = tg_ones(ctx, TG_F32, TG_DIMS(BYTES / 4));
    tg_reset_peak_memory(ctx);
    tg_memory_usage before = tg_memory(ctx);
    tg_forward(model, x);
    assert_in_range(tg_memory(ctx).peak_bytes - before.live_bytes, 2 * BYTES, 3 * BYTES - 1);
    assert_int_equal(tg_memory(ctx).tensors, before.tensors + 1);
    tg_layer_destroy(model);
}

static tg_tensor return_own_tensor(tg_layer *self, tg_tensor x) {
    (void)x;
    return tg_layer_tensor(self, "kept");
}

static void a_sequence_releases_no_handle_of_others(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = VECTOR(ctx, TG_F32, 7);
    for (int trained = 0; trained < 2; trained++) {
        tg_layer *constant = tg_layer_create(ctx, TG_LAYER_DEFINITION(.forward = return_own_tensor));
        tg_tensor kept =
            (trained ? tg_layer_add_parameter : tg_layer_add_buffer)(constant, "kept", VECTOR(ctx, TG_F32, -4));
        tg_layer *model = TG_SEQUENTIAL(ctx, tg_nn_identity(ctx), constant, tg_nn_leaky_relu(ctx, 0.5));
        assert_values(tg_forward(model, x), -2);
        assert_true(tg_is_valid(kept) && tg_is_valid(x));
        tg_layer_destroy(model);
    }
}

static tg_tensor return_nothing(tg_layer *self, tg_tensor x) {
    (void)self, (void)x;
    return TG_NONE;
}

static void an_error_names_the_layer(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = TG_SEQUENTIAL(ctx, small_mlp(ctx, 2), small_mlp(ctx, 1));
    tg_tensor x = VECTOR(ctx, TG_F32, 1, 2, 3);
    assert_refused(tg_forward(model, x), "linear", "(in layer \"1.0\", Linear)");
    assert_false(tg_is_valid(tg_forward(NULL, x)));
    assert_error(ctx, TG_ERROR_HANDLE, "layer is NULL");
    assert_refused(tg_forward_with(model, x, TG_FORWARD(.activation = (tg_activation)9)), "9 is no activation");
    assert_refused(tg_forward_with(model, x, &(tg_forward_options){0}), "size");
    tg_forward(model, TG_NONE);
    assert_error(ctx, TG_ERROR_HANDLE, "input of Sequential");

    tg_layer_add(model, "1", tg_layer_create(ctx, TG_LAYER_DEFINITION(.type = "Void", .forward = return_nothing)));
    tg_forward(model, x);
    assert_error(ctx, TG_ERROR_HANDLE, "Void returned no live tensor");
    tg_layer_add(model, "1", tg_layer_create(ctx, NULL));
    tg_forward(model, x);
    assert_error(ctx, TG_ERROR_STATE, "without a forward function", "\"1\"");

    tg_layer_destroy(tg_layer_child(model, "1"));
    assert_shape(tg_forward(model, x), TG_DIMS(2));
    tg_layer_destroy(model);
}

static tg_tensor doubled_without_gradients(tg_layer *self, tg_tensor x) {
    tg_set_grad_enabled(tg_layer_context(self), false);
    return tg_scale(x, 2);
}

static void a_forward_switches_gradients_off_only_for_itself(void **state) {
    tg_layer *frozen = tg_layer_create(*state, TG_LAYER_DEFINITION(.forward = doubled_without_gradients));
    tg_layer *block = tg_nn_residual(*state, &frozen, 1, NULL);
    tg_tensor x = tg_parameter(VECTOR(*state, TG_F32, 3));
    tg_backward(tg_mul(tg_forward(block, x), x));
    assert_values(tg_grad(x), 9 + 3);
    tg_layer_destroy(block);
}

static tg_tensor negated_in_an_open_scope(tg_layer *self, tg_tensor x) {
    tg_no_grad_begin(tg_layer_context(self));
    return tg_neg(x);
}

static void a_forward_that_leaves_a_scope_open_is_named(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = TG_SEQUENTIAL(
        ctx, tg_layer_create(ctx, TG_LAYER_DEFINITION(.type = "Open", .forward = negated_in_an_open_scope)));
    assert_false(tg_is_valid(tg_forward(model, VECTOR(ctx, TG_F32, 3))));
    assert_error(ctx, TG_ERROR_STATE, "Open left a scope open", "(in layer \"0\"");
    assert_true(tg_grad_enabled(ctx));
    tg_layer_destroy(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_sequence_fuses_its_activations),
        CONTEXT_TEST(a_residual_block_is_fused_and_differentiable),
        CONTEXT_TEST(any_layer_takes_a_residual_before_the_activation),
        CONTEXT_TEST(inference_holds_two_intermediates_at_most),
        CONTEXT_TEST(a_sequence_releases_no_handle_of_others),
        CONTEXT_TEST(an_error_names_the_layer),
        CONTEXT_TEST(a_forward_switches_gradients_off_only_for_itself),
        CONTEXT_TEST(a_forward_that_leaves_a_scope_open_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
