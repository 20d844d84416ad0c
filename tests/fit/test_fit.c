/* tg_fit(), tg_evaluate() and the owner. */
#include "io/io_support.h"
#include <tapegrad/tapegrad.h>

enum { SAMPLES = 40, BATCH = 16, BATCHES = 3, EPOCHS = 4 };

static float points[SAMPLES][2], sums[SAMPLES][1];
static int64_t sides[SAMPLES];

static int make_samples(void **state) {
    (void)state;
    for (uint64_t i = 0; i < SAMPLES; i++) {
        for (uint64_t axis = 0; axis < 2; axis++)
            points[i][axis] = (float)(tg_derive_key(i, axis) % 200) / 100 - 1;
        sums[i][0] = points[i][0] + 2 * points[i][1];
        sides[i] = sums[i][0] > 0;
    }
    return 0;
}

typedef struct run {
    tg_owner *owner;
    tg_layer *model;
    tg_loader *train, *validation;
} run;

static run begin(tg_context *ctx, const tg_array *targets) {
    tg_context_set_key_state(ctx, (tg_key_state){7, 0});
    run self = {.owner = tg_owner_create(ctx)};
    self.model = TG_OWN(self.owner, tg_nn_sequential(ctx, NULL, 0));
    tg_layer_add(self.model, NULL, tg_nn_linear(ctx, 2, 8, NULL));
    tg_layer_add(self.model, "norm", tg_nn_batch_norm(ctx, 8, NULL));
    tg_layer_add(self.model, NULL, tg_nn_dropout(ctx, 0.1));
    tg_layer_add(self.model, "head", tg_nn_linear(ctx, 8, targets->type == TG_STORED_I64 ? 2 : 1, NULL));
    tg_dataset *samples =
        TG_OWN(self.owner, tg_dataset_arrays(ctx, TG_ARRAY(TG_STORED_F32, TG_DIMS(SAMPLES, 2), points), targets, NULL));
    self.train = TG_OWN(self.owner, tg_loader_create(samples, TG_LOADER(.batch_size = BATCH, .shuffle = true)));
    self.validation = TG_OWN(self.owner, tg_loader_create(samples, TG_LOADER(.batch_size = BATCH)));
    return self;
}

static run begin_classifying(tg_context *ctx) { return begin(ctx, TG_ARRAY(TG_STORED_I64, TG_DIMS(SAMPLES), sides)); }
static run begin_regressing(tg_context *ctx) { return begin(ctx, TG_ARRAY(TG_STORED_F32, TG_DIMS(SAMPLES, 1), sums)); }

static void assert_same_weights(const tg_layer *got, const tg_layer *want) {
    tg_state_dict *a = tg_layer_state_dict(got), *b = tg_layer_state_dict(want);
    for (size_t i = 0; i < b->count; i++)
        assert_same_bits(a->entries[i].tensor, b->entries[i].tensor);
    tg_free(a);
    tg_free(b);
}

static void it_is_the_loop_that_one_would_write(void **state) {
    tg_context *ctx = *state;
    run by_hand = begin_classifying(ctx);
    tg_optimizer *adamw = TG_OWN(by_hand.owner, tg_adamw(by_hand.model, TG_OPTIMIZER(.learning_rate = TG_SET(0.1))));
    tg_schedule *cycle = TG_OWN(by_hand.owner, tg_lr_one_cycle(adamw, (int64_t)EPOCHS * BATCHES, NULL));
    double sum = 0;
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        sum = 0;
        for (tg_batch batch; tg_loader_next(by_hand.train, &batch);) {
            tg_tensor loss =
                tg_cross_entropy(tg_forward(by_hand.model, tg_batch_inputs(batch)), tg_batch_targets(batch), NULL);
            tg_optimizer_zero_grad(adamw);
            tg_backward(loss);
            tg_clip_grad_norm(adamw, 0.2);
            tg_optimizer_step(adamw);
            tg_schedule_step(cycle);
            sum += (double)batch.size * tg_item(loss);
        }
    }
    for (int planned = 0; planned < 2; planned++) {
        run fitted = begin_classifying(ctx);
        uint64_t tensors = tg_memory(ctx).tensors;
        tg_fit_state end =
            tg_fit(fitted.model, fitted.train,
                   TG_FIT(.epochs = EPOCHS, .learning_rate = 0.1, .max_grad_norm = 0.2, .planned = planned));
        assert_same_weights(fitted.model, by_hand.model);
        assert_near(end.loss, sum / SAMPLES, 0);
        assert_true(end.epoch == EPOCHS && end.step == (int64_t)EPOCHS * BATCHES && end.best_epoch == 0);
        assert_int_equal(tg_memory(ctx).tensors, tensors);
        tg_owner_destroy(fitted.owner);
    }
    tg_owner_destroy(by_hand.owner);
}

typedef struct script {
    tg_layer *model;
    int64_t stop_step, stop_epoch, epochs_seen;
    tg_tensor second_weight;
} script;

static bool before_the_step(void *user, const tg_fit_state *state) {
    return state->step != ((script *)user)->stop_step;
}

static bool note_epoch(void *user, const tg_fit_state *state) {
    script *plan = user;
    plan->epochs_seen = state->epoch;
    if (state->epoch == 2)
        plan->second_weight =
            tg_persist(tg_copy_to(tg_layer_context(plan->model), tg_layer_tensor(plan->model, "head.weight")));
    return state->epoch != plan->stop_epoch;
}

static double peak_in_the_second_epoch(void *user) { return ((script *)user)->epochs_seen == 1 ? 5 : 1; }

static void the_best_epoch_wins_and_a_callback_stops_early(void **state) {
    run self = begin_classifying(*state);
    script plan = {self.model, .stop_epoch = 3};
    FILE *stream = test_capture();
    tg_fit_state end = tg_fit(self.model, self.train,
                              TG_FIT(.validation = self.validation, .after_epoch = note_epoch, .progress = stream,
                                     .score = peak_in_the_second_epoch, .score_name = "merit", .user = &plan));
    assert_contains(test_captured(), "epoch 3/10", "merit 5.000  (best)", "left in all");
    assert_true(end.epoch == 3 && end.best_epoch == 2 && end.best.score == 5 && end.validation.score == 1);
    assert_same_bits(tg_layer_tensor(self.model, "head.weight"), plan.second_weight);
    assert_near(tg_evaluate(self.model, self.validation, NULL).loss, end.best.loss, 0);
    tg_owner_destroy(self.owner);
}

/* Returns the run's metrics as CSV. */
static char *fit_with_checkpoint(tg_context *ctx, run self, int64_t stop_step, const char *checkpoint) {
    tg_metrics *metrics = TG_OWN(self.owner, tg_metrics_create(ctx));
    script plan = {.stop_step = stop_step};
    tg_fit(self.model, self.train,
           TG_FIT(.epochs = EPOCHS, .learning_rate = 0.5, .validation = self.validation, .checkpoint = checkpoint,
                  .confusion = TG_OWN(self.owner, tg_confusion_create(ctx, NULL, 2)), .metrics = metrics,
                  .planned = true, .after_batch = before_the_step, .user = &plan));
    tg_metrics_save_csv(metrics, test_path("metrics.csv"));
    assert_ok(ctx);
    return test_read_file(test_path("metrics.csv"), NULL);
}

static void a_run_resumes_exactly_from_any_step(void **state) {
    tg_context *ctx = *state;
    run unbroken = begin_classifying(ctx);
    char *want = fit_with_checkpoint(ctx, unbroken, 0, NULL);
    assert_contains(want, "step,loss/train,loss/validation,accuracy/validation\n1,", "\n4,");
    for (int64_t stop = 1; stop <= (int64_t)EPOCHS * BATCHES; stop++) {
        const char *path = test_path("stopped at %d", (int)stop);
        run first = begin_classifying(ctx), second = begin_classifying(ctx);
        free(fit_with_checkpoint(ctx, first, stop, path));
        char *got = fit_with_checkpoint(ctx, second, 0, path);
        assert_string_equal(got, want);
        assert_same_weights(second.model, unbroken.model);
        free(got);
        tg_owner_destroy(first.owner);
        tg_owner_destroy(second.owner);
    }
    free(want);
    tg_owner_destroy(unbroken.owner);
}

typedef struct alarm_clock {
    tg_context *context;
    int calls_left;
} alarm_clock;

static tg_tensor loss_that_cancels(void *user, const tg_fit_batch *batch) {
    alarm_clock *clock = user;
    if (--clock->calls_left == 0)
        tg_cancel(clock->context);
    return tg_cross_entropy(batch->outputs[0], batch->targets[0], NULL);
}

static tg_fit_state fit_until(run self, int losses, const char *path, bool planned) {
    alarm_clock clock = {tg_layer_context(self.model), losses};
    return tg_fit(self.model, self.train,
                  TG_FIT(.epochs = 2, .validation = self.validation, .checkpoint = path, .planned = planned,
                         .batch_loss = loss_that_cancels, .user = &clock));
}

static void a_cancelled_run_resumes_exactly(void **state) {
    tg_context *ctx = *state;
    run unbroken = begin_classifying(ctx);
    tg_fit_state want = fit_until(unbroken, 0, NULL, false);
    for (int losses = 1; losses <= 4 * BATCHES; losses++) { /* in the steps and the validations of both epochs */
        const char *path = test_path("cancelled at %d", losses);
        run first = begin_classifying(ctx), second = begin_classifying(ctx);
        tg_fit_state stop = fit_until(first, losses, path, losses == (test_on_cpu() ? 2 : 1)); /* a plan's last call */
        assert_error(ctx, TG_ERROR_CANCELLED, "fit: cancelled");
        int epoch = (losses - 1) / (2 * BATCHES), within = losses - epoch * 2 * BATCHES;
        assert_int_equal(stop.step, epoch * BATCHES + (within < BATCHES ? within : BATCHES));
        assert_true(tg_layer_is_training(first.model) && tg_set_cancellable(ctx, true));
        tg_fit_state got = fit_until(second, 0, path, false);
        assert_memory_equal(&got, &want, sizeof want);
        assert_same_weights(second.model, unbroken.model);
        tg_owner_destroy(first.owner);
        tg_owner_destroy(second.owner);
    }
    tg_owner_destroy(unbroken.owner);
}

static tg_status read_and_cancel(void *user, size_t index, void *input, void *target) {
    alarm_clock *clock = user;
    if (--clock->calls_left == 0)
        tg_cancel(clock->context);
    *(float *)input = (float)index;
    *(int64_t *)target = 0;
    return TG_OK;
}

static void a_loader_is_cancelled_between_samples_and_keeps_its_place(void **state) {
    tg_context *ctx = *state;
    alarm_clock clock = {ctx, 2};
    tg_dataset *samples = tg_dataset_callback(
        ctx, TG_DATASET_DEFINITION(.sample_count = 9, .input_type = TG_STORED_F32, .input_shape = TG_DIMS(1),
                                   .target_type = TG_STORED_I64, .read = read_and_cancel, .user = &clock));
    tg_loader *loader = tg_loader_create(samples, TG_LOADER(.batch_size = 4));
    tg_batch batch;
    assert_false(tg_loader_next(loader, &batch));
    assert_error(ctx, TG_ERROR_CANCELLED, "cancelled");
    assert_int_equal(clock.calls_left, 0);
    assert_true(tg_loader_next(loader, &batch));
    assert_values(tg_batch_inputs(batch), 0, 1, 2, 3);
    clock.calls_left = 2;
    tg_dataset_class_histogram(samples, &(uint64_t){0}, 1);
    assert_error(ctx, TG_ERROR_CANCELLED, "cancelled");
    assert_int_equal(clock.calls_left, 0);
    tg_loader_destroy(loader);
    tg_dataset_destroy(samples);
}

static void a_run_is_lengthened_only_on_request(void **state) {
    run self = begin_classifying(*state);
    const char *path = test_path("short");
    tg_fit(self.model, self.train, TG_FIT(.epochs = 1, .checkpoint = path));
    tg_fit(self.model, self.train, TG_FIT(.epochs = 2, .checkpoint = path));
    assert_error(*state, TG_ERROR_FORMAT, "schedule differs");
    script plan = {.stop_step = 1}; /* It is never seen again. */
    tg_fit_state end = tg_fit(self.model, self.train,
                              TG_FIT(.epochs = 2, .checkpoint = path, .allow_changes = TG_PART_SCHEDULE,
                                     .after_batch = before_the_step, .user = &plan));
    assert_int_equal(end.step, 2 * BATCHES);
    tg_weights_save(self.model, path);
    tg_fit(self.model, self.train, TG_FIT(.checkpoint = path));
    assert_error(*state, TG_ERROR_FORMAT, "no checkpoint of tg_fit()");
    tg_owner_destroy(self.owner);
}

static void add_errors(void *user, const tg_fit_batch *batch) {
    *(double *)user += tg_item(tg_l1_loss(batch->outputs[0], batch->targets[0], TG_LOSS(.reduction = TG_REDUCE_SUM)));
}

static tg_tensor absolute_error(void *user, const tg_fit_batch *batch) {
    (void)user;
    return tg_l1_loss(batch->outputs[0], batch->targets[0], NULL);
}

static void it_regresses_and_keeps_each_layers_mode(void **state) {
    run self = begin_regressing(*state);
    tg_layer *norm = tg_layer_child(self.model, "norm");
    tg_layer_eval(norm);
    tg_fit_state end =
        tg_fit(self.model, self.train,
               TG_FIT(.epochs = 20, .learning_rate = 0.1, .loss = tg_mse_loss, .validation = self.validation));
    assert_true(end.best.loss < 0.01 && end.best.score == -end.best.loss);
    assert_values(tg_layer_tensor(norm, "running_mean"), 0, 0, 0, 0, 0, 0, 0, 0);
    double errors = 0;
    tg_loader_seek(self.validation, (tg_position){3, BATCH});
    tg_evaluation result = tg_evaluate(self.model, self.validation,
                                       TG_FIT(.batch_loss = absolute_error, .observe = add_errors, .user = &errors));
    assert_near(result.loss, errors / SAMPLES, 1e-6);
    assert_int_equal(tg_loader_position(self.validation).sample, BATCH);
    assert_near(tg_evaluate(self.model, self.validation, NULL).loss, NAN, 0);
    assert_error(*state, TG_ERROR_ARGUMENT, "cross_entropy");
    assert_true(tg_layer_is_training(self.model) && !tg_layer_is_training(norm));
    tg_owner_destroy(self.owner);
}

static void masks_are_scored_by_mean_iou_without_ignored_pixels(void **state) {
    tg_context *ctx = *state;
    tg_owner *owner = tg_owner_create(ctx);
    const float scores[] = {1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0};
    const int64_t labels[] = {0, 1, 1, 1, 255};
    tg_dataset *one = TG_OWN(owner, tg_dataset_arrays(ctx, TG_ARRAY(TG_STORED_F32, TG_DIMS(1, 3, 1, 5), scores),
                                                      TG_ARRAY(TG_STORED_I64, TG_DIMS(1, 1, 5), labels), NULL));
    tg_confusion *confusion = TG_OWN(owner, tg_confusion_create(ctx, NULL, 3));
    for (int again = 0; again < 2; again++) {
        tg_evaluation result =
            tg_evaluate(TG_OWN(owner, tg_nn_relu(ctx)), TG_OWN(owner, tg_loader_create(one, NULL)),
                        TG_FIT(.confusion = confusion, .loss_options = TG_LOSS(.ignore_index = TG_SET(255))));
        assert_near(result.score, (1 / 2.0 + 2 / 3.0) / 2, 1e-15);
        assert_int_equal(tg_confusion_at(confusion, 1, 1), 2);
    }
    assert_near(tg_confusion_iou(confusion, 0), 1 / 2.0, 0);
    assert_near(tg_confusion_dice(confusion, 1), 4 / 5.0, 1e-15);
    assert_near(tg_confusion_iou(confusion, 2), NAN, 0);
    assert_near(tg_confusion_dice(confusion, 3), NAN, 0);
    tg_owner_destroy(owner);
}

static void two_heads(tg_layer *self, const tg_tensor *inputs, tg_tensor *outputs) {
    outputs[0] = tg_forward(tg_layer_child(self, "sum"), inputs[0]);
    outputs[1] = tg_forward(tg_layer_child(self, "side"), inputs[1]);
}

static tg_tensor both_losses(void *user, const tg_fit_batch *batch) {
    (void)user;
    assert_true(batch->input_count == 2 && batch->output_count == 2 && batch->target_count == 2);
    return tg_add(tg_mse_loss(batch->outputs[0], batch->targets[0], NULL),
                  tg_cross_entropy(batch->outputs[1], batch->targets[1], NULL));
}

static tg_tensor rebuilding_error(void *user, const tg_fit_batch *batch) {
    (void)user;
    assert_int_equal(batch->target_count, 0);
    return tg_mse_loss(batch->outputs[0], batch->inputs[0], NULL);
}

static void samples_may_have_several_inputs_and_targets_or_no_target(void **state) {
    tg_context *ctx = *state;
    tg_owner *owner = tg_owner_create(ctx);
    const tg_array *x = TG_ARRAY(TG_STORED_F32, TG_DIMS(SAMPLES, 2), points),
                   *y = TG_ARRAY(TG_STORED_F32, TG_DIMS(SAMPLES, 1), sums);
    tg_dataset *parts[] = {
        TG_OWN(owner, tg_dataset_arrays(ctx, x, y, NULL)),
        TG_OWN(owner, tg_dataset_arrays(ctx, y, TG_ARRAY(TG_STORED_I64, TG_DIMS(SAMPLES), sides), NULL))};
    tg_dataset *zipped = TG_OWN(owner, tg_dataset_zip(ctx, parts, 2));
    tg_loader *pairs = TG_OWN(owner, tg_loader_create(zipped, TG_LOADER(.batch_size = 8)));
    tg_layer *model = TG_OWN(owner, tg_layer_create(ctx, TG_LAYER_DEFINITION(.forward_many = two_heads,
                                                                             .input_count = 2, .output_count = 2)));
    tg_layer_add(model, "sum", tg_nn_linear(ctx, 2, 1, NULL));
    tg_layer_add(model, "side", tg_nn_linear(ctx, 1, 2, NULL));
    tg_fit_options options =
        *TG_FIT(.epochs = 30, .learning_rate = 0.3, .output_count = 2, .batch_loss = both_losses, .planned = true);
    assert_true(tg_fit(model, pairs, &options).loss < 0.1);
    assert_values_near(tg_layer_tensor(model, "sum.weight"), 0.01, 1, 2);

    tg_dataset *inputs = TG_OWN(owner, tg_dataset_arrays(ctx, x, NULL, NULL));
    tg_loader *alone = options.validation = TG_OWN(owner, tg_loader_create(inputs, TG_LOADER(.batch_size = 8)));
    tg_fit(model, pairs, &options);
    assert_error(ctx, TG_ERROR_ARGUMENT, "validation has 1 inputs and 0 targets");
    model = TG_OWN(owner, tg_nn_linear(ctx, 2, 2, NULL));
    tg_fit(model, alone, NULL);
    assert_error(ctx, TG_ERROR_ARGUMENT, "no targets");
    tg_fit(model, alone, TG_FIT(.epochs = 30, .learning_rate = 0.3, .batch_loss = rebuilding_error));
    assert_values_near(tg_layer_tensor(model, "weight"), 0.01, 1, 0, 0, 1);
    tg_owner_destroy(owner);
}

static tg_tensor not_a_number(void *user, const tg_fit_batch *batch) {
    return tg_scale(absolute_error(user, batch), NAN);
}

static void mistakes_are_named(void **state) {
    tg_context *ctx = *state;
    run self = begin_regressing(ctx);
    tg_optimizer *sgd = TG_OWN(self.owner, tg_sgd(self.model, NULL));
    const struct {
        const tg_fit_options *options;
        const char *words;
    } cases[] = {
        {TG_FIT(.epochs = -1), "epochs"},
        {TG_FIT(.epochs = INT64_MAX), "epochs"},
        {TG_FIT(.max_grad_norm = NAN), "max_grad_norm"},
        {TG_FIT(.optimizer = sgd, .learning_rate = 1), "default optimizer"},
        {TG_FIT(.schedule = TG_OWN(self.owner, tg_lr_constant(sgd))), "the schedule drives"},
        {TG_FIT(.validation = self.train), "another loader"},
        {TG_FIT(.loss = tg_mse_loss, .batch_loss = absolute_error), "not both"},
        {TG_FIT(.loss = tg_mse_loss, .loss_options = TG_LOSS(.reduction = TG_REDUCE_NONE)), "one element"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(tg_fit(self.model, self.train, cases[i].options).step, 0);
        assert_error(ctx, TG_ERROR_ARGUMENT, cases[i].words);
    }
    tg_fit(NULL, self.train, NULL);
    assert_error(ctx, TG_ERROR_HANDLE, "the model is NULL");
    tg_fit(self.model, NULL, NULL);
    assert_error(ctx, TG_ERROR_HANDLE, "the loader is NULL");
    assert_near(tg_fit(NULL, NULL, NULL).loss, NAN, 0);
    tg_fit(self.model, self.train, TG_FIT(.batch_loss = not_a_number));
    assert_error(ctx, TG_ERROR_NOT_FINITE, "NaN at step 1");
    assert_null(TG_OWN(NULL, tg_nn_relu(ctx)));
    tg_owner_destroy(self.owner);
}

static long countdown, live_blocks;

static void *allocate(void *user, size_t bytes) {
    (void)user;
    if (--countdown == 0)
        return NULL;
    live_blocks++;
    return aligned_alloc(64, bytes);
}

static void release(void *user, void *block, size_t bytes) {
    (void)user, (void)bytes;
    live_blocks--;
    free(block);
}

static void any_lack_of_memory_is_an_error_and_leaks_nothing(void **state) {
    (void)state;
    long failing = 0;
    do {
        countdown = 0;
        tg_context *ctx =
            test_context(TG_CONTEXT(.device = "cpu", .threads = 1, .allocator = {allocate, release, NULL}));
        countdown = ++failing;
        run self = begin_classifying(ctx);
        tg_fit(self.model, self.train,
               TG_FIT(.epochs = 1, .validation = self.validation, .metrics = TG_OWN(self.owner, tg_metrics_create(ctx)),
                      .confusion = TG_OWN(self.owner, tg_confusion_create(ctx, NULL, 2))));
        if (tg_error_status(ctx) != TG_OK)
            assert_error(ctx, TG_ERROR_MEMORY, "memory");
        tg_owner_destroy(self.owner);
        tg_context_destroy(ctx);
        assert_int_equal(live_blocks, 0);
    } while (countdown <= 0);
    assert_true(failing > 50);
}

static tg_tensor loss_that_switches_gradients_off(void *context, const tg_fit_batch *batch) {
    tg_tensor loss = tg_cross_entropy(batch->outputs[0], batch->targets[0], NULL);
    tg_no_grad_begin(context);
    return loss;
}

static double score_that_switches_gradients_off(void *context) {
    tg_no_grad_begin(context);
    return 1;
}

static void what_a_callback_leaves_open_does_not_reach_the_run(void **state) {
    run runs[2];
    for (int leaves = 0; leaves < 2; leaves++) {
        run self = runs[leaves] = begin_classifying(*state);
        tg_fit(self.model, self.train,
               TG_FIT(.epochs = 2, .validation = self.validation, .user = *state,
                      .optimizer = TG_OWN(self.owner, tg_adam(self.model, TG_OPTIMIZER(.loss_scale = 4))),
                      .batch_loss = leaves ? loss_that_switches_gradients_off : NULL,
                      .score = leaves ? score_that_switches_gradients_off : NULL));
    }
    assert_same_weights(runs[1].model, runs[0].model);
    tg_owner_destroy(runs[0].owner);
    tg_owner_destroy(runs[1].owner);
}

static void add_a_layer(void *model, const tg_fit_batch *batch) {
    tg_layer_add(tg_layer_child(model, "0"), "note", tg_nn_identity(batch->inputs[0].context));
}

static void modes_are_restored_in_a_model_that_has_grown(void **state) {
    run self = begin_classifying(*state);
    tg_layer_eval(tg_layer_child(self.model, "norm"));
    tg_evaluate(self.model, self.validation, TG_FIT(.observe = add_a_layer, .user = self.model));
    for (size_t i = 0; i < tg_layer_child_count(self.model); i++)
        assert_int_equal(tg_layer_is_training(tg_layer_child_at(self.model, i)), i != 1);
    assert_true(tg_layer_is_training(tg_layer_child(self.model, "0.note")));
    tg_owner_destroy(self.owner);
}

static void a_cancelled_validation_keeps_the_name_of_the_score(void **state) {
    tg_context *ctx = *state;
    tg_owner *owner = tg_owner_create(ctx);
    const float pixels[] = {1, 0};
    const int64_t labels[] = {1, 0};
    tg_dataset *one = TG_OWN(owner, tg_dataset_arrays(ctx, TG_ARRAY(TG_STORED_F32, TG_DIMS(1, 1, 1, 2), pixels),
                                                      TG_ARRAY(TG_STORED_I64, TG_DIMS(1, 1, 2), labels), NULL));
    tg_layer *model = TG_OWN(owner, tg_nn_conv(ctx, 1, 2, TG_DIMS(1, 1), NULL));
    tg_loader *train = TG_OWN(owner, tg_loader_create(one, NULL));
    alarm_clock clock = {ctx, 4}; /* in the second validation */
    tg_fit_options options = *TG_FIT(.epochs = 1, .validation = TG_OWN(owner, tg_loader_create(one, NULL)),
                                     .optimizer = TG_OWN(owner, tg_sgd(model, NULL)), .checkpoint = test_path("masks"),
                                     .confusion = TG_OWN(owner, tg_confusion_create(ctx, NULL, 2)),
                                     .batch_loss = loss_that_cancels, .user = &clock);
    tg_fit(model, train, &options);
    options.epochs = 2;
    tg_fit(model, train, &options);
    assert_error(ctx, TG_ERROR_CANCELLED, "fit: cancelled");
    options.metrics = TG_OWN(owner, tg_metrics_create(ctx));
    tg_fit(model, train, &options);
    tg_metrics_save_csv(options.metrics, test_path("masks.csv"));
    char *text = test_read_file(test_path("masks.csv"), NULL);
    assert_contains(text, "mean IoU");
    assert_null(strstr(text, "accuracy"));
    free(text);
    tg_owner_destroy(owner);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(it_is_the_loop_that_one_would_write),
        CONTEXT_TEST(the_best_epoch_wins_and_a_callback_stops_early),
        CONTEXT_TEST(a_run_resumes_exactly_from_any_step),
        CONTEXT_TEST(a_cancelled_run_resumes_exactly),
        CONTEXT_TEST(a_loader_is_cancelled_between_samples_and_keeps_its_place),
        CONTEXT_TEST(a_run_is_lengthened_only_on_request),
        CONTEXT_TEST(it_regresses_and_keeps_each_layers_mode),
        CONTEXT_TEST(masks_are_scored_by_mean_iou_without_ignored_pixels),
        CONTEXT_TEST(samples_may_have_several_inputs_and_targets_or_no_target),
        CONTEXT_TEST(mistakes_are_named),
        cmocka_unit_test(any_lack_of_memory_is_an_error_and_leaks_nothing),
        CONTEXT_TEST(what_a_callback_leaves_open_does_not_reach_the_run),
        CONTEXT_TEST(modes_are_restored_in_a_model_that_has_grown),
        CONTEXT_TEST(a_cancelled_validation_keeps_the_name_of_the_score),
    };
    return cmocka_run_group_tests(tests, make_samples, NULL);
}
