/*
 * Every rank runs these tests together, in a program that has started MPI itself. Tensors go through MPI or, with
 * --nccl or --emulated-nccl, through NCCL.
 */
#include "fixture.h"

#include <dlfcn.h>
#include <unistd.h>

enum { SKIPPED = 77 };

static void assert_models_close(const tg_layer *model, const tg_layer *reference, double tolerance) {
    tg_state_dict *got = tg_layer_state_dict(model), *want = tg_layer_state_dict(reference);
    for (size_t i = 0; i < want->count; i++)
        assert_close(got->entries[i].tensor, want->entries[i].tensor, tolerance);
    tg_free(got);
    tg_free(want);
}

static void assert_matches_one_process(model_kind kind, tg_dtype dtype, double tolerance, bool in_one_call) {
    training alone = training_begin(ctx, NULL, dtype, PLAIN_MODEL);
    training together = training_begin(ctx, dist, dtype, kind);
    together.in_one_call = in_one_call;
    double losses[20];
    for (size_t step = 0; step < COUNT_OF(losses); step++) {
        losses[step] = training_step(&together);
        assert_near(losses[step], training_step(&alone), tolerance);
    }
    assert_ok(ctx);
    assert_true(losses[18] < losses[0] / 2);
    assert_models_close(together.model, alone.model, tolerance);
    assert_equal_on_all_ranks(tg_layer_state_dict(together.model));
    assert_equal_on_all_ranks(tg_optimizer_state_dict(together.optimizer));
    training_end(&alone);
    training_end(&together);
}

static void twenty_steps_match_one_process_with_equal_bits_on_all_ranks(void **state) {
    (void)state;
    const size_t bucket_sizes[] = {1, SMALL_BUCKET, 0};
    for (int in_one_call = 0; in_one_call <= with_nccl; in_one_call++) {
        for (size_t i = 0; i < COUNT_OF(bucket_sizes); i++) {
            reopen_group(bucket_sizes[i]);
            assert_matches_one_process(PLAIN_MODEL, TG_F32, ranks == 1 ? 0 : 1e-6, in_one_call);
        }
        assert_matches_one_process(PLAIN_MODEL, TG_F64, 1e-14, in_one_call);
        assert_matches_one_process(PLAIN_GRAPH, TG_F64, 1e-14, in_one_call);
        assert_matches_one_process(PLAIN_MODEL, TG_F16, 5e-3, in_one_call);
        assert_matches_one_process(PLAIN_MODEL, TG_BF16, 4e-2, in_one_call);
    }
}

static void buffers_stay_equal_and_dropout_differs(void **state) {
    (void)state;
    training run = training_begin(ctx, dist, TG_F32, WITH_NORM_AND_DROPOUT);
    for (int step = 0; step < 7; step++) {
        run.in_one_call = step % 2 == 0;
        assert_true(isfinite(training_step(&run)));
        assert_equal_on_all_ranks(tg_layer_state_dict(run.model));
    }
    assert_values(tg_layer_tensor(run.model, "norm.num_batches_tracked"), 7);
    tg_tensor mask = tg_forward(tg_layer_child(run.model, "dropout"), tg_ones(ctx, TG_F32, TG_DIMS(200)));
    assert_int_equal(equals_rank_0(mask), rank == 0);
    training_end(&run);
}

static void unused_tied_frozen_and_empty_parameters_are_averaged_rightly(void **state) {
    (void)state;
    tg_layer *model = holder_of(TEST_WORDS("all", "last", "none", "frozen"));
    tg_layer_add_parameter(model, "tied", tg_layer_tensor(model, "all"));
    tg_layer_add_parameter(model, "empty", tg_zeros(ctx, TG_F32, TG_DIMS(0)));
    tg_layer_add_parameter(model, "wide", tg_zeros(ctx, TG_F64, TG_DIMS(1)));
    tg_set_requires_grad(tg_layer_tensor(model, "frozen"), false);
    set_gradient(model, "all", rank + 1);
    set_gradient(model, "empty", 0);
    set_gradient(model, "wide", 0.1);
    if (rank == last)
        set_gradient(model, "last", 6);
    tg_dist_average_gradients(dist, model, (size_t)rank + 1);
    assert_values_near(tg_grad(tg_layer_tensor(model, "all")), 1e-6, (2.0 * ranks + 1) / 3);
    assert_values_near(tg_grad(tg_layer_tensor(model, "last")), 1e-6, 12.0 / (ranks + 1));
    assert_values_near(tg_grad(tg_layer_tensor(model, "wide")), 1e-15, 0.1);
    assert_false(tg_has_grad(tg_layer_tensor(model, "none")));
    assert_false(tg_has_grad(tg_layer_tensor(model, "frozen")));
    tg_layer_destroy(model);
}

static void a_rank_that_has_run_out_of_batches_adds_nothing(void **state) {
    (void)state;
    tg_layer *model = holder_of(TEST_WORDS("w"));
    for (int step = 0; step <= ranks; step++) { /* Rank r has r + 1 batches. */
        size_t samples = step <= rank ? 4 : 0;
        set_gradient(model, "w", samples ? (double)rank : NAN);
        assert_int_equal(tg_dist_average_gradients(dist, model, samples), TG_OK);
        if (tg_dist_sum(dist, (double)samples) > 0)
            assert_values_near(tg_grad(tg_layer_tensor(model, "w")), 1e-6, (step + last) / 2.0);
        else
            assert_true(step == ranks && !tg_has_grad(tg_layer_tensor(model, "w")));
    }
    tg_layer_destroy(model);
}

static void a_rank_that_leaves_early_is_named_and_nobody_waits(void **state) {
    (void)state;
    need_several_ranks();
    tg_layer *model = holder_of(TEST_WORDS("w"));
    if (rank != last)
        assert_int_equal(tg_dist_average_gradients(dist, model, 1), TG_ERROR_STATE);
    assert_int_equal(tg_dist_destroy(dist), TG_ERROR_STATE);
    dist = NULL;
    char culprit[64];
    snprintf(culprit, sizeof culprit, "but rank %d calls tg_dist_destroy", last);
    assert_error(ctx, TG_ERROR_STATE, "rank 0 calls tg_dist_average_gradients", culprit);
    tg_layer_destroy(model);
}

static void metrics_are_summed_and_weighted(void **state) {
    (void)state;
    assert_int_equal(tg_dist_rank(dist), rank);
    assert_int_equal(tg_dist_rank_count(dist), ranks);
    double triangle = ranks * (ranks + 1) / 2.0;
    assert_near(tg_dist_sum(dist, rank + 1), triangle, 0);
    assert_near(tg_dist_mean(dist, rank + 1, (size_t)rank + 1), (2.0 * ranks + 1) / 3, 1e-15);
    assert_near(tg_dist_mean(dist, rank ? NAN : 5, rank ? 0 : 3), 5, 0);
    assert_near(tg_dist_mean(dist, 1, 0), NAN, 0);
    for (tg_dtype dtype = TG_F32; dtype <= TG_I64; dtype++) {
        tg_tensor term = VECTOR(ctx, dtype, rank + 1, -1, 0), sum = tg_dist_sum_tensor(dist, term);
        assert_int_equal(tg_dtype_of(sum), dtype);
        assert_values(sum, triangle, -ranks, 0);
        assert_values(term, rank + 1, -1, 0);
    }
    if (ranks > 1) {
        assert_false(tg_is_valid(tg_dist_sum_tensor(dist, tg_ones(ctx, TG_F32, TG_DIMS(rank + 1)))));
        assert_error(ctx, TG_ERROR_STATE, "f32 (1)", "rank 1", "f32 (2)");
    }
}

static void models_that_differ_are_refused_with_the_tensors_name(void **state) {
    (void)state;
    need_several_ranks();
    const char *const messages[] = {"has the parameter \"b\" of f32 (2)",
                                    "has the parameter \"b\" of f64 (1)",
                                    "has the frozen parameter \"b\"",
                                    "has the parameter \"c\"",
                                    "has the parameter \"b\" of f32 (1), tied to a",
                                    "rank 0 has no further tensor"};
    for (size_t kind = 0; kind < COUNT_OF(messages); kind++) {
        tg_layer *model = holder_of(rank == last && kind == 3 ? TEST_WORDS("a", "c") : TEST_WORDS("a", "b"));
        if (rank == last && kind < 2)
            tg_layer_add_parameter(model, "b", tg_ones(ctx, kind ? TG_F64 : TG_F32, TG_DIMS(kind ? 1 : 2)));
        if (rank == last && kind == 2)
            tg_set_requires_grad(tg_layer_tensor(model, "b"), false);
        if (rank == last && kind == 4)
            tg_layer_add_parameter(model, "b", tg_layer_tensor(model, "a"));
        if (rank == last && kind == 5)
            tg_layer_add_buffer(model, "extra", tg_ones(ctx, TG_F32, TG_DIMS(1)));
        assert_int_equal(tg_dist_broadcast_model(dist, model), TG_ERROR_STATE);
        assert_error(ctx, TG_ERROR_STATE, "the ranks differ", messages[kind], kind == 5 ? "\"extra\"" : "\"b\"");
        tg_layer_destroy(model);
        reopen_group(0);
    }
}

static void assert_loaders_differ(size_t length, const tg_loader_options *options, const char *words) {
    tg_dataset *data = training_data(ctx, rank ? length : SAMPLES);
    assert_null(tg_dist_loader_create(dist, data, rank ? options : NULL));
    assert_error(ctx, TG_ERROR_STATE, "rank 1", words);
    tg_dataset_destroy(data);
    reopen_group(0);
}

static void loaders_that_differ_are_refused(void **state) {
    (void)state;
    need_several_ranks();
    assert_loaders_differ(40, NULL, "40 samples");
    assert_loaders_differ(SAMPLES, TG_LOADER(.batch_size = 7), "batch_size 7");
    assert_loaders_differ(SAMPLES, TG_LOADER(.seed = 5), "seed 5");
    assert_loaders_differ(SAMPLES, TG_LOADER(.shuffle = true), "shuffle");
}

static void an_error_reaches_every_rank_and_closes_the_group(void **state) {
    (void)state;
    if (rank == last)
        tg_fail(ctx, TG_ERROR_FORMAT, "100%% of cat.png is damaged");
    assert_near(tg_dist_sum(dist, 1), NAN, 0);
    char sender[32];
    snprintf(sender, sizeof sender, "rank %d: ", last);
    assert_error(ctx, TG_ERROR_FORMAT, rank == last ? "" : sender, "100% of cat.png is damaged");
    if (rank == 0) { /* It waits for nobody. */
        tg_dist_barrier(dist);
        assert_error(ctx, TG_ERROR_STATE, "closed the group");
    }
}

static void a_context_that_failed_on_one_rank_stops_all(void **state) {
    (void)state;
    tg_context *other = tg_dist_context_create(TG_CONTEXT(.device = rank == last ? "abacus" : "cpu"));
    assert_null(tg_dist_create(other, NULL));
    assert_error(other, TG_ERROR_DEVICE, "abacus");
    tg_context_destroy(other);
}

static void wrong_arguments_are_refused(void **state) {
    (void)state;
    assert_null(tg_dist_create(ctx, TG_DIST(.communicator = TG_COMMUNICATOR(MPI_COMM_NULL))));
    assert_error(ctx, TG_ERROR_ARGUMENT, "communicator");
    assert_null(tg_dist_create(ctx, TG_DIST(.communicator = TG_SET(12345))));
    assert_error(ctx, TG_ERROR_ARGUMENT, "communicator");
    assert_null(tg_dist_create(ctx, TG_DIST(.timeout_seconds = rank == last ? NAN : 0)));
    assert_error(ctx, TG_ERROR_ARGUMENT, "timeout_seconds is nan");
    assert_null(tg_dist_create(ctx, TG_DIST(.timeout_seconds = -1)));
    assert_error(ctx, TG_ERROR_ARGUMENT, "timeout_seconds is -1");
    tg_dist_average_gradients(dist, NULL, 1);
    assert_error(ctx, TG_ERROR_HANDLE, "dist_average_gradients", "NULL");
    assert_null(tg_dist_loader_create(dist, NULL, TG_LOADER(.rank_count = 2)));
    assert_error(ctx, TG_ERROR_ARGUMENT, "rank_count");
    tg_dist_checkpoint_load(dist, NULL, "unused");
    assert_error(ctx, TG_ERROR_HANDLE, "dist_checkpoint_load", "NULL");
    tg_layer *model = holder_of(TEST_WORDS("w"));
    const tg_state_dict *nameless = &(tg_state_dict){&(tg_state_entry){.tensor = VECTOR(ctx, TG_F32, 1)}, 1};
    tg_dist_checkpoint_load(dist, TG_CHECKPOINT(.model = model, .extras = &nameless, .extra_count = 1), "unused");
    assert_error(ctx, TG_ERROR_ARGUMENT, "dist_checkpoint_load", "without a name");
    tg_layer_destroy(model);

    assert_int_equal(tg_dist_rank_count(NULL), 1);
    assert_near(tg_dist_mean(NULL, 1, 1), NAN, 0);
    assert_false(tg_is_valid(tg_dist_sum_tensor(NULL, tg_ones(ctx, TG_F32, TG_NO_DIMS))));
    assert_null(tg_dist_loader_create(NULL, NULL, NULL));
    assert_true(tg_dist_barrier(NULL) && tg_dist_broadcast_model(NULL, NULL) &&
                tg_dist_backward(NULL, NULL, TG_NONE, 0) && tg_dist_average_gradients(NULL, NULL, 0) &&
                tg_dist_checkpoint_save(NULL, NULL, NULL) && tg_dist_checkpoint_load(NULL, NULL, NULL));
}

static void a_group_keeps_to_the_callers_communicator(void **state) {
    (void)state;
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    tg_dist *part = tg_dist_create(ctx, TG_DIST(.communicator = TG_COMMUNICATOR(half), .no_nccl = true));
    MPI_Comm_free(&half);
    int members = (ranks + 1 - rank % 2) / 2;
    assert_int_equal(tg_dist_rank(part), rank / 2);
    assert_int_equal(tg_dist_rank_count(part), members);
    for (int call = 0; call <= rank % 2; call++) /* The halves need not keep in step. */
        assert_values(tg_dist_sum_tensor(part, VECTOR(ctx, TG_F32, 1)), members);
    assert_int_equal(tg_dist_destroy(part), TG_OK);
    assert_near(tg_dist_sum(dist, 1), ranks, 0);
}

/* test_path() differs between the ranks, as on hosts that share no disk. */
static void a_resumed_run_repeats_an_unbroken_one(void **state) {
    (void)state;
    const char *path = test_path("resumed");
    training unbroken = training_begin(ctx, dist, TG_F32, WITH_NORM_AND_DROPOUT);
    training resumed = training_begin(ctx, dist, TG_F32, WITH_NORM_AND_DROPOUT);
    tg_tensor best = VECTOR(ctx, TG_F64, 0.75);
    const tg_state_dict *extra = &(tg_state_dict){&(tg_state_entry){"best", best, TG_STATE_BUFFER}, 1};
    tg_checkpoint saved = training_checkpoint(&unbroken), loaded = training_checkpoint(&resumed);
    saved.extras = loaded.extras = &extra;
    saved.extra_count = loaded.extra_count = 1;
    assert_int_equal(tg_dist_checkpoint_load(dist, &saved, path), TG_OK);
    for (int step = 0; step < 7; step++)
        training_step(&unbroken);
    assert_int_equal(tg_dist_checkpoint_save(dist, &saved, path), TG_OK);
    assert_int_equal(access(path, F_OK) == 0, rank == 0);
    tg_key next_key = tg_next_key(ctx);

    tg_fill(best, rank);
    assert_int_equal(tg_dist_checkpoint_load(dist, &loaded, path), TG_OK);
    assert_values(best, 0.75);
    assert_true(tg_next_key(ctx) == next_key);
    for (int step = 0; step < 6; step++) {
        double loss = training_step(&resumed);
        assert_near(loss, training_step(&unbroken), 0);
    }
    assert_models_close(resumed.model, unbroken.model, 0);
    training_end(&unbroken);
    training_end(&resumed);
}

static void modes_rates_and_gradients_reach_every_rank(void **state) {
    (void)state;
    const char *path = test_path("modes");
    training saved = training_begin(ctx, dist, TG_F32, WITH_NORM_AND_DROPOUT);
    training resumed = training_begin(ctx, dist, TG_F32, WITH_NORM_AND_DROPOUT);
    tg_layer_freeze(tg_layer_child(saved.model, "0"));
    tg_layer_eval(tg_layer_child(saved.model, "norm"));
    training_step(&saved);
    tg_optimizer_zero_grad(saved.optimizer);
    tg_tensor bias = tg_layer_tensor(saved.model, "head.bias");
    tg_set_grad(bias, VECTOR(ctx, TG_F32, 1, 2, 3));
    tg_checkpoint whole = training_checkpoint(&saved), loaded = training_checkpoint(&resumed);
    assert_int_equal(tg_dist_checkpoint_save(dist, &whole, path), TG_OK);

    tg_dist_checkpoint_load(dist, TG_CHECKPOINT(.model = resumed.model, .schedule = resumed.schedule), path);
    assert_near(tg_optimizer_setting(resumed.optimizer, 0, TG_SETTING_LEARNING_RATE),
                tg_optimizer_setting(saved.optimizer, 0, TG_SETTING_LEARNING_RATE), 0);
    assert_true(tg_is_frozen(tg_layer_tensor(resumed.model, "0.weight")));
    assert_true(tg_layer_is_training(resumed.model) && !tg_layer_is_training(tg_layer_child(resumed.model, "norm")));
    assert_int_equal(tg_dist_checkpoint_load(dist, &loaded, path), TG_OK);
    assert_values(tg_grad(tg_layer_tensor(resumed.model, "head.bias")), 1, 2, 3);

    if (ranks > 1) {
        tg_set_grad(bias, tg_full_like(bias, rank));
        tg_dist_checkpoint_save(dist, &whole, path);
        assert_error(ctx, TG_ERROR_STATE, "not averaged");
    }
    training_end(&saved);
    training_end(&resumed);
    reopen_group(0);
}

static void ranks_that_start_from_different_weights_are_refused(void **state) {
    (void)state;
    tg_layer *model = tg_layer_create(ctx, NULL);
    tg_layer_add_parameter(model, "w", VECTOR(ctx, TG_F32, rank));
    assert_int_equal(tg_dist_average_gradients(dist, model, 1) == TG_OK, ranks == 1);
    if (ranks > 1)
        assert_error(ctx, TG_ERROR_STATE, "the ranks differ", "tg_dist_broadcast_model");
    tg_layer_destroy(model);
    reopen_group(0);
}

static void loaders_that_augment_differently_are_refused(void **state) {
    (void)state;
    tg_dataset *data = training_data(ctx, 8);
    tg_loader *loader = tg_dist_loader_create(dist, data, TG_LOADER(.random_flip = rank == last));
    assert_int_equal(loader != NULL, ranks == 1);
    if (ranks > 1)
        assert_error(ctx, TG_ERROR_STATE, "the ranks differ", "random_flip");
    tg_loader_destroy(loader);
    tg_dataset_destroy(data);
    reopen_group(0);
}

static void a_failure_with_a_checkpoint_reaches_all_and_spares_the_file(void **state) {
    (void)state;
    const char *path = test_path("spared");
    test_write_file(path, "the last checkpoint", 19);
    for (int kind = 0; kind < 3; kind++) {
        tg_layer *model = holder_of(TEST_WORDS("w"));
        if (kind == 0 && rank == last)
            tg_fail(ctx, TG_ERROR_IO, "the spared file");
        if (kind == 2)
            tg_dist_checkpoint_load(dist, TG_CHECKPOINT(.model = model), path);
        else
            tg_dist_checkpoint_save(dist, TG_CHECKPOINT(.model = model), kind ? test_path("spared/file") : path);
        assert_error(ctx, kind == 2 ? TG_ERROR_FORMAT : TG_ERROR_IO, "spared");
        tg_layer_destroy(model);
        reopen_group(0);
    }
    char *content = test_read_file(path, NULL);
    assert_string_equal(content, "the last checkpoint");
    free(content);
}

static void memory_may_run_out_on_one_rank_at_any_call(void **state) {
    (void)state;
    if (strcmp(device, "cpu") != 0) /* Starting a GPU hundreds of times takes too long. */
        skip();
    const char *path = test_path("memory");
    int ran_out = 1;
    for (size_t call = 1; ran_out; call++) {
        tg_context *own = tg_context_create(TG_CONTEXT(.threads = 1, .allocator = counting_allocator(&accounts)));
        accounts.dry_from = rank == last ? accounts.calls + call : 0;
        tg_dist *group = tg_dist_create(own, NULL);
        training run = training_begin(own, group, TG_F32, WITH_NORM_AND_DROPOUT);
        tg_checkpoint checkpoint = training_checkpoint(&run);
        training_step(&run);
        tg_dist_checkpoint_save(group, &checkpoint, path);
        tg_dist_checkpoint_load(group, &checkpoint, path);
        training_end(&run);
        tg_dist_destroy(group);
        ran_out = tg_error_status(own) != TG_OK;
        int reached = accounts.calls >= accounts.dry_from, outcome[] = {ran_out, reached};
        accounts.dry_from = 0;
        MPI_Bcast(outcome, 2, MPI_INT, last, MPI_COMM_WORLD);
        assert_int_equal(tg_error_status(own), outcome[0] ? TG_ERROR_MEMORY : TG_OK);
        ran_out = outcome[1];
        assert_true(ran_out || call > 50);
        tg_context_destroy(own);
    }
}

/* A run that asked for a GPU must have one, but need not have one for each rank. */
static int status_without_gpus(void) {
    tg_context *gpu = tg_dist_context_create(TG_CONTEXT(.device = "cuda"));
    int usable = tg_error_status(gpu) == TG_OK && !strstr(tg_context_description(gpu), "emulated");
    int failed = tg_error_status(gpu) != TG_OK && ranks == 1 && !test_on_cpu();
    printf("rank %d: %s %s\n", rank, tg_context_description(gpu), tg_error(gpu));
    tg_context_destroy(gpu);
    MPI_Allreduce(MPI_IN_PLACE, &usable, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return usable ? 0 : failed ? EXIT_FAILURE : SKIPPED;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    last = ranks - 1;
    with_nccl = argc > 1;
    bool on_gpus = with_nccl && strcmp(argv[1], "--nccl") == 0;
    if (with_nccl && !on_gpus)
        emulated = dlsym(dlopen("libnccl.so.2", RTLD_NOW), "emulated_nccl");
    device = on_gpus ? "cuda" : with_nccl ? "cuda:0" : test_device();
    const struct CMUnitTest tests[] = {
        GROUP_TEST(twenty_steps_match_one_process_with_equal_bits_on_all_ranks),
        GROUP_TEST(buffers_stay_equal_and_dropout_differs),
        GROUP_TEST(unused_tied_frozen_and_empty_parameters_are_averaged_rightly),
        GROUP_TEST(a_rank_that_has_run_out_of_batches_adds_nothing),
        GROUP_TEST(a_rank_that_leaves_early_is_named_and_nobody_waits),
        GROUP_TEST(metrics_are_summed_and_weighted),
        GROUP_TEST(models_that_differ_are_refused_with_the_tensors_name),
        GROUP_TEST(loaders_that_differ_are_refused),
        GROUP_TEST(an_error_reaches_every_rank_and_closes_the_group),
        GROUP_TEST(a_context_that_failed_on_one_rank_stops_all),
        GROUP_TEST(wrong_arguments_are_refused),
        GROUP_TEST(a_group_keeps_to_the_callers_communicator),
        GROUP_TEST(a_resumed_run_repeats_an_unbroken_one),
        GROUP_TEST(modes_rates_and_gradients_reach_every_rank),
        GROUP_TEST(ranks_that_start_from_different_weights_are_refused),
        GROUP_TEST(loaders_that_augment_differently_are_refused),
        GROUP_TEST(a_failure_with_a_checkpoint_reaches_all_and_spares_the_file),
        GROUP_TEST(memory_may_run_out_on_one_rank_at_any_call),
    };
    int status = on_gpus ? status_without_gpus() : 0;
    if (!status)
        status = cmocka_run_group_tests(tests, NULL, NULL) || run_backward_cases() || run_memory_cases() ||
                 run_timeout_cases();
    MPI_Finalize();
    return status;
}
