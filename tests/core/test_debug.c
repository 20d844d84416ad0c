/* Anomaly mode, gradcheck's own rules, drawings and profiles. */
#include "support/support.h"

static size_t occurrences(const char *text, const char *word) {
    size_t count = 0;
    for (const char *at = strstr(text, word); at; at = strstr(at + 1, word))
        count++;
    return count;
}

static tg_tensor doubled(tg_op_call *call) { return tg_scale(call->inputs[0], 2); }
static void doubled_back(tg_op_call *call) { call->gradients[0] = tg_scale(call->cotangent, 2); }

static tg_tensor call_named(const char *name, tg_tensor x) {
    return tg_user_op_apply(
        tg_user_op_register(x.context, TG_OP_DEFINITION(.name = name, .forward = doubled, .backward = doubled_back)),
        &x, 1);
}

static void anomaly_mode_names_the_first_bad_forward(void **state) {
    tg_context *ctx = *state;
    for (tg_dtype dtype = TG_F32; dtype <= TG_BF16; dtype++) {
        tg_tensor x = VECTOR(ctx, dtype, 1, -1, 1000);
        tg_set_anomaly_mode(ctx, true);
        assert_true(tg_set_anomaly_mode(ctx, true));
        assert_false(tg_is_valid(tg_tanh(tg_log(tg_scale(x, 2)))));
        assert_error(ctx, TG_ERROR_NOT_FINITE, "log: ", "NaN");
        tg_neg(tg_exp(x));
        assert_error(ctx, TG_ERROR_NOT_FINITE, "exp: ", "infinity");
        tg_log(tg_shift(tg_neg(tg_abs(tg_clamp(x, -1, 1))), 1));
        assert_error(ctx, TG_ERROR_NOT_FINITE, "log: ", "infinity");
        assert_values(tg_argmax(x, 0, false), 2);
        tg_set_anomaly_mode(ctx, false);
        assert_values(tg_sqrt(VECTOR(ctx, dtype, -1)), NAN);
    }
}

static void anomaly_mode_names_the_first_bad_backward(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(VECTOR(ctx, TG_F32, 0));
    tg_set_anomaly_mode(ctx, true);
    assert_int_equal(tg_backward(tg_exp(tg_sqrt(tg_scale(x, 2)))), TG_ERROR_NOT_FINITE);
    assert_error(ctx, TG_ERROR_NOT_FINITE, "backward of sqrt", "infinity");
    assert_false(tg_has_grad(x));
}

static tg_tensor sine(void *user, const tg_tensor *inputs) {
    return user ? tg_cast(tg_sin(inputs[0]), *(tg_dtype *)user) : tg_sin(inputs[0]);
}

static tg_tensor detached(void *user, const tg_tensor *inputs) { return tg_detach(sine(user, inputs)); }

static void gradcheck_refuses_what_it_cannot_judge(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(VECTOR(ctx, TG_F64, 1));
    tg_gradcheck(sine, NULL, TENSORS(tg_parameter(VECTOR(ctx, TG_F32, 1))), NULL);
    assert_error(ctx, TG_ERROR_ARGUMENT, "gradcheck", "input 0", "f64");
    tg_gradcheck(sine, NULL, TENSORS(tg_detach(x)), NULL);
    assert_error(ctx, TG_ERROR_ARGUMENT, "gradcheck", "no input");
    tg_gradcheck(sine, &(tg_dtype){TG_F32}, &x, 1, NULL);
    assert_error(ctx, TG_ERROR_ARGUMENT, "gradcheck", "return an f64");
    tg_gradcheck(sine, NULL, &x, 1, TG_GRADCHECK(.step = -1));
    assert_error(ctx, TG_ERROR_ARGUMENT, "gradcheck", "step");
    assert_int_equal(tg_gradcheck(sine, NULL, NULL, 0, NULL), TG_ERROR_HANDLE);
}

static void gradcheck_notices_a_missing_gradient_and_a_coarse_step(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(VECTOR(ctx, TG_F64, 1));
    tg_gradcheck(detached, NULL, &x, 1, NULL);
    assert_error(ctx, TG_ERROR_ARGUMENT, "backward gives 0 ");
    tg_gradcheck(sine, NULL, &x, 1, TG_GRADCHECK(.step = 0.5));
    assert_error(ctx, TG_ERROR_ARGUMENT, "finite differences");
    tg_no_grad_begin(ctx);
    assert_int_equal(tg_gradcheck(sine, NULL, &x, 1, NULL), TG_OK);
}

static const char *drawing_of(tg_tensor root) {
    assert_int_equal(tg_print_dot(root, test_capture()), TG_OK);
    return test_captured();
}

static void a_drawing_has_each_node_and_edge_once(void **state) {
    tg_context *ctx = *state;
    tg_tensor w = tg_parameter(tg_ones(ctx, TG_F32, TG_DIMS(2, 3)));
    tg_tensor h = tg_linear(tg_ones(ctx, TG_F32, TG_DIMS(3)), w, TG_NONE, NULL);
    tg_tensor root = tg_sum(tg_mul(h, tg_tanh(h)), TG_NO_DIMS, false);
    const char *dot = drawing_of(root);
    assert_contains(dot, "digraph", "leaf\\nf32 (2, 3)", "linear\\nf32 (2)", "sum\\nf32 ()", "weight");
    assert_int_equal(occurrences(dot, "buffer "), 5);
    assert_int_equal(occurrences(dot, " -> "), 5);
    assert_int_equal(tg_backward(root), TG_OK);
    assert_int_equal(occurrences(drawing_of(root), " -> "), 5);
}

static void a_name_stays_text_in_a_drawing(void **state) {
    tg_tensor x = tg_parameter(VECTOR(*state, TG_F32, 1));
    const char *dot = drawing_of(call_named("a\"]; b -> c [x=\"\n\\N &lt; é\\", x));
    assert_contains(dot, "[label=\"a\\\"]; b -> c [x=\\\" \\\\N &amp;lt; é\\\\\\nf32 (1)");
    size_t lines = occurrences(dot, "\n");
    assert_int_equal(lines, occurrences(drawing_of(call_named("plain", x)), "\n"));
}

static void a_drawing_needs_a_graph_and_a_stream(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(VECTOR(ctx, TG_F32, 1));
    tg_print_dot(tg_detach(x), stdout);
    assert_error(ctx, TG_ERROR_STATE, "print_dot", "no graph");
    tg_print_dot(x, NULL);
    assert_error(ctx, TG_ERROR_ARGUMENT, "print_dot", "NULL");
}

static void a_stream_that_takes_nothing_is_reported(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(VECTOR(ctx, TG_F32, 1));
    test_write_file(test_path("read-only"), "", 0);
    FILE *stream = fopen(test_path("read-only"), "r");
    tg_print_dot(x, stream);
    assert_error(ctx, TG_ERROR_IO, "print_dot");
    tg_print(x, stream);
    assert_error(ctx, TG_ERROR_IO, "print");
    tg_profile_begin(ctx);
    tg_profile_end(ctx, stream);
    assert_error(ctx, TG_ERROR_IO, "profile_end");
    fclose(stream);
}

/* -1 if the table has no such row. */
static long calls_in(const char *table, const char *op) {
    char start[32];
    snprintf(start, sizeof start, "\n%s ", op);
    const char *row = strstr(table, start);
    return row ? strtol(row + strlen(start), NULL, 10) : -1;
}

static void a_profile_counts_each_op_between_its_two_calls(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(VECTOR(ctx, TG_F32, 1)), y = tg_sin(x);
    tg_profile_begin(ctx);
    tg_cos(x);
    tg_profile_begin(ctx);
    tg_backward(call_named("doubled", tg_tanh(tg_tanh(tg_tanh(y)))));
    assert_int_equal(tg_profile_end(ctx, test_capture()), TG_OK);
    const char *table = test_captured();
    assert_contains(table, "calls", "forward ms", "backward ms");
    assert_int_equal(calls_in(table, "tanh"), 3);
    assert_int_equal(calls_in(table, "doubled"), 1);
    assert_int_equal(calls_in(table, "sin"), 0); /* only its backward ran */
    assert_int_equal(calls_in(table, "cos"), -1);
    assert_int_equal(calls_in(table, "scale"), -1);
    tg_profile_end(ctx, NULL);
    assert_error(ctx, TG_ERROR_STATE, "no profile");
}

static void a_profile_leaves_no_op_out(void **state) {
    tg_tensor x = VECTOR(*state, TG_F32, 1);
    tg_profile_begin(*state);
    for (int i = 0; i < 300; i++)
        call_named("own", x);
    tg_profile_end(*state, test_capture());
    const char *table = test_captured();
    assert_int_equal((long)occurrences(table, "\nown ") + calls_in(table, "(other ops)"), 300);
}

static tg_tensor ever_longer(void *user, const tg_tensor *inputs) {
    int64_t *calls = user;
    return tg_mul(inputs[0], tg_ones(inputs[0].context, TG_F64, TG_DIMS(1 + 100 * (*calls)++)));
}

static void gradcheck_refuses_a_result_that_changes_its_size(void **state) {
    tg_context *ctx = *state;
    int64_t calls = 0;
    tg_gradcheck(ever_longer, &calls, TENSORS(tg_parameter(VECTOR(ctx, TG_F64, 1))), NULL);
    assert_error(ctx, TG_ERROR_ARGUMENT, "101 elements, and 1 before");
}

static tg_tensor cube_and_switch_off(void *user, const tg_tensor *inputs) {
    (void)user;
    tg_tensor cube = tg_pow(inputs[0], 3);
    tg_no_grad_begin(cube.context);
    return cube;
}

static void gradcheck_bears_a_scope_that_is_left_open(void **state) {
    tg_tensor x = tg_parameter(VECTOR(*state, TG_F64, 1, 2));
    assert_int_equal(tg_gradcheck(cube_and_switch_off, NULL, &x, 1, TG_GRADCHECK(.order = 2)), TG_OK);
    assert_true(tg_grad_enabled(*state));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(anomaly_mode_names_the_first_bad_forward),
        CONTEXT_TEST(anomaly_mode_names_the_first_bad_backward),
        CONTEXT_TEST(gradcheck_refuses_what_it_cannot_judge),
        CONTEXT_TEST(gradcheck_notices_a_missing_gradient_and_a_coarse_step),
        CONTEXT_TEST(a_drawing_has_each_node_and_edge_once),
        CONTEXT_TEST(a_name_stays_text_in_a_drawing),
        CONTEXT_TEST(a_drawing_needs_a_graph_and_a_stream),
        CONTEXT_TEST(a_stream_that_takes_nothing_is_reported),
        CONTEXT_TEST(a_profile_counts_each_op_between_its_two_calls),
        CONTEXT_TEST(a_profile_leaves_no_op_out),
        CONTEXT_TEST(gradcheck_refuses_a_result_that_changes_its_size),
        CONTEXT_TEST(gradcheck_bears_a_scope_that_is_left_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
