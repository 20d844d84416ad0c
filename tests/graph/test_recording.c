/* Graphs from layers and from functions, at sizes that they were not recorded with. */
#include "core/counting_allocator.h"
#include "graphs.h"

static void a_model_in_eval_mode_gives_a_graph_that_trains(void **state) {
    tg_context *ctx = *state;
    tg_layer *cnn = small_cnn(ctx);
    tg_layer_eval(cnn);
    uint64_t weights = weights_of(cnn);
    tg_layer *graph = tg_graph_record(cnn, TENSORS(tg_zeros(ctx, TG_F32, TG_DIMS(1, 1, 6, 6))), NULL);
    assert_ok(ctx);
    assert_int_equal(weights_of(cnn), weights);
    assert_false(tg_layer_is_training(graph) || tg_layer_is_training(tg_layer_child(cnn, "1")));
    assert_string_equal(tg_graph_node_at(graph, tg_graph_find(graph, "2"))->op, "relu");
    assert_string_equal(tg_graph_node_at(graph, tg_graph_output(graph, 0))->axis_names[0], "batch");
    for (int64_t batch = 1; batch < 8; batch += 3) {
        tg_tensor x = test_randn(ctx, TG_F32, TG_DIMS(batch, 1, 6, 6));
        assert_close(tg_forward(graph, x), tg_forward(cnn, x), 1e-6);
    }
    tg_layer_train(graph);
    tg_tensor x = test_randn(ctx, TG_F32, CNN_INPUT), first = tg_forward(graph, x);
    assert_true(tg_item(tg_sum(tg_ne(first, tg_forward(graph, x)), TG_NO_DIMS, false)) > 0);
    assert_int_not_equal(weights_of(cnn), weights);
    assert_int_equal(tg_weights_save(cnn, test_path("cnn")), TG_OK);
    assert_int_equal(tg_weights_load(graph, test_path("cnn"), NULL), TG_OK);
    tg_layer_destroy(cnn);
    tg_layer_destroy(graph);
}

/* Uses the sizes of (batch, length, 4) in many ways. */
static void juggle(void *weight, const tg_tensor *inputs, tg_tensor *outputs) {
    tg_tensor x = tg_mul(inputs[0], *(tg_tensor *)weight);
    int64_t batch = tg_size(x, 0), length = tg_size(x, 1);
    tg_tensor rows = tg_reshape(tg_exp(tg_reshape(x, TG_DIMS(batch * length, 4))), TG_DIMS(batch, 2 * length, 2));
    tg_tensor places = tg_unsqueeze(tg_arange(x.context, TG_F64, 3, 3 + 2 * (double)length, 1), 1);
    outputs[0] = tg_scale(tg_slice(tg_add(rows, places), 1, length / 2, 2 * length - 1, 1), 1 / (double)batch);
    outputs[1] = tg_concat(TENSORS(x, tg_full(x.context, TG_F64, TG_DIMS(batch, 1, 4), (double)length)), 1);
}

static void sizes_become_formulas(void **state) {
    tg_tensor weight = tg_parameter(VECTOR(*state, TG_F64, 1, 2, 3, 4)),
              example = tg_zeros(*state, TG_F64, TG_DIMS(4, 4, 4));
    const tg_free_axis axes[] = {{0, 0, "batch"}, {0, 1, "length"}};
    tg_layer *graph =
        tg_graph_record_function(*state, juggle, &weight, &example, 1,
                                 TG_GRAPH_RECORD(.free_axes = axes, .free_axis_count = 2, .output_count = 2));
    assert_ok(*state);
    assert_int_equal(tg_layer_parameter_count(graph), 4);
    for (int64_t size = 1; size < 8; size++) {
        tg_tensor x = test_randn(*state, TG_F64, TG_DIMS(size, 9 - size, 4)), got[2], want[2];
        tg_forward_many(graph, &x, 1, got, 2);
        juggle(&weight, &x, want);
        assert_close(got[0], want[0], 1e-14);
        assert_same_bits(got[1], want[1]);
    }
    tg_layer_destroy(graph);
}

static void add_positions(void *table, const tg_tensor *inputs, tg_tensor *outputs) {
    outputs[0] = tg_add(inputs[0], tg_slice(*(tg_tensor *)table, 0, 0, tg_size(inputs[0], 0), 1));
}

static void an_example_may_have_the_largest_size(void **state) {
    tg_tensor table = tg_arange(*state, TG_F32, 0, 16, 1);
    tg_layer *graph = tg_graph_record_function(*state, add_positions, &table, &table, 1, NULL);
    assert_values(tg_forward(graph, VECTOR(*state, TG_F32, 5, 5, 5)), 5, 6, 7);
    tg_layer_destroy(graph);
}

static void misbehave(void *way, const tg_tensor *inputs, tg_tensor *outputs) {
    tg_tensor x = inputs[0];
    switch (*(int *)way) {
    case 0: outputs[0] = tg_scale(x, tg_item(tg_sum(x, TG_NO_DIMS, false))); break;
    case 1: outputs[0] = tg_add(x, tg_randn(x.context, TG_F32, TG_DIMS(4), tg_next_key(x.context))); break;
    case 2: outputs[0] = tg_size(x, 0) > 8 ? tg_neg(x) : tg_size(x, 0) < 8 ? tg_exp(x) : tg_abs(x); break;
    case 3: outputs[0] = tg_scale(x, sqrt((double)tg_size(x, 0))); break;
    case 4: outputs[0] = tg_slice(x, 0, tg_size(x, 0) % 8, INT64_MAX, 1); break;
    default: tg_fill(outputs[0] = tg_neg(x), 0);
    }
}

static void what_a_graph_cannot_hold_is_refused(void **state) {
    static const char *const causes[] = {"has no values",    "it is random",         "other ops",
                                         "the c of a scale", "the start of a slice", "write in place"};
    tg_tensor example = tg_zeros(*state, TG_F32, TG_DIMS(8, 4));
    for (int way = 0; way < (int)COUNT_OF(causes); way++) {
        assert_null(tg_graph_record_function(*state, misbehave, &way, &example, 1, NULL));
        assert_contains(tg_error(*state), causes[way]);
        tg_clear_error(*state);
        tg_layer *fixed =
            tg_graph_record_function(*state, misbehave, &way, &example, 1, TG_GRAPH_RECORD(.fixed_sizes = true));
        assert_int_equal(fixed != NULL, way >= 2 && way <= 4);
        tg_clear_error(*state);
        tg_layer_destroy(fixed);
    }
}

static void a_graph_inside_a_model_is_recorded_with_it(void **state) {
    tg_layer *cnn = small_cnn(*state),
             *model = TG_SEQUENTIAL(*state, graph_of_small_cnn(cnn, 0.5), small_mlp(*state, 2));
    tg_tensor x = test_randn(*state, TG_F32, TG_DIMS(5, 1, 6, 6));
    tg_layer *graph = tg_graph_record(model, TENSORS(tg_zeros(*state, TG_F32, CNN_INPUT)), NULL);
    tg_layer_eval(model);
    tg_layer_eval(graph);
    assert_close(tg_forward(graph, x), tg_forward(model, x), 1e-6);
    tg_layer_destroy(cnn);
    tg_layer_destroy(model);
    tg_layer_destroy(graph);
}

static void running_out_of_memory_leaves_the_model_as_it_was(void **state) {
    (void)state;
    tg_status status = TG_ERROR_MEMORY;
    for (size_t allowed = 1; status != TG_OK; allowed++) {
        ledger accounts = {0};
        tg_context *ctx = tg_context_create(TG_CONTEXT(.allocator = counting_allocator(&accounts)));
        tg_layer *cnn = small_cnn(ctx);
        tg_layer_eval(cnn);
        tg_tensor x = test_randn(ctx, TG_F32, CNN_INPUT), want = tg_forward(cnn, x);
        accounts.dry_from = accounts.calls + allowed;
        tg_layer_destroy(tg_graph_record(cnn, &x, 1, NULL));
        status = tg_error_status(ctx);
        assert_true(status == TG_OK || status == TG_ERROR_MEMORY);
        accounts.dry_from = 0;
        tg_clear_error(ctx);
        assert_same_bits(tg_forward(cnn, x), want);
        tg_layer_destroy(cnn);
        tg_context_destroy(ctx);
        assert_int_equal(accounts.live_blocks, 0);
    }
}

static void a_recurrent_layer_is_recorded_with_free_steps(void **state) {
    tg_context *ctx = *state;
    tg_layer *lstm = tg_nn_lstm(ctx, 3, 4, TG_NN_RECURRENT(.bidirectional = true));
    tg_layer *graph =
        tg_graph_record(lstm, TENSORS(tg_zeros(ctx, TG_F32, TG_DIMS(5, 2, 3))), TG_GRAPH_RECORD(.output_count = 1));
    tg_tensor x = test_randn(ctx, TG_F32, TG_DIMS(9, 2, 3));
    assert_close(tg_forward(graph, x), tg_forward(lstm, x), 1e-6);
    tg_layer_destroy(graph);
    tg_layer_destroy(lstm);
}

static void an_instance_norm_is_recorded_with_its_running_statistics(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = TG_SEQUENTIAL(ctx, tg_nn_instance_norm(ctx, 2, TG_NN_INSTANCE_NORM(.track_running_stats = true)),
                                    tg_nn_dropout(ctx, 1));
    tg_tensor x = test_randn(ctx, TG_F32, TG_DIMS(3, 2, 4));
    tg_forward(model, x);
    tg_layer_eval(model);
    tg_layer *graph = tg_graph_record(model, &x, 1, NULL);
    assert_close(tg_forward(graph, x), tg_forward(model, x), 1e-6);
    tg_layer_train(graph);
    assert_close(tg_forward(graph, x), tg_full_like(x, 0), 0);
    tg_layer_destroy(graph);
    tg_layer_destroy(model);
}

static void weigh(void *weight, const tg_tensor *inputs, tg_tensor *outputs) {
    outputs[0] = tg_mul(inputs[0], *(tg_tensor *)weight);
}

static void a_shared_parameter_stays_its_owners(void **state) {
    tg_context *ctx = *state;
    tg_tensor weight = tg_parameter(VECTOR(ctx, TG_F32, 2, 3)), x = tg_ones(ctx, TG_F32, TG_DIMS(1, 2));
    tg_layer_destroy(tg_graph_record_function(ctx, weigh, &weight, &x, 1, NULL));
    assert_values(weight, 2, 3);

    tg_graph_builder *builder = tg_graph_begin(ctx);
    ADD(builder, "buffer", .name = "x", .value = x);
    assert_null(tg_graph_end(builder));
    assert_error(ctx, TG_ERROR_ARGUMENT, "output");
    assert_values(x, 1, 1);

    tg_layer *graph = tg_graph_record_function(ctx, weigh, &weight, &x, 1, NULL);
    tg_disown(weight);
    assert_values(tg_forward(graph, x), 2, 3);
    tg_layer_destroy(graph);
    assert_false(tg_is_valid(weight));
}

static void scale_by_value(void *gain, const tg_tensor *inputs, tg_tensor *outputs) {
    outputs[0] = tg_scale(inputs[0], tg_item(*(tg_tensor *)gain));
}

static void shift_by_value(void *gain, const tg_tensor *inputs, tg_tensor *outputs) {
    double value = 0;
    tg_read(*(tg_tensor *)gain, TG_F64, &value, 1);
    outputs[0] = tg_shift(inputs[0], value);
}

static void the_value_of_a_parameter_is_not_built_in(void **state) {
    tg_tensor gain = VECTOR(*state, TG_F32, 2), x = VECTOR(*state, TG_F32, 1, 3);
    tg_layer *graph = tg_graph_record_function(*state, scale_by_value, &gain, &x, 1, NULL);
    assert_values(tg_forward(graph, x), 2, 6);
    tg_layer_destroy(graph);
    tg_set_requires_grad(gain, true);
    assert_null(tg_graph_record_function(*state, scale_by_value, &gain, &x, 1, NULL));
    assert_error(*state, TG_ERROR_STATE, "item", "a parameter");
    assert_null(tg_graph_record_function(*state, shift_by_value, &gain, &x, 1, NULL));
    assert_error(*state, TG_ERROR_STATE, "read", "a parameter");
}

static void observe(void *profiles, const tg_tensor *inputs, tg_tensor *outputs) {
    (profiles ? tg_profile_begin : tg_record_begin)(inputs[0].context);
    outputs[0] = tg_neg(inputs[0]);
}

static void wrong_calls_around_a_function_are_refused(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = VECTOR(ctx, TG_F32, 1, 2);
    assert_null(tg_graph_record_function(ctx, observe, NULL, &x, 1, NULL));
    assert_error(ctx, TG_ERROR_STATE, "record_begin", "inside tg_graph_record");
    assert_null(tg_graph_record_function(ctx, observe, ctx, &x, 1, NULL));
    assert_error(ctx, TG_ERROR_STATE, "profile_begin", "inside tg_graph_record");
    assert_null(tg_graph_record_function(ctx, weigh, &x, &x, 1, TG_GRAPH_RECORD(.tensors = &(tg_state_dict){NULL, 1})));
    assert_error(ctx, TG_ERROR_ARGUMENT, "tensors", "NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_model_in_eval_mode_gives_a_graph_that_trains),
        CONTEXT_TEST(sizes_become_formulas),
        CONTEXT_TEST(a_recurrent_layer_is_recorded_with_free_steps),
        CONTEXT_TEST(an_example_may_have_the_largest_size),
        CONTEXT_TEST(what_a_graph_cannot_hold_is_refused),
        CONTEXT_TEST(a_graph_inside_a_model_is_recorded_with_it),
        CONTEXT_TEST(an_instance_norm_is_recorded_with_its_running_statistics),
        CONTEXT_TEST(a_shared_parameter_stays_its_owners),
        CONTEXT_TEST(the_value_of_a_parameter_is_not_built_in),
        CONTEXT_TEST(wrong_calls_around_a_function_are_refused),
        cmocka_unit_test(running_out_of_memory_leaves_the_model_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
