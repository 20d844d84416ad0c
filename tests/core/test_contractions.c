/* Einsum and the distances between all pairs: their memory, their edges and their refusals. */
#include "support/support.h"

static tg_tensor total(tg_tensor x) { return tg_sum(x, TG_NO_DIMS, false); }

static void einsum_takes_the_cheap_pairs_first(void **state) {
    tg_context *ctx = *state;
    const int64_t length = 4096;
    tg_tensor tall = tg_ones(ctx, TG_F32, TG_DIMS(length, 2)), v = tg_ones(ctx, TG_F32, TG_DIMS(length));
    assert_values(tg_mean(tg_einsum("ik,jk,j->i", TENSORS(tall, tall, v)), TG_NO_DIMS, false), 2 * length);
    assert_values(tg_einsum("i,j,ik,jk", TENSORS(v, v, tall, tall)), 2 * length * length);
    assert_values(tg_einsum("i,j->", TENSORS(v, v)), length * length);
    assert_in_range(tg_memory(ctx).peak_bytes, 0, 100 * length);
}

static void einsum_takes_any_number_of_operands(void **state) {
    enum { COUNT = 200 };
    tg_tensor operands[COUNT];
    char equation[2 * COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        operands[i] = VECTOR(*state, TG_F64, 1, 2);
        equation[2 * i] = 'i';
        equation[2 * i + 1] = i + 1 < COUNT ? ',' : '\0';
    }
    assert_values(tg_einsum(equation, operands, COUNT), 0x1p200);
}

static void bad_equations_are_refused(void **state) {
    tg_context *ctx = *state;
    tg_tensor m = tg_ones(ctx, TG_F32, TG_DIMS(2, 3)), deep = tg_ones(ctx, TG_F32, TG_DIMS(1, 1, 1, 1, 1, 1));
    assert_refused(tg_einsum(NULL, TENSORS(m)), "einsum", "NULL");
    assert_refused(tg_einsum("i1", TENSORS(m)), "\"i1\"", "character at 1");
    assert_refused(tg_einsum("...i...", TENSORS(m)), "character at 4");
    assert_refused(tg_einsum("ij-i", TENSORS(m)), "character at 2");
    assert_refused(tg_einsum("ijk", TENSORS(m)), "operand 0 has 3 subscripts", "rank is 2");
    assert_refused(tg_einsum("ij,i", TENSORS(m, m)), "operand 1 has 1 subscripts");
    assert_refused(tg_einsum("ij,jk", TENSORS(m)), "more terms than the 1 operands");
    assert_refused(tg_einsum("ij->i", TENSORS(m, m)), "fewer terms");
    assert_refused(tg_einsum("ij->k", TENSORS(m)), "k is in no operand");
    assert_refused(tg_einsum("ij->ii", TENSORS(m)), "i is repeated");
    assert_refused(tg_einsum("ij->i->j", TENSORS(m)), "followed by \"->j\"");
    assert_refused(tg_einsum("ii", TENSORS(m)), "axis 1 of operand 0 has length 3", "has 2");
    assert_refused(tg_einsum("ij,jk", TENSORS(m, m)), "axis 0 of operand 1 has length 2", "has 3");
    assert_refused(tg_einsum("ij,ij", TENSORS(m, tg_cast(m, TG_F64))), "operand 1 has dtype f64");
    assert_refused(tg_einsum("abcdef,ghijkl", TENSORS(deep, deep)), "the output has rank 12");
    tg_tensor deepest = tg_reshape(deep, TG_DIMS(1, 1, 1, 1, 1, 1, 1, 1));
    assert_refused(tg_einsum("abcdefgh,abcijklm,defijknA,ghlmnBCD->ABCD", TENSORS(deepest, deepest, deepest, deepest)),
                   "a product of two operands", "over 8 axes");
    tg_einsum("ij,ij", TENSORS(TG_NONE, m));
    assert_error(ctx, TG_ERROR_HANDLE, "einsum", "operand 0");
    assert_refused(tg_tensordot(m, m, TG_DIMS(0), TG_DIMS(0, 1)), "tensordot", "1 and 2 axes");
    assert_refused(tg_tensordot(m, m, TG_DIMS(0, -2), TG_DIMS(0, 1)), "(0, -2)", "distinct");
    assert_refused(tg_tensordot(m, m, TG_DIMS(0), TG_DIMS(1)), "tensordot", "length 3");
    assert_refused(tg_tensordot(deep, deep, TG_DIMS(0), TG_DIMS(1)), "over 8 axes");
    assert_refused(tg_outer(m, m), "outer", "vectors");
}

static void distances_store_no_differences(void **state) {
    tg_context *ctx = *state;
    const int64_t side = 64;
    tg_tensor x = tg_parameter(tg_randn(ctx, TG_F32, TG_DIMS(side, side), 1));
    tg_backward(tg_add(total(tg_cdist(x, x, 1, NULL)), total(tg_pdist(x, 2))));
    assert_ok(ctx);
    assert_in_range(tg_memory(ctx).peak_bytes, 0, 16 * sizeof(float) * side * side);
}

static void equal_vectors_have_no_gradient(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(tg_ones(ctx, TG_F32, TG_DIMS(30, 2))), gradient, second;
    const double orders[] = {0, 0.5, 1, 2, 3, INFINITY};
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        tg_tensor sum = tg_add(total(tg_cdist(x, x, orders[i], NULL)), total(tg_pdist(x, orders[i])));
        assert_values(sum, 0);
        tg_gradients(sum, &x, &gradient, 1, TG_BACKWARD(.keep_graph = true));
        assert_values(total(tg_abs(gradient)), 0);
        tg_hvp(sum, &x, &x, &second, 1, NULL);
        assert_values(total(tg_abs(second)), 0);
        assert_values(tg_jvp(sum, &x, &x, 1, NULL), 0);
    }
}

static void direct_distances_tell_close_vectors_apart(void **state) {
    tg_tensor far = tg_full(*state, TG_F32, TG_DIMS(30, 1), 10000);
    tg_tensor distances = tg_cdist(far, tg_shift(far, 0.25), 2, TG_CDIST(.direct = true));
    assert_same_bits(distances, tg_full_like(distances, 0.25));
    assert_values(tg_pdist(TENSOR(*state, TG_F32, TG_DIMS(3, 2), 1, 2, 1, 5, 0, 0), 0), 1, 2, 2);
}

static void bad_distances_are_refused(void **state) {
    tg_context *ctx = *state;
    tg_tensor m = tg_ones(ctx, TG_F32, TG_DIMS(30, 3)), stack = tg_ones(ctx, TG_F32, TG_DIMS(2, 3, 3));
    assert_refused(tg_cdist(m, tg_flatten(m, 0), 2, NULL), "cdist", "rank 2 to 7");
    assert_refused(tg_cdist(m, tg_transpose(m, 0, 1), 2, NULL), "equally long");
    assert_refused(tg_cdist(stack, tg_transpose(stack, 0, 1), 2, NULL), "do not broadcast");
    assert_refused(tg_cdist(m, tg_cast(m, TG_F16), 2, NULL), "cdist", "dtype f16");
    assert_refused(tg_cdist(m, m, -1, NULL), "p is -1");
    assert_refused(tg_pdist(m, NAN), "pdist", "p is");
    assert_refused(tg_pdist(stack, 2), "matrix");
}

/* A length of 64 or more is no label, and so no bit of a set of them. */
static void einsum_takes_long_axes(void **state) {
    tg_tensor a = tg_ones(*state, TG_F32, TG_DIMS(1, 2, 200));
    assert_values(tg_einsum("bij,bkj->bik", TENSORS(a, a)), 200, 200, 200, 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(einsum_takes_long_axes),
        CONTEXT_TEST(einsum_takes_the_cheap_pairs_first),
        CONTEXT_TEST(einsum_takes_any_number_of_operands),
        CONTEXT_TEST(bad_equations_are_refused),
        CONTEXT_TEST(distances_store_no_differences),
        CONTEXT_TEST(equal_vectors_have_no_gradient),
        CONTEXT_TEST(direct_distances_tell_close_vectors_apart),
        CONTEXT_TEST(bad_distances_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
