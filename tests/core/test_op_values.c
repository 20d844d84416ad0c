/* Values worked out by hand, above all for the ops that the comparison with PyTorch leaves out. */
#include "support/support.h"

#define INF INFINITY

static tg_tensor total(tg_tensor x) { return tg_sum(x, TG_NO_DIMS, false); }

static int64_t whole_item(tg_tensor x) {
    int64_t value = 0;
    assert_int_equal(tg_read(x, TG_I64, &value, 1), TG_OK);
    return value;
}

static tg_tensor whole_scalar(tg_context *ctx, int64_t value) { return tg_from_host(ctx, TG_I64, TG_NO_DIMS, &value); }

static void comparisons_give_zero_or_one_in_the_operands_dtype(void **state) {
    tg_context *ctx = *state;
    for (tg_dtype dtype = TG_F32; dtype <= TG_I64; dtype++) {
        tg_tensor a = VECTOR(ctx, dtype, 1, 2, 3), b = tg_scalar(ctx, dtype, 2);
        assert_same_bits(tg_eq(a, b), VECTOR(ctx, dtype, 0, 1, 0));
        assert_same_bits(tg_ne(a, b), VECTOR(ctx, dtype, 1, 0, 1));
        assert_same_bits(tg_lt(a, b), VECTOR(ctx, dtype, 1, 0, 0));
        assert_same_bits(tg_le(a, b), VECTOR(ctx, dtype, 1, 1, 0));
        assert_same_bits(tg_gt(a, b), VECTOR(ctx, dtype, 0, 0, 1));
        assert_same_bits(tg_ge(a, b), VECTOR(ctx, dtype, 0, 1, 1));
    }
}

static void comparisons_follow_ieee(void **state) {
    tg_tensor a = VECTOR(*state, TG_F32, NAN, 1, -0.0, INF), b = VECTOR(*state, TG_F32, NAN, NAN, 0, INF);
    assert_values(tg_eq(a, b), 0, 0, 1, 1);
    assert_values(tg_ne(a, b), 1, 1, 0, 0);
    assert_values(tg_lt(a, b), 0, 0, 0, 0);
    assert_values(tg_le(a, b), 0, 0, 1, 1);
    assert_values(tg_gt(a, b), 0, 0, 0, 0);
    assert_values(tg_ge(a, b), 0, 0, 1, 1);
}

static void i64_is_exact_beyond_a_double_and_wraps(void **state) {
    tg_context *ctx = *state;
    const int64_t large = ((int64_t)1 << 60) + 1;
    tg_tensor x = whole_scalar(ctx, large), one = whole_scalar(ctx, 1);
    assert_int_equal(whole_item(tg_add(x, one)), large + 1);
    assert_int_equal(whole_item(tg_sub(one, x)), 1 - large);
    assert_int_equal(whole_item(tg_mul(x, whole_scalar(ctx, 3))), 3 * large);
    assert_int_equal(whole_item(tg_lt(x, tg_add(x, one))), 1);
    assert_int_equal(whole_item(tg_where(one, x, one)), large);
    assert_int_equal(whole_item(total(tg_upsample(tg_unsqueeze(x, 0), TG_DIMS(3)))), 3 * large);
    assert_int_equal(whole_item(tg_add(whole_scalar(ctx, INT64_MAX), one)), INT64_MIN);
}

static void where_selects_without_arithmetic(void **state) {
    tg_context *ctx = *state;
    tg_tensor a = tg_parameter(VECTOR(ctx, TG_F32, NAN, 2, 3, 4)), b = tg_parameter(VECTOR(ctx, TG_F32, 9));
    tg_tensor chosen = tg_where(VECTOR(ctx, TG_F64, 0, 1e-300, NAN, -0.0), a, b);
    assert_same_bits(chosen, VECTOR(ctx, TG_F32, 9, 2, 3, 9));
    tg_backward_with(chosen, TG_BACKWARD(.cotangent = VECTOR(ctx, TG_F32, 1, INF, 10, 100)));
    assert_values(tg_grad(a), 0, INF, 10, 0);
    assert_values(tg_grad(b), 101);
    assert_values(
        tg_where(TENSOR(ctx, TG_I64, TG_DIMS(2, 1), 0, 256), VECTOR(ctx, TG_F16, 1, 2), VECTOR(ctx, TG_F16, 0)), 0, 0,
        1, 2);
}

static void cast_rounds_once_to_nearest_even(void **state) {
    tg_context *ctx = *state;
    assert_values(tg_cast(VECTOR(ctx, TG_F32, 1 + 0x1p-11, 1 + 0x3p-11, 65519, 65520, 0x1p-25, 0x3p-25, NAN), TG_F16),
                  1, 1 + 0x1p-9, 65504, INF, 0, 0x1p-23, NAN);
    assert_values(tg_cast(VECTOR(ctx, TG_F32, 1 + 0x1p-8, 1 + 0x3p-8, -0x1.FFp127, NAN), TG_BF16), 1, 1 + 0x1p-6, -INF,
                  NAN);
    /* Through f32 these would become ties, and round down. */
    assert_values(tg_cast(VECTOR(ctx, TG_F64, 1 + 0x1p-11 + 0x1p-40), TG_F16), 1 + 0x1p-10);
    assert_values(tg_cast(VECTOR(ctx, TG_F64, 1 + 0x1p-8 + 0x1p-40), TG_BF16), 1 + 0x1p-7);
    const int64_t top = (int64_t)1 << 60;
    assert_values(tg_cast(whole_scalar(ctx, top + (top >> 24) + 1), TG_F32), 0x1p60 + 0x1p37);
    assert_values(tg_cast(whole_scalar(ctx, top + (top >> 8) + 1), TG_BF16), 0x1p60 + 0x1p53);
    assert_values(tg_cast(whole_scalar(ctx, -top - (top >> 8) - 1), TG_BF16), -0x1p60 - 0x1p53);
    assert_values(tg_cast(whole_scalar(ctx, -top - (top >> 8)), TG_BF16), -0x1p60);
}

static void every_16_bit_value_survives_a_trip_through_f32(void **state) {
    static uint16_t patterns[1 << 16];
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        patterns[i] = (uint16_t)i;
    for (tg_dtype dtype = TG_F16; dtype <= TG_BF16; dtype++) {
        tg_tensor all = tg_from_host(*state, dtype, TG_DIMS(1 << 16), patterns);
        assert_close(tg_cast(tg_cast(all, TG_F32), dtype), all, 0);
    }
}

static void cast_to_i64_truncates_and_saturates(void **state) {
    tg_context *ctx = *state;
    assert_values(tg_cast(VECTOR(ctx, TG_F32, 1.9, -1.9, NAN), TG_I64), 1, -1, 0);
    assert_int_equal(whole_item(tg_cast(VECTOR(ctx, TG_F64, 0x1p63), TG_I64)), INT64_MAX);
    assert_int_equal(whole_item(tg_cast(VECTOR(ctx, TG_F16, -INF), TG_I64)), INT64_MIN);
}

static void the_gradient_of_a_cast_has_the_inputs_dtype(void **state) {
    tg_tensor x = tg_parameter(VECTOR(*state, TG_F16, 1, 2));
    tg_backward(total(tg_scale(tg_cast(x, TG_F64), 3)));
    assert_same_bits(tg_grad(x), VECTOR(*state, TG_F16, 3, 3));
}

static void argmax_takes_the_first_maximum_or_nan(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = TENSOR(ctx, TG_F32, TG_DIMS(3, 4), 1, 7, 7, 2, 9, NAN, INF, NAN, -INF, -INF, -INF, -INF);
    assert_same_bits(tg_argmax(x, -1, false), VECTOR(ctx, TG_I64, 1, 1, 0));
    assert_same_bits(tg_argmax(x, 0, true), TENSOR(ctx, TG_I64, TG_DIMS(1, 4), 1, 1, 1, 1));
    assert_same_bits(tg_argmax(tg_scalar(ctx, TG_F16, 5), 0, false), tg_scalar(ctx, TG_I64, 0));
    assert_values(tg_argmax(tg_arange(ctx, TG_F32, 0, 100001, 1), 0, false), 100000);
}

static void dropout_zeroes_a_share_and_scales_the_rest(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(tg_ones(ctx, TG_F32, TG_DIMS(100000))), y = tg_dropout(x, 0.75, 1, TG_NONE);
    double zeros = tg_item(total(tg_eq(y, tg_full_like(y, 0))));
    assert_near(zeros / 100000, 0.75, 0.006);
    assert_values(total(tg_eq(y, tg_full_like(y, 4))), 100000 - zeros);
    tg_backward(total(y));
    assert_same_bits(tg_grad(x), y);
    assert_same_bits(tg_dropout(x, 0, 1, TG_NONE), x);
    assert_same_bits(tg_dropout(x, 1, 1, TG_NONE), tg_full_like(x, 0));
}

static void the_key_and_the_counter_choose_the_mask(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_ones(ctx, TG_F32, TG_DIMS(10000)), counter = tg_scalar(ctx, TG_I64, 3);
    tg_tensor third = tg_dropout(x, 0.5, 1, counter);
    assert_same_bits(third, tg_dropout(x, 0.5, tg_derive_key(1, 3), TG_NONE));
    assert_close(tg_dropout(tg_cast(x, TG_BF16), 0.5, 1, counter), third, 0);
    tg_increment(counter, 1);
    assert_values_near(tg_mean(tg_eq(third, tg_dropout(x, 0.5, 1, counter)), TG_NO_DIMS, false), 0.02, 0.5);
}

static void a_counter_may_move_on_before_backward(void **state) {
    tg_tensor x = tg_parameter(tg_ones(*state, TG_F32, TG_DIMS(100))), counter = tg_scalar(*state, TG_I64, 0);
    tg_tensor y = tg_dropout(x, 0.5, 1, counter);
    tg_increment(counter, 1);
    tg_backward(total(y));
    assert_same_bits(tg_grad(x), y);
}

static void max_pools_give_their_winners_positions(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = TENSOR(ctx, TG_F32, TG_DIMS(2, 2, 4), 1, 5, 2, 2, 5, 0, 2, 3, NAN, 9, -INF, -INF, NAN, 0, -INF, -INF);
    tg_tensor want = TENSOR(ctx, TG_I64, TG_DIMS(2, 1, 2), 1, 7, 4, 2), indices;
    assert_values(tg_max_pool(x, TG_POOL(.kernel = TG_DIMS(2, 2), .indices = &indices)), 5, 3, NAN, -INF);
    assert_same_bits(indices, want);
    tg_adaptive_max_pool(x, TG_POOL(.output = TG_DIMS(1, 2), .indices = &indices));
    assert_same_bits(indices, want);
    tg_fractional_max_pool(x, TG_NONE, TG_POOL(.kernel = TG_DIMS(2, 2), .output = TG_DIMS(1, 2), .indices = &indices));
    assert_same_bits(indices, want);
    tg_max_pool(TENSOR(ctx, TG_F32, TG_DIMS(1, 3), -3, -2, -1),
                TG_POOL(.kernel = TG_DIMS(2), .padding = TG_DIMS(1), .indices = &indices));
    assert_values(indices, 0, 2);

    assert_refused(tg_max_pool(x, TG_POOL(.kernel = TG_DIMS(0, 2), .indices = &indices)), "kernel");
    assert_false(tg_is_valid(indices));
}

static void drawn_windows_follow_the_key_and_match_their_indices(void **state) {
    tg_tensor x = tg_reshape(tg_arange(*state, TG_F32, 0, 4900, 1), TG_DIMS(1, 70, 70)), indices;
    tg_pool_options *options = TG_POOL(.kernel = TG_DIMS(2, 2), .output = TG_DIMS(50, 50), .indices = &indices);
    tg_tensor first = tg_fractional_max_pool(x, TG_NONE, options);
    assert_close(first, indices, 0);
    assert_same_bits(tg_fractional_max_pool(x, TG_NONE, options), first);
    options->key = 1;
    assert_true(tg_item(total(tg_ne(tg_fractional_max_pool(x, TG_NONE, options), first))) > 0);
}

static void batch_norm_moves_its_statistics_in_training_only(void **state) {
    tg_context *ctx = *state;
    for (tg_dtype dtype = TG_F32; dtype <= TG_BF16; dtype++) {
        tg_dtype kept_as = dtype == TG_BF16 ? TG_F32 : dtype;
        tg_tensor x = TENSOR(ctx, dtype, TG_DIMS(2, 1), 1, 5), w = VECTOR(ctx, dtype, 3), b = VECTOR(ctx, dtype, 1);
        tg_tensor mean = VECTOR(ctx, kept_as, 1), variance = VECTOR(ctx, kept_as, 24);
        tg_batch_norm_options *options = TG_BATCH_NORM(.eps = TG_SET(0), .momentum = TG_SET(0.5));
        assert_values(tg_batch_norm(x, w, b, mean, variance, options), -2, 4);
        options->momentum = TG_SET(0);
        tg_batch_norm(x, w, b, mean, variance, options);
        assert_values(tg_batch_norm(x, w, b, mean, variance, TG_BATCH_NORM(.eval = true, .eps = TG_SET(0))), 0.25,
                      3.25);
        assert_values(mean, 2);
        assert_values(variance, 16);
    }
}

static void a_batch_norm_may_run_twice_before_backward(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = TENSOR(ctx, TG_F64, TG_DIMS(2, 1), 1, 5), w = tg_parameter(VECTOR(ctx, TG_F64, 1));
    tg_tensor b = VECTOR(ctx, TG_F64, 0), mean = VECTOR(ctx, TG_F64, 0), variance = VECTOR(ctx, TG_F64, 1);
    tg_tensor frozen = tg_batch_norm(x, w, b, mean, variance, TG_BATCH_NORM(.eval = true, .eps = TG_SET(0)));
    tg_tensor first = tg_batch_norm(x, w, b, mean, variance, NULL);
    tg_tensor second = tg_batch_norm(x, w, b, mean, variance, NULL);
    tg_backward(total(tg_add(frozen, tg_add(first, second))));
    assert_values_near(tg_grad(w), 1e-12, 6);
}

static void shape_ops_move_elements_of_any_dtype(void **state) {
    tg_context *ctx = *state;
    for (tg_dtype dtype = TG_F32; dtype <= TG_I64; dtype++) {
        tg_tensor x = TENSOR(ctx, dtype, TG_DIMS(2, 3), 1, 2, 3, 4, 5, 6);
        assert_values(tg_transpose(x, -1, 0), 1, 4, 2, 5, 3, 6);
        assert_values(tg_concat(TENSORS(x, tg_slice(x, 1, -1, 99, 1)), 1), 1, 2, 3, 3, 4, 5, 6, 6);
        assert_values(tg_slice(x, 1, INT64_MIN, INT64_MAX, INT64_MAX), 1, 4);
        assert_values(tg_index_select(x, VECTOR(ctx, TG_I64, 2, 2, 0), 1), 3, 3, 1, 6, 6, 4);
        assert_values(tg_pad(x, TG_DIMS(-2), TG_DIMS(1)), 3, 0, 6, 0);
        assert_values(tg_upsample(tg_slice(x, 1, 0, 1, 1), TG_DIMS(1, 2)), 1, 1, 4, 4);
        assert_shape(tg_slice(x, 1, 2, 1, 1), TG_DIMS(2, 0));
        assert_shape(tg_index_select(x, tg_scalar(ctx, TG_I64, 1), 0), TG_DIMS(1, 3));
        assert_shape(tg_squeeze(tg_unsqueeze(tg_unsqueeze(x, -1), 0), 3), TG_DIMS(1, 2, 3));
        assert_shape(tg_flatten(tg_scalar(ctx, dtype, 1), 0), TG_DIMS(1));
    }
}

static void empty_tensors_give_what_pytorch_gives(void **state) {
    tg_context *ctx = *state;
    tg_tensor none = tg_zeros(ctx, TG_F32, TG_DIMS(0, 2)), w = tg_parameter(tg_ones(ctx, TG_F32, TG_DIMS(1, 2)));
    assert_values(tg_sum(none, TG_DIMS(0), false), 0, 0);
    assert_values(tg_mean(none, TG_NO_DIMS, false), NAN);
    assert_values(tg_matmul(tg_transpose(none, 0, 1), none), 0, 0, 0, 0);
    assert_values(tg_concat(TENSORS(none, w, none), 0), 1, 1);
    assert_shape(tg_flatten(tg_zeros(ctx, TG_F32, TG_DIMS(0, 2, 3)), 1), TG_DIMS(0, 6));
    assert_values(tg_cross_entropy(w, VECTOR(ctx, TG_I64, -100), NULL), NAN);
    tg_backward(total(tg_linear(none, w, TG_NONE, NULL)));
    assert_values(tg_grad(w), 0, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(comparisons_give_zero_or_one_in_the_operands_dtype),
        CONTEXT_TEST(comparisons_follow_ieee),
        CONTEXT_TEST(i64_is_exact_beyond_a_double_and_wraps),
        CONTEXT_TEST(where_selects_without_arithmetic),
        CONTEXT_TEST(cast_rounds_once_to_nearest_even),
        CONTEXT_TEST(every_16_bit_value_survives_a_trip_through_f32),
        CONTEXT_TEST(cast_to_i64_truncates_and_saturates),
        CONTEXT_TEST(the_gradient_of_a_cast_has_the_inputs_dtype),
        CONTEXT_TEST(argmax_takes_the_first_maximum_or_nan),
        CONTEXT_TEST(dropout_zeroes_a_share_and_scales_the_rest),
        CONTEXT_TEST(the_key_and_the_counter_choose_the_mask),
        CONTEXT_TEST(a_counter_may_move_on_before_backward),
        CONTEXT_TEST(max_pools_give_their_winners_positions),
        CONTEXT_TEST(drawn_windows_follow_the_key_and_match_their_indices),
        CONTEXT_TEST(batch_norm_moves_its_statistics_in_training_only),
        CONTEXT_TEST(a_batch_norm_may_run_twice_before_backward),
        CONTEXT_TEST(shape_ops_move_elements_of_any_dtype),
        CONTEXT_TEST(empty_tensors_give_what_pytorch_gives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
