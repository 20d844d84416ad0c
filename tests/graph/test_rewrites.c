/* Each rewrite alone, against the program that it replaces: the ops that are left, the values and the gradients. */
#include "graph/rewrite.h"
#include "graph/trace.h"
#include "support/support.h"

enum { MOST = 7 };

/* The first tensor is the input, and the others are members. */
typedef struct rewrite_case {
    const char *name;
    tgi_rewrite *rewrite;
    tg_tensor (*compute)(const tg_tensor *t);
    const char *ops; /* Those that depend on the input, afterwards. */
    tg_dims shapes[MOST];
    bool frozen;
} rewrite_case;

#define X t[0]
#define NUMBER(c) tg_scalar(X.context, tg_dtype_of(X), c)
#define EVAL TG_BATCH_NORM(.eval = true)
#define DEFINE(name, expression)                                                                                       \
    static tg_tensor name(const tg_tensor *t) { return expression; }

static tg_tensor standardize(tg_tensor x, tg_dims axes) {
    tg_tensor centred = tg_sub(x, tg_mean(x, axes, true));
    return tg_div(centred, tg_sqrt(tg_shift(tg_mean(tg_pow(centred, 2), axes, true), 0.01)));
}

static tg_tensor cubic(tg_tensor x) {
    return tg_scale(tg_add(x, tg_scale(tg_pow(x, 3), 0.044715)), sqrt(2 / acos(-1)));
}
static tg_tensor dots(const tg_tensor *t) { return tg_matmul(tg_scale(X, 0.5), tg_transpose(t[1], -1, -2)); }
static tg_tensor guarded(tg_tensor p, tg_dims of_zero) {
    return tg_where(tg_cast(tg_isnan(p), TG_I64), tg_zeros(p.context, tg_dtype_of(p), of_zero), p);
}
static tg_tensor plus_itself(tg_tensor y) { return tg_add(tg_relu(y), y); }

DEFINE(idle, tg_neg(tg_dropout(tg_reshape(X, tg_shape(X)), 0, 1, TG_NONE)))
DEFINE(numbers, tg_sub(tg_div(tg_mul(NUMBER(3), X), NUMBER(4)), NUMBER(1)))
DEFINE(number_on_the_left, tg_div(NUMBER(3), X))
DEFINE(permutations, tg_neg(tg_permute(tg_permute(X, TG_DIMS(1, -1, 0)), TG_DIMS(0, 2, 1))))
DEFINE(silu, tg_mul(tg_sigmoid(X), X))
DEFINE(other_gate, tg_mul(tg_sigmoid(t[1]), X))
DEFINE(hardswish, tg_mul(X, tg_hardsigmoid(X, 1.0 / 6, 0.5)))
DEFINE(old_hardswish, tg_scale(tg_mul(X, tg_relu6(tg_shift(X, 3))), 1.0 / 6))
DEFINE(other_slope, tg_mul(X, tg_hardsigmoid(X, 0.2, 0.5)))
DEFINE(mish, tg_mul(X, tg_tanh(tg_softplus(X))))
DEFINE(gelu, tg_scale(tg_mul(X, tg_shift(tg_erf(tg_scale(X, sqrt(0.5))), 1)), 0.5))
DEFINE(tanh_gelu, tg_mul(tg_scale(X, 0.5), tg_shift(tg_tanh(cubic(X)), 1)))
DEFINE(layer_norm, tg_add(tg_mul(standardize(X, TG_DIMS(-1)), t[1]), t[2]))
DEFINE(bare_norm, standardize(X, TG_DIMS(2, 1)))
DEFINE(inner_norm, standardize(X, TG_DIMS(1)))
DEFINE(linear, tg_add(t[2], tg_matmul(X, t[1])))
DEFINE(attention, tg_matmul(tg_softmax(tg_add(tg_scale(dots(t), 0.25), t[3]), -1), t[2]))
DEFINE(guarded_attention, tg_matmul(guarded(tg_softmax(dots(t), 2), TG_NO_DIMS), t[2]))
DEFINE(guard_that_adds_an_axis, tg_matmul(guarded(tg_softmax(dots(t), 2), TG_DIMS(1, 1, 1, 1)), t[2]))
DEFINE(other_softmax, tg_matmul(tg_softmax(dots(t), 1), t[2]))
DEFINE(padding,
       tg_conv(tg_pad(X, TG_DIMS(0, 0, 1), TG_DIMS(0, 2, 1)), t[1], TG_NONE, TG_CONV(.padding = TG_DIMS(1, 0))))
DEFINE(cropping, tg_conv(tg_pad(X, TG_DIMS(-1, 1), TG_DIMS(2, 1)), t[1], TG_NONE, NULL))
DEFINE(norm_after_conv, tg_batch_norm(tg_conv(X, t[1], t[2], NULL), t[3], t[4], t[5], tg_exp(t[6]), EVAL))
DEFINE(residual, tg_add(X, tg_batch_norm(X, t[1], t[2], TG_NONE, TG_NONE, NULL)))
DEFINE(relu_then_pool, tg_max_pool(tg_relu(X), TG_POOL(.kernel = TG_DIMS(2, 2))))
DEFINE(conv_then_silu, tg_silu(tg_conv(X, t[1], t[2], NULL)))
DEFINE(norm_then_relu, tg_relu(tg_batch_norm(X, t[1], t[2], TG_NONE, TG_NONE, NULL)))
DEFINE(linear_then_gelu, tg_gelu(tg_linear(X, t[1], t[2], NULL)))
DEFINE(read_twice, plus_itself(tg_conv(X, t[1], t[2], NULL)))

// clang-format off
#define CASE(compute, rewrite, ops, ...) {#compute, tgi_##rewrite, compute, ops, .shapes = __VA_ARGS__}
#define CUBE {{2, 3, 4}, 3}
#define MAP {{2, 3, 6, 6}, 4}
#define FILTERS {{5, 3, 3, 3}, 4}
#define ROW(length) {{length}, 1}
static const rewrite_case cases[] = {
    CASE(idle, drop_idle_op, "neg", {CUBE}),
    CASE(numbers, inline_number, "scale scale shift", {CUBE}),
    CASE(number_on_the_left, inline_number, "div", {CUBE}),
    CASE(permutations, merge_permutations, "permute neg", {CUBE}),
    CASE(silu, find_gated_activation, "silu", {CUBE}),
    CASE(other_gate, find_gated_activation, "mul", {CUBE, CUBE}, .frozen = true),
    CASE(hardswish, find_gated_activation, "hardswish", {CUBE}),
    CASE(old_hardswish, find_gated_activation, "hardswish", {CUBE}),
    CASE(other_slope, find_gated_activation, "hardsigmoid mul", {CUBE}),
    CASE(mish, find_gated_activation, "mish", {CUBE}),
    CASE(gelu, find_gelu, "gelu_erf", {CUBE}),
    CASE(tanh_gelu, find_gelu, "gelu", {CUBE}),
    CASE(layer_norm, find_layer_norm, "layer_norm", {CUBE, ROW(4), ROW(4)}),
    CASE(bare_norm, find_layer_norm, "layer_norm", {CUBE}),
    CASE(inner_norm, find_layer_norm, "mean sub pow mean shift sqrt div", {CUBE}),
    CASE(linear, find_linear, "permute linear", {CUBE, {{4, 5}, 2}, ROW(5)}),
    CASE(attention, find_attention, "permute permute scaled_dot_product_attention", {CUBE, CUBE, CUBE, {{3, 3}, 2}}),
    CASE(guarded_attention, find_attention, "permute permute scaled_dot_product_attention", {CUBE, CUBE, CUBE}),
    CASE(guard_that_adds_an_axis, find_attention, "scale matmul softmax isnan cast where matmul", {CUBE, CUBE, CUBE}, .frozen = true),
    CASE(other_softmax, find_attention, "scale matmul softmax matmul", {CUBE, CUBE, CUBE}, .frozen = true),
    CASE(padding, fuse_padding, "conv", {MAP, FILTERS}),
    CASE(padding, fuse_padding, "pad conv", {{{2, 3, 0, 6}, 4}, FILTERS}),
    CASE(cropping, fuse_padding, "pad conv", {MAP, FILTERS}),
    CASE(norm_after_conv, fold_batch_norm, "conv", {MAP, FILTERS, ROW(5), ROW(5), ROW(5), ROW(5), ROW(5)}, .frozen = true),
    CASE(residual, fuse_residual, "batch_norm", {MAP, ROW(3), ROW(3)}),
    CASE(relu_then_pool, move_relu_after_pool, "max_pool relu", {MAP}),
    CASE(conv_then_silu, fuse_activation, "conv", {MAP, FILTERS, ROW(5)}),
    CASE(norm_then_relu, fuse_activation, "batch_norm", {MAP, ROW(3), ROW(3)}),
    CASE(linear_then_gelu, fuse_activation, "linear", {CUBE, {{5, 4}, 2}, ROW(5)}),
    CASE(read_twice, fuse_activation, "conv relu add", {MAP, FILTERS, ROW(5)}),
};
// clang-format on

static size_t make_tensors(tg_context *ctx, const rewrite_case *which, tg_dtype dtype, tg_tensor *t) {
    size_t count = 0;
    for (; count < MOST && which->shapes[count].count; count++)
        t[count] = tg_set_requires_grad(test_randn(ctx, dtype, which->shapes[count]), !count || !which->frozen);
    return count;
}

static tgi_program *program_of(const rewrite_case *which, const tg_tensor *given, size_t count) {
    tg_tensor t[MOST];
    tgi_trace trace;
    tgi_trace_begin(&trace, given[0].context);
    t[0] = tgi_trace_input(&trace, tg_dtype_of(given[0]), &which->shapes[0]);
    for (size_t i = 1; i < count; i++)
        t[i] = tgi_trace_member(&trace, given[i], which->frozen);
    tg_tensor y = which->compute(t);
    return tgi_trace_end(&trace, &y, 1);
}

static const char *ops_of(const tgi_program *program) {
    FILE *text = test_capture();
    const char *gap = "";
    for (const tgi_entry *each = program->entries; each < program->entries + program->length; each++) {
        if (each->kind == TGI_CALL && !each->is_steady) {
            fprintf(text, "%s%s", gap, each->op->name);
            gap = " ";
        }
    }
    return test_captured();
}

/* A tolerance of 0 asks for the same bits. */
static void compare(const rewrite_case *which, tgi_program *program, const tg_tensor *t, size_t count,
                    double tolerance) {
    tg_tensor got[MOST + 1], want[MOST + 1] = {which->compute(t)};
    tgi_program_run(program, t, program->input_count, got);
    tg_tensor seed = test_randn(t[0].context, tg_dtype_of(t[0]), tg_shape(want[0]));
    size_t leaves = which->frozen ? 1 : count;
    tg_gradients(got[0], t, got + 1, leaves, TG_BACKWARD(.cotangent = seed));
    tg_gradients(want[0], t, want + 1, leaves, TG_BACKWARD(.cotangent = seed));
    for (size_t i = 0; i <= leaves; i++) {
        if (tolerance > 0)
            assert_close(got[i], want[i], tolerance);
        else
            assert_same_bits(got[i], want[i]);
    }
    tgi_program_destroy(program);
}

static void each_rewrite_alone_keeps_values_and_gradients(void **state) {
    for (const rewrite_case *which = cases; which < cases + COUNT_OF(cases); which++) {
        tg_tensor t[MOST] = {{0}};
        size_t count = make_tensors(*state, which, TG_F64, t);
        tgi_program *program =
            tgi_rewrite_with(program_of(which, t, count), (tgi_rewrite *const[]){which->rewrite, NULL});
        assert_ok(*state);
        const char *ops = ops_of(program);
        if (strcmp(ops, which->ops) != 0)
            fail_msg("%s leaves \"%s\", not \"%s\"", which->name, ops, which->ops);
        compare(which, program, t, count, 1e-12);
        compare(which, tgi_optimize(program_of(which, t, count)), t, count, 1e-12);
    }
}

static void strict_mode_keeps_the_bits(void **state) {
    (void)state;
    tg_context *ctx = test_context(TG_CONTEXT(.strict = true));
    for (const rewrite_case *which = cases; which < cases + COUNT_OF(cases); which++) {
        for (tg_dtype dtype = TG_F32; dtype <= TG_BF16; dtype++) {
            tg_tensor t[MOST];
            size_t count = make_tensors(ctx, which, dtype, t);
            compare(which, tgi_optimize(program_of(which, t, count)), t, count, 0);
        }
    }
    tg_context_destroy(ctx);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(each_rewrite_alone_keeps_values_and_gradients),
        cmocka_unit_test(strict_mode_keeps_the_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
