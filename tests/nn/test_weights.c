/* Weight files. */
#include "models.h"

#include <glob.h>
#include <signal.h>
#include <sys/resource.h>

static const char *saved(tg_layer *model) {
    const char *path = test_path("weights.safetensors");
    assert_int_equal(tg_weights_save(model, path), TG_OK);
    tg_layer_destroy(model);
    return path;
}

static void a_loaded_model_predicts_the_same(void **state) {
    tg_context *ctx = *state;
    tg_layer *trained = small_cnn(ctx), *loaded = small_cnn(ctx);
    tg_tensor x = test_randn(ctx, TG_F32, CNN_INPUT);
    tg_forward(trained, x);
    tg_layer_eval(trained);
    tg_layer_eval(loaded);
    tg_tensor want = tg_forward(trained, x);
    const char *path = saved(trained);
    assert_int_equal(tg_weights_load(loaded, path, NULL), TG_OK);
    assert_same_bits(tg_forward(loaded, x), want);
    assert_values(tg_layer_tensor(loaded, "1.num_batches_tracked"), 1);

    tg_safetensors *file = tg_safetensors_open(ctx, path);
    assert_null(tg_safetensors_find(file, "5.random_state"));
    assert_string_equal(tg_safetensors_metadata(file, "format"), "pt");
    tg_safetensors_close(file);
    tg_layer_destroy(loaded);
}

static void floats_convert_and_integers_do_not(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = holder_of(VECTOR(ctx, TG_F32, 0, 0));
    const char *path = saved(holder_of(VECTOR(ctx, TG_BF16, 1.5, -2)));
    tg_weights_load(model, path, NULL);
    assert_values(tg_layer_tensor(model, "w"), 1.5, -2);
    tg_safetensors_save(ctx, &(tg_named_tensor){"w", VECTOR(ctx, TG_I64, 1, 2)}, 1, path, NULL);
    assert_fails(ctx, tg_weights_load(model, path, NULL), TG_ERROR_FORMAT, "w is i64 (2) in the file and f32 (2) here");
    tg_layer_destroy(model);
}

static void a_mismatch_is_listed_and_each_kind_can_be_allowed(void **state) {
    tg_context *ctx = *state;
    tg_layer *source = small_mlp(ctx, 5), *model = small_mlp(ctx, 2);
    tg_layer_add(source, "old", holder_of(VECTOR(ctx, TG_F32, 1)));
    tg_layer_add(model, "new", holder_of(VECTOR(ctx, TG_F32, 1)));
    uint64_t body = weights_of(tg_layer_child(source, "0")), head = weights_of(tg_layer_child(model, "2"));
    uint64_t before = weights_of(model);
    const char *path = saved(source);
    for (int allowed = 0; allowed < 7; allowed++) {
        tg_weights_load(
            model, path,
            TG_WEIGHTS(.allow_missing = allowed & 1, .allow_unexpected = allowed & 2, .allow_misshaped = allowed & 4));
        assert_error(ctx, TG_ERROR_FORMAT, path, allowed & 1 ? "" : "1 missing: new.w",
                     allowed & 2 ? "" : "1 unexpected: old.w",
                     allowed & 4 ? "" : "2 mis-shaped: 2.weight is f32 (5, 4) in the file and f32 (2, 4) here, 2.bias");
        assert_int_equal(weights_of(model), before);
    }
    const tg_weights_options *all = TG_WEIGHTS(.allow_missing = 1, .allow_unexpected = 1, .allow_misshaped = 1);
    assert_int_equal(tg_weights_load(model, path, all), TG_OK);
    assert_int_equal(weights_of(tg_layer_child(model, "0")), body);
    assert_int_equal(weights_of(tg_layer_child(model, "2")), head);

    assert_fails(ctx, tg_weights_load(tg_layer_child(model, "new"), path, all), TG_ERROR_FORMAT, "1 missing: w");
    assert_int_equal(tg_weights_load(tg_layer_child(model, "new"), path, TG_WEIGHTS(.prefix = "old.")), TG_OK);
    tg_layer_destroy(model);
}

static void a_long_list_is_counted_and_cut(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = tg_nn_sequential(ctx, NULL, 0);
    for (int i = 0; i < 100; i++)
        tg_layer_add(model, NULL, tg_nn_linear(ctx, 1, 1, NULL));
    assert_fails(ctx, tg_weights_load(model, saved(holder_of(VECTOR(ctx, TG_F32, 1))), NULL), TG_ERROR_FORMAT,
                 "200 missing: 0.weight, 0.bias", ", ...; 1 unexpected: w");
    tg_layer_destroy(model);
}

static void batch_norms_counter_may_be_absent(void **state) {
    tg_context *ctx = *state;
    tg_layer *norm = tg_nn_batch_norm(ctx, 1, TG_NN_NORM(.no_affine = true));
    tg_tensor three = VECTOR(ctx, TG_F32, 3);
    tg_safetensors_save(ctx, (tg_named_tensor[]){{"running_mean", three}, {"running_var", three}}, 2, test_path("old"),
                        NULL);
    assert_int_equal(tg_weights_load(norm, test_path("old"), NULL), TG_OK);
    assert_values(tg_layer_tensor(norm, "running_var"), 3);
    tg_layer_destroy(norm);
}

static void a_cut_or_missing_file_changes_nothing(void **state) {
    tg_context *ctx = *state;
    const char *path = saved(small_mlp(ctx, 2));
    tg_layer *model = small_mlp(ctx, 2);
    uint64_t before = weights_of(model);
    size_t size;
    char *content = test_read_file(path, &size);
    for (size_t length = 0; length < size; length += 13) {
        test_write_file(path, content, length);
        assert_fails(ctx, tg_weights_load(model, path, NULL), TG_ERROR_FORMAT, path);
    }
    free(content);
    assert_fails(ctx, tg_weights_load(model, test_path("absent"), NULL), TG_ERROR_IO, "absent");
    assert_fails(ctx, tg_weights_load(model, path, &(tg_weights_options){0}), TG_ERROR_ARGUMENT, "size");
    assert_int_equal(weights_of(model), before);
    tg_layer_destroy(model);
}

/* A limit on the size of this process's files fails a write midway, as a full disk does. */
static void a_full_disk_leaves_the_previous_file_whole(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_mlp(ctx, 2), *large = small_mlp(ctx, 5000);
    uint64_t before = weights_of(model);
    const char *path = saved(model);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (int as_checkpoint = 0; as_checkpoint < 2; as_checkpoint++) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max});
        tg_status status =
            as_checkpoint ? tg_checkpoint_save(TG_CHECKPOINT(.model = large), path) : tg_weights_save(large, path);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_fails(ctx, status, TG_ERROR_IO, path);
    }
    model = small_mlp(ctx, 2);
    tg_weights_load(model, path, NULL);
    assert_int_equal(weights_of(model), before);
    glob_t files;
    glob(test_path("*weights*"), 0, NULL, &files);
    glob(test_path(".*weights*"), GLOB_APPEND, NULL, &files);
    assert_int_equal(files.gl_pathc, 1);
    globfree(&files);
    tg_layer_destroy(TG_SEQUENTIAL(ctx, model, large));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_loaded_model_predicts_the_same),
        CONTEXT_TEST(floats_convert_and_integers_do_not),
        CONTEXT_TEST(a_mismatch_is_listed_and_each_kind_can_be_allowed),
        CONTEXT_TEST(a_long_list_is_counted_and_cut),
        CONTEXT_TEST(batch_norms_counter_may_be_absent),
        CONTEXT_TEST(a_cut_or_missing_file_changes_nothing),
        CONTEXT_TEST(a_full_disk_leaves_the_previous_file_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
