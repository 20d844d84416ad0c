/* Captured steps, as every device must run them. */
#include "support/support.h"

static tg_tensor descend(void *weight, const tg_tensor *inputs) {
    tg_tensor w = *(tg_tensor *)weight, loss = tg_mse_loss(w, inputs[0], NULL);
    tg_zero_grad(w);
    tg_backward(loss);
    tg_blend(w, 1, tg_grad(w), -0.25);
    return loss;
}

static void a_step_trains_and_leaves_only_its_result(void **state) {
    tg_context *ctx = *state;
    tg_tensor w = tg_parameter(VECTOR(ctx, TG_F32, 0)), target = VECTOR(ctx, TG_F32, 16);
    tg_step *step = tg_step_create(ctx, descend, &w);
    for (int i = 0; i < 5; i++) {
        tg_tensor loss = tg_step_run(step, &target, 1);
        assert_values(loss, 256 >> 2 * i);
        assert_false(tg_requires_grad(loss));
        tg_release(loss);
    }
    assert_values(w, 15.5);
    tg_step_destroy(step);
    assert_int_equal(tg_memory(ctx).tensors, 2);
}

typedef enum deed { RETURN_NOTHING, RETURN_INPUT, READ, WRITE, MAKE_FROM_HOST, WAIT } deed;

static tg_tensor act(void *which, const tg_tensor *inputs) {
    const float value = 7;
    switch (*(deed *)which) {
    case RETURN_INPUT: return inputs[0];
    case READ: tg_item(inputs[0]); break;
    case WRITE: tg_write(inputs[0], TG_F32, &value, 1); break;
    case MAKE_FROM_HOST: tg_from_host(inputs[0].context, TG_F32, TG_NO_DIMS, &value); break;
    case WAIT: tg_synchronize(inputs[0].context); break;
    default: break;
    }
    return TG_NONE;
}

static tg_tensor run_once(deed which, tg_tensor input) {
    tg_step *step = tg_step_create(input.context, act, &which);
    tg_tensor result = tg_step_run(step, &input, 1);
    tg_step_destroy(step);
    return result;
}

static void a_step_may_return_nothing_or_its_input(void **state) {
    tg_tensor x = VECTOR(*state, TG_F32, 3);
    assert_true(tg_is_none(run_once(RETURN_NOTHING, x)));
    tg_tensor same = run_once(RETURN_INPUT, x);
    assert_values(same, 3);
    tg_release(same);
    assert_values(x, 3);
}

static void the_host_stays_out_of_a_step(void **state) {
    tg_tensor x = VECTOR(*state, TG_F32, 3);
    for (deed which = READ; which <= WAIT; which++) {
        assert_false(tg_is_valid(run_once(which, x)));
        assert_error(*state, TG_ERROR_STATE, "captured step");
        assert_values(x, 3);
    }
}

static void wrong_steps_are_refused(void **state) {
    tg_context *ctx = *state;
    assert_null(tg_step_create(ctx, NULL, NULL));
    assert_error(ctx, TG_ERROR_ARGUMENT, "step_create", "NULL");
    assert_false(tg_is_valid(tg_step_run(NULL, NULL, 0)));
    tg_step_destroy(NULL);
    tg_step *step = tg_step_create(ctx, act, NULL);
    assert_refused(tg_step_run(step, NULL, 1), "step_run", "NULL");
    tg_step_destroy(step);
    run_once(RETURN_NOTHING, tg_poison(ctx));
    assert_error(ctx, TG_ERROR_HANDLE, "step_run", "poisoned");
}

static tg_tensor count_and_return(void *user, const tg_tensor *inputs) {
    (void)inputs;
    tg_increment(*(tg_tensor *)user, 1);
    return *(tg_tensor *)user;
}

static void a_result_does_not_follow_later_runs(void **state) {
    tg_tensor total = VECTOR(*state, TG_I64, 0), results[4];
    tg_step *step = tg_step_create(*state, count_and_return, &total);
    for (size_t i = 0; i < COUNT_OF(results); i++)
        results[i] = tg_step_run(step, NULL, 0);
    assert_values(tg_concat(results, COUNT_OF(results), 0), 1, 2, 3, 4);
    tg_step_destroy(step);
}

static tg_tensor add_one(void *leaves_a_scope, const tg_tensor *inputs) {
    if (leaves_a_scope)
        tg_no_grad_begin(inputs[0].context);
    return tg_add(inputs[0], tg_ones(inputs[0].context, TG_F32, TG_DIMS(1)));
}

static void a_step_ends_the_scopes_that_its_function_leaves_open(void **state) {
    tg_tensor x = VECTOR(*state, TG_F32, 3);
    tg_step *step = tg_step_create_with(*state, add_one, *state, TG_STEP(.planned = true));
    for (int run = 0; run < 4; run++)
        assert_values(tg_step_run(step, &x, 1), 4);
    assert_true(tg_grad_enabled(*state));
    tg_step_destroy(step);
}

/* The scope holds the step's constant, and frees it when it ends. */
static void a_step_that_ran_under_recomputation_writes_to_no_other_tensor(void **state) {
    tg_tensor x = VECTOR(*state, TG_F32, 3), others[8];
    tg_step *step = tg_step_create_with(*state, add_one, NULL, TG_STEP(.planned = true));
    for (int run = 0; run < 4; run++) {
        tg_scope scope = tg_recompute_begin(*state);
        assert_values(tg_step_run(step, &x, 1), 4);
        tg_scope_end(scope);
    }
    for (size_t i = 0; i < COUNT_OF(others); i++)
        others[i] = VECTOR(*state, TG_F32, 7);
    assert_values(tg_step_run(step, &x, 1), 4);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_values(others[i], 7);
    tg_step_destroy(step);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_step_trains_and_leaves_only_its_result),
        CONTEXT_TEST(a_step_may_return_nothing_or_its_input),
        CONTEXT_TEST(the_host_stays_out_of_a_step),
        CONTEXT_TEST(wrong_steps_are_refused),
        CONTEXT_TEST(a_result_does_not_follow_later_runs),
        CONTEXT_TEST(a_step_ends_the_scopes_that_its_function_leaves_open),
        CONTEXT_TEST(a_step_that_ran_under_recomputation_writes_to_no_other_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
