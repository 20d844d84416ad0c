/* Hooks before and after a layer's forward. */
#include "models.h"

static tg_tensor total(tg_tensor x) { return tg_sum(x, TG_NO_DIMS, false); }

static void retain(void *user, tg_layer *layer, tg_tensor *tensors, size_t count) {
    (void)layer;
    assert_int_equal(count, 1);
    *(tg_tensor *)user = tg_retain(tensors[0]);
}

static void shift(void *amount, tg_layer *layer, tg_tensor *tensors, size_t count) {
    (void)layer, (void)count;
    tensors[0] = tg_shift(tensors[0], *(double *)amount);
}

static void twice(void *user, tg_layer *layer, tg_tensor *tensors, size_t count) {
    (void)user, (void)layer, (void)count;
    tensors[0] = tg_scale(tensors[0], 2);
}

/* It has each fusion: conv and SiLU, norm and ReLU, a ReLU after its pool, and an activation after a container. */
static tg_layer *fused_cnn(tg_context *ctx) {
    return TG_SEQUENTIAL(ctx, tg_nn_conv(ctx, 1, 4, TG_DIMS(1, 1), NULL), tg_nn_silu(ctx),
                         tg_nn_batch_norm(ctx, 4, NULL), tg_nn_relu(ctx), tg_nn_conv(ctx, 4, 2, TG_DIMS(3, 3), NULL),
                         tg_nn_relu(ctx), tg_nn_max_pool(ctx, TG_POOL(.kernel = TG_DIMS(2, 2))),
                         TG_SEQUENTIAL(ctx, tg_nn_flatten(ctx), tg_nn_linear(ctx, 8, 3, NULL)), tg_nn_tanh(ctx));
}

static void each_hook_sees_its_own_layers_tensor_and_gradient(void **state) {
    tg_context *ctx = *state;
    enum { LAYERS = 9 };
    tg_layer *model = fused_cnn(ctx);
    tg_layer_to(model, TG_F64);
    tg_tensor values[LAYERS + 1] = {tg_parameter(test_randn(ctx, TG_F64, CNN_INPUT))}, gradients[LAYERS + 1];
    for (size_t i = 0; i < LAYERS; i++)
        values[i + 1] = tg_forward(tg_layer_child_at(model, i), values[i]);
    tg_gradients(total(values[LAYERS]), values, gradients, LAYERS + 1, NULL);
    for (size_t i = 0; i < LAYERS; i++) {
        for (tg_hook_point point = TG_BEFORE_FORWARD; point <= TG_AFTER_FORWARD; point++) {
            tg_tensor seen = TG_NONE, gradient;
            tg_layer_add_hook(tg_layer_child_at(model, i), point, retain, &seen);
            tg_tensor y = tg_forward(model, values[0]);
            tg_layer_remove_hook(tg_layer_child_at(model, i), point, retain, &seen);
            tg_gradients(total(y), &seen, &gradient, 1, NULL);
            assert_close(y, values[LAYERS], 1e-12);
            assert_close(seen, values[i + point], 1e-12);
            assert_close(gradient, gradients[i + point], 1e-12);
            tg_release(seen);
        }
    }
    tg_layer_destroy(model);
}

static uint64_t nodes_of_forward(tg_layer *model, tg_tensor x) {
    uint64_t before = tg_memory(x.context).nodes;
    tg_scope scope = tg_scope_begin(x.context);
    tg_forward(model, x);
    uint64_t made = tg_memory(x.context).nodes - before;
    tg_scope_end(scope);
    return made;
}

static void only_a_hooked_layer_loses_its_fusion(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = fused_cnn(ctx), *conv = tg_layer_child(model, "0");
    tg_tensor x = test_randn(ctx, TG_F32, CNN_INPUT), seen;
    uint64_t fused = nodes_of_forward(model, x);
    for (tg_hook_point point = TG_BEFORE_FORWARD; point <= TG_AFTER_FORWARD; point++) {
        tg_layer_add_hook(conv, point, retain, &seen);
        assert_int_equal(nodes_of_forward(model, x), fused + (point == TG_AFTER_FORWARD));
        tg_release(seen);
        tg_layer_remove_hook(conv, point, retain, &seen);
        assert_int_equal(nodes_of_forward(model, x), fused);
    }
    tg_layer_destroy(model);
}

static void hooks_replace_in_turn_and_before_the_epilogue(void **state) {
    tg_context *ctx = *state;
    tg_layer *norm = tg_nn_batch_norm(ctx, 1, TG_NN_NORM(.eps = TG_SET(3)));
    tg_layer_eval(norm); /* It halves. */
    tg_layer_add_hook(norm, TG_AFTER_FORWARD, shift, &(double){-3});
    tg_layer_add_hook(norm, TG_BEFORE_FORWARD, shift, &(double){2});
    tg_layer_add_hook(norm, TG_AFTER_FORWARD, twice, NULL);
    tg_tensor x = tg_parameter(TENSOR(ctx, TG_F32, TG_DIMS(2, 1), 0, 8));
    uint64_t tensors = tg_memory(ctx).tensors;
    tg_tensor y = tg_forward_with(norm, x, TG_FORWARD(.residual = x, .activation = TG_RELU));
    assert_int_equal(tg_memory(ctx).tensors, tensors + 1);
    assert_values(y, 0, 12);
    tg_backward(total(y));
    assert_values(tg_grad(x), 0, 2);
    tg_layer_destroy(norm);
}

static tg_tensor reversed(void *user, tg_tensor gradient) {
    (void)user;
    return tg_neg(gradient);
}

static void reverse_and_keep_gradient(void *user, tg_layer *layer, tg_tensor *tensors, size_t count) {
    tg_add_grad_hook(tg_keep_grad(tensors[0]), reversed, NULL);
    retain(user, layer, tensors, count);
}

static void a_hook_reaches_the_gradient_also_in_a_recomputed_layer(void **state) {
    tg_context *ctx = *state;
    for (int recomputes = 0; recomputes < 2; recomputes++) {
        tg_layer *model = TG_SEQUENTIAL(ctx, tg_nn_relu(ctx), tg_nn_identity(ctx), tg_nn_relu(ctx));
        tg_layer_recompute(model, recomputes);
        tg_tensor x = tg_parameter(VECTOR(ctx, TG_F32, -1, 3)), seen;
        tg_layer_add_hook(tg_layer_child(model, "0"), TG_AFTER_FORWARD, reverse_and_keep_gradient, &seen);
        tg_layer_add_hook(tg_layer_child(model, "1"), TG_BEFORE_FORWARD, twice, NULL);
        tg_backward(total(tg_forward(model, x)));
        assert_values(tg_grad(seen), 0, -2);
        assert_values(tg_grad(x), 0, -2);
        tg_release(seen);
        tg_layer_destroy(model);
    }
}

static void widen(void *user, tg_layer *layer, tg_tensor *tensors, size_t count) {
    (void)user, (void)layer, (void)count;
    assert_int_equal(tg_dtype_of(tensors[0]), TG_BF16);
    tensors[0] = tg_cast(tensors[0], TG_F32);
}

static void under_autocast_a_hook_has_the_layers_dtype(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_mlp(ctx, 2), *last = tg_layer_child(model, "2");
    tg_layer_autocast(model, TG_BF16);
    tg_tensor x = test_randn(ctx, TG_F32, TG_DIMS(4, 3)), want = tg_forward(model, x);
    for (tg_hook_point point = TG_BEFORE_FORWARD; point <= TG_AFTER_FORWARD; point++) {
        tg_layer_add_hook(model, point, widen, NULL);
        tg_layer_add_hook(last, point, widen, NULL);
    }
    assert_same_bits(tg_forward(model, x), want);
    tg_layer_destroy(model);
}

static void first_row(void *user, tg_layer *layer, tg_tensor *tensors, size_t count) {
    (void)user, (void)layer, (void)count;
    tensors[0] = tg_slice(tensors[0], 0, 0, 1, 1);
}

static void a_summary_shows_what_the_hooks_give(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_mlp(ctx, 2);
    tg_layer_add_hook(tg_layer_child(model, "1"), TG_AFTER_FORWARD, first_row, NULL);
    tg_layer_print(model, tg_zeros(ctx, TG_F32, TG_DIMS(5, 3)), test_capture());
    assert_contains(test_captured(), "(5, 4)", "(1, 4)", "(1, 2)");
    tg_layer_destroy(model);
}

static tg_tensor forward_step(void *model, const tg_tensor *inputs) { return tg_forward(model, inputs[0]); }

static void a_step_follows_its_hooks(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = tg_nn_relu(ctx);
    tg_step *step = tg_step_create(ctx, forward_step, model);
    tg_tensor x = VECTOR(ctx, TG_F32, 3);
    for (int run = 0; run < 9; run++) {
        if (run == 3 || run == 6)
            (run == 3 ? tg_layer_add_hook : tg_layer_remove_hook)(model, TG_AFTER_FORWARD, twice, NULL);
        assert_values(tg_step_run(step, &x, 1), run / 3 == 1 ? 6 : 3);
    }
    tg_step_destroy(step);
    tg_layer_destroy(model);
}

/* It removes itself and `twice`, and adds `shift`. */
static void hand_over(void *amount, tg_layer *layer, tg_tensor *tensors, size_t count) {
    (void)count;
    tg_layer_remove_hook(layer, TG_AFTER_FORWARD, hand_over, amount);
    tg_layer_remove_hook(layer, TG_AFTER_FORWARD, twice, NULL);
    tg_layer_add_hook(layer, TG_AFTER_FORWARD, shift, amount);
    tensors[0] = tg_neg(tensors[0]);
}

static void add_mirrored(void *user, tg_layer *layer, tg_tensor *tensors, size_t count) {
    (void)user, (void)count;
    tensors[0] = tg_add(tensors[0], tg_forward(layer, tg_neg(tensors[0])));
}

static void a_hook_may_change_the_hooks_and_call_its_layer(void **state) {
    tg_context *ctx = *state;
    tg_layer *layer = tg_nn_relu(ctx);
    tg_layer_add_hook(layer, TG_AFTER_FORWARD, hand_over, &(double){10});
    tg_layer_add_hook(layer, TG_AFTER_FORWARD, twice, NULL);
    assert_values(tg_forward(layer, VECTOR(ctx, TG_F32, 3)), -3);
    assert_values(tg_forward(layer, VECTOR(ctx, TG_F32, 3)), 13);
    tg_layer_add_hook(layer, TG_BEFORE_FORWARD, add_mirrored, NULL);
    assert_values(tg_forward(layer, VECTOR(ctx, TG_F32, -3)), 20);
    tg_layer_destroy(layer);
}

typedef struct surgery {
    tg_layer *model;
    enum { DESTROY, REPLACE, TAKE } action;
    const char *path; /* NULL for the model. */
} surgery;

static void operate(void *user, tg_layer *layer, tg_tensor *tensors, size_t count) {
    (void)tensors, (void)count;
    const surgery *plan = user;
    if (plan->action == DESTROY)
        tg_layer_destroy(plan->path ? tg_layer_child(plan->model, plan->path) : plan->model);
    else if (plan->action == REPLACE)
        tg_layer_add(plan->model, plan->path, tg_nn_identity(tg_layer_context(layer)));
    else
        tg_layer_destroy(tg_layer_take(plan->model, plan->path));
}

static void a_hook_may_remove_any_layer_but_a_running_one(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = VECTOR(ctx, TG_F32, -1, 5);
    for (int action = DESTROY; action <= TAKE; action++) {
        surgery plan = {TG_SEQUENTIAL(ctx, TG_SEQUENTIAL(ctx, tg_nn_identity(ctx)), tg_nn_relu(ctx),
                                      tg_nn_clamp(ctx, 0, 1), tg_nn_identity(ctx)),
                        action, NULL};
        tg_layer *hooked = tg_layer_child(plan.model, "0.0");
        tg_layer_add_hook(hooked, TG_AFTER_FORWARD, operate, &plan);
        if (action == DESTROY) {
            tg_forward(hooked, x);
            assert_error(ctx, TG_ERROR_STATE, "layer_destroy: this Identity is running");
        }
        for (int fused = 0; fused < 2; fused++) {
            plan.path = fused ? "1" : "0";
            tg_forward(plan.model, x);
            assert_error(ctx, TG_ERROR_STATE, fused ? "ReLU is running" : "Sequential is running", "\"0.0\"");
        }
        plan.path = "2";
        assert_values(tg_forward(plan.model, x), 0, 5);
        tg_layer_destroy(plan.model);
    }
}

static void destroy_context(void *user, tg_layer *layer, tg_tensor *tensors, size_t count) {
    (void)user, (void)tensors, (void)count;
    tg_context_destroy(tg_layer_context(layer));
}

static void a_hook_that_destroys_the_context_ends_the_forward(void **state) {
    (void)state;
    tg_context *ctx = test_context(NULL);
    tg_layer *model = small_mlp(ctx, 2);
    tg_layer_recompute(model, true);
    tg_layer_add_hook(tg_layer_child(model, "0"), TG_AFTER_FORWARD, destroy_context, NULL);
    assert_false(tg_is_valid(tg_forward(model, tg_zeros(ctx, TG_F32, TG_DIMS(1, 3)))));
    tg_layer_destroy(model);
}

static void give(void *tensor, tg_layer *layer, tg_tensor *tensors, size_t count) {
    (void)layer, (void)count;
    tensors[0] = *(tg_tensor *)tensor;
}

static void object(void *user, tg_layer *layer, tg_tensor *tensors, size_t count) {
    (void)user, (void)tensors, (void)count;
    tg_no_grad_begin(tg_layer_context(layer));
    tg_fail(tg_layer_context(layer), TG_ERROR_STATE, "too large");
}

static void a_failure_names_the_hook_and_its_layer(void **state) {
    tg_context *ctx = *state, *other = test_context(NULL);
    tg_layer *model = small_cnn(ctx), *norm = tg_layer_child(model, "1");
    tg_tensor x = test_randn(ctx, TG_F32, CNN_INPUT), wrong[] = {TG_NONE, tg_neg(x), VECTOR(other, TG_F32, 1)};
    tg_release(wrong[1]);
    uint64_t before = weights_of(model), tensors = tg_memory(ctx).tensors;
    tg_layer_add_hook(norm, TG_BEFORE_FORWARD, object, NULL);
    assert_false(tg_is_valid(tg_forward(model, x)));
    tg_layer_remove_hook(norm, TG_BEFORE_FORWARD, object, NULL);
    assert_error(ctx, TG_ERROR_STATE, "too large (in a hook before BatchNorm) (in layer \"1\"");
    assert_int_equal(weights_of(model), before);
    assert_true(tg_grad_enabled(ctx));
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        tg_layer_add_hook(norm, TG_AFTER_FORWARD, give, &wrong[i]);
        tg_forward(model, x);
        assert_error(ctx, TG_ERROR_HANDLE, "output 0", "(in a hook after BatchNorm) (in layer \"1\"");
        tg_layer_remove_hook(norm, TG_AFTER_FORWARD, give, &wrong[i]);
    }
    assert_int_equal(tg_memory(ctx).tensors, tensors);
    assert_int_equal(tg_memory(other).tensors, 1);
    assert_fails(ctx, tg_layer_remove_hook(norm, TG_AFTER_FORWARD, give, wrong), TG_ERROR_ARGUMENT,
                 "no such hook after");
    assert_fails(ctx, tg_layer_add_hook(norm, TG_AFTER_FORWARD, NULL, NULL), TG_ERROR_ARGUMENT, "the hook is NULL");
    assert_fails(ctx, tg_layer_add_hook(norm, (tg_hook_point)2, twice, NULL), TG_ERROR_ARGUMENT, "2 is neither");
    assert_int_equal(tg_layer_add_hook(NULL, TG_AFTER_FORWARD, twice, NULL), TG_ERROR_HANDLE);
    assert_int_equal(tg_layer_remove_hook(NULL, TG_AFTER_FORWARD, twice, NULL), TG_ERROR_HANDLE);
    tg_layer_destroy(model);
    tg_context_destroy(other);
}

static void leave_a_scope_open(void *replaces, tg_layer *layer, tg_tensor *tensors, size_t count) {
    tg_no_grad_begin(tg_layer_context(layer));
    if (replaces)
        twice(NULL, layer, tensors, count);
}

static void a_hook_that_leaves_a_scope_open_is_named_if_a_tensor_is_lost(void **state) {
    tg_tensor x = tg_parameter(VECTOR(*state, TG_F32, 3));
    for (tg_hook_point point = TG_BEFORE_FORWARD; point <= TG_AFTER_FORWARD; point++) {
        tg_layer *relu = tg_nn_relu(*state);
        tg_layer_add_hook(relu, point, leave_a_scope_open, NULL);
        tg_tensor y = tg_forward(relu, x);
        assert_values(y, 3);
        assert_true(tg_requires_grad(y));
        tg_layer_add_hook(relu, point, leave_a_scope_open, &x);
        tg_forward(relu, x);
        assert_error(*state, TG_ERROR_STATE, "scope was left open", "(in a hook");
        tg_layer_destroy(relu);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(each_hook_sees_its_own_layers_tensor_and_gradient),
        CONTEXT_TEST(only_a_hooked_layer_loses_its_fusion),
        CONTEXT_TEST(hooks_replace_in_turn_and_before_the_epilogue),
        CONTEXT_TEST(a_hook_reaches_the_gradient_also_in_a_recomputed_layer),
        CONTEXT_TEST(under_autocast_a_hook_has_the_layers_dtype),
        CONTEXT_TEST(a_summary_shows_what_the_hooks_give),
        CONTEXT_TEST(a_step_follows_its_hooks),
        CONTEXT_TEST(a_hook_may_change_the_hooks_and_call_its_layer),
        CONTEXT_TEST(a_hook_may_remove_any_layer_but_a_running_one),
        cmocka_unit_test(a_hook_that_destroys_the_context_ends_the_forward),
        CONTEXT_TEST(a_failure_names_the_hook_and_its_layer),
        CONTEXT_TEST(a_hook_that_leaves_a_scope_open_is_named_if_a_tensor_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
