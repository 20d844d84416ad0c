/* Reductions, scans, sorting and the norms made of them, where random samples do not reach. */
#include "support/support.h"

#define ALL TG_NO_DIMS

static tg_tensor gradient(tg_tensor y, tg_tensor x) {
    tg_tensor dx;
    tg_gradients(tg_sum(y, ALL, false), &x, &dx, 1, TG_BACKWARD(.create_graph = true));
    return dx;
}

static void extremes_share_their_gradient_and_keep_nans(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(TENSOR(ctx, TG_F32, TG_DIMS(2, 3), 5, 1, 5, -INFINITY, -INFINITY, -INFINITY));
    tg_backward(tg_sum(tg_amax(x, TG_DIMS(1), false), ALL, false));
    assert_values_near(tg_grad(x), 1e-7, 0.5, 0, 0.5, 1. / 3, 1. / 3, 1. / 3);
    tg_tensor indices;
    assert_values(gradient(tg_max_along(x, 1, false, &indices), x), 1, 0, 0, 1, 0, 0);
    assert_values(indices, 0, 0);
    tg_tensor holes = TENSOR(ctx, TG_F16, TG_DIMS(2, 3), 1, NAN, NAN, 3, 2, 2);
    assert_values(tg_amin(holes, TG_DIMS(1), false), NAN, 2);
    assert_values(tg_amax(holes, TG_DIMS(0), false), 3, NAN, NAN);
    assert_values(tg_min_along(holes, 1, true, &indices), NAN, 2);
    assert_values(indices, 1, 1);
}

static void integers_are_exact_beyond_a_double(void **state) {
    const int64_t large = (int64_t)1 << 60;
    tg_tensor x = tg_from_host(*state, TG_I64, TG_DIMS(3), (int64_t[]){large + 1, large + 2, large});
    tg_tensor least = tg_amin(x, ALL, false);
    assert_values(tg_sub(tg_amax(x, ALL, false), least), 2);
    assert_values(tg_sub(tg_sort(x, 0, false, NULL), least), 0, 1, 2);
    assert_values(tg_sub(tg_cumsum(x, 0, NULL), tg_cumsum(tg_sub(x, tg_sub(x, least)), 0, NULL)), 1, 3, 3);
    assert_values(tg_prod(x, ALL, false), 0x1p61); /* it wraps */
}

static void products_have_every_derivative_at_zeros(void **state) {
    tg_tensor x = tg_parameter(VECTOR(*state, TG_F64, 0, 0, 5, 0));
    tg_tensor products[] = {tg_prod(tg_reshape(x, TG_DIMS(2, 2)), ALL, false),
                            tg_slice(tg_cumprod(x, 0, NULL), 0, 3, 4, 1)};
    for (size_t i = 0; i < COUNT_OF(products); i++) {
        tg_tensor first = gradient(products[i], x), second = gradient(first, x), third = gradient(second, x);
        assert_values(first, 0, 0, 0, 0);
        assert_values(second, 0, 0, 0, 0);
        assert_values(third, 10, 10, 0, 10);
        assert_values(gradient(third, x), 6, 6, 6, 6);
    }
    x = tg_parameter(VECTOR(*state, TG_F32, 1e-30, 1e-30, 1e30, 2)); /* the product itself underflows */
    assert_near(tg_item(tg_slice(gradient(tg_prod(x, ALL, false), x), 0, 0, 1, 1)), 2, 1e-6);
}

static void scans_go_either_way_at_any_length(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = VECTOR(ctx, TG_F32, 2, 3, 4);
    assert_values(tg_cumsum(x, 0, TG_SCAN(.exclusive = true)), 0, 2, 5);
    assert_values(tg_cumsum(x, 0, TG_SCAN(.reverse = true)), 9, 7, 4);
    assert_values(tg_cumprod(x, 0, TG_SCAN(.exclusive = true, .reverse = true)), 12, 4, 1);
    const int64_t length = 1100000; /* chunks of chunks */
    for (tg_dtype dtype = TG_F32; dtype <= TG_I64; dtype += TG_I64) {
        tg_tensor later =
            tg_cumsum(tg_ones(ctx, dtype, TG_DIMS(length)), 0, TG_SCAN(.exclusive = true, .reverse = true));
        assert_same_bits(tg_argsort(later, 0, false), tg_cast(later, TG_I64));
        assert_values(tg_amax(later, ALL, false), (double)length - 1);
    }
    tg_tensor tenths = tg_cumsum(tg_full(ctx, TG_F64, TG_DIMS(length), 0.1), 0, NULL);
    assert_near(tg_item(tg_slice(tenths, 0, -1, length, 1)), 0.1 * (double)length, 2e-15);
}

static void sorting_is_stable_and_nan_is_the_largest(void **state) {
    for (tg_dtype dtype = TG_F32; dtype <= TG_BF16; dtype++) {
        tg_tensor x = VECTOR(*state, dtype, 0.0, -NAN, INFINITY, -0.0, -2, NAN, 0.0), indices;
        assert_values(tg_sort(x, 0, false, &indices), -2, 0, 0, 0, INFINITY, NAN, NAN);
        assert_values(indices, 4, 0, 3, 6, 2, 1, 5);
        assert_values(tg_argsort(x, 0, true), 1, 5, 2, 0, 3, 6, 4);
        assert_values(tg_topk(x, 4, 0, true, &indices), NAN, NAN, INFINITY, 0);
        assert_values(indices, 1, 5, 2, 0);
        assert_values(tg_topk_indices(x, 2, 0, false), 4, 0);
    }
}

static void the_variance_survives_a_large_mean(void **state) {
    tg_tensor x = tg_parameter(VECTOR(*state, TG_F32, 0x1p23, 0x1p23, 0x1p23 + 1)); /* no f32 is near the mean */
    assert_values_near(tg_var(x, ALL, 1, false), 1e-7, 1. / 3);
    assert_values_near(gradient(tg_var(x, ALL, 1, false), x), 1e-7, -1. / 3, -1. / 3, 2. / 3);
    assert_values(tg_var(x, ALL, 3, false), INFINITY);
    assert_values(tg_std(VECTOR(*state, TG_F16, -60000, 60000), ALL, 0, false), 60000);
}

static void the_variance_of_equal_entries_is_not_negative(void **state) {
    for (int64_t n = 90; n < 125; n++) { /* For some, the mean is not exact, and n²·(1 / n) is above n. */
        tg_tensor x = tg_parameter(tg_full(*state, TG_F64, TG_DIMS(n), 0.1));
        assert_true(tg_item(tg_var(x, ALL, 1, false)) >= 0);
        assert_values_near(tg_std(x, ALL, 1, false), 1e-20, 0);
        tg_tensor curvature = gradient(tg_select(gradient(tg_var(x, ALL, 1, false), x), 0, 0), x);
        assert_values_near(tg_select(curvature, 0, 0), 1e-14, 2 / (double)n);
    }
}

static void instance_norm_writes_both_statistics_or_neither(void **state) {
    (void)state;
    static const float ones[] = {1, 1};
    tg_context *ctx = test_context(TG_CONTEXT(.device = "cpu"));
    tg_tensor x = TENSOR(ctx, TG_F32, TG_DIMS(1, 2, 2), 1, 2, 3, 4), mean = VECTOR(ctx, TG_F32, 0, 0);
    tg_tensor lent = tg_borrow(ctx, TG_F32, TG_DIMS(2), ones, NULL);
    assert_refused(tg_instance_norm(x, TG_NONE, TG_NONE, mean, lent, NULL), "instance_norm: running_var", "reading");
    assert_values(mean, 0, 0);
    tg_context_destroy(ctx);
}

static void norms_of_zeros_have_zero_gradients(void **state) {
    tg_tensor x = tg_parameter(TENSOR(*state, TG_F32, TG_DIMS(2, 2), 0, 0, 0, -3));
    const double powers[] = {0.5, 1, 1.5, 2, 3, INFINITY};
    for (size_t i = 0; i < COUNT_OF(powers); i++) {
        tg_tensor norms = tg_vector_norm(x, powers[i], TG_DIMS(1), false), first = gradient(norms, x);
        assert_values_near(norms, 1e-6, 0, 3);
        assert_values_near(first, 1e-6, 0, 0, 0, -1);
        if (powers[i] != 1 && isfinite(powers[i]))
            assert_values_near(gradient(tg_slice(first, 0, 0, 1, 1), x), 1e-6, 0, 0, 0, 0);
    }
    assert_values(tg_vector_norm(x, 0, TG_DIMS(1), false), 0, 1);
    assert_values(tg_vector_norm(x, -2, TG_DIMS(1), false), 0, 0);
    assert_values(gradient(tg_vector_norm(x, -2, TG_DIMS(1), false), x), 0, 0, 0, 0);
    assert_values(gradient(tg_std(x, TG_DIMS(1), 0, false), x), 0, 0, 0.5, -0.5);
    assert_values(tg_normalize(tg_cast(x, TG_F16), 2, TG_DIMS(1), 1e-12), 0, 0, 0, -1);
}

static void logsumexp_takes_large_and_infinite_entries(void **state) {
    tg_tensor x =
        TENSOR(*state, TG_F32, TG_DIMS(5, 2), 1e4, 1e4, -INFINITY, 2, -INFINITY, -INFINITY, INFINITY, 0, NAN, 0);
    assert_values_near(tg_logsumexp(x, TG_DIMS(1), false), 1e-7, 1e4 + log(2), 2, -INFINITY, INFINITY, NAN);
}

static void empty_axes_give_identities(void **state) {
    tg_tensor x = tg_zeros(*state, TG_F32, TG_DIMS(1, 0));
    assert_values(tg_prod(x, TG_DIMS(1), false), 1);
    assert_values(tg_any(x, TG_DIMS(1), false), 0);
    assert_values(tg_all(x, TG_DIMS(1), false), 1);
    assert_values(tg_logsumexp(x, TG_DIMS(1), false), -INFINITY);
    assert_values(tg_vector_norm(x, INFINITY, TG_DIMS(1), false), 0);
    assert_values(tg_var(x, TG_DIMS(1), 0, false), NAN);
    assert_shape(tg_amax(x, TG_DIMS(0), false), TG_DIMS(0));
    assert_refused(tg_amax(x, ALL, false), "amax: ", "(1, 0)", "no maximum");
    assert_refused(tg_min_along(x, 1, false, NULL), "min_along: axis 1", "no minimum");
}

static void a_refusal_names_the_call_and_leaves_no_tensor(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_ones(ctx, TG_F32, TG_DIMS(2, 4, 3)), four = tg_ones(ctx, TG_F32, TG_DIMS(4));
    tg_tensor integers = tg_cast(x, TG_I64), points = tg_reshape(x, TG_DIMS(6, 4, 1)), indices;
    size_t tensors = tg_memory(ctx).tensors;
    assert_refused(tg_amin(x, TG_DIMS(1, -2), false), "amin: axis 1 is repeated");
    assert_refused(tg_cumsum(x, 3, NULL), "cumsum: axis 3");
    assert_refused(tg_cumprod(x, 0, &(tg_scan_options){0}), "cumprod: ", "size");
    assert_refused(tg_std(x, TG_DIMS(3), 1, false), "std: axis 3");
    assert_refused(tg_std(x, ALL, NAN, false), "std: correction is nan");
    assert_refused(tg_logsumexp(integers, ALL, false), "logsumexp: x has dtype i64");
    assert_refused(tg_vector_norm(x, NAN, ALL, false), "vector_norm: p is nan");
    assert_refused(tg_any(x, TG_DIMS(-4), false), "any: axis -4");
    assert_refused(tg_topk(x, 4, -1, true, &indices), "topk: k is 4", "[0, 3]");
    assert_false(tg_is_valid(indices) || tg_is_none(indices));
    assert_refused(tg_normalize(x, 2, ALL, INFINITY), "normalize: eps is inf");
    assert_refused(tg_local_response_norm(x, 0, NULL), "local_response_norm: size is 0");
    assert_refused(tg_local_response_norm(four, 1, NULL), "local_response_norm: ", "(N, C, ...)");
    assert_refused(tg_rms_norm(x, four, NULL), "rms_norm: the weight has shape (4)", "trailing");
    assert_refused(tg_rms_norm(x, TG_NONE, TG_NORM(.shape = TG_DIMS(4))), "rms_norm: the option shape is (4)");
    assert_refused(tg_layer_norm(x, four, TG_NONE, TG_NORM(.shape = TG_DIMS(3))), "layer_norm: the weight",
                   "expected (3)");
    assert_refused(tg_group_norm(x, four, TG_NONE, 2, TG_NORM(.shape = TG_DIMS(3))), "group_norm: ", "option shape");
    assert_refused(tg_group_norm(x, TG_NONE, TG_NONE, 3, NULL), "group_norm: groups is 3");
    assert_refused(tg_instance_norm(points, four, four, TG_NONE, TG_NONE, NULL),
                   "instance_norm: ", "more than one value");
    assert_refused(tg_instance_norm(x, TG_NONE, TG_NONE, four, TG_NONE, NULL), "instance_norm: running_var is absent");
    assert_refused(tg_instance_norm(x, TG_NONE, TG_NONE, four, x, NULL), "instance_norm: running_var", "shape (4)");
    assert_refused(tg_instance_norm(x, four, four, TG_NONE, TG_NONE, TG_INSTANCE_NORM(.eval = true)),
                   "instance_norm: running_mean is absent");
    assert_values(four, 1, 1, 1, 1);
    assert_int_equal(tg_memory(ctx).tensors, tensors);
    tg_var(tg_add(x, four), ALL, 1, false);
    assert_error(ctx, TG_ERROR_ARGUMENT, "add: "); /* an earlier error keeps its own name */
}

/* The larger maps are long enough for lanes, and for chunks. */
static void sums_of_maps_do_not_depend_on_the_layout(void **state) {
    (void)state;
    tg_context *ctx = test_context(TG_CONTEXT(.strict = true));
    const tg_dims axes[] = {TG_DIMS(2, 3), TG_DIMS(0, 2, 3), TG_DIMS(3)};
    for (int64_t side = 6; side <= 66; side += 30) {
        for (tg_dtype dtype = TG_F32; dtype <= TG_BF16; dtype++) {
            tg_tensor last = test_randn(ctx, dtype, TG_DIMS(2, side, side, 3));
            last = tg_permute(tg_mul(last, tg_exp(last)), TG_DIMS(0, 3, 1, 2));
            tg_tensor first = tg_reshape(tg_reshape(last, TG_DIMS(-1)), tg_shape(last));
            for (size_t i = 0; i < COUNT_OF(axes); i++)
                assert_same_bits(tg_mean(last, axes[i], false), tg_mean(first, axes[i], false));
            const tg_pool_options *global = TG_POOL(.output = TG_DIMS(1, 1));
            assert_same_bits(tg_adaptive_avg_pool(last, global), tg_adaptive_avg_pool(first, global));
            tg_tensor gains = tg_parameter(tg_ones(ctx, dtype, TG_DIMS(2, 3, 1, 1))), found;
            tg_gradients(tg_mul(last, gains), &gains, &found, 1, TG_BACKWARD(.cotangent = first));
            tg_tensor wide = tg_cast(first, dtype == TG_F64 ? TG_F64 : TG_F32);
            tg_tensor wanted = tg_sum(tg_cast(tg_mul(wide, wide), TG_F64), axes[0], true);
            assert_same_bits(found, tg_cast(wanted, dtype));
        }
    }
    tg_context_destroy(ctx);
}

static void a_softmax_across_planes_has_the_bits_of_rows(void **state) {
    (void)state;
    tg_context *ctx = test_context(TG_CONTEXT(.strict = true));
    for (int64_t planes = 2; planes <= 17; planes++) {
        tg_dtype dtype = (tg_dtype[]){TG_F32, TG_F64, TG_BF16}[planes % 3];
        tg_tensor x = test_randn(ctx, dtype, TG_DIMS(2, planes, 19)),
                  g = test_randn(ctx, dtype, TG_DIMS(2, planes, 19));
        x = tg_set_requires_grad(tg_scale(x, planes % 2 ? 3 : 40), true);
        tg_tensor (*softmax)(tg_tensor, int) = planes % 4 < 2 ? tg_softmax : tg_log_softmax;
        tg_tensor y[] = {softmax(x, 1), tg_transpose(softmax(tg_transpose(x, 1, 2), 2), 1, 2)}, dx[2];
        for (int i = 0; i < 2; i++)
            tg_gradients(y[i], &x, &dx[i], 1, TG_BACKWARD(.cotangent = g));
        assert_same_bits(y[0], y[1]);
        assert_same_bits(dx[0], dx[1]);
    }
    tg_context_destroy(ctx);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(extremes_share_their_gradient_and_keep_nans),
        CONTEXT_TEST(integers_are_exact_beyond_a_double),
        CONTEXT_TEST(products_have_every_derivative_at_zeros),
        CONTEXT_TEST(scans_go_either_way_at_any_length),
        CONTEXT_TEST(sorting_is_stable_and_nan_is_the_largest),
        CONTEXT_TEST(the_variance_survives_a_large_mean),
        CONTEXT_TEST(the_variance_of_equal_entries_is_not_negative),
        cmocka_unit_test(instance_norm_writes_both_statistics_or_neither),
        CONTEXT_TEST(norms_of_zeros_have_zero_gradients),
        CONTEXT_TEST(logsumexp_takes_large_and_infinite_entries),
        cmocka_unit_test(sums_of_maps_do_not_depend_on_the_layout),
        cmocka_unit_test(a_softmax_across_planes_has_the_bits_of_rows),
        CONTEXT_TEST(empty_axes_give_identities),
        CONTEXT_TEST(a_refusal_names_the_call_and_leaves_no_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
