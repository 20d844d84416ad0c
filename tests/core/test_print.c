/* Printing. The expected texts are PyTorch's, apart from the names of dtypes and ops. */
#include "support/support.h"

static void assert_prints(tg_tensor tensor, const char *expected) {
    assert_int_equal(tg_print(tensor, test_capture()), TG_OK);
    assert_string_equal(test_captured(), expected);
}

/* Another device would add its name to each text. */
static int create_cpu_context(void **state) {
    *state = test_context(TG_CONTEXT(.device = "cpu"));
    return 0;
}

static void a_format_suits_all_the_values(void **state) {
    tg_context *ctx = *state;
    assert_prints(VECTOR(ctx, TG_F32, 1, -20, 0), "tensor([  1., -20.,   0.])\n");
    assert_prints(VECTOR(ctx, TG_F32, 0.5, -12.25), "tensor([  0.5000, -12.2500])\n");
    assert_prints(VECTOR(ctx, TG_F32, 1e-5, 0, 2), "tensor([1.0000e-05, 0.0000e+00, 2.0000e+00])\n");
    assert_prints(VECTOR(ctx, TG_F32, 1, 2000), "tensor([1.0000e+00, 2.0000e+03])\n");
    assert_prints(VECTOR(ctx, TG_F32, 3e38), "tensor([3.0000e+38])\n");
    assert_prints(VECTOR(ctx, TG_F32, NAN, 1.5, -INFINITY), "tensor([   nan, 1.5000,   -inf])\n");
    assert_prints(VECTOR(ctx, TG_F32, 0, -0.0, INFINITY), "tensor([0., -0., inf])\n");
    assert_prints(VECTOR(ctx, TG_I64, 7, -1000, 0), "tensor([    7, -1000,     0])\n");
    assert_prints(tg_scalar(ctx, TG_F32, 2.5), "tensor(2.5000)\n");
}

static void rows_and_blocks_line_up(void **state) {
    tg_context *ctx = *state;
    assert_prints(tg_reshape(tg_arange(ctx, TG_F32, 0, 12, 1), TG_DIMS(2, 2, 3)), "tensor([[[ 0.,  1.,  2.],\n"
                                                                                  "         [ 3.,  4.,  5.]],\n"
                                                                                  "\n"
                                                                                  "        [[ 6.,  7.,  8.],\n"
                                                                                  "         [ 9., 10., 11.]]])\n");
    assert_prints(tg_transpose(TENSOR(ctx, TG_I64, TG_DIMS(2, 2), 1, 2, 3, 4), 0, 1), "tensor([[1, 3],\n"
                                                                                      "        [2, 4]])\n");
    assert_prints(tg_arange(ctx, TG_F32, 0, 3, 0.25),
                  "tensor([0.0000, 0.2500, 0.5000, 0.7500, 1.0000, 1.2500, 1.5000, 1.7500, 2.0000,\n"
                  "        2.2500, 2.5000, 2.7500])\n");
}

static void the_middle_of_a_large_tensor_is_left_out(void **state) {
    tg_context *ctx = *state;
    assert_prints(tg_arange(ctx, TG_I64, 0, 1001, 1), "tensor([   0,    1,    2,  ...,  998,  999, 1000])\n");
    assert_prints(tg_reshape(tg_arange(ctx, TG_I64, 0, 2000, 1), TG_DIMS(20, 100)),
                  "tensor([[   0,    1,    2,  ...,   97,   98,   99],\n"
                  "        [ 100,  101,  102,  ...,  197,  198,  199],\n"
                  "        [ 200,  201,  202,  ...,  297,  298,  299],\n"
                  "        ...,\n"
                  "        [1700, 1701, 1702,  ..., 1797, 1798, 1799],\n"
                  "        [1800, 1801, 1802,  ..., 1897, 1898, 1899],\n"
                  "        [1900, 1901, 1902,  ..., 1997, 1998, 1999]])\n");
}

static void a_suffix_says_what_the_values_do_not(void **state) {
    tg_context *ctx = *state;
    assert_prints(tg_zeros(ctx, TG_F32, TG_DIMS(0)), "tensor([])\n");
    assert_prints(tg_zeros(ctx, TG_F32, TG_DIMS(0, 3)), "tensor([], size=(0, 3))\n");
    assert_prints(tg_parameter(VECTOR(ctx, TG_F32, 1)), "tensor([1.], requires_grad=True)\n");
    assert_prints(tg_neg(tg_parameter(VECTOR(ctx, TG_BF16, 1))), "tensor([-1.], dtype=bf16, grad_fn=<neg>)\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_format_suits_all_the_values),
        cmocka_unit_test(rows_and_blocks_line_up),
        cmocka_unit_test(the_middle_of_a_large_tensor_is_left_out),
        cmocka_unit_test(a_suffix_says_what_the_values_do_not),
    };
    return cmocka_run_group_tests(tests, create_cpu_context, test_destroy_context);
}
