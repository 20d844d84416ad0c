/* A graph runs, trains and converts as the layers that it was made of do. */
#include "core/counting_allocator.h"
#include "graphs.h"

static tg_tensor batch_of(tg_context *ctx, int64_t size) { return test_randn(ctx, TG_F32, TG_DIMS(size, 1, 6, 6)); }

static void it_follows_sizes_modes_and_weights(void **state) {
    tg_context *ctx = *state;
    tg_layer *cnn = small_cnn(ctx), *graph = graph_of_small_cnn(cnn, 0);
    tg_layer_add(cnn, "5", tg_nn_identity(ctx));
    tg_optimizer *sgd = tg_sgd(graph, TG_OPTIMIZER(.learning_rate = TG_SET(0.1)));
    for (int round = 0; round < 30; round++) {
        tg_tensor x = batch_of(ctx, 2 + round % 11);
        (round % 3 ? tg_layer_eval : tg_layer_train)(graph);
        (round % 3 ? tg_layer_eval : tg_layer_train)(cnn);
        tg_scope scope = round % 2 ? tg_no_grad_begin(ctx) : tg_scope_begin(ctx);
        assert_close(tg_forward(graph, x), tg_forward(cnn, x), 1e-5);
        tg_scope_end(scope);
        descend(graph, sgd, x);
    }
    tg_optimizer_destroy(sgd);
    tg_layer_destroy(cnn);
    tg_layer_destroy(graph);
}

static void it_has_the_gradients_of_its_ops(void **state) {
    tg_layer *cnn = small_cnn(*state), *graph = graph_of_small_cnn(cnn, 0);
    tg_layer_add(cnn, "5", tg_nn_identity(*state));
    tg_tensor x = tg_parameter(batch_of(*state, 4)), weight = tg_layer_tensor(cnn, "0.weight"), got[2], want[2];
    tg_gradients(tg_sum(tg_pow(tg_forward(graph, x), 2), TG_NO_DIMS, false), (tg_tensor[]){x, weight}, got, 2, NULL);
    tg_gradients(tg_sum(tg_pow(tg_forward(cnn, x), 2), TG_NO_DIMS, false), (tg_tensor[]){x, weight}, want, 2, NULL);
    assert_close(got[0], want[0], 1e-5);
    assert_close(got[1], want[1], 1e-5);
    tg_layer_destroy(cnn);
    tg_layer_destroy(graph);
}

static void dropout_and_a_single_batch_norm_follow_their_modes(void **state) {
    tg_layer *cnn = small_cnn(*state), *graph = graph_of_small_cnn(cnn, 0.5);
    tg_tensor x = batch_of(*state, 4), mean = tg_layer_tensor(graph, "1.running_mean"),
              before = tg_copy_to(*state, mean);
    tg_layer_eval(tg_layer_child(graph, "1"));
    tg_tensor first = tg_forward(graph, x);
    assert_true(tg_item(tg_sum(tg_ne(first, tg_forward(graph, x)), TG_NO_DIMS, false)) > 0);
    assert_same_bits(mean, before);
    tg_layer_eval(graph);
    assert_same_bits(tg_forward(graph, x), tg_forward(graph, x));
    tg_layer_destroy(cnn);
    tg_layer_destroy(graph);
}

/* x · exp(w) + 0.5 */
static tg_layer *scaled_by_exp(tg_context *ctx) {
    tg_graph_builder *b = tg_graph_begin(ctx);
    int64_t x = add_input(b, "x", TG_DIMS(TG_ANY_SIZE)),
            w = ADD(b, "parameter", .name = "w", .value = VECTOR(ctx, TG_F32, 0));
    int64_t half = ADD(b, "constant", .value = tg_scalar(ctx, TG_F32, 0.5));
    w = ADD(b, "exp", FROM(w));
    x = ADD(b, "mul", FROM(x, w));
    return end_with(b, ADD(b, "add", FROM(x, half)));
}

static tg_tensor forward(void *graph, const tg_tensor *inputs) { return tg_forward(graph, inputs[0]); }

static void a_kept_value_follows_its_parameter(void **state) {
    tg_layer *graph = scaled_by_exp(*state);
    tg_layer_freeze(graph);
    tg_tensor x = VECTOR(*state, TG_F32, 2);
    tg_step *step = tg_step_create(*state, forward, graph);
    for (int round = 0; round < 8; round++) {
        int w = round / 2;
        if (round % 2 == 0)
            tg_fill(tg_layer_tensor(graph, "w"), w);
        assert_values_near(tg_step_run(step, &x, 1), 1e-6, 2 * exp(w) + 0.5);
        assert_values_near(tg_forward(graph, x), 1e-6, 2 * exp(w) + 0.5);
    }
    tg_layer_add_parameter(graph, "w", VECTOR(*state, TG_F32, 0, 0));
    assert_values(tg_forward(graph, x), 2.5, 2.5);
    tg_step_destroy(step);
    tg_layer_destroy(graph);
}

static void its_constants_follow_its_dtype(void **state) {
    tg_layer *graph = scaled_by_exp(*state);
    tg_layer_autocast(graph, TG_BF16);
    assert_values(tg_forward(graph, VECTOR(*state, TG_F32, 256)), 256);
    tg_layer_autocast(graph, TG_F32);
    tg_layer_to(graph, TG_F64);
    assert_values(tg_forward(graph, VECTOR(*state, TG_F64, 0x1p40)), 0x1p40 + 0.5);
    assert_refused(tg_forward(graph, VECTOR(*state, TG_F32, 1)), "dtype f32", "takes f64", "input \"x\"");
    tg_layer_destroy(graph);
}

static void a_finite_constant_stays_finite_in_16_bits(void **state) {
    tg_graph_builder *b = tg_graph_begin(*state);
    int64_t x = add_input(b, "x", TG_DIMS(4));
    int64_t lowest = ADD(b, "constant", .value = VECTOR(*state, TG_F32, -0x1.fffffep127, -0x1.fffffep127, INFINITY, 3));
    tg_layer *graph = end_with(b, ADD(b, "mul", FROM(x, lowest)));
    assert_values(tg_forward(graph, VECTOR(*state, TG_F16, 0, 1, 1, 1)), 0, -65504, INFINITY, 3);
    tg_layer_autocast(graph, TG_BF16);
    assert_values(tg_forward(graph, VECTOR(*state, TG_F32, 0, 1, 1, 1)), 0, -0x1.fep127, INFINITY, 3);
    tg_layer_destroy(graph);
}

static void a_size_may_come_from_an_input(void **state) {
    tg_graph_builder *b = tg_graph_begin(*state);
    int64_t x = ADD(b, "input", .name = "x"), shape = ADD(b, "input", .name = "shape", .dtype = TG_I64);
    tg_layer *graph =
        end_with(b, ADD(b, "reshape", .name = "shaped", FROM(x), WITH({"shape", TG_ATTRIBUTE_NODE, .integer = shape})));
    tg_tensor six = tg_ones(*state, TG_F32, TG_DIMS(6)), y;
    for (int rows = 1; rows <= 3; rows++) {
        tg_forward_many(graph, TENSORS(six, VECTOR(*state, TG_I64, rows, -1)), &y, 1);
        assert_shape(y, TG_DIMS(rows, 6 / rows));
    }
    tg_forward_many(graph, TENSORS(six, VECTOR(*state, TG_I64, 4, -1)), &y, 1);
    assert_refused(y, "node 2, reshape \"shaped\"");
    tg_layer_destroy(graph);
}

static void inputs_must_fit(void **state) {
    tg_graph_builder *b = tg_graph_begin(*state);
    int64_t first = add_input(b, "a", TG_DIMS(TG_ANY_SIZE, 2)), second = add_input(b, "b", TG_DIMS(TG_ANY_SIZE, 1));
    for (int i = 0; i < 20; i++)
        ADD(b, "output", .name = test_path("%d", i), FROM(i % 2 ? first : second));
    tg_layer *graph = tg_graph_end(b);
    tg_tensor a = tg_ones(*state, TG_F32, TG_DIMS(3, 2)), y[20];
    assert_int_equal(tg_forward_many(graph, TENSORS(a, tg_ones(*state, TG_F32, TG_DIMS(3, 1))), y, 20), TG_OK);
    assert_same_bits(y[19], a);
    assert_fails(*state, tg_forward_many(graph, TENSORS(a, a), y, 20), TG_ERROR_ARGUMENT, "\"b\" has shape (3, 2)");
    assert_fails(*state, tg_forward_many(graph, TENSORS(a, tg_ones(*state, TG_F32, TG_DIMS(1, 1))), y, 20),
                 TG_ERROR_ARGUMENT, "\"batch\" has 3 entries");
    tg_layer_destroy(graph);
}

static void running_out_of_memory_loses_nothing(void **state) {
    (void)state;
    tg_status status = TG_ERROR_MEMORY;
    for (size_t allowed = 1; status != TG_OK; allowed++) {
        ledger accounts = {0};
        tg_context *ctx = tg_context_create(TG_CONTEXT(.allocator = counting_allocator(&accounts)));
        tg_layer *cnn = small_cnn(ctx);
        tg_layer_eval(cnn);
        tg_tensor x = batch_of(ctx, 2), want = tg_forward(cnn, x);
        accounts.dry_from = accounts.calls + allowed;
        tg_layer *graph = graph_of_small_cnn(cnn, 0.5);
        tg_layer_eval(graph);
        tg_forward(graph, x);
        status = tg_error_status(ctx);
        assert_true(status == TG_OK || status == TG_ERROR_MEMORY);
        accounts.dry_from = 0;
        tg_clear_error(ctx);
        assert_close(tg_forward(graph ? graph : cnn, x), want, 1e-5);
        tg_layer_destroy(graph);
        tg_layer_destroy(cnn);
        tg_context_destroy(ctx);
        assert_int_equal(accounts.live_blocks, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(it_follows_sizes_modes_and_weights),
        CONTEXT_TEST(it_has_the_gradients_of_its_ops),
        CONTEXT_TEST(dropout_and_a_single_batch_norm_follow_their_modes),
        CONTEXT_TEST(a_kept_value_follows_its_parameter),
        CONTEXT_TEST(its_constants_follow_its_dtype),
        CONTEXT_TEST(a_finite_constant_stays_finite_in_16_bits),
        CONTEXT_TEST(a_size_may_come_from_an_input),
        CONTEXT_TEST(inputs_must_fit),
        cmocka_unit_test(running_out_of_memory_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
