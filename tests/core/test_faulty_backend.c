/* The tape does not trust its back end. */
#include "counting_allocator.h"
#include "tape/op.h"

typedef enum fault { HEALTHY, TOO_FEW, TOO_MANY, OTHER_DTYPE, OTHER_DEVICE, KERNEL_FAILS } fault;

static tgi_backend real;
static fault injected;
static int healthy_calls; /* before the fault shows */

static bool strikes(void) { return healthy_calls-- <= 0; }

static tg_status create_storage(tgi_backend *backend, tg_dtype dtype, uint64_t count, tgi_storage *storage) {
    fault now = injected != KERNEL_FAILS && strikes() ? injected : HEALTHY;
    count = count - (now == TOO_FEW) + (now == TOO_MANY);
    tg_status status = real.create_storage(backend, now == OTHER_DTYPE ? TG_F16 : dtype, count, storage);
    if (now == OTHER_DEVICE)
        storage->device = storage->device == TGI_DEVICE_CPU ? TGI_DEVICE_CUDA : TGI_DEVICE_CPU;
    return status;
}

static tg_status launch(tgi_backend *backend, tgi_kernel kernel, tg_dtype precision, const void *arguments) {
    if (injected != KERNEL_FAILS || !strikes())
        return real.launch(backend, kernel, precision, arguments);
    strcpy(backend->message, "the kernel caught fire");
    return TG_ERROR_DEVICE;
}

static void inject(tg_context *ctx, fault which, int after) {
    if (ctx->backend->launch != launch)
        real = *ctx->backend;
    ctx->backend->create_storage = create_storage;
    ctx->backend->launch = launch;
    injected = which;
    healthy_calls = after;
}

static const char *const causes[] = {[TOO_FEW] = "has 5 elements of f32; expected 6",
                                     [TOO_MANY] = "has 7 elements of f32; expected 6",
                                     [OTHER_DTYPE] = "of f16; expected 6 of f32",
                                     [OTHER_DEVICE] = "wrong device",
                                     [KERNEL_FAILS] = "the kernel caught fire"};

static void a_bad_output_is_caught_and_not_recorded(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(tg_zeros(ctx, TG_F32, TG_DIMS(2, 3)));
    tg_memory_usage before = tg_memory(ctx);
    for (fault which = TOO_FEW; which <= KERNEL_FAILS; which++) {
        inject(ctx, which, 0);
        assert_false(tg_is_valid(tg_exp(x)));
        assert_error(ctx, TG_ERROR_DEVICE, "exp: ", causes[which]);
        tg_memory_usage after = tg_memory(ctx);
        assert_true(after.nodes == before.nodes && after.tensors == before.tensors);
        assert_int_equal(after.live_bytes, before.live_bytes);
    }
    inject(ctx, HEALTHY, 0);
    assert_values(tg_exp(x), 1, 1, 1, 1, 1, 1);
}

static void a_bad_gradient_reaches_no_leaf(void **state) {
    tg_context *ctx = *state;
    tg_tensor a = tg_parameter(tg_ones(ctx, TG_F32, TG_DIMS(6))), b = tg_parameter(tg_ones(ctx, TG_F32, TG_DIMS(6)));
    tg_tensor cotangent = tg_ones(ctx, TG_F32, TG_DIMS(6));
    for (fault which = TOO_FEW; which <= KERNEL_FAILS; which++) {
        inject(ctx, HEALTHY, 0);
        tg_tensor y = tg_mul(a, b);
        inject(ctx, which, 1);
        tg_backward_with(y, TG_BACKWARD(.cotangent = cotangent));
        assert_error(ctx, TG_ERROR_DEVICE, "backward of mul: ", causes[which]);
        assert_false(tg_has_grad(a) || tg_has_grad(b));
    }
}

static tgi_buffer *transposed_output(tgi_call *call) {
    return tgi_fill(call->context, tgi_new(call->context, call->dtype, &TG_DIMS(3, 2), TGI_PLAIN), 0);
}

static void an_output_that_is_not_what_was_inferred_is_caught(void **state) {
    tg_context *ctx = *state;
    const tgi_op careless = {.name = "careless", .inputs = {"x"}, .required_inputs = 1, .forward = transposed_output};
    tg_tensor x = tg_zeros(ctx, TG_F32, TG_DIMS(2, 3));
    assert_false(tg_is_valid(tgi_apply(ctx, &careless, &x, 1, NULL)));
    assert_error(ctx, TG_ERROR_DEVICE, "careless: the output has shape (3, 2); expected (2, 3)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_bad_output_is_caught_and_not_recorded),
        CONTEXT_TEST(a_bad_gradient_reaches_no_leaf),
        CONTEXT_TEST(an_output_that_is_not_what_was_inferred_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
