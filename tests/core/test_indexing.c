/* Indexing and movement, where PyTorch has no answer or another one, and their refusals. */
#include "support/support.h"
#include <tapegrad/lbfgs.h>
#include <tapegrad/nn.h>

static tg_tensor counting(tg_context *ctx, tg_dims shape) {
    double count = (double)tg_numel(tg_zeros(ctx, TG_F32, shape));
    return tg_reshape(tg_arange(ctx, TG_F32, 0, count, 1), shape);
}

static tg_tensor total(tg_tensor x) { return tg_sum(x, TG_NO_DIMS, false); }

static void the_last_write_stays_and_gets_the_gradient(void **state) {
    for (tg_dtype dtype = TG_F32; dtype <= TG_BF16; dtype++) {
        tg_tensor x = tg_parameter(VECTOR(*state, dtype, 1, 2, 3)),
                  source = tg_parameter(VECTOR(*state, dtype, 4, 5, 6));
        tg_tensor y = tg_scatter(x, VECTOR(*state, TG_I64, -1, 0, 2), source, 0);
        assert_values(y, 5, 2, 6);
        tg_backward_with(y, TG_BACKWARD(.cotangent = VECTOR(*state, dtype, 7, 8, 9)));
        assert_values(tg_grad(x), 0, 8, 0);
        assert_values(tg_grad(source), 0, 7, 9);
    }
}

/* A second opinion from comparisons alone, at sizes with several strips and with sorting. */
static void many_picks_match_a_mask(void **state) {
    tg_context *ctx = *state;
    const int64_t length = 5, picks = 40, columns = 70;
    tg_tensor index = tg_uniform(ctx, TG_I64, TG_DIMS(picks, columns), -(double)length, (double)length, 1);
    tg_tensor entries = tg_reshape(tg_arange(ctx, TG_I64, 0, (double)length, 1), TG_DIMS(-1, 1, 1));
    tg_tensor hits =
        tg_logical_or(tg_eq(index, entries), tg_eq(index, tg_sub(entries, tg_scalar(ctx, TG_I64, (double)length))));
    tg_tensor source = tg_add(counting(ctx, TG_DIMS(picks, columns)), tg_scalar(ctx, TG_F32, 1));
    tg_tensor spread = tg_where(hits, source, tg_scalar(ctx, TG_F32, 0)),
              zeros = tg_zeros(ctx, TG_F32, TG_DIMS(length, columns));
    assert_same_bits(tg_scatter_add(zeros, index, source, 0), tg_sum(spread, TG_DIMS(1), false));
    tg_tensor largest = tg_amax(spread, TG_DIMS(1), false);
    assert_same_bits(tg_scatter_reduce(zeros, index, source, 0, TG_SCATTER_AMAX, true), largest);
    tg_tensor written = tg_scatter(zeros, index, tg_set_requires_grad(source, true), 0);
    assert_same_bits(written, largest);
    tg_backward(total(written));
    assert_same_bits(tg_grad(source), tg_eq(source, tg_gather(largest, index, 0)));
}

static void a_long_scatter_loses_no_terms(void **state) {
    tg_tensor index = tg_zeros(*state, TG_I64, TG_DIMS(100000));
    tg_tensor sum = tg_scatter_add(VECTOR(*state, TG_F32, 0), index, tg_scalar(*state, TG_F32, 0.1), 0);
    assert_values_near(sum, 2e-7, 10000);
}

static void rows_that_are_picked_often_keep_their_columns(void **state) {
    enum { TABLES = 2, ROWS = 3, COLUMNS = 300, VISITS = 400 };
    tg_context *ctx = *state;
    tg_tensor table = tg_reshape(tg_arange(ctx, TG_F32, 0, TABLES * ROWS * COLUMNS, 1), TG_DIMS(TABLES, ROWS, COLUMNS));
    tg_tensor index = tg_remainder(tg_arange(ctx, TG_I64, 0, ROWS * VISITS, 1), tg_scalar(ctx, TG_I64, ROWS));
    tg_tensor sums = tg_index_add(table, index, tg_index_select(table, index, 1), 1);
    tg_tensor wrong = tg_ne(sums, tg_scale(table, VISITS + 1));
    assert_true(tg_item(tg_sum(wrong, TG_NO_DIMS, false)) == 0);
}

static void a_product_has_derivatives_at_its_zeros(void **state) {
    tg_tensor source = tg_parameter(VECTOR(*state, TG_F64, 0, 3, 0)), index = VECTOR(*state, TG_I64, 0, 0, 0);
    tg_tensor y = total(tg_scatter_reduce(VECTOR(*state, TG_F64, 2), index, source, 0, TG_SCATTER_PROD, true)),
              gradient;
    tg_gradients(y, &source, &gradient, 1, TG_BACKWARD(.create_graph = true));
    assert_values(gradient, 0, 0, 0);
    tg_backward(tg_select(gradient, 0, 0));
    assert_values(tg_grad(source), 0, 0, 6);
}

static void an_excluded_x_takes_no_share_of_a_tie(void **state) {
    tg_tensor source = tg_parameter(VECTOR(*state, TG_F32, 1, 1)), index = VECTOR(*state, TG_I64, 0, 0);
    tg_backward(total(tg_scatter_reduce(VECTOR(*state, TG_F32, 1), index, source, 0, TG_SCATTER_AMAX, false)));
    assert_values(tg_grad(source), 0.5, 0.5);
}

static void padding_goes_on_past_one_period(void **state) {
    tg_tensor x = VECTOR(*state, TG_I64, 1, 2, 3);
    assert_values(tg_pad_with(x, TG_DIMS(5), TG_DIMS(3), TG_PAD_REFLECT, 0), 2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2);
    assert_values(tg_pad_with(x, TG_DIMS(4), TG_DIMS(1), TG_PAD_CIRCULAR, 0), 3, 1, 2, 3, 1, 2, 3, 1);
    assert_values(tg_pad_with(tg_unsqueeze(x, 0), TG_DIMS(1, -1), TG_DIMS(0, 0), TG_PAD_REFLECT, 0), 2, 3, 2, 3);
}

static void shuffles_give_the_order_dcr(void **state) {
    tg_tensor x = counting(*state, TG_DIMS(1, 8, 2, 3));
    tg_tensor blocks = tg_permute(tg_reshape(x, TG_DIMS(1, 2, 2, 2, 2, 3)), TG_DIMS(0, 3, 4, 1, 5, 2));
    tg_tensor spatial = tg_pixel_shuffle(tg_channel_shuffle(x, 4), 2);
    assert_same_bits(spatial, tg_reshape(blocks, TG_DIMS(1, 2, 4, 6)));
    assert_same_bits(tg_channel_shuffle(tg_pixel_unshuffle(spatial, 2), 2), x);
}

static void parts_are_the_callers_and_nothing_else_is_left(void **state) {
    tg_tensor x = counting(*state, TG_DIMS(4)), parts[3];
    uint64_t before = tg_memory(*state).tensors;
    assert_int_equal(tg_chunk(x, 0, parts, 3), TG_OK);
    assert_int_equal(tg_memory(*state).tensors, before + 3);
    assert_values(parts[1], 2, 3);
    assert_shape(parts[2], TG_DIMS(0));
    assert_int_equal(tg_split(x, 0, (int64_t[]){1, 1, 1}, parts, 3), TG_ERROR_ARGUMENT);
    assert_refused(parts[0], "split: ", "length 4");
    tg_unbind(x, 0, parts, 3);
    assert_refused(parts[2], "unbind: count is 3");
}

static void a_key_always_gives_its_permutation(void **state) {
    int64_t want[6];
    for (int64_t i = 0; i < 6; i++) {
        int64_t place = (int64_t)((double)tg_derive_key(7, (uint64_t)i) * 0x1p-64 * (double)(i + 1));
        want[i] = place < i ? want[place] : 0;
        want[place] = i;
    }
    assert_same_bits(tg_randperm(*state, 6, 7), tg_from_host(*state, TG_I64, TG_DIMS(6), want));
}

static void assert_bad_index(tg_context *ctx, const char *name, const char *cause) {
    tg_synchronize(ctx);
    assert_error(ctx, TG_ERROR_ARGUMENT, test_on_cpu() ? name : ": ", cause);
}

static void a_bad_index_is_named(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = counting(ctx, TG_DIMS(2, 3)), low = VECTOR(ctx, TG_I64, -3), high = VECTOR(ctx, TG_I64, 2);
    tg_gather(x, tg_unsqueeze(low, 0), 0);
    assert_bad_index(ctx, "gather: ", "index -3 is outside [-2, 2)");
    tg_index_fill(x, high, 1, 0);
    assert_bad_index(ctx, "index_fill: ", "index 2 is outside [-2, 2)");
    tg_index(x, TENSORS(high, low));
    assert_bad_index(ctx, "index: ", "index 2 is outside [-2, 2)");
    tg_embedding(VECTOR(ctx, TG_I64, -1), x, NULL);
    assert_bad_index(ctx, "embedding: ", "index -1 is outside [0, 2)");
    tg_one_hot(high, 2, TG_F32);
    assert_bad_index(ctx, "one_hot: ", "index 2 is outside");
}

static void bad_arguments_are_refused(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = counting(ctx, TG_DIMS(2, 3)), index = VECTOR(ctx, TG_I64, 0), image = counting(ctx, TG_DIMS(2, 3, 3));
    assert_refused(tg_gather(x, index, 0), "gather: the index has shape (1)");
    assert_refused(tg_gather(x, x, 0), "must be i64");
    assert_refused(tg_index_add(x, index, x, 0), "index_add: the source has shape (2, 3)", "(1, 3)");
    assert_refused(tg_index_reduce(x, index, x, 0, (tg_scatter_reduction)5, true), "index_reduce: ", "reduce");
    assert_refused(tg_index(x, TENSORS(index, index, index)), "index: there are 3 indices");
    assert_refused(tg_index_put(x, TENSORS(index), image, false), "index_put: the values have shape");
    assert_refused(tg_embedding(index, x, TG_EMBEDDING(.padding_index = TG_SET(2))), "padding_index is 2");
    assert_refused(tg_masked_select(x, VECTOR(ctx, TG_F32, 1, 0)), "masked_select: ", "do not broadcast");
    assert_refused(tg_masked_scatter(x, x, VECTOR(ctx, TG_F32, 1)), "5 true elements");
    assert_refused(tg_stack(TENSORS(x, image), 0), "stack: tensor 1 has shape");
    assert_refused(tg_select(x, 1, 3), "select: index 3 is outside [-3, 3)");
    assert_refused(tg_narrow(x, 1, -1, 2), "narrow: length is 2");
    assert_refused(tg_expand(x, TG_DIMS(4, 3)), "expand: ", "does not broadcast");
    assert_refused(tg_repeat(x, TG_DIMS(1 << 20, 1 << 20)), "repeat: ", "UInt32");
    assert_refused(tg_repeat_interleave_tensor(x, VECTOR(ctx, TG_I64, 1, -1), 0),
                   "repeat_interleave_tensor: ", "is -1");
    assert_refused(tg_flip(x, TG_DIMS(0, -2)), "flip: ", "repeated");
    assert_refused(tg_roll(x, TG_DIMS(1, 1), TG_DIMS(0)), "roll: shifts has 2 entries");
    assert_refused(tg_tril(index, 0), "tril: x has shape (1)");
    assert_refused(tg_diagonal(x, 0, 1, -1), "diagonal: axis 1 is repeated");
    assert_refused(tg_as_strided(x, TG_DIMS(2, 2), TG_DIMS(4, 1), 1), "as_strided: ", "beyond the 6 elements");
    assert_refused(tg_pad_with(x, TG_DIMS(-3), TG_DIMS(1), TG_PAD_CIRCULAR, 0), "pad_with: ", "no entry left");
    assert_refused(tg_pad_with(x, TG_DIMS(1), TG_DIMS(1), TG_PAD_REFLECT, 2), "only the constant mode");
    assert_refused(tg_unfold(x, 1, 4, 1), "unfold: size is 4");
    assert_refused(tg_im2col(image, TG_DIMS(4, 1), NULL), "im2col: a window of 4 cells");
    assert_refused(tg_col2im(image, TG_DIMS(3, 3), TG_DIMS(2, 2), NULL), "col2im: x has shape");
    assert_refused(tg_pixel_shuffle(image, 2), "pixel_shuffle: ", "no multiple of 4");
    assert_refused(tg_linspace(ctx, TG_F32, 0, NAN, 3), "linspace: end is nan");
    assert_refused(tg_eye(ctx, TG_F32, -1, 1), "eye: ", "negative");
    assert_null(tg_nn_embedding_with(ctx, 2, 2, TG_EMBEDDING(.padding_index = TG_SET(-3))));
    assert_error(ctx, TG_ERROR_ARGUMENT, "nn_embedding: padding_index is -3");
    assert_null(tg_nn_pixel_shuffle(ctx, 0));
    assert_error(ctx, TG_ERROR_ARGUMENT, "nn_pixel_shuffle: factor is 0");
}

static void assert_foreign(tg_tensor result, const char *name) {
    assert_false(tg_is_valid(result));
    assert_error(result.context, TG_ERROR_HANDLE, name, "no live tensor of this context");
}

static void a_foreign_operand_is_a_bad_handle_and_its_context_is_left_alone(void **state) {
    tg_context *ctx = *state, *other = test_context(TG_CONTEXT(.device = "cpu"));
    tg_tensor x = counting(ctx, TG_DIMS(2, 2)), index = VECTOR(ctx, TG_I64, 0, 1);
    tg_tensor foreign = VECTOR(other, TG_F32, 1, 0), foreign_index = VECTOR(other, TG_I64, 0, 1);
    tg_tensor foreign_rows = tg_ones(other, TG_F32, TG_DIMS(30, 2));
    uint64_t tensors = tg_memory(other).tensors;
    assert_false(tg_is_valid(tg_cdist(x, foreign_rows, 2, NULL)));
    assert_error(ctx, TG_ERROR_HANDLE, "cdist: b");
    assert_foreign(tg_index(x, &foreign_index, 1), "index");
    assert_foreign(tg_index_put(x, &index, 1, foreign, false), "index_put");
    assert_foreign(tg_masked_fill(x, foreign, 0), "masked_fill");
    assert_foreign(tg_masked_select(x, foreign), "masked_select");
    assert_foreign(tg_masked_scatter(x, foreign, x), "masked_scatter");
    assert_foreign(tg_masked_scatter(x, index, foreign), "masked_scatter");
    assert_foreign(tg_stack(TENSORS(index, foreign_index), 0), "stack");
    assert_foreign(tg_select_scatter(x, foreign, 0, 0), "select_scatter");
    assert_foreign(tg_repeat_interleave_tensor(x, foreign_index, 0), "repeat_interleave_tensor");
    assert_foreign(tg_prelu(x, foreign), "prelu");
    assert_foreign(tg_dice_loss(x, foreign_index, NULL), "dice_loss");
    assert_foreign(tg_focal_loss(x, foreign_index, 2, NULL), "focal_loss");
    assert_foreign(tg_cosine_embedding_loss(x, x, foreign, 0, NULL), "cosine_embedding_loss");
    assert_foreign(tg_instance_norm(tg_unsqueeze(x, 0), TG_NONE, TG_NONE, foreign, foreign, NULL), "instance_norm");
    assert_null(tg_lbfgs_create(ctx, &foreign, 1, NULL));
    assert_error(ctx, TG_ERROR_HANDLE, "lbfgs_create: parameter 0");
    assert_ok(other);
    assert_int_equal(tg_memory(other).tensors, tensors);
    tg_context_destroy(other);
}

static void an_absent_first_operand_is_refused_in_the_context_of_the_others(void **state) {
    tg_tensor y = VECTOR(*state, TG_F32, 1, 0), index = VECTOR(*state, TG_I64, 0, 1);
    assert_foreign(tg_index(TG_NONE, &index, 1), "index: x");
    assert_foreign(tg_index_put(TG_NONE, &index, 1, y, false), "index_put: x");
    assert_foreign(tg_index_fill(TG_NONE, index, 0, 0), "index_fill: x");
    assert_foreign(tg_masked_fill(TG_NONE, y, 0), "masked_fill: x");
    assert_foreign(tg_masked_select(TG_NONE, y), "masked_select: x");
    assert_foreign(tg_masked_scatter(TG_NONE, y, y), "masked_scatter: x");
    assert_foreign(tg_slice_scatter(TG_NONE, y, 0, 0, 2, 1), "slice_scatter: x");
    assert_foreign(tg_select_scatter(TG_NONE, y, 0, 0), "select_scatter: x");
    assert_foreign(tg_repeat_interleave_tensor(TG_NONE, index, 0), "repeat_interleave_tensor: x");
    assert_foreign(tg_clamp_tensor(TG_NONE, TG_NONE, y), "clamp_tensor: x");
    assert_foreign(tg_prelu(TG_NONE, y), "prelu: x");
    assert_foreign(tg_instance_norm(TG_NONE, y, y, y, y, NULL), "instance_norm: x");
    assert_foreign(tg_cross_entropy(TG_NONE, index, TG_LOSS(.weight = y)), "cross_entropy: logits");
    assert_foreign(tg_soft_cross_entropy(TG_NONE, y, NULL), "soft_cross_entropy: logits");
    assert_foreign(tg_focal_loss(TG_NONE, index, 2, NULL), "focal_loss: logits");
    assert_foreign(tg_dice_loss(TG_NONE, index, NULL), "dice_loss: logits");
    assert_foreign(tg_sigmoid_dice_loss(TG_NONE, y, NULL), "sigmoid_dice_loss: logits");
    assert_foreign(tg_sigmoid_focal_loss(TG_NONE, y, -1, 2, NULL), "sigmoid_focal_loss: logits");
    assert_foreign(tg_bce(TG_NONE, y, TG_LOSS(.weight = y)), "bce: x");
    assert_foreign(tg_bce_with_logits(TG_NONE, y, TG_LOSS(.pos_weight = y)), "bce_with_logits: logits");
    assert_foreign(tg_kl_div(TG_NONE, y, NULL), "kl_div: x");
    assert_foreign(tg_cosine_similarity(TG_NONE, y, 0, 0), "cosine_similarity: a");
    assert_foreign(tg_cosine_embedding_loss(TG_NONE, y, y, 0, NULL), "cosine_embedding_loss: a");
    assert_foreign(tg_pairwise_distance(TG_NONE, y, 2, 0, false), "pairwise_distance: a");
    assert_foreign(tg_triplet_margin_loss(TG_NONE, y, y, 1, NULL), "triplet_margin_loss: the anchor");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(the_last_write_stays_and_gets_the_gradient),
        CONTEXT_TEST(many_picks_match_a_mask),
        CONTEXT_TEST(a_long_scatter_loses_no_terms),
        CONTEXT_TEST(rows_that_are_picked_often_keep_their_columns),
        CONTEXT_TEST(a_product_has_derivatives_at_its_zeros),
        CONTEXT_TEST(an_excluded_x_takes_no_share_of_a_tie),
        CONTEXT_TEST(padding_goes_on_past_one_period),
        CONTEXT_TEST(shuffles_give_the_order_dcr),
        CONTEXT_TEST(parts_are_the_callers_and_nothing_else_is_left),
        CONTEXT_TEST(a_key_always_gives_its_permutation),
        CONTEXT_TEST(a_bad_index_is_named),
        CONTEXT_TEST(bad_arguments_are_refused),
        CONTEXT_TEST(an_absent_first_operand_is_refused_in_the_context_of_the_others),
        CONTEXT_TEST(a_foreign_operand_is_a_bad_handle_and_its_context_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
