/* L-BFGS. tests/pytorch compares its iterations with PyTorch's. */
#include "core/counting_allocator.h"
#include "models.h"

/* Rosenbrock's valley, whose minimum is at (1, 1). */
static tg_tensor valley(void *user) {
    tg_tensor x = tg_slice(*(tg_tensor *)user, 0, 0, 1, 1), y = tg_slice(*(tg_tensor *)user, 0, 1, 2, 1);
    return tg_add(tg_pow(tg_shift(x, -1), 2), tg_scale(tg_pow(tg_sub(y, tg_pow(x, 2)), 2), 100));
}

/* x − log x, whose minimum is at 1, and which is NaN below 0. */
static tg_tensor barrier(void *user) { return tg_sub(*(tg_tensor *)user, tg_log(*(tg_tensor *)user)); }

static tg_tensor detached(void *user) { return tg_detach(valley(user)); }

static void it_finds_the_end_of_a_valley(void **state) {
    for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
        tg_tensor point = tg_parameter(VECTOR(*state, dtype, -1.5, 1));
        tg_lbfgs *lbfgs = tg_lbfgs_create(*state, TENSORS(point, point), TG_LBFGS(.line_search = true, .history = 4));
        assert_near(tg_lbfgs_step(lbfgs, valley, &point), 162.5, 1e-6);
        for (int i = 0; i < 5; i++)
            tg_lbfgs_step(lbfgs, valley, &point);
        assert_values_near(point, 1e-3, 1, 1);
        assert_false(tg_has_grad(point));
        tg_lbfgs_destroy(lbfgs);
    }
}

static void a_search_backs_away_from_nan_and_a_fixed_move_is_undone(void **state) {
    tg_tensor x = tg_parameter(VECTOR(*state, TG_F64, 3));
    tg_lbfgs *fixed = tg_lbfgs_create(*state, &x, 1, TG_LBFGS(.learning_rate = TG_SET(10)));
    assert_true(isnan(tg_lbfgs_step(fixed, barrier, &x)));
    assert_error(*state, TG_ERROR_NOT_FINITE, "line_search");
    assert_values(x, 3);
    tg_lbfgs *searching = tg_lbfgs_create(*state, &x, 1, TG_LBFGS(.learning_rate = TG_SET(10), .line_search = true));
    tg_lbfgs_step(searching, barrier, &x);
    assert_values_near(x, 1e-3, 1);
    tg_lbfgs_destroy(fixed);
    tg_lbfgs_destroy(searching);
}

static void a_resumed_run_has_the_same_bits(void **state) {
    tg_context *ctx = *state;
    const tg_lbfgs_options *options = TG_LBFGS(.line_search = true, .max_iterations = 4, .history = 3);
    tg_tensor points[2];
    for (int resumed = 0; resumed < 2; resumed++) {
        tg_tensor point = VECTOR(ctx, TG_F32, -1.5, 1);
        tg_layer *model = holder_of(point);
        tg_lbfgs *lbfgs = tg_lbfgs_create_for(model, options);
        for (int i = 0; i < 3 && !resumed; i++)
            tg_lbfgs_step(lbfgs, valley, &point);
        (resumed ? tg_checkpoint_load : tg_checkpoint_save)(TG_CHECKPOINT(.model = model, .lbfgs = lbfgs),
                                                            test_path("run"));
        tg_lbfgs_step(lbfgs, valley, &point);
        points[resumed] = tg_copy_to(ctx, point);
        tg_lbfgs *other = tg_lbfgs_create_for(model, TG_LBFGS(.history = 3));
        assert_fails(ctx, tg_checkpoint_load(TG_CHECKPOINT(.model = model, .lbfgs = other), test_path("run")),
                     TG_ERROR_FORMAT, "line_search");
        tg_lbfgs_destroy(other);
        tg_lbfgs_destroy(lbfgs);
        tg_layer_destroy(model);
    }
    assert_same_bits(points[1], points[0]);
}

static void misuse_is_named(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(VECTOR(ctx, TG_F32, -1, 1)), half = tg_parameter(VECTOR(ctx, TG_F16, 1));
    assert_not_created(ctx, tg_lbfgs_create(ctx, NULL, 0, NULL), "no parameters");
    assert_not_created(ctx, tg_lbfgs_create(ctx, TENSORS(x, half), NULL), "parameter 1", "f16");
    assert_not_created(ctx, tg_lbfgs_create(ctx, TENSORS(tg_neg(x)), NULL), "parameter 0", "leaf");
    assert_not_created(ctx, tg_lbfgs_create(ctx, &x, 1, TG_LBFGS(.history = 10001)), "history");
    assert_not_created(ctx, tg_lbfgs_create(ctx, &x, 1, TG_LBFGS(.max_iterations = -1)), "max_iterations");
    assert_true(isnan(tg_lbfgs_step(NULL, valley, &x)));
    tg_lbfgs *lbfgs = tg_lbfgs_create(ctx, &x, 1, NULL);
    tg_lbfgs_step(lbfgs, NULL, NULL);
    assert_error(ctx, TG_ERROR_ARGUMENT, "NULL");
    tg_lbfgs_step(lbfgs, detached, &x);
    assert_error(ctx, TG_ERROR_ARGUMENT, "does not depend");
    tg_release(x);
    tg_lbfgs_step(lbfgs, valley, &x);
    assert_error(ctx, TG_ERROR_HANDLE, "stale");
    tg_lbfgs_destroy(lbfgs);
}

static void running_out_of_memory_leaves_a_good_point(void **state) {
    (void)state;
    tg_status status = TG_ERROR_MEMORY;
    for (size_t allowed = 1; status != TG_OK; allowed++) {
        ledger accounts = {0};
        tg_context *ctx = tg_context_create(TG_CONTEXT(.allocator = counting_allocator(&accounts)));
        tg_tensor point = tg_parameter(VECTOR(ctx, TG_F64, -1.5, 1));
        accounts.dry_from = accounts.calls + allowed;
        tg_lbfgs *lbfgs =
            tg_lbfgs_create(ctx, &point, 1, TG_LBFGS(.learning_rate = TG_SET(50), .line_search = true, .history = 2));
        tg_lbfgs_step(lbfgs, valley, &point);
        status = tg_error_status(ctx);
        assert_true(status == TG_OK || status == TG_ERROR_MEMORY);
        accounts.dry_from = 0;
        tg_clear_error(ctx);
        assert_true(tg_item(valley(&point)) <= 162.5);
        tg_lbfgs_destroy(lbfgs);
        tg_context_destroy(ctx);
        assert_int_equal(accounts.live_blocks, 0);
    }
}

static tg_tensor valley_in_an_open_scope(void *user) {
    tg_scope_begin(((tg_tensor *)user)->context);
    return valley(user);
}

static void a_loss_may_leave_a_scope_open(void **state) {
    tg_tensor points[2];
    for (int leaves = 0; leaves < 2; leaves++) {
        points[leaves] = tg_parameter(VECTOR(*state, TG_F64, -1.5, 1));
        tg_lbfgs *lbfgs = tg_lbfgs_create(*state, &points[leaves], 1, TG_LBFGS(.line_search = true));
        assert_near(tg_lbfgs_step(lbfgs, leaves ? valley_in_an_open_scope : valley, &points[leaves]), 162.5, 0);
        tg_lbfgs_destroy(lbfgs);
    }
    assert_same_bits(points[1], points[0]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(it_finds_the_end_of_a_valley),
        CONTEXT_TEST(a_search_backs_away_from_nan_and_a_fixed_move_is_undone),
        CONTEXT_TEST(a_resumed_run_has_the_same_bits),
        CONTEXT_TEST(misuse_is_named),
        cmocka_unit_test(running_out_of_memory_leaves_a_good_point),
        CONTEXT_TEST(a_loss_may_leave_a_scope_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
