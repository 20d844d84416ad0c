/* Ops that users define. */
#include "counting_allocator.h"
#include "support/support.h"

typedef enum flaw {
    FLAWLESS,
    FORWARD_FAILS,
    FORWARD_GIVES_NOTHING,
    BACKWARD_FAILS,
    WRONG_SHAPE,
    WRONG_DTYPE,
    WRONG_VALUE,
    NESTED_BACKWARD
} flaw;

typedef struct probe {
    flaw flaw;
    int backward_calls, destroyed;
    bool needed[2];
} probe;

/* a · exp(b) */
static tg_tensor forward(tg_op_call *call) {
    const probe *seen = call->user;
    if (seen->flaw == FORWARD_FAILS)
        tg_fail(call->context, TG_ERROR_IO, "the table is missing");
    call->saved[0] = tg_exp(call->inputs[1]);
    return seen->flaw == FORWARD_GIVES_NOTHING ? TG_NONE : tg_mul(call->inputs[0], call->saved[0]);
}

static void backward(tg_op_call *call) {
    probe *seen = call->user;
    seen->backward_calls++;
    memcpy(seen->needed, call->needs_grad, sizeof seen->needed);
    tg_tensor *gradients = call->gradients;
    gradients[0] = tg_mul(call->cotangent, call->saved[0]);
    gradients[1] = tg_mul(call->cotangent, call->output);
    switch (seen->flaw) {
    case BACKWARD_FAILS: tg_fail(call->context, TG_ERROR_IO, "the table is missing"); break;
    case WRONG_SHAPE: gradients[1] = tg_sum(gradients[1], TG_NO_DIMS, false); break;
    case WRONG_DTYPE: gradients[1] = tg_cast(gradients[1], TG_F16); break;
    case WRONG_VALUE: gradients[1] = tg_scale(gradients[1], 1.01); break;
    case NESTED_BACKWARD: tg_backward(tg_parameter(tg_scalar(call->context, TG_F32, 1))); break;
    default: break;
    }
}

static void destroy(void *state) { ((probe *)state)->destroyed++; }

static const tg_user_op *growth(tg_context *ctx, probe *seen) {
    return tg_user_op_register(
        ctx, TG_OP_DEFINITION(.name = "growth", .forward = forward, .backward = backward, .user = seen));
}

static tg_tensor total(tg_tensor x) { return tg_sum(x, TG_NO_DIMS, false); }

static void an_op_is_one_node_with_its_own_gradient(void **state) {
    tg_context *ctx = *state;
    probe seen = {0};
    tg_tensor a = tg_parameter(VECTOR(ctx, TG_F64, 2, 3)), b = tg_parameter(VECTOR(ctx, TG_F64, 0, 1));
    tg_tensor y = tg_user_op_apply(growth(ctx, &seen), TENSORS(a, b));
    assert_int_equal(tg_memory(ctx).nodes, 3);
    assert_int_equal(tg_memory(ctx).tensors, 3);
    tg_backward(total(tg_add(y, y)));
    assert_int_equal(seen.backward_calls, 1);
    assert_values_near(y, 1e-15, 2, 3 * M_E);
    assert_values_near(tg_grad(a), 1e-15, 2, 2 * M_E);
    assert_values_near(tg_grad(b), 1e-15, 4, 6 * M_E);
}

static void backward_learns_which_gradients_are_needed(void **state) {
    tg_context *ctx = *state;
    probe seen = {0};
    tg_tensor a = tg_parameter(VECTOR(ctx, TG_F64, 2)), b = tg_parameter(VECTOR(ctx, TG_F64, 0)), gradient;
    tg_tensor other = tg_parameter(VECTOR(ctx, TG_F64, 1));
    tg_tensor y = tg_mul(tg_user_op_apply(growth(ctx, &seen), TENSORS(a, b)), other);
    tg_gradients(y, &other, &gradient, 1, TG_BACKWARD(.keep_graph = true));
    assert_int_equal(seen.backward_calls, 0);
    tg_gradients(y, &b, &gradient, 1, NULL);
    assert_true(!seen.needed[0] && seen.needed[1]);
}

static void a_failed_forward_records_nothing(void **state) {
    tg_context *ctx = *state;
    probe seen = {FORWARD_FAILS, .backward_calls = 0};
    const tg_user_op *op = growth(ctx, &seen);
    tg_tensor a = tg_parameter(VECTOR(ctx, TG_F64, 2));
    assert_false(tg_is_valid(tg_user_op_apply(op, TENSORS(a, a))));
    assert_error(ctx, TG_ERROR_IO, "the table is missing");
    seen.flaw = FORWARD_GIVES_NOTHING;
    assert_refused(tg_user_op_apply(op, TENSORS(a, a)), "growth", "no tensor");
    assert_int_equal(tg_memory(ctx).nodes, 1);
    assert_true(tg_grad_enabled(ctx));
}

static void a_failed_backward_changes_no_gradient(void **state) {
    tg_context *ctx = *state;
    const struct {
        flaw flaw;
        tg_status status;
        const char *word;
    } cases[] = {{BACKWARD_FAILS, TG_ERROR_IO, "the table is missing"},
                 {WRONG_SHAPE, TG_ERROR_DEVICE, "backward of growth: a gradient has shape (); expected (2)"},
                 {WRONG_DTYPE, TG_ERROR_DEVICE, "backward of growth: a gradient has 2 elements of f16"},
                 {NESTED_BACKWARD, TG_ERROR_STATE, "inside another backward"}};
    tg_tensor a = tg_parameter(VECTOR(ctx, TG_F64, 2, 3)), near_root = tg_parameter(VECTOR(ctx, TG_F64, 1, 1));
    tg_backward(total(near_root));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        probe seen = {.flaw = cases[i].flaw};
        tg_backward(total(tg_mul(near_root, tg_user_op_apply(growth(ctx, &seen), TENSORS(a, a)))));
        assert_error(ctx, cases[i].status, cases[i].word);
        assert_false(tg_has_grad(a));
        assert_values(tg_grad(near_root), 1, 1);
    }
}

static tg_tensor call_with_two(void *op, const tg_tensor *inputs) { return tg_user_op_apply(op, inputs, 2); }

static void gradcheck_finds_a_gradient_that_is_one_percent_off(void **state) {
    tg_context *ctx = *state;
    probe seen = {0};
    void *op = (void *)growth(ctx, &seen);
    tg_tensor a = tg_parameter(VECTOR(ctx, TG_F64, 0, 3)), b = tg_parameter(VECTOR(ctx, TG_F64, 0.5, 1));
    assert_int_equal(tg_gradcheck(call_with_two, op, TENSORS(a, b), NULL), TG_OK);
    seen.flaw = WRONG_VALUE;
    assert_int_equal(tg_gradcheck(call_with_two, op, TENSORS(a, b), TG_GRADCHECK(.relative_tolerance = TG_SET(0.02))),
                     TG_OK);
    tg_gradcheck(call_with_two, op, TENSORS(a, b), NULL);
    assert_error(ctx, TG_ERROR_ARGUMENT, "gradcheck", "output element 1", "element 1 of input 1");
    assert_values(b, 0.5, 1);
    assert_false(tg_has_grad(a) || tg_has_grad(b));
}

static tg_tensor pass_first(tg_op_call *call) { return call->inputs[0]; }

static void reverse_in_place(tg_op_call *call) {
    tg_blend(call->cotangent, 0, call->cotangent, -1);
    call->gradients[0] = call->cotangent;
}

static void an_op_may_return_its_input_and_write_to_its_cotangent(void **state) {
    tg_context *ctx = *state;
    const tg_user_op *op = tg_user_op_register(
        ctx, TG_OP_DEFINITION(.name = "reverse", .forward = pass_first, .backward = reverse_in_place));
    tg_tensor a = tg_parameter(VECTOR(ctx, TG_F32, 2)), b = tg_parameter(VECTOR(ctx, TG_F32, 3));
    tg_tensor ignored = tg_parameter(VECTOR(ctx, TG_F64, 1, 2));
    tg_backward(tg_add(tg_user_op_apply(op, TENSORS(a, ignored)), b));
    assert_values(tg_grad(a), -1);
    assert_values(tg_grad(b), 1);
    assert_false(tg_has_grad(ignored));
    assert_false(tg_requires_grad(tg_user_op_apply(op, TENSORS(VECTOR(ctx, TG_I64, 1), a))));
}

static void wrong_definitions_and_calls_are_refused(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = VECTOR(ctx, TG_F32, 1);
    assert_null(tg_user_op_register(ctx, TG_OP_DEFINITION(.name = "half", .forward = forward)));
    assert_error(ctx, TG_ERROR_ARGUMENT, "user_op_register", "backward");
    assert_null(tg_user_op_register(ctx, NULL));
    assert_error(ctx, TG_ERROR_ARGUMENT, "user_op_register", "name");
    assert_false(tg_is_valid(tg_user_op_apply(NULL, &x, 1)));
    assert_error(ctx, TG_ERROR_HANDLE, "user_op_apply", "NULL");
    const tg_user_op *op = growth(ctx, NULL);
    assert_refused(tg_user_op_apply(op, &x, 0), "growth", "at least 1");
    assert_refused(tg_user_op_apply(op, NULL, 1), "growth", "NULL");
    assert_refused(tg_user_op_apply(op, TENSORS(x, x, x, x, x, x, x, x, x)), "growth", "at most 8");
}

static void the_context_destroys_the_state_once(void **state) {
    (void)state;
    probe seen = {0};
    tg_context *ctx = test_context(NULL);
    tg_user_op_register(ctx, TG_OP_DEFINITION(.name = "growth", .forward = forward, .backward = backward, .user = &seen,
                                              .destroy = destroy));
    tg_context_destroy(ctx);
    assert_int_equal(seen.destroyed, 1);
}

static void release_and_free(void *user) {
    assert_int_equal(tg_release(*(tg_tensor *)user), TG_OK);
    tg_free(user);
}

static tg_tensor same(tg_op_call *call) { return call->inputs[0]; }

static void the_state_may_hold_things_of_the_context(void **state) {
    (void)state;
    ledger memory = {0};
    tg_context *ctx = test_context(TG_CONTEXT(.allocator = counting_allocator(&memory)));
    tg_tensor *held = tg_allocate(ctx, 1, sizeof *held), x = tg_retain(VECTOR(ctx, TG_F32, 1));
    *held = tg_retain(VECTOR(ctx, TG_F32, 2));
    const tg_user_op *op =
        tg_user_op_register(ctx, TG_OP_DEFINITION(.name = "same", .forward = same, .backward = backward, .user = held,
                                                  .destroy = release_and_free));
    tg_context_destroy(ctx);
    assert_false(tg_is_valid(tg_user_op_apply(op, &x, 1)));
    assert_error(ctx, TG_ERROR_STATE, "destroyed with its context");
    tg_release(x);
    assert_int_equal(memory.live_blocks, 0);
}

static void overwrite_the_input(tg_op_call *call) {
    tg_fill(call->inputs[0], 7);
    call->gradients[0] = call->cotangent;
}

static void a_write_in_backward_spoils_no_gradient(void **state) {
    tg_context *ctx = *state;
    const tg_user_op *op =
        tg_user_op_register(ctx, TG_OP_DEFINITION(.name = "rude", .forward = same, .backward = overwrite_the_input));
    tg_tensor x = tg_parameter(VECTOR(ctx, TG_F32, 0));
    tg_backward(tg_user_op_apply(op, TENSORS(tg_exp(x))));
    assert_error(ctx, TG_ERROR_STATE, "exp", "changed in place");
    assert_false(tg_has_grad(x));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(an_op_is_one_node_with_its_own_gradient),
        CONTEXT_TEST(backward_learns_which_gradients_are_needed),
        CONTEXT_TEST(a_failed_forward_records_nothing),
        CONTEXT_TEST(a_failed_backward_changes_no_gradient),
        CONTEXT_TEST(gradcheck_finds_a_gradient_that_is_one_percent_off),
        CONTEXT_TEST(an_op_may_return_its_input_and_write_to_its_cotangent),
        CONTEXT_TEST(wrong_definitions_and_calls_are_refused),
        cmocka_unit_test(the_context_destroys_the_state_once),
        cmocka_unit_test(the_state_may_hold_things_of_the_context),
        CONTEXT_TEST(a_write_in_backward_spoils_no_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
