/* New graphs from old ones: cuts, heads and freed batch sizes. */
#include "core/counting_allocator.h"
#include "graphs.h"

#define NODES(...) (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__}))

static tg_context *context_of(const tg_graph_builder *b) { return tg_layer_context(tg_graph_so_far(b)); }

static int64_t add_weight(tg_graph_builder *b, const char *name, tg_dims shape) {
    return ADD(b, "parameter", .name = name, .value = tg_randn(context_of(b), TG_F32, shape, strlen(name)));
}

static int64_t add_sizes(tg_graph_builder *b, tg_dims sizes) {
    return ADD(b, "constant", .value = tg_from_host(context_of(b), TG_I64, TG_DIMS(sizes.count), sizes.at));
}

static int64_t add_reshape(tg_graph_builder *b, int64_t x, tg_dims shape) {
    int64_t sizes = add_sizes(b, shape);
    return ADD(b, "reshape_to", FROM(x, sizes));
}

static const tg_graph_node *first_output(const tg_layer *graph) {
    return tg_graph_node_at(graph, tg_graph_output(graph, 0));
}

static void the_two_halves_of_a_cut_make_the_whole(void **state) {
    tg_layer *cnn = small_cnn(*state), *graph = graph_of_small_cnn(cnn, 0.5);
    tg_layer_eval(graph);
    tg_layer_train(tg_layer_child(graph, "6"));
    tg_graph_set_metadata(graph, "author", "me");
    int64_t features = tg_graph_find(graph, "features");
    tg_layer *front = tg_graph_cut(graph, &features, 1, NULL);
    tg_layer *back = tg_graph_cut(graph, NULL, 0, TG_CUT(.inputs = &features, .input_count = 1, .keep_outputs = true));
    tg_layer *both = tg_graph_cut(graph, NODES(features, features + 2), TG_CUT(.keep_outputs = true));
    tg_tensor x = test_randn(*state, TG_F32, CNN_INPUT), want = tg_forward(graph, x), y[3];
    tg_layer_destroy(graph);
    assert_names(front, "0.weight 0.bias");
    assert_int_equal(tg_layer_tensor(front, "0.weight").id, tg_layer_tensor(cnn, "0.weight").id);
    assert_close(tg_forward(back, tg_forward(front, x)), want, 1e-5);
    tg_forward_many(both, &x, 1, y, 3);
    assert_close(y[0], want, 1e-5);
    assert_close(y[1], tg_forward(tg_layer_child(cnn, "0"), x), 1e-5);
    assert_string_equal(tg_graph_node_at(both, tg_graph_output(both, 2))->name, "value.11");
    assert_string_equal(tg_graph_metadata(back, "author"), "me");
    assert_true(!tg_layer_is_training(back) && tg_layer_is_training(tg_layer_child(back, "6")));
    tg_layer *layers[] = {cnn, front, back, both};
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        tg_layer_destroy(layers[i]);
}

static void one_of_several_outputs_can_become_an_input(void **state) {
    tg_graph_builder *b = tg_graph_begin(*state);
    int64_t x = add_input(b, "x", TG_DIMS(2)), half = ADD(b, "split", .name = "a", FROM(x), .output_count = 2);
    tg_layer *graph = end_with(b, ADD(b, "sub", FROM(half, half + 1)));
    tg_layer *cut = tg_graph_cut(graph, NULL, 0, TG_CUT(.inputs = &half, .input_count = 1, .keep_outputs = true));
    tg_tensor y;
    tg_forward_many(cut, TENSORS(VECTOR(*state, TG_F32, 10), VECTOR(*state, TG_F32, 1, 2)), &y, 1);
    assert_values(y, 8);
    assert_not_created(*state, tg_graph_cut(graph, NODES(x, tg_graph_find(graph, "b")), NULL), "graph_cut",
                       "outputs[1]", "unknown name");
    assert_not_created(*state, tg_graph_cut(graph, NODES(99), NULL), "no such node");
    assert_not_created(*state, tg_graph_cut(graph, NULL, 0, NULL), "graph_cut", "no output");
    assert_null(tg_graph_cut(NULL, NODES(0), NULL));
    tg_layer_destroy(cut);
    tg_layer_destroy(graph);
}

static void a_new_head_learns_on_a_frozen_trunk(void **state) {
    tg_layer *cnn = small_cnn(*state), *graph = graph_of_small_cnn(cnn, 0);
    tg_layer_to(graph, TG_F64);
    tg_layer_eval(graph);
    tg_layer *renewed = tg_graph_replace_head(graph, 7, TG_HEAD(.freeze_trunk = true));
    assert_string_equal(names_of(tg_graph_head_state_dict(renewed, 0)), "6.weight 6.bias");
    uint64_t before = weights_of(graph);
    tg_tensor x = test_randn(*state, TG_F64, CNN_INPUT);
    assert_shape(tg_forward(renewed, x), TG_DIMS(4, 7));
    tg_optimizer *sgd = tg_sgd(renewed, TG_OPTIMIZER(.learning_rate = TG_SET(0.1)));
    double first = descend(renewed, sgd, x);
    assert_true(descend(renewed, sgd, x) < first);
    assert_int_equal(weights_of(graph), before);
    assert_not_created(*state, tg_graph_replace_head(graph, 0, NULL), "graph_replace_head", "width");
    assert_not_created(*state, tg_graph_head_state_dict(graph, 1), "graph_head_state_dict", "number 1");
    tg_layer *front = tg_graph_cut(graph, NODES(tg_graph_find(graph, "flat")), NULL);
    assert_not_created(*state, tg_graph_replace_head(front, 2, NULL), "graph_replace_head", "conv \"features\"");
    tg_optimizer_destroy(sgd);
    tg_layer_destroy(front);
    tg_layer_destroy(renewed);
    tg_layer_destroy(graph);
    tg_layer_destroy(cnn);
}

/* SqueezeNet's end, with 5 classes on 5 × 5 cells. */
static tg_layer *convolutional_head(tg_context *ctx, int64_t batch) {
    tg_graph_builder *b = tg_graph_begin(ctx);
    int64_t x = add_input(b, "x", TG_DIMS(batch, 3, 5, 5)), weight = add_weight(b, "head.weight", TG_DIMS(5, 3, 1, 1));
    int64_t bias = add_weight(b, "head.bias", TG_DIMS(5));
    x = ADD(b, "conv", .name = "maps", FROM(x, weight, bias), .has_shape = true, .shape = TG_DIMS(batch, 5, 5, 5));
    x = ADD(b, "relu", FROM(x));
    x = ADD(b, "pool_all_average", FROM(x));
    int64_t first = ADD(b, "shape", FROM(x), WITH({"end", .integer = 1})), rest = add_sizes(b, TG_DIMS(5));
    int64_t shape = batch == TG_ANY_SIZE ? ADD(b, "concat", FROM(first, rest)) : add_sizes(b, TG_DIMS(batch, 5));
    x = ADD(b, "reshape_to", FROM(x, shape));
    ADD(b, "output", .name = "y", FROM(x), .has_shape = true, .shape = TG_DIMS(batch, 5));
    return tg_graph_end(b);
}

static void the_reshape_after_a_convolutional_head_follows_it(void **state) {
    const int64_t batches[] = {1, 5, TG_ANY_SIZE};
    for (size_t i = 0; i < COUNT_OF(batches); i++) {
        tg_layer *graph = convolutional_head(*state, batches[i]), *renewed = tg_graph_replace_head(graph, 2, NULL);
        tg_layer *freed = tg_graph_unfix_batch(renewed);
        assert_shape(tg_forward(freed, tg_ones(*state, TG_F32, TG_DIMS(7, 3, 5, 5))), TG_DIMS(7, 2));
        assert_true(tg_dims_equal(first_output(renewed)->shape, TG_DIMS(batches[i], 2)));
        assert_true(tg_dims_equal(tg_graph_node_at(freed, tg_graph_find(freed, "maps"))->shape, TG_DIMS(-1, 2, 5, 5)));
        tg_layer_destroy(freed);
        tg_layer_destroy(renewed);
        tg_layer_destroy(graph);
    }
}

/* The mean of a product with a bias, whose weight the trunk reads too, and of a Gemm. */
static tg_layer *two_heads(tg_context *ctx, bool scaled) {
    tg_graph_builder *b = tg_graph_begin(ctx);
    int64_t x = add_input(b, "x", TG_DIMS(TG_ANY_SIZE, 4)), tied = add_weight(b, "tied", TG_DIMS(4, 3));
    int64_t bias = add_weight(b, "bias", TG_DIMS(4)), other = add_weight(b, "other", TG_DIMS(3, 4));
    x = ADD(b, "matmul", FROM(x, tied));
    int64_t turned = ADD(b, "reverse_axes", FROM(tied)), first = ADD(b, "matmul", FROM(x, turned));
    first = ADD(b, "add", FROM(bias, first));
    int64_t second = ADD(b, "multiply_add", FROM(x, other)), y = ADD(b, "add", FROM(first, second));
    int64_t scale = add_weight(b, "scale", TG_DIMS(scaled ? 4 : 1));
    return end_with(b, ADD(b, "mul", FROM(y, scale)));
}

static void every_last_map_is_replaced(void **state) {
    tg_layer *graph = two_heads(*state, false), *renewed = tg_graph_replace_head(graph, 9, NULL);
    assert_string_equal(names_of(tg_graph_head_state_dict(renewed, 0)), "tied_head bias other");
    assert_shape(tg_layer_tensor(renewed, "tied_head"), TG_DIMS(9, 3));
    assert_shape(tg_layer_tensor(renewed, "other"), TG_DIMS(3, 9));
    assert_shape(tg_forward(renewed, tg_ones(*state, TG_F32, TG_DIMS(2, 4))), TG_DIMS(2, 9));
    tg_layer_destroy(renewed);
    tg_layer_destroy(graph);
    graph = two_heads(*state, true);
    assert_not_created(*state, tg_graph_replace_head(graph, 9, TG_HEAD(.freeze_trunk = true)), "width of 9", "mul");
    assert_true(tg_requires_grad(tg_layer_tensor(graph, "tied")));
    tg_layer_destroy(graph);
}

static void a_new_head_never_becomes_a_part_of_the_trunk(void **state) {
    tg_graph_builder *b = tg_graph_begin(*state);
    int64_t x = add_input(b, "x", TG_DIMS(2, 3)), weight = add_weight(b, "tied", TG_DIMS(3, 3));
    weight = ADD(b, "reverse_axes", FROM(weight));
    x = ADD(b, "matmul", FROM(x, weight));
    tg_layer *graph = end_with(b, ADD(b, "matmul", FROM(x, weight)));
    assert_not_created(*state, tg_graph_replace_head(graph, 3, NULL), "graph_replace_head", "the trunk");
    tg_layer_destroy(graph);
}

/* A class token, and the reshapes of PyTorch's attention, which puts the batch second. */
static tg_layer *attention_for_one(tg_context *ctx) {
    tg_graph_builder *b = tg_graph_begin(ctx);
    int64_t x = ADD(b, "input", .name = "x", .has_shape = true, .shape = TG_DIMS(1, 4, 6));
    int64_t token = add_weight(b, "token", TG_DIMS(1, 1, 6));
    x = ADD(b, "concat", FROM(token, x), WITH({"axis", .integer = 1}));
    x = ADD(b, "permute", FROM(x), WITH({"axes", TG_ATTRIBUTE_LIST, .list = TG_DIMS(1, 0, 2)}));
    x = add_reshape(b, add_reshape(b, add_reshape(b, x, TG_DIMS(5, 6)), TG_DIMS(5, 1, 6)), TG_DIMS(5, 2, 3));
    x = ADD(b, "permute", FROM(x), WITH({"axes", TG_ATTRIBUTE_LIST, .list = TG_DIMS(1, 0, 2)}));
    x = add_reshape(b, x, TG_DIMS(1, 2, 5, 3));
    x = ADD(b, "softmax", FROM(x), WITH({"axis", .integer = 2}));
    return end_with(b, ADD(b, "reshape", FROM(x), WITH({"shape", TG_ATTRIBUTE_LIST, .list = TG_DIMS(1, -1)})));
}

static void a_freed_graph_gives_each_sample_its_own_result(void **state) {
    tg_layer *graph = attention_for_one(*state), *freed = tg_graph_unfix_batch(graph);
    tg_tensor x = test_randn(*state, TG_F32, TG_DIMS(5, 4, 6)), y = tg_forward(freed, x);
    for (int i = 0; i < 5; i++)
        assert_close(tg_slice(y, 0, i, i + 1, 1), tg_forward(graph, tg_slice(x, 0, i, i + 1, 1)), 1e-6);
    assert_string_equal(tg_graph_node_at(freed, tg_graph_input(freed, 0))->axis_names[0], "batch");
    assert_true(tg_layer_is_training(freed));
    tg_layer_destroy(freed);
    tg_layer_destroy(graph);
}

/* A class token that is expanded already, as_strided(), and a resize to constant sizes after the head. */
static tg_layer *segmenter_for_two(tg_context *ctx) {
    tg_graph_builder *b = tg_graph_begin(ctx);
    int64_t x = add_input(b, "x", TG_DIMS(2, 2, 1, 1)), weight = add_weight(b, "w", TG_DIMS(4, 3, 1, 1));
    int64_t token = ADD(b, "parameter", .name = "token", .value = tg_ones(ctx, TG_F32, TG_DIMS(2, 1, 1, 1)));
    int64_t places = ADD(b, "constant", .value = TENSOR(ctx, TG_I64, TG_DIMS(2, 3, 1, 1), 0, 1, 2, 3, 4, 5));
    int64_t sizes = add_sizes(b, TG_DIMS(2, 4, 4, 4));
    x = add_reshape(b, ADD(b, "concat", FROM(token, x), WITH({"axis", .integer = 1})), TG_DIMS(-1));
    x = ADD(b, "take", FROM(x, places));
    x = ADD(b, "conv", FROM(x, weight));
    return end_with(b, ADD(b, "resize", FROM(x, -1, -1, sizes)));
}

static void other_forms_of_a_size_are_mended_too(void **state) {
    tg_layer *graph = segmenter_for_two(*state), *freed = tg_graph_unfix_batch(graph);
    tg_layer *renewed = tg_graph_replace_head(freed, 6, NULL);
    tg_tensor x = test_randn(*state, TG_F32, TG_DIMS(5, 2, 1, 1)), y = tg_forward(freed, x);
    assert_shape(tg_forward(renewed, x), TG_DIMS(5, 6, 4, 4));
    assert_close(tg_slice(y, 0, 3, 5, 1), tg_forward(graph, tg_slice(x, 0, 3, 5, 1)), 1e-6);
    tg_layer_destroy(freed);
    tg_layer_destroy(renewed);
    tg_layer_destroy(graph);
}

static void a_batch_size_that_matters_is_not_freed(void **state) {
    for (int way = 0; way < 3; way++) {
        tg_graph_builder *b = tg_graph_begin(*state);
        int64_t x = add_input(b, "x", TG_DIMS(2, way == 2 ? TG_ANY_SIZE : 3)),
                table = add_weight(b, "w", TG_DIMS(2, 3));
        tg_layer *graph = end_with(b, way == 0   ? ADD(b, "softmax", FROM(x), WITH({"axis", .integer = 0}))
                                      : way == 1 ? ADD(b, "add", FROM(x, table))
                                                 : add_reshape(b, x, TG_DIMS(2, 1, -1)));
        const char *causes[] = {"a sample gets another \"y\"", "node 2, add", "other axes are free"};
        assert_not_created(*state, tg_graph_unfix_batch(graph), "graph_unfix_batch", "size of 2", causes[way]);
        tg_layer_destroy(graph);
    }
}

static void running_out_of_memory_loses_nothing(void **state) {
    (void)state;
    tg_status status = TG_ERROR_MEMORY;
    for (size_t allowed = 1; status != TG_OK; allowed++) {
        ledger accounts = {0};
        tg_context *ctx = tg_context_create(TG_CONTEXT(.threads = 1, .allocator = counting_allocator(&accounts)));
        tg_layer *graph = convolutional_head(ctx, 1), *attention = attention_for_one(ctx);
        accounts.dry_from = accounts.calls + allowed;
        tg_layer_destroy(tg_graph_unfix_batch(attention));
        tg_layer *renewed = tg_graph_replace_head(graph, 2, TG_HEAD(.freeze_trunk = true));
        tg_layer *cut = tg_graph_cut(renewed, NODES(3), NULL);
        tg_free(tg_graph_head_state_dict(cut, 0));
        status = tg_error_status(ctx);
        assert_true(status == TG_OK ? cut != NULL : status == TG_ERROR_MEMORY);
        tg_layer *layers[] = {graph, attention, renewed, cut};
        for (size_t i = 0; i < COUNT_OF(layers); i++)
            tg_layer_destroy(layers[i]);
        tg_context_destroy(ctx);
        assert_int_equal(accounts.live_blocks, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(the_two_halves_of_a_cut_make_the_whole),
        CONTEXT_TEST(one_of_several_outputs_can_become_an_input),
        CONTEXT_TEST(a_new_head_learns_on_a_frozen_trunk),
        CONTEXT_TEST(the_reshape_after_a_convolutional_head_follows_it),
        CONTEXT_TEST(every_last_map_is_replaced),
        CONTEXT_TEST(a_new_head_never_becomes_a_part_of_the_trunk),
        CONTEXT_TEST(a_freed_graph_gives_each_sample_its_own_result),
        CONTEXT_TEST(other_forms_of_a_size_are_mended_too),
        CONTEXT_TEST(a_batch_size_that_matters_is_not_freed),
        cmocka_unit_test(running_out_of_memory_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
