/* The tool's commands on models. Its path is the first argument. */
#include "graphs.h"
#include "io/io_support.h"
#include <unistd.h>

#define RUN(...) run_program(TEST_WORDS(tool, __VA_ARGS__))
#define OUT printed_text("out")
#define ERR printed_text("err")

static const char *tool;

static tg_tensor tensor_in(tg_context *ctx, const char *path, const char *name) {
    tg_safetensors *file = tg_safetensors_open(ctx, path);
    tg_tensor tensor = tg_safetensors_read(file, name);
    tg_safetensors_close(file);
    return tensor;
}

/* Saves "cnn.tape" and "inputs", and returns the output for those. */
static tg_tensor save_cnn(tg_context *ctx) {
    tg_layer *cnn = small_cnn(ctx), *graph = graph_of_small_cnn(cnn, 0.5);
    tg_tensor x = test_randn(ctx, TG_F32, CNN_INPUT);
    tg_layer_eval(graph);
    tg_graph_set_metadata(graph, "note", "\033[2J\"");
    tg_graph_save(graph, test_path("cnn.tape"));
    tg_safetensors_save(ctx, &(tg_named_tensor){"x", x}, 1, test_path("inputs"), NULL);
    tg_tensor y = tg_forward(graph, x);
    tg_layer_destroy(graph);
    tg_layer_destroy(cnn);
    return y;
}

static void every_format_runs_whatever_its_ending(void **state) {
    tg_tensor want = save_cnn(*state);
    const char *const names[] = {
        "cnn.tape",
#ifdef WITH_ONNX
        "a.onnx",
#endif
        "b.tape",
    };
    for (size_t i = 1; i < COUNT_OF(names); i++) {
        const char *path = test_path("%s", names[i]), *disguise = test_path(i % 2 ? "c.tape" : "c.onnx");
        assert_int_equal(RUN("convert", test_path("%s", names[i - 1]), path), 0);
        assert_int_equal(link(path, disguise), 0);
        assert_int_equal(RUN("run", disguise, "--inputs", test_path("inputs"), "--out", test_path("y")), 0);
        assert_close(tensor_in(*state, test_path("y"), "y"), want, 1e-5);
        assert_int_equal(RUN("show", disguise), 0);
        assert_contains(OUT, "free as (batch, 1, 6, 6)", "parameter \"6.weight\"", "(2, 3)", "# note: ?[2J\\\"");
        assert_int_equal(RUN("verify", disguise), 0);
        assert_contains(OUT, "1 of 1 tensors are within 0.0001");
    }
    assert_int_equal(RUN("convert", test_path("b.tape"), test_path("w.safetensors")), 0);
    assert_shape(tensor_in(*state, test_path("w.safetensors"), "6.bias"), TG_DIMS(3));
    const char *model = test_path("model.safetensors");
    assert_int_equal(rename(test_path("b.tape"), model), 0);
    assert_int_equal(RUN("convert", model, model), 1);
    assert_contains(ERR, "would replace the model");
    assert_int_equal(RUN("show", model), 0);
}

static void run_reports_its_peak_memory_on_request(void **state) {
    save_cnn(*state);
    const char *model = test_path("cnn.tape"), *inputs = test_path("inputs"), *out = test_path("y");
    assert_int_equal(RUN("run", model, "--inputs", inputs, "--out", out, "--json"), 0);
    assert_null(strstr(OUT, "peak_bytes"));
    int status = RUN("run", model, "--inputs", inputs, "--out", out, "--json", "--peak-memory");
#ifdef __linux__
    assert_int_equal(status, access("/proc/self/clear_refs", W_OK) != 0);
#else
    assert_int_equal(status, 1);
#endif
    assert_contains(OUT, status ? "needs Linux" : ", \"peak_bytes\": ");
}

static void run_keeps_the_files_that_it_reads(void **state) {
    tg_tensor want = save_cnn(*state);
    const char *model = test_path("cnn.tape"), *inputs = test_path("inputs");
    assert_int_equal(RUN("run", model, "--inputs", inputs, "--out", test_path("./cnn.tape")), 1);
    assert_contains(ERR, "would replace the model");
    assert_int_equal(RUN("run", model, "--inputs", inputs, "--out", inputs), 1);
    assert_contains(ERR, "would replace the inputs");
    assert_int_equal(RUN("run", model, "--inputs", inputs, "--out", test_path("y")), 0);
    assert_close(tensor_in(*state, test_path("y"), "y"), want, 1e-5);
}

static void what_is_no_model_is_refused(void **state) {
    save_cnn(*state);
    assert_int_equal(RUN("convert", test_path("cnn.tape"), test_path("a.pt")), 2);
    assert_contains(ERR, ".onnx, .tape or .safetensors");
    assert_int_equal(RUN("convert", test_path("inputs"), test_path("a.tape")), 1);
    assert_contains(ERR, "not a tape file");
    assert_int_equal(RUN("replay", "--out", test_path("results"), test_path("cnn.tape")), 1);
    assert_contains(ERR, "tapegrad run");
    assert_int_equal(RUN("verify", TEST_DATA "/version1.tape"), 2);
    assert_contains(ERR, "a result file");
    assert_int_equal(RUN("verify", "--inputs", test_path("inputs"), "--tolerance", "0", test_path("cnn.tape")), 1);
    assert_contains(OUT, "(4, 3)", "too far");
}

static void show_lists_a_model_that_cannot_run(void **state) {
    for (int is_free = 0; is_free < 2; is_free++) {
        tg_graph_builder *b = tg_graph_begin(*state);
        int64_t x = add_input(b, "a\"];\nb&lt;", TG_DIMS(is_free ? TG_ANY_SIZE : 3));
        tg_layer *graph =
            end_with(b, ADD(b, "reshape", FROM(x), WITH({"shape", TG_ATTRIBUTE_LIST, .list = TG_DIMS(7)})));
        tg_graph_save(graph, test_path("model"));
        tg_layer_destroy(graph);
        assert_int_equal(RUN("show", "--dot", test_path("model")), !is_free);
        assert_contains(OUT, "input\\na\\\"];?b&amp;lt;\\n", "mistyrose", "n1 -> n2;\n}");
        assert_contains(ERR, "node 1, reshape", is_free ? "--inputs" : "");
    }
}

static void convert_frees_the_batch(void **state) {
    tg_graph_builder *b = tg_graph_begin(*state);
    int64_t x = add_input(b, "x", TG_DIMS(1, 2, 3));
    tg_layer *graph =
        end_with(b, ADD(b, "reshape", FROM(x), WITH({"shape", TG_ATTRIBUTE_LIST, .list = TG_DIMS(1, 6)})));
    tg_graph_save(graph, test_path("fixed"));
    tg_layer_destroy(graph);
    assert_int_equal(RUN("convert", "--free-batch", test_path("fixed"), test_path("free.tape")), 0);
    assert_int_equal(RUN("show", test_path("free.tape")), 0);
    assert_contains(OUT, "(2, 6)");
}

int main(int argc, char **argv) {
    tool = argv[argc - 1];
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(every_format_runs_whatever_its_ending), CONTEXT_TEST(run_reports_its_peak_memory_on_request),
        CONTEXT_TEST(run_keeps_the_files_that_it_reads),     CONTEXT_TEST(what_is_no_model_is_refused),
        CONTEXT_TEST(show_lists_a_model_that_cannot_run),    CONTEXT_TEST(convert_frees_the_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
