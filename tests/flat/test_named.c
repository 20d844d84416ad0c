/* Each test here runs on all ten named entry points, with one to three axes. */
#include "flat_support.h"
#include "named_calls.h"

static const char *const op_names[FAMILIES] = {"conv", "conv_transpose", "max_pool", "avg_pool", "smooth_max_pool"};
static const char *const buffer_names[BUFFERS] = {"the input", "the kernel", "the bias", "the cotangent"};

/* A valid call, and what the C API gives for it. */
typedef struct example {
    named_call call;
    uint32_t size[3], kernel[3], stride[3], padding[3];
    tg_tensor output, gradients[3];
} example;

static bool has_kernel(const named_call *call) { return call->family <= CONV_TRANSPOSE; }

static bool takes(const named_call *call, int buffer) {
    return buffer == INPUT    ? !(call->backward && call->family == AVG_POOL)
           : buffer == KERNEL ? has_kernel(call)
           : buffer == BIAS   ? has_kernel(call) && !call->backward
                              : call->backward;
}

static int result_count(const named_call *call) { return call->backward && has_kernel(call) ? 3 : 1; }

static tg_dims joined(tg_dims leading, const uint32_t *sizes, uint32_t axes) {
    for (uint32_t axis = 0; axis < axes; axis++)
        leading.at[leading.count++] = sizes[axis];
    return leading;
}

static tg_tensor through_c_api(const named_call *c, const tg_tensor *in) {
    tg_dims stride = joined(TG_NO_DIMS, c->stride, c->axes), padding = joined(TG_NO_DIMS, c->padding, c->axes);
    const tg_conv_options *conv = TG_CONV(.stride = stride, .padding = padding);
    const tg_pool_options *pool =
        TG_POOL(.kernel = joined(TG_NO_DIMS, c->kernel, c->axes), .stride = stride, .padding = padding);
    switch (c->family) {
    case CONV: return tg_conv(in[INPUT], in[KERNEL], in[BIAS], conv);
    case CONV_TRANSPOSE: return tg_conv_transpose(in[INPUT], in[KERNEL], in[BIAS], conv);
    case MAX_POOL: return tg_max_pool(in[INPUT], pool);
    case AVG_POOL: return tg_avg_pool(in[INPUT], pool);
    default: return tg_smooth_max_pool(in[INPUT], c->beta, pool);
    }
}

static void make_example(tg_context *ctx, example *e, family which, bool backward, uint32_t axes) {
    *e = (example){{which, backward, {0}, 2, 3, axes, e->size, e->kernel, e->stride, e->padding, -1.5},
                   .size = {5, 4, 6},
                   .kernel = {3, 2, 4},
                   .stride = {2, 1, 3},
                   .padding = {1, 0, 2}};
    tg_clear_error(ctx);
    tg_tensor in[BUFFERS];
    in[INPUT] = test_randn(ctx, TG_F32, joined(TG_DIMS(2), e->size, axes));
    in[KERNEL] = test_randn(ctx, TG_F32, joined(which == CONV ? TG_DIMS(3, 2) : TG_DIMS(2, 3), e->kernel, axes));
    in[BIAS] = test_randn(ctx, TG_F32, TG_DIMS(3));
    for (int i = INPUT; i <= BIAS; i++)
        tg_set_requires_grad(in[i], true);
    e->output = through_c_api(&e->call, in);
    in[COTANGENT] = test_randn(ctx, TG_F32, tg_shape(e->output));
    tg_gradients(e->output, in, e->gradients, 3, TG_BACKWARD(.cotangent = in[COTANGENT]));
    for (int i = 0; i < BUFFERS; i++)
        e->call.buffers[i] = tg_reshape(in[i], TG_DIMS(-1)).id;
    assert_ok(ctx);
}

typedef void property(tg_context *ctx, example *e);

static void on_every_entry_point(void **state) {
    tg_context *ctx = test_context(NULL);
    for (family which = CONV; which < FAMILIES; which++)
        for (int backward = 0; backward < 2; backward++)
            for (uint32_t axes = 1; axes <= 3; axes++) {
                example e;
                make_example(ctx, &e, which, backward, axes);
                (*(property **)*state)(ctx, &e);
            }
    tg_flat_destroy(ctx);
}

/* The call fails under its op's name, makes nothing and says so. */
static void expect_failure(tg_context *ctx, const named_call *call, int32_t status, const char *word,
                           const char *other) {
    uint64_t before = live_buffers(ctx), made[3] = {1, 1, 1};
    assert_fails(call_named(ctx, call, (uint64_t *[]){&made[0], &made[1], &made[2]}), status, op_names[call->family],
                 word, other);
    for (int i = 0; i < result_count(call); i++)
        assert_int_equal(made[i], TG_FLAT_NONE);
    assert_int_equal(live_buffers(ctx), before);
}

static void expect_refusal(tg_context *ctx, const example *e, const char *word, const char *other) {
    expect_failure(ctx, &e->call, TG_ERROR_ARGUMENT, word, other);
}

static void gives_the_bits_of_the_c_api(tg_context *ctx, example *e) {
    uint64_t before = live_buffers(ctx), made[3];
    assert_done(call_named(ctx, &e->call, (uint64_t *[]){&made[0], &made[1], &made[2]}));
    assert_int_equal(live_buffers(ctx), before + (uint64_t)result_count(&e->call));
    for (int i = 0; i < result_count(&e->call); i++) {
        assert_same_bits(as_tensor(ctx, made[i]), e->call.backward ? e->gradients[i] : e->output);
        assert_false(tg_requires_grad(as_tensor(ctx, made[i])));
    }
}

static void refuses_a_zero_stride(tg_context *ctx, example *e) {
    for (uint32_t axis = 0; axis < e->call.axes; axis++) {
        uint32_t stride = e->stride[axis];
        e->stride[axis] = 0;
        expect_refusal(ctx, e, (const char *[]){"stride[0]", "stride[1]", "stride[2]"}[axis], "at least 1");
        e->stride[axis] = stride;
    }
    gives_the_bits_of_the_c_api(ctx, e);
}

static void refuses_counts_beyond_uint32(tg_context *ctx, example *e) {
    example valid = *e;
    e->size[0] = 1U << 31; /* with two channels the count wraps to 0 */
    expect_refusal(ctx, e, "x has shape", "UInt32");
    *e = valid;
    e->call.in = UINT32_MAX;
    expect_refusal(ctx, e, "x has shape", "UInt32");
    *e = valid;
    if (has_kernel(&e->call)) {
        e->call.out = 1U << 31;
        expect_refusal(ctx, e, "the weight has shape", "UInt32");
        *e = valid;
    }
    /* Here only the output is too large. */
    e->call.in = e->call.out = 1;
    for (int axis = 0; axis < 3; axis++) {
        e->size[axis] = axis ? 1 : UINT32_MAX;
        e->kernel[axis] = axis ? 1 : 2;
        e->stride[axis] = 1;
        e->padding[axis] = !axis && e->call.family != CONV_TRANSPOSE;
    }
    expect_refusal(ctx, e, "the output has shape", "UInt32");
}

static void refuses_a_wrong_length(tg_context *ctx, example *e) {
    for (int buffer = 0; buffer < BUFFERS; buffer++) {
        tg_clear_error(ctx);
        uint32_t length = (uint32_t)tg_numel(as_tensor(ctx, e->call.buffers[buffer]));
        for (uint32_t wrong = length - 1; takes(&e->call, buffer) && wrong <= length + 1; wrong += 2) {
            named_call call = e->call;
            call.buffers[buffer] = random_buffer(ctx, SHAPE(wrong));
            expect_failure(ctx, &call, TG_ERROR_ARGUMENT, buffer_names[buffer], "length");
        }
    }
}

static void reports_a_released_buffer(tg_context *ctx, example *e) {
    uint64_t dead = random_buffer(ctx, SHAPE(1));
    tg_flat_release(ctx, dead);
    for (int buffer = 0; buffer < BUFFERS; buffer++) {
        named_call call = e->call;
        call.buffers[buffer] = dead;
        if (takes(&call, buffer))
            expect_failure(ctx, &call, TG_ERROR_HANDLE, buffer_names[buffer], "released");
    }
}

static void refuses_mixed_dtypes(tg_context *ctx, example *e) {
    int other = e->call.backward ? COTANGENT : KERNEL;
    e->call.buffers[other] = tg_cast(as_tensor(ctx, e->call.buffers[other]), TG_F64).id;
    if (takes(&e->call, INPUT) && takes(&e->call, other))
        expect_refusal(ctx, e, "dtype", "f64");
}

static void refuses_null_pointers(tg_context *ctx, example *e) {
    const uint32_t **arrays[] = {&e->call.padding, &e->call.stride, &e->call.kernel, &e->call.size};
    uint64_t made[3];
    for (int i = 0; i < result_count(&e->call); i++) {
        uint64_t *places[] = {&made[0], &made[1], &made[2]};
        places[i] = NULL;
        assert_refuses(call_named(ctx, &e->call, places), "the place", "NULL");
    }
    for (int i = 0; i < 4; i++) {
        *arrays[i] = NULL;
        expect_refusal(ctx, e, (const char *[]){"padding", "stride", "kernel_size", "input_size"}[i], "NULL");
    }
}

/* Each fault is added to those before it, and is the one reported. */
static void checks_in_the_documented_order(tg_context *ctx, example *e) {
    e->call.buffers[e->call.backward ? COTANGENT : INPUT] = random_buffer(ctx, SHAPE(1));
    expect_refusal(ctx, e, "length 1", "");
    e->call.in = UINT32_MAX;
    expect_refusal(ctx, e, "UInt32", "");
    e->stride[0] = 0;
    expect_refusal(ctx, e, "stride[0]", "");
    e->kernel[0] = 0;
    expect_refusal(ctx, e, "kernel[0]", "");
    for (e->call.axes = 0; e->call.axes <= 4; e->call.axes += 4)
        expect_refusal(ctx, e, "spatial rank", "1 to 3");
}

static void worked_examples(void **state) {
    tg_context *ctx = *state;
    const uint32_t three[] = {3}, two[] = {2}, one[] = {1}, zero[] = {0};
    uint64_t x = VECTOR(ctx, TG_F32, 1, 2, 4).id, w = VECTOR(ctx, TG_F32, 10, 1).id, y, dw, db, dx;
    assert_done(tg_flat_conv_forward(ctx, x, w, TG_FLAT_NONE, 1, 1, 1, three, two, one, zero, &y));
    assert_values(as_tensor(ctx, y), 12, 24);
    assert_done(tg_flat_conv_backward(ctx, x, w, w, 1, 1, 1, three, two, one, zero, &dw, &db, &dx));
    assert_values(as_tensor(ctx, dw), 12, 24);
    assert_values(as_tensor(ctx, db), 11);
    assert_values(as_tensor(ctx, dx), 100, 20, 1);
    assert_done(tg_flat_avg_pool_forward(ctx, x, 1, 1, three, two, two, one, &y));
    assert_values(as_tensor(ctx, y), 0.5, 3);
    assert_done(tg_flat_avg_pool_backward(ctx, w, 1, 1, three, two, two, one, &dx));
    assert_values(as_tensor(ctx, dx), 5, 0.5, 0.5);
    assert_refuses(tg_flat_smooth_max_pool_forward(ctx, x, 1e-60, 1, 1, three, two, one, zero, &y), "beta");
}

#define PROPERTY(name)                                                                                                 \
    {                                                                                                                  \
#name, on_every_entry_point, NULL, NULL, &(property *) { name }                                                \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        PROPERTY(gives_the_bits_of_the_c_api),
        PROPERTY(refuses_a_zero_stride),
        PROPERTY(refuses_counts_beyond_uint32),
        PROPERTY(refuses_a_wrong_length),
        PROPERTY(reports_a_released_buffer),
        PROPERTY(refuses_mixed_dtypes),
        PROPERTY(refuses_null_pointers),
        PROPERTY(checks_in_the_documented_order),
        FLAT_TEST(worked_examples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
