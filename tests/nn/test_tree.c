/* The tree of layers: names, ownership and summaries. */
#include "models.h"

static void tensors_have_pytorchs_names(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = tg_nn_sequential(ctx, NULL, 0);
    tg_layer *features = tg_layer_add(model, "features", small_cnn(ctx));
    tg_layer_add(model, NULL, tg_nn_linear(ctx, 3, 1, NULL));
    assert_names(model, "features.0.weight features.0.bias features.1.weight features.1.bias features.1.running_mean "
                        "features.1.running_var features.1.num_batches_tracked features.5.random_state "
                        "features.6.weight features.6.bias 1.weight 1.bias");
    assert_ptr_equal(tg_layer_child(model, "features.6"), tg_layer_child_at(features, 6));
    assert_string_equal(tg_layer_name(features), "features");
    assert_string_equal(tg_layer_name(model), "");
    assert_int_equal(tg_layer_child_count(features), 7);
    assert_shape(tg_layer_tensor(model, "features.6.weight"), TG_DIMS(3, 16));

    assert_not_created(ctx, tg_layer_child(model, "features.7"), "no layer \"features.7\"");
    assert_not_created(ctx, tg_layer_child(model, "feature.1"), "no layer \"feature.1\"");
    assert_not_created(ctx, tg_layer_child_at(model, 2), "index is 2", "2 children");
    assert_refused(tg_layer_tensor(model, "features.2.weight"), "no tensor \"features.2.weight\"");
    tg_layer_destroy(model);
    assert_int_equal(tg_memory(ctx).tensors, 0);
}

static void a_child_is_replaced_in_its_place(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_mlp(ctx, 2);
    tg_tensor old = tg_layer_tensor(model, "0.weight");
    tg_layer *first = tg_layer_add(model, "0", tg_nn_linear(ctx, 9, 4, TG_NN_LINEAR(.no_bias = true)));
    assert_false(tg_is_valid(old));
    assert_ptr_equal(tg_layer_child_at(model, 0), first);
    assert_names(model, "0.weight 2.weight 2.bias");

    tg_layer_destroy(first);
    assert_string_equal(tg_layer_name(tg_layer_add(model, NULL, tg_nn_relu(ctx))), "3");
    tg_layer_destroy(model);
}

static void a_layer_has_one_parent(void **state) {
    tg_context *ctx = *state, *other = test_context(NULL);
    tg_layer *model = small_mlp(ctx, 2), *relu = tg_nn_relu(ctx);
    assert_not_created(ctx, tg_layer_add(model, "again", tg_layer_child(model, "0")), "part of a model");
    assert_not_created(ctx, tg_layer_add(tg_layer_child(model, "0"), "loop", model), "part of a model");
    assert_not_created(ctx, tg_layer_add(model, "far", tg_nn_relu(other)), "another context");
    assert_null(tg_layer_add(model, "none", NULL));
    assert_error(ctx, TG_ERROR_HANDLE, "child is NULL");
    assert_null(tg_layer_add(NULL, "orphan", tg_nn_relu(ctx)));
    assert_error(ctx, TG_ERROR_HANDLE, "parent is NULL");
    assert_not_created(ctx, TG_SEQUENTIAL(ctx, relu, relu), "layer 1 is listed twice");
    assert_null(TG_SEQUENTIAL(ctx, tg_nn_relu(ctx), NULL, tg_nn_tanh(ctx)));
    assert_error(ctx, TG_ERROR_HANDLE, "layer 1 is NULL");
    assert_not_created(ctx, tg_nn_sequential(ctx, NULL, 2), "NULL");
    assert_names(model, "0.weight 0.bias 2.weight 2.bias");
    tg_layer_destroy(model);
    tg_context_destroy(other);
}

static void names_and_tensors_are_checked(void **state) {
    tg_context *ctx = *state;
    tg_layer *layer = holder_of(VECTOR(ctx, TG_F32, 1));
    tg_layer_add(layer, "part", tg_nn_relu(ctx));
    assert_not_created(ctx, tg_layer_add(layer, "a.b", tg_nn_relu(ctx)), "\"a.b\"", "no dot");
    assert_not_created(ctx, tg_layer_add(layer, "w", tg_nn_relu(ctx)), "a tensor named \"w\"");
    assert_refused(tg_layer_add_buffer(layer, "part", VECTOR(ctx, TG_F32, 1)), "a child named \"part\"");
    assert_false(tg_is_valid(tg_layer_add_buffer(NULL, "b", VECTOR(ctx, TG_F32, 1))));
    assert_error(ctx, TG_ERROR_HANDLE, "\"b\" is NULL");
    tg_layer_add_parameter(layer, "absent", TG_NONE);
    assert_error(ctx, TG_ERROR_HANDLE, "\"absent\" is not a live tensor");
    tg_layer_add_parameter(layer, "w", VECTOR(ctx, TG_F32, 2, 3));
    assert_values(tg_layer_tensor(layer, "w"), 2, 3);
    assert_int_equal(tg_memory(ctx).tensors, 1);

    char name[300] = {0};
    memset(name, 'n', sizeof name - 1);
    tg_layer_add(tg_layer_add(layer, name, tg_layer_create(ctx, NULL)), name, tg_nn_relu(ctx));
    assert_not_created(ctx, tg_layer_state_dict(layer), "path", "over 511 bytes");
    tg_layer_destroy(layer);
}

static void a_tied_weight_counts_and_moves_once(void **state) {
    tg_context *ctx = *state;
    tg_tensor w = VECTOR(ctx, TG_F32, 1, 2);
    tg_layer *model = TG_SEQUENTIAL(ctx, holder_of(w), holder_of(w));
    assert_names(model, "0.w 1.w");
    assert_int_equal(tg_layer_parameter_count(model), 2);
    tg_layer_to(model, TG_F64);
    assert_false(tg_is_valid(w));
    tg_optimizer *sgd = tg_sgd(model, TG_OPTIMIZER(.learning_rate = TG_SET(0.5)));
    step_with(sgd, tg_layer_tensor(model, "0.w"), VECTOR(ctx, TG_F64, 1, 1));
    tg_optimizer_destroy(sgd);
    tg_layer_destroy(tg_layer_child(model, "0"));
    assert_values(tg_layer_tensor(model, "1.w"), 0.5, 1.5);
    tg_layer_destroy(model);
}

static void count_call(void *calls) { ++*(int *)calls; }

static void a_users_state_is_destroyed_once(void **state) {
    tg_context *ctx = *state;
    int calls = 0;
    const tg_layer_definition *definition = TG_LAYER_DEFINITION(.user = &calls, .destroy = count_call);
    tg_layer *layer = tg_layer_create(ctx, definition);
    assert_ptr_equal(tg_layer_user(layer), &calls);
    assert_string_equal(tg_layer_type(layer), "Layer");
    tg_layer_destroy(TG_SEQUENTIAL(ctx, layer));
    assert_int_equal(calls, 1);
    tg_fail(ctx, TG_ERROR_ARGUMENT, "earlier");
    assert_not_created(ctx, tg_layer_create(ctx, definition), "earlier");
    assert_int_equal(calls, 2);
}

static void a_failed_model_keeps_its_first_error(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = VECTOR(ctx, TG_F32, 1, 2, 3);
    tg_layer *model = small_mlp(ctx, 0);
    tg_optimizer *adam = tg_adam(model, NULL);
    tg_schedule *schedule = tg_lr_cosine(adam, 10, 0);
    assert_true(isnan(descend(model, adam, x)));
    assert_false(tg_is_valid(tg_clip_grad_norm(adam, 1)));
    assert_false(tg_is_valid(tg_layer_tensor(model, "0.bias")));
    assert_true(isnan(tg_optimizer_setting(adam, 0, TG_SETTING_EPS)) && isnan(tg_optimizer_loss_scale(adam)));
    assert_int_equal(tg_schedule_position(schedule), -1);
    assert_null(tg_layer_child_at(model, 0));
    const tg_status statuses[] = {tg_layer_freeze(model),
                                  tg_layer_to(model, TG_F16),
                                  tg_layer_autocast(model, TG_F16),
                                  tg_layer_print(model, x, stdout),
                                  tg_clip_grad_value(adam, 1),
                                  tg_optimizer_add_group(adam, &x, 1, NULL),
                                  tg_optimizer_set_setting(adam, 0, TG_SETTING_EPS, 1),
                                  tg_schedule_step(schedule),
                                  tg_weights_save(model, test_path("none")),
                                  tg_weights_load(model, test_path("none"), NULL),
                                  tg_checkpoint_save(TG_CHECKPOINT(.model = model), test_path("none")),
                                  tg_checkpoint_load(NULL, test_path("none"))};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        assert_int_not_equal(statuses[i], TG_OK);
    assert_not_created(ctx, model, "nn_linear: outputs is 0");
    assert_int_equal(tg_memory(ctx).tensors, 1);
}

static void a_model_may_outlive_its_context(void **state) {
    (void)state;
    tg_context *ctx = test_context(NULL);
    tg_layer *model = small_cnn(ctx);
    tg_optimizer *adam = tg_adam(model, NULL);
    tg_tensor weight = tg_layer_tensor(model, "0.weight");
    tg_context_destroy(ctx);
    assert_true(tg_is_valid(weight));
    tg_layer_destroy(model);
    assert_false(tg_is_valid(weight));
    tg_optimizer_destroy(adam);
}

static void a_summary_lists_shapes_and_counts(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = TG_SEQUENTIAL(ctx, small_cnn(ctx), tg_nn_linear(ctx, 3, 500, NULL));
    tg_layer_freeze(tg_layer_child(model, "0.0"));
    uint64_t before = weights_of(model);
    assert_int_equal(tg_layer_print(model, tg_ones(ctx, TG_F32, CNN_INPUT), test_capture()), TG_OK);
    assert_string_equal(test_captured(), "Layer             Output shape     Parameters\n"
                                         "Sequential        (4, 500)              2,099\n"
                                         "  0: Sequential   (4, 3)                   99\n"
                                         "    0: Conv2d     (4, 4, 4, 4)             40\n"
                                         "    1: BatchNorm  (4, 4, 4, 4)              8\n"
                                         "    2: ReLU       (4, 4, 4, 4)              0\n"
                                         "    3: MaxPool2d  (4, 4, 2, 2)              0\n"
                                         "    4: Flatten    (4, 16)                   0\n"
                                         "    5: Dropout    (4, 16)                   0\n"
                                         "    6: Linear     (4, 3)                   51\n"
                                         "  1: Linear       (4, 500)              2,000\n"
                                         "2,099 parameters (2,059 trainable), 9 KiB\n");
    assert_int_equal(weights_of(model), before);
    assert_true(tg_layer_is_training(model));

    tg_layer_print(model, TG_NONE, test_capture());
    assert_contains(test_captured(), "  1: Linear       -  ");
    assert_fails(ctx, tg_layer_print(model, VECTOR(ctx, TG_F32, 1), test_capture()), TG_ERROR_ARGUMENT, "\"0.0\"");
    assert_string_equal(test_captured(), "");
    test_write_file(test_path("read-only"), "", 0);
    FILE *unwritable = fopen(test_path("read-only"), "r");
    assert_fails(ctx, tg_layer_print(model, TG_NONE, unwritable), TG_ERROR_IO, "cannot write");
    fclose(unwritable);
    tg_layer_destroy(model);
}

static void take_the_block(void *model, tg_layer *layer) {
    (void)layer;
    assert_null(tg_layer_take(model, "0"));
}

static void a_visit_cannot_take_a_layer_above_its_own(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = TG_SEQUENTIAL(ctx, TG_SEQUENTIAL(ctx, tg_nn_relu(ctx)));
    assert_fails(ctx, tg_layer_visit(model, "ReLU", take_the_block, model), TG_ERROR_STATE, "layer_take", "visiting");
    assert_string_equal(tg_layer_type(tg_layer_child(model, "0.0")), "ReLU");
    tg_layer_destroy(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(tensors_have_pytorchs_names),
        CONTEXT_TEST(a_child_is_replaced_in_its_place),
        CONTEXT_TEST(a_layer_has_one_parent),
        CONTEXT_TEST(names_and_tensors_are_checked),
        CONTEXT_TEST(a_tied_weight_counts_and_moves_once),
        CONTEXT_TEST(a_users_state_is_destroyed_once),
        CONTEXT_TEST(a_failed_model_keeps_its_first_error),
        cmocka_unit_test(a_model_may_outlive_its_context),
        CONTEXT_TEST(a_summary_lists_shapes_and_counts),
        CONTEXT_TEST(a_visit_cannot_take_a_layer_above_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
