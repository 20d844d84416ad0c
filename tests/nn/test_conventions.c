/* The rules in types.h that hold across the headers. */
#include "models.h"

#include <unistd.h>

/* gcc gives this warning for none of the options below once the headers are installed as system headers. */
#pragma GCC diagnostic ignored "-Wmissing-braces"

static tg_dataset *two_images(tg_context *ctx) {
    return tg_dataset_arrays(ctx, TG_ARRAY(TG_STORED_U8, TG_DIMS(2, 1, 2, 2), "abcdefgh"), NULL, NULL);
}

static tg_status read_nothing(void *user, size_t index, void *input, void *target) {
    (void)user, (void)index, (void)input, (void)target;
    return TG_OK;
}

static void a_list_without_its_count_is_refused(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_ones(ctx, TG_F32, TG_DIMS(1, 1, 4, 4)), w = tg_ones(ctx, TG_F32, TG_DIMS(1, 1, 3, 3));
    assert_refused(tg_conv(x, w, TG_NONE, TG_CONV(.padding = 1)), "conv: padding", "TG_DIMS()");
    assert_refused(tg_conv(x, w, TG_NONE, TG_CONV(.padding = {0, 1})), "conv: padding", "TG_DIMS()");
    assert_refused(tg_conv_transpose(x, w, TG_NONE, TG_CONV(.output_padding = 1)), "output_padding", "TG_DIMS()");
    assert_refused(tg_max_pool(x, TG_POOL(.kernel = TG_DIMS(2, 2), .stride = 1)), "max_pool: stride", "TG_DIMS()");
    assert_not_created(ctx, tg_nn_conv(ctx, 1, 1, TG_DIMS(3), TG_NN_CONV(.dilation = 2)), "dilation", "TG_DIMS()");
    assert_not_created(ctx, tg_nn_avg_pool(ctx, TG_POOL(.kernel = {2, 2})), "kernel", "TG_DIMS()");
    assert_not_created(ctx, tg_dataset_callback(ctx, TG_DATASET_DEFINITION(.input_shape = 3, .read = read_nothing)),
                       "input_shape", "TG_DIMS()");
    tg_dataset *images = two_images(ctx);
    assert_not_created(ctx, tg_loader_create(images, TG_LOADER(.crop = 1, .random_crop = true)), "crop", "TG_DIMS()");
    assert_not_created(ctx, tg_loader_create(images, TG_LOADER(.mean = 0.5)), "mean", "TG_PER_CHANNEL()");
    tg_dataset_destroy(images);
}

static tg_tensor first_input(void *user, const tg_tensor *inputs) {
    (void)user;
    return inputs[0];
}

/* What `.weight_decay = 1` compiles to, where that is only a warning. */
static void a_bare_integer_is_refused_for_an_optional(void **state) {
    tg_context *ctx = *state;
    const tg_optional bare = {.guard = (const void *)ctx};
    tg_tensor x = VECTOR(ctx, TG_F32, -1, 1);
    assert_not_created(ctx, tg_optimizer_create(ctx, TG_UPDATE_ADAMW, TG_OPTIMIZER(.weight_decay = bare)),
                       "weight_decay");
    assert_fails(ctx, tg_gradcheck(first_input, NULL, &x, 1, TG_GRADCHECK(.relative_tolerance = bare)),
                 TG_ERROR_ARGUMENT, "tolerances");
    assert_refused(tg_layer_norm(x, x, TG_NONE, TG_NORM(.eps = bare)), "eps");
    assert_refused(tg_cross_entropy(x, tg_scalar(ctx, TG_I64, 0), TG_LOSS(.ignore_index = bare)), "ignore_index");
    assert_fails(
        ctx,
        tg_image_grid_save(tg_ones(ctx, TG_F32, TG_DIMS(1, 2, 2)), test_path("grid"), TG_IMAGE_GRID(.padding = bare)),
        TG_ERROR_ARGUMENT, "padding");
}

static void a_null_object_gives_one_status(void **state) {
    tg_tensor x = VECTOR(*state, TG_F32, 1);
    const char *path = test_path("never");
    tg_dataset *part;
    tg_tape_node node;
    tg_replay replay;
    const tg_status statuses[] = {tg_backward(tg_relu(TG_NONE)),
                                  tg_layer_freeze(NULL),
                                  tg_layer_unfreeze(NULL),
                                  tg_layer_to(NULL, TG_F16),
                                  tg_layer_autocast(NULL, TG_F16),
                                  tg_layer_print(NULL, x, stdout),
                                  tg_optimizer_add_group(NULL, &x, 1, NULL),
                                  tg_optimizer_add_layer(NULL, NULL, NULL),
                                  tg_optimizer_step(NULL),
                                  tg_optimizer_set_setting(NULL, 0, TG_SETTING_EPS, 1),
                                  tg_clip_grad_value(NULL, 1),
                                  tg_schedule_step(NULL),
                                  tg_weights_save(NULL, path),
                                  tg_weights_load(NULL, path, NULL),
                                  tg_checkpoint_save(NULL, path),
                                  tg_checkpoint_load(TG_CHECKPOINT(.model = NULL), path),
                                  tg_dataset_split(NULL, 0.5, 0, &part, &part),
                                  tg_loader_seek(NULL, (tg_position){0}),
                                  tg_metrics_log(NULL, "loss", 0, 1),
                                  tg_metrics_save_csv(NULL, path),
                                  tg_metrics_save_svg(NULL, path, NULL),
                                  tg_confusion_add(NULL, x, x),
                                  tg_confusion_print(NULL, stdout),
                                  tg_confusion_save_svg(NULL, path),
                                  tg_tape_describe(NULL, 0, &node),
                                  tg_tape_save(NULL, path, NULL),
                                  tg_tape_file_describe(NULL, 0, &node),
                                  tg_tape_file_replay(NULL, &replay, NULL)};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i] != TG_ERROR_HANDLE)
            fail_msg("call %zu gives status %d", i, statuses[i]);
    assert_int_not_equal(access(path, F_OK), 0);
}

static void count(void *user) { ++*(int *)user; }

static void destroy_runs_once_for_a_refused_definition(void **state) {
    tg_context *ctx = *state;
    int destroyed = 0;
    assert_not_created(ctx, tg_user_op_register(ctx, TG_OP_DEFINITION(.user = &destroyed, .destroy = count)),
                       "needs a name");
    assert_not_created(ctx, tg_dataset_callback(ctx, TG_DATASET_DEFINITION(.user = &destroyed, .destroy = count)),
                       "read is NULL");
    assert_not_created(ctx,
                       tg_dataset_callback(ctx, TG_DATASET_DEFINITION(.input_shape = TG_DIMS(0), .read = read_nothing,
                                                                      .user = &destroyed, .destroy = count)),
                       "empty");
    struct {
        tg_layer_definition known;
        int newer;
    } newer = {{.size = sizeof newer, .user = &destroyed, .destroy = count}, 1};
    assert_not_created(ctx, tg_layer_create(ctx, &newer.known), "does not know");
    assert_int_equal(destroyed, 4);
}

static void an_object_lasts_while_another_uses_it(void **state) {
    tg_context *ctx = *state;
    int destroyed = 0;
    tg_dataset *samples = tg_dataset_callback(
        ctx, TG_DATASET_DEFINITION(.sample_count = 1, .read = read_nothing, .user = &destroyed, .destroy = count));
    tg_loader *loader = tg_loader_create(samples, NULL);
    tg_dataset_destroy(samples);
    assert_int_equal(destroyed, 0);
    tg_loader_destroy(loader);
    assert_int_equal(destroyed, 1);

    tg_layer *model = small_mlp(ctx, 1);
    tg_optimizer *sgd = tg_sgd(model, NULL);
    tg_schedule *schedule = tg_lr_step(sgd, 1, 0.5);
    tg_optimizer_destroy(sgd);
    assert_int_equal(tg_schedule_step(schedule), TG_OK);
    tg_schedule_destroy(schedule);
    tg_layer_destroy(model);
    assert_int_equal(tg_memory(ctx).tensors, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_list_without_its_count_is_refused),   CONTEXT_TEST(a_bare_integer_is_refused_for_an_optional),
        CONTEXT_TEST(a_null_object_gives_one_status),        CONTEXT_TEST(destroy_runs_once_for_a_refused_definition),
        CONTEXT_TEST(an_object_lasts_while_another_uses_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
