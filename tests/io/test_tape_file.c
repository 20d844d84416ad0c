#include "io_support.h"

static tg_tensor result_named(const tg_replay *replay, const char *name) {
    for (size_t i = 0; i < replay->count; i++) {
        if (strcmp(replay->results[i].name, name) == 0)
            return replay->results[i].tensor;
    }
    fail_msg("there is no result %s", name);
    return TG_NONE;
}

static void end_and_save(tg_context *ctx, tg_tensor root, const char *path, tg_tensor cotangent) {
    tg_tape *tape = tg_record_end(ctx, root);
    tg_tape_save(tape, path, TG_TAPE_SAVE(.cotangent = cotangent));
    tg_tape_destroy(tape);
}

/* It has every kind of attribute, absent inputs, a random op, a write to a leaf, and an op under no-grad. */
static tg_tensor network(tg_tensor x, tg_tensor weight) {
    tg_context *ctx = x.context;
    tg_tensor mean = tg_zeros(ctx, tg_dtype_of(x), TG_DIMS(4));
    tg_tensor variance = tg_ones(ctx, tg_dtype_of(x), TG_DIMS(4));
    tg_tensor h = tg_conv(x, weight, TG_NONE, TG_CONV(.padding = TG_DIMS(1), .activation = TG_GELU));
    h = tg_batch_norm(h, TG_NONE, TG_NONE, mean, variance, TG_BATCH_NORM(.eps = TG_SET(0.1 + 0.2)));
    h = tg_max_pool(tg_clamp(h, -INFINITY, INFINITY), TG_POOL(.kernel = TG_DIMS(2, 2), .ceil_mode = true));
    h = tg_dropout(h, 0.25, UINT64_MAX - 1, TG_NONE);
    tg_scope frozen = tg_no_grad_begin(ctx);
    tg_tensor gate = tg_keep(tg_sigmoid(h));
    tg_scope_end(frozen);
    return tg_cast(tg_mul(h, gate), TG_F32);
}

static void a_saved_tape_replays_to_the_same_bits(void **state) {
    tg_context *ctx = *state;
    const char *path = test_path("network.tape");
    for (tg_dtype dtype = TG_F32; dtype <= TG_BF16; dtype++) {
        tg_tensor x = tg_parameter(test_randn(ctx, dtype, TG_DIMS(2, 3, 5, 5)));
        tg_tensor weight = tg_parameter(test_randn(ctx, dtype, TG_DIMS(4, 3, 3, 3)));
        tg_tensor cotangent = test_randn(ctx, TG_F32, TG_DIMS(2, 4, 3, 3));
        tg_record_begin(ctx);
        tg_tensor root = network(x, weight);
        end_and_save(ctx, root, path, cotangent);
        tg_backward_with(root, TG_BACKWARD(.cotangent = cotangent));

        tg_tape_file *file = tg_tape_file_open(ctx, path);
        tg_replay replay;
        for (int repeat = 0; repeat < 2; repeat++) {
            tg_tape_file_replay(file, &replay, NULL);
            assert_ok(ctx);
            assert_int_equal(replay.count, 3);
            assert_same_bits(replay.results[0].tensor, root);
            assert_same_bits(result_named(&replay, "grad.0"), tg_grad(x));
            assert_same_bits(result_named(&replay, "grad.1"), tg_grad(weight));
        }
        tg_tape_file_replay(file, &replay, TG_REPLAY(.in_f64 = true));
        assert_int_equal(tg_dtype_of(replay.results[1].tensor), TG_F64);
        assert_close(replay.results[0].tensor, root, 0.05);
        tg_tape_file_close(file);
    }
}

static void save_directed(const tg_tape *tape, tg_tensor cotangent, const tg_direction *directions, size_t count) {
    tg_tape_save(tape, test_path("directed"),
                 TG_TAPE_SAVE(.cotangent = cotangent, .directions = directions, .direction_count = count));
}

static void directions_add_the_tangent_and_the_hvps_and_change_no_gradient(void **state) {
    tg_context *ctx = *state;
    for (tg_dtype dtype = TG_F32; dtype <= TG_BF16; dtype++) {
        tg_tensor x = tg_parameter(test_randn(ctx, dtype, TG_DIMS(2, 3, 5, 5)));
        tg_tensor weight = tg_parameter(test_randn(ctx, dtype, TG_DIMS(4, 3, 3, 3)));
        tg_tensor cotangent = test_randn(ctx, TG_F32, TG_DIMS(2, 4, 3, 3));
        tg_tensor wide = test_randn(ctx, TG_F64, tg_shape(weight)), direction = tg_cast(wide, dtype), product;
        tg_record_begin(ctx);
        tg_tensor root = network(x, weight);
        tg_tape *tape = tg_record_end(ctx, root);
        tg_tensor tangent = tg_jvp(root, &weight, &direction, 1, NULL);
        tg_hvp(tg_sum(tg_mul(root, cotangent), TG_NO_DIMS, false), &weight, &direction, &product, 1, NULL);
        tg_backward_with(root, TG_BACKWARD(.cotangent = cotangent));
        for (int seeded = 0; seeded < 2; seeded++) {
            save_directed(tape, seeded ? cotangent : TG_NONE, &(tg_direction){1, wide}, 1);
            tg_tape_file *file = tg_tape_file_open(ctx, test_path("directed"));
            assert_true(tg_is_none(tg_tape_file_direction(file, 0)));
            assert_same_bits(tg_tape_file_direction(file, 1), wide);
            tg_replay replay;
            tg_tape_file_replay(file, &replay, TG_REPLAY(.forward_only = true));
            assert_int_equal(replay.count, 1);
            tg_tape_file_replay(file, &replay, NULL);
            assert_int_equal(replay.count, seeded ? 5 : 2);
            assert_contains(replay.results[seeded ? 3 : 1].name, "tangent.");
            assert_same_bits(replay.results[seeded ? 3 : 1].tensor, tangent);
            if (seeded) {
                assert_same_bits(result_named(&replay, "grad.0"), tg_grad(x));
                assert_same_bits(result_named(&replay, "grad.1"), tg_grad(weight));
                assert_same_bits(result_named(&replay, "hvp.1"), product);
            }
            tg_tape_file_close(file);
        }
        tg_tape_destroy(tape);
    }
}

/* Every later release must read this file: relu(conv(x, w, stride 2)) · 0.5, summed. */
static void the_stored_version_1_file_replays(void **state) {
    tg_tape_file *file = tg_tape_file_open(*state, TEST_DATA "/version1.tape");
    tg_replay replay;
    tg_tape_file_replay(file, &replay, NULL);
    assert_ok(*state);
    assert_values(result_named(&replay, "value.5"), 2.5);
    assert_values(result_named(&replay, "grad.0"), 0.5, 1, 0, 0);
    assert_values(result_named(&replay, "grad.1"), 0.5, 1);
    tg_tape_node node;
    tg_tape_file_describe(file, 2, &node);
    assert_string_equal(node.op, "conv");
    assert_int_equal(node.inputs[2], -1);
    tg_tape_file_describe(file, tg_tape_file_node_count(file), &node);
    assert_error(*state, TG_ERROR_ARGUMENT, "no node 6");
    tg_tape_file_close(file);
}

static tg_replay replay_path(tg_context *ctx, const char *path, tg_tape_file **file) {
    tg_tape_file_close(*file);
    *file = tg_tape_file_open(ctx, path);
    tg_replay replay;
    tg_tape_file_replay(*file, &replay, NULL);
    return replay;
}

static void a_leaf_that_no_gradient_reaches_gets_zeros(void **state) {
    const char *tapes[] = {TAPE_OF("{'op':'sum','inputs':[0],'attrs':{'axes':null}}"),
                           TAPE_OF("{'op':'detach','inputs':[0]},{'op':'sum','inputs':[4]}")};
    tg_tape_file *file = NULL;
    for (size_t i = 0; i < COUNT_OF(tapes); i++) {
        tg_replay replay = replay_path(*state, write_tape(test_path("zeros"), tapes[i]), &file);
        assert_values(replay.results[0].tensor, 528);
        assert_values(result_named(&replay, "grad.2"), 0, 0);
    }
    tg_tape_file_close(file);
}

static void a_leaf_that_the_root_does_not_follow_moves_nothing(void **state) {
    const char *tapes[] = {TAPE_OF("{'op':'sum','inputs':[0]}"),
                           TAPE_OF("{'op':'detach','inputs':[0]},{'op':'sum','inputs':[4]}")};
    tg_tape_file *file = NULL;
    for (size_t i = 0; i < COUNT_OF(tapes); i++) {
        tg_replay replay = replay_path(*state, write_directed_tape(test_path("zeros"), tapes[i]), &file);
        assert_values(result_named(&replay, i ? "tangent.5" : "tangent.4"), i ? 0 : 528);
        assert_values(result_named(&replay, "hvp.2"), 0, 0);
    }
    tg_tape_file_close(file);
}

/* Writes a tape of two leaves and their product, with one more tensor. */
static const char *write_product_with(const char *name, tg_tensor tensor) {
    tg_tensor x = VECTOR(tensor.context, TG_F32, 1, 2);
    tg_metadata nodes = {TG_TAPE_METADATA_KEY, "{\"version\":1,\"nodes\":[{\"op\":\"leaf\",\"requires_grad\":true},"
                                               "{\"op\":\"leaf\"},{\"op\":\"mul\",\"inputs\":[0,1]}]}"};
    tg_safetensors_save(tensor.context, (tg_named_tensor[]){{"value.0", x}, {"value.1", x}, {name, tensor}}, 3,
                        test_path("product"), TG_SAFETENSORS(.metadata = &nodes, .metadata_count = 1));
    return test_path("product");
}

static void a_bad_direction_is_refused_when_it_is_saved_or_read(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(VECTOR(ctx, TG_F32, 1, 2)), constant = VECTOR(ctx, TG_F32, 1, 2);
    tg_record_begin(ctx);
    tg_tape *tape = tg_record_end(ctx, tg_mul(x, constant));
    const struct {
        const char *name;
        tg_direction direction;
        const char *cause;
    } cases[] = {{"direction.0", {0, VECTOR(ctx, TG_F32, 1)}, "shape (1), but its leaf has (2)"},
                 {"direction.0", {0, VECTOR(ctx, TG_I64, 1, 2)}, "floating"},
                 {"direction.1", {1, x}, "requires no gradient"},
                 {"direction.2", {2, x}, "op mul"},
                 {"direction.3", {3, x}, "3 nodes"},
                 {"direction.00", {SIZE_MAX, x}, "3 nodes"},
                 {"direction.x", {SIZE_MAX, x}, "3 nodes"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        save_directed(tape, TG_NONE, &cases[i].direction, 1);
        assert_error(ctx, TG_ERROR_ARGUMENT, "tape_save", "direction", cases[i].cause);
        assert_null_error(tg_tape_file_open(ctx, write_product_with(cases[i].name, cases[i].direction.tensor)), ctx,
                          TG_ERROR_FORMAT, cases[i].name, cases[i].cause);
    }
    save_directed(tape, TG_NONE, (tg_direction[]){{0, x}, {0, x}}, 2);
    assert_error(ctx, TG_ERROR_ARGUMENT, "direction.0", "twice");
    save_directed(tape, TG_NONE, &(tg_direction){0, TG_NONE}, 1);
    assert_error(ctx, TG_ERROR_HANDLE, "direction of node 0");
    save_directed(tape, TG_NONE, NULL, 1);
    assert_error(ctx, TG_ERROR_ARGUMENT, "directions", "NULL");
    tg_tape_destroy(tape);

    tg_tape_file *file = NULL;
    assert_values(replay_path(ctx, write_product_with("direction.0", x), &file).results[1].tensor, 1, 4);
    assert_refused(tg_tape_file_direction(file, 3), "no node 3");
    tg_record_begin(ctx);
    tg_tape_file_replay(file, &(tg_replay){0}, NULL);
    assert_error(ctx, TG_ERROR_STATE, "recording");
    tg_tape_destroy(tg_record_end(ctx, TG_NONE));
    tg_tape_file_close(file);
}

static void reals_that_json_lacks_come_back(void **state) {
    tg_context *ctx = *state;
    const double factors[] = {NAN, INFINITY, -INFINITY, -0.0, 5e-324, 3};
    tg_tape_file *file = NULL;
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        tg_tensor one = VECTOR(ctx, TG_F64, 1);
        tg_record_begin(ctx);
        tg_tensor root = tg_scale(one, factors[i]);
        end_and_save(ctx, root, test_path("real"), TG_NONE);
        tg_replay replay = replay_path(ctx, test_path("real"), &file);
        assert_int_equal(replay.count, 1);
        assert_same_bits(replay.results[0].tensor, root);
    }
    tg_tape_file_close(file);
}

static void the_tape_of_a_failure_repeats_it(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_ones(ctx, TG_F32, TG_DIMS(2, 3));
    tg_record_begin(ctx);
    tg_tape *tape = tg_record_end(ctx, tg_matmul(x, tg_neg(x)));
    assert_error(ctx, TG_ERROR_ARGUMENT, "matmul");
    tg_tape_save(tape, test_path("failure"), NULL);
    tg_tape_destroy(tape);
    tg_tape_file *file = NULL;
    replay_path(ctx, test_path("failure"), &file);
    assert_error(ctx, TG_ERROR_ARGUMENT, "node 2", "matmul", "(2, 3)");
    tg_tape_file_close(file);
}

static tg_tensor negate(tg_op_call *call) { return tg_neg(call->inputs[0]); }
static void negate_backward(tg_op_call *call) { call->gradients[0] = tg_neg(call->cotangent); }

static void a_users_op_is_refused_by_name(void **state) {
    tg_context *ctx = *state;
    const tg_user_op *op = tg_user_op_register(
        ctx, TG_OP_DEFINITION(.name = "my_negation", .forward = negate, .backward = negate_backward));
    tg_tensor x = VECTOR(ctx, TG_F32, 1);
    tg_record_begin(ctx);
    end_and_save(ctx, tg_user_op_apply(op, &x, 1), test_path("user"), TG_NONE);
    assert_error(ctx, TG_ERROR_ARGUMENT, "my_negation");
}

static void a_damaged_tape_is_named(void **state) {
    static const char *const cases[][2] = {
        {"[]", "not a JSON object"},
        {"{'nodes':[]}", "no version"},
        {"{'version':2}", "version 2"},
        {"{'version':1,'nodes':[]}", "1 to 1048576 nodes"},
        {TAPE_OF("7"), "node 4: it has no op"},
        {TAPE_OF("{'op':'fft'}"), "unknown op 'fft'"},
        {TAPE_OF("{'op':'neg','input':[0]}"), "unknown field 'input'"},
        {TAPE_OF("{'op':'neg','inputs':0}"), "not a list"},
        {TAPE_OF("{'op':'neg','inputs':[4]}"), "earlier node"},
        {TAPE_OF("{'op':'neg','inputs':[-1]}"), "earlier node"},
        {TAPE_OF("{'op':'neg','attrs':[]}"), "attrs is not"},
        {TAPE_OF("{'op':'sum','attrs':{'axes':[[0]]}}"), "'axes'"},
        {TAPE_OF("{'op':'sum','attrs':{'a':1,'b':1,'c':1,'d':1,'e':1,'f':1,'g':1,'h':1,'i':1}}"), "more than 8"},
        {TAPE_OF("{'op':'leaf'}"), "no tensor 'value.4'"},
        {TAPE_OF("{'op':'leaf','inputs':[0]}"), "a leaf has no inputs"},
        {TAPE_OF("{'op':'leaf','requires_grad':1}"), "true or false"},
    };
    tg_context *ctx = *state;
    const char *path = test_path("bad");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_null_error(tg_tape_file_open(ctx, write_tape(path, cases[i][0])), ctx, TG_ERROR_FORMAT, path,
                          cases[i][1]);
    assert_null_error(tg_tape_file_open(ctx, write_safetensors(path, "{}", NULL, 0)), ctx, TG_ERROR_FORMAT,
                      "not a tape");
    tg_tape_file *file = NULL;
    replay_path(ctx, write_tape(path, TAPE_OF("{'op':'neg','inputs':[0],'attrs':{'alpha':1}}")), &file);
    assert_error(ctx, TG_ERROR_ARGUMENT, "node 4", "neg", "alpha");
    replay_path(ctx, write_tape(path, TAPE_OF("{'op':'neg','inputs':[2]}")), &file);
    assert_error(ctx, TG_ERROR_FORMAT, "seed", "(2");
    tg_tape_file_close(file);
}

/* With any quadratic step, this test would take minutes. */
static void a_long_tape_replays_and_one_over_the_limit_is_refused(void **state) {
    tg_tape_file *file = NULL;
    tg_replay replay = replay_path(*state, write_chain(test_path("chain"), 200000), &file);
    assert_values(result_named(&replay, "value.199999"), -139);
    assert_values(result_named(&replay, "grad.2"), -1, -1);
    replay_path(*state, write_chain(test_path("chain"), TG_MAX_TAPE_NODES + 1), &file);
    assert_null_error(file, *state, TG_ERROR_FORMAT, "limit of 1048576 nodes");
}

static void switch_gradients_off(void *leaves_a_scope, size_t index, tg_tensor value) {
    (void)index;
    if (leaves_a_scope)
        tg_scope_begin(value.context);
    tg_set_grad_enabled(value.context, false);
}

static void an_observer_cannot_spoil_the_results_unnoticed(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(VECTOR(ctx, TG_F32, 3)), one = VECTOR(ctx, TG_F32, 1);
    tg_record_begin(ctx);
    end_and_save(ctx, tg_mul(x, x), test_path("square.tape"), one);
    tg_tape_file *file = tg_tape_file_open(ctx, test_path("square.tape"));
    tg_replay replay;
    tg_tape_file_replay(file, &replay, TG_REPLAY(.observe = switch_gradients_off));
    assert_values(result_named(&replay, "grad.0"), 6);
    tg_tape_file_replay(file, &replay, TG_REPLAY(.observe = switch_gradients_off, .user = ctx));
    assert_error(ctx, TG_ERROR_STATE, "observe left a scope open");
    assert_int_equal(replay.count, 0);
    tg_tape_file_close(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_saved_tape_replays_to_the_same_bits),
        CONTEXT_TEST(directions_add_the_tangent_and_the_hvps_and_change_no_gradient),
        CONTEXT_TEST(the_stored_version_1_file_replays),
        CONTEXT_TEST(a_leaf_that_no_gradient_reaches_gets_zeros),
        CONTEXT_TEST(a_leaf_that_the_root_does_not_follow_moves_nothing),
        CONTEXT_TEST(a_bad_direction_is_refused_when_it_is_saved_or_read),
        CONTEXT_TEST(reals_that_json_lacks_come_back),
        CONTEXT_TEST(the_tape_of_a_failure_repeats_it),
        CONTEXT_TEST(a_users_op_is_refused_by_name),
        CAPPED_TEST(a_damaged_tape_is_named),
        CONTEXT_TEST(a_long_tape_replays_and_one_over_the_limit_is_refused),
        CONTEXT_TEST(an_observer_cannot_spoil_the_results_unnoticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
