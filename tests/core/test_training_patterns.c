/* The ways in which real programs use the graph. */
#include "support/support.h"

static tg_tensor random_parameter(tg_context *ctx, tg_dims shape) {
    return tg_parameter(tg_scale(test_randn(ctx, TG_F64, shape), 0.5));
}

static tg_tensor dense(tg_tensor x, tg_tensor weight) {
    return tg_linear(x, weight, TG_NONE, TG_LINEAR(.activation = TG_TANH));
}

static tg_tensor energy(tg_tensor x) { return tg_mean(tg_mul(x, x), TG_NO_DIMS, false); }

static tg_tensor gradient_of(tg_tensor root, tg_tensor input) {
    tg_tensor gradient;
    tg_gradients(root, &input, &gradient, 1, NULL);
    return gradient;
}

static void a_chain_of_a_million_nodes_needs_no_stack(void **state) {
    tg_context *ctx = *state;
    const int length = test_on_cpu() ? 1000000 : 100000;
    tg_tensor x = tg_parameter(tg_scalar(ctx, TG_F64, 0)), y = tg_neg(x);
    for (int i = 1; i < length; i++) {
        tg_tensor next = tg_add(y, x);
        tg_release(y);
        y = next;
    }
    assert_int_equal(tg_memory(ctx).nodes, length + 1);
    assert_int_equal(tg_backward(y), TG_OK);
    assert_values(tg_grad(x), length - 2);
    tg_release(y);
    assert_int_equal(tg_memory(ctx).nodes, 1);
}

static void two_losses_share_a_trunk(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = test_randn(ctx, TG_F64, TG_DIMS(5, 4));
    tg_tensor trunk = random_parameter(ctx, TG_DIMS(3, 4));
    tg_tensor left = random_parameter(ctx, TG_DIMS(2, 3));
    tg_tensor right = random_parameter(ctx, TG_DIMS(2, 3));
    tg_tensor features = dense(x, trunk);
    tg_tensor first = energy(dense(features, left)), second = energy(dense(features, right));
    tg_backward_with(first, TG_BACKWARD(.keep_graph = true));
    assert_false(tg_has_grad(right));
    tg_backward(second);

    features = dense(x, trunk);
    tg_tensor both = tg_add(energy(dense(features, left)), energy(dense(features, right)));
    assert_close(tg_grad(trunk), gradient_of(both, trunk), 1e-14);
}

static tg_tensor judged(tg_tensor samples, tg_tensor critic, double label) {
    tg_tensor logits = tg_linear(samples, critic, TG_NONE, NULL);
    return tg_bce_with_logits(logits, tg_full_like(logits, label), NULL);
}

static void a_gan_step_updates_the_critic_between_two_passes(void **state) {
    tg_context *ctx = *state;
    tg_tensor noise = test_randn(ctx, TG_F64, TG_DIMS(6, 2));
    tg_tensor real = test_randn(ctx, TG_F64, TG_DIMS(6, 3));
    tg_tensor generator = random_parameter(ctx, TG_DIMS(3, 2));
    tg_tensor critic = random_parameter(ctx, TG_DIMS(1, 3));
    tg_tensor fake = dense(noise, generator), too_early = judged(fake, critic, 1);

    tg_backward(tg_add(judged(real, critic, 1), judged(tg_detach(fake), critic, 0)));
    assert_false(tg_has_grad(generator));
    tg_blend(critic, 1, tg_grad(critic), -0.1);

    tg_backward(too_early);
    assert_error(ctx, TG_ERROR_STATE, "linear", "changed in place");
    tg_backward(judged(fake, critic, 1));
    assert_same_bits(tg_grad(generator), gradient_of(judged(dense(noise, generator), critic, 1), generator));
}

static tg_tensor unrolled(tg_tensor hidden, tg_tensor weight) {
    for (int time = 0; time < 4; time++)
        hidden = tg_shift(dense(hidden, weight), 0.25);
    return hidden;
}

static void truncated_backpropagation_forgets_earlier_windows(void **state) {
    tg_context *ctx = *state;
    tg_tensor weight = random_parameter(ctx, TG_DIMS(4, 4));
    tg_tensor hidden = test_randn(ctx, TG_F64, TG_DIMS(2, 4));
    for (int window = 0; window < 20; window++) {
        tg_scope scope = tg_scope_begin(ctx);
        tg_tensor last = unrolled(hidden, weight), restart = tg_copy_to(ctx, hidden);
        tg_zero_grad(weight);
        tg_backward(energy(last));
        assert_same_bits(tg_grad(weight), gradient_of(energy(unrolled(restart, weight)), weight));
        tg_blend(weight, 1, tg_grad(weight), -0.1);
        tg_release(hidden);
        hidden = tg_keep(tg_detach(last));
        tg_scope_end(scope);
        assert_int_equal(tg_memory(ctx).nodes, 1);
    }
}

static void a_history_that_was_not_detached_is_a_named_error(void **state) {
    tg_context *ctx = *state;
    tg_tensor weight = random_parameter(ctx, TG_DIMS(4, 4));
    tg_tensor hidden = unrolled(tg_ones(ctx, TG_F64, TG_DIMS(4)), weight);
    tg_backward(energy(hidden));
    tg_backward(energy(unrolled(hidden, weight)));
    assert_error(ctx, TG_ERROR_STATE, "freed", "detach");
}

typedef enum loop_kind { NO_GRAD, GRAPH_UNUSED, TRAINING } loop_kind;

static void assert_memory_is_flat(tg_context *ctx, loop_kind kind) {
    static const float images[4][2][8][8];
    tg_tensor filters = tg_parameter(test_randn(ctx, TG_F32, TG_DIMS(16, 2, 3, 3)));
    tg_tensor head = tg_parameter(test_randn(ctx, TG_F32, TG_DIMS(10, 16 * 9)));
    tg_memory_usage warm = {0};
    for (int step = 0; step < 50; step++) {
        tg_scope scope = kind == NO_GRAD ? tg_no_grad_begin(ctx) : tg_scope_begin(ctx);
        tg_tensor h = tg_from_host(ctx, TG_F32, TG_DIMS(4, 2, 8, 8), images);
        h = tg_max_pool(tg_conv(h, filters, TG_NONE, TG_CONV(.activation = TG_RELU)), TG_POOL(.kernel = TG_DIMS(2, 2)));
        h = tg_linear(tg_flatten(h, 1), head, TG_NONE, NULL);
        tg_tensor loss = tg_cross_entropy(h, tg_zeros(ctx, TG_I64, TG_DIMS(4)), NULL);
        if (kind == TRAINING) {
            tg_zero_grad(filters);
            tg_backward(loss);
        }
        assert_near(tg_item(loss), log(10), 1e-6);
        tg_scope_end(scope);
        if (step == 2)
            warm = tg_memory(ctx);
    }
    tg_memory_usage last = tg_memory(ctx);
    assert_memory_equal(&last, &warm, sizeof last);
}

static void an_inference_loop_allocates_nothing_once_warm(void **state) { assert_memory_is_flat(*state, NO_GRAD); }

static void a_loop_that_forgets_no_grad_does_not_grow(void **state) { assert_memory_is_flat(*state, GRAPH_UNUSED); }

static void a_training_loop_allocates_nothing_once_warm(void **state) { assert_memory_is_flat(*state, TRAINING); }

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_chain_of_a_million_nodes_needs_no_stack),
        CONTEXT_TEST(two_losses_share_a_trunk),
        CONTEXT_TEST(a_gan_step_updates_the_critic_between_two_passes),
        CONTEXT_TEST(truncated_backpropagation_forgets_earlier_windows),
        CONTEXT_TEST(a_history_that_was_not_detached_is_a_named_error),
        CONTEXT_TEST(an_inference_loop_allocates_nothing_once_warm),
        CONTEXT_TEST(a_loop_that_forgets_no_grad_does_not_grow),
        CONTEXT_TEST(a_training_loop_allocates_nothing_once_warm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
