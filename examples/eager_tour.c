/* A tour of eager use: tensors, gradients, a training loop, errors and the debugging aids. */
#include <tapegrad/tapegrad.h>

static void show(const char *name, tg_tensor tensor) {
    printf("%s: ", name);
    tg_print(tensor, stdout);
}

static void tensors(tg_context *ctx) {
    tg_tensor a = tg_from_host(ctx, TG_F32, TG_DIMS(2, 3), (float[]){1, 2, 3, 4, 5, 6});
    tg_tensor row = tg_arange(ctx, TG_F32, 0, 3, 1);
    show("column sums of a + row", tg_sum(tg_add(a, row), TG_DIMS(0), false));
    show("softmax(a @ row), in bf16", tg_softmax(tg_cast(tg_matmul(a, row), TG_BF16), -1));

    /* Options are named, and those left out take their defaults. */
    tg_tensor images = tg_randn(ctx, TG_F32, TG_DIMS(8, 3, 32, 32), tg_next_key(ctx));
    tg_tensor filters = tg_randn(ctx, TG_F32, TG_DIMS(16, 3, 3, 3), tg_next_key(ctx));
    tg_tensor maps = tg_conv(images, filters, TG_NONE, TG_CONV(.padding = TG_DIMS(1), .activation = TG_RELU));
    maps = tg_max_pool(maps, TG_POOL(.kernel = TG_DIMS(2, 2)));
    printf("feature maps: %s\n", tg_dims_format(tg_shape(maps)).text);
}

static void gradients(tg_context *ctx) {
    tg_tensor x = tg_parameter(tg_arange(ctx, TG_F32, 1, 4, 1));
    tg_backward(tg_sum(tg_mul(x, x), TG_NO_DIMS, false));
    show("gradient of sum(x * x) by x", tg_grad(x));

    /* tg_gradients() reaches intermediates too, and accumulates nothing. */
    tg_tensor hidden = tg_scale(x, 2), by_hidden;
    tg_gradients(tg_mean(tg_log(hidden), TG_NO_DIMS, false), &hidden, &by_hidden, 1, NULL);
    show("gradient of mean(log(hidden)) by hidden", by_hidden);
}

static void fit_a_line(tg_context *ctx) {
    tg_tensor x = tg_arange(ctx, TG_F32, -1, 1, 0.125), y = tg_shift(tg_scale(x, 3), -1);
    tg_tensor line[] = {tg_parameter(tg_scalar(ctx, TG_F32, 0)), tg_parameter(tg_scalar(ctx, TG_F32, 0))};
    for (int step = 0; step < 100; step++) {
        tg_scope scope = tg_scope_begin(ctx); /* owns the step's tensors */
        tg_backward(tg_mse_loss(tg_add(tg_mul(line[0], x), line[1]), y, NULL));
        for (int i = 0; i < 2; i++) {
            tg_blend(line[i], 1, tg_grad(line[i]), -0.5);
            tg_zero_grad(line[i]);
        }
        tg_scope_end(scope);
    }
    printf("fitted y = %.2f x - %.2f\n", tg_item(line[0]), -tg_item(line[1]));
}

static void report_and_go_on(tg_context *ctx) {
    printf("caught: %s\n", tg_error(ctx));
    tg_clear_error(ctx);
}

static void errors(tg_context *ctx) {
    /* A failed op poisons all that follows, so one check at the end finds the first cause. */
    tg_tensor a = tg_ones(ctx, TG_F32, TG_DIMS(2, 3)), b = tg_ones(ctx, TG_F32, TG_DIMS(4));
    if (!tg_is_valid(tg_relu(tg_exp(tg_add(a, b)))))
        report_and_go_on(ctx);

    tg_set_anomaly_mode(ctx, true);
    if (tg_backward(tg_sqrt(tg_parameter(tg_scalar(ctx, TG_F32, 0)))) == TG_ERROR_NOT_FINITE)
        report_and_go_on(ctx);
    tg_set_anomaly_mode(ctx, false);
}

static tg_tensor mish(void *user, const tg_tensor *inputs) {
    (void)user;
    return tg_mul(inputs[0], tg_tanh(tg_softplus(inputs[0])));
}

static void debugging(tg_context *ctx) {
    tg_tensor x = tg_parameter(tg_randn(ctx, TG_F64, TG_DIMS(4), tg_next_key(ctx)));
    tg_print_dot(mish(NULL, &x), stdout);

    tg_profile_begin(ctx);
    tg_backward(tg_sum(mish(NULL, &x), TG_NO_DIMS, false));
    tg_profile_end(ctx, stdout);

    if (tg_gradcheck(mish, NULL, &x, 1, NULL) == TG_OK)
        puts("gradcheck passed");
}

int main(void) {
    void (*const stops[])(tg_context *) = {tensors, gradients, fit_a_line, errors, debugging};
    tg_context *ctx = tg_context_create(TG_CONTEXT(.seed = 1));
    for (size_t i = 0; i < sizeof stops / sizeof *stops && tg_error_status(ctx) == TG_OK; i++)
        stops[i](ctx);
    bool failed = tg_error_status(ctx) != TG_OK;
    if (failed)
        fprintf(stderr, "error: %s\n", tg_error(ctx));
    tg_context_destroy(ctx);
    return failed;
}
