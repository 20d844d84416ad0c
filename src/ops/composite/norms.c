/* Instance norm, Lp normalisation and local response norm. */
#include "ops/composite/composite.h"
#include "runtime/client/options.h"

/* x as (N, C, positions), which refuses a rank below 2. */
static tg_dims by_channel(const tgi_composite *call, tg_tensor x) {
    tg_dims shape = tg_shape(x);
    if (shape.count < 2)
        tg_fail(call->context, TG_ERROR_ARGUMENT, "%s: x has shape %s; it must be (N, C, ...), of rank 2 or more",
                call->name, tg_dims_format(shape).text);
    size_t maps = tg_numel(x) ? (size_t)(shape.at[0] * shape.at[1]) : 0;
    return TG_DIMS(shape.at[0], shape.at[1], maps ? (int64_t)(tg_numel(x) / maps) : 0);
}

static void check_statistic(const tgi_composite *call, const char *name, tg_tensor statistic, int64_t channels) {
    if (!tgi_is_given(statistic))
        tg_fail(call->context, TG_ERROR_ARGUMENT, "%s: %s is absent, but the other statistic is given", call->name,
                name);
    statistic = tgi_live_operand(call, statistic, name);
    if (tg_dtype_of(statistic) == TG_I64 || !tg_is_leaf(statistic) ||
        !tg_dims_equal(tg_shape(statistic), TG_DIMS(channels)))
        tg_fail(call->context, TG_ERROR_ARGUMENT,
                "%s: %s has dtype %s and shape %s; it must be a floating leaf of shape (%lld)", call->name, name,
                tg_dtype_name(tg_dtype_of(statistic)), tg_dims_format(tg_shape(statistic)).text, (long long)channels);
    if (tg_is_read_only(statistic))
        tg_fail(call->context, TG_ERROR_ARGUMENT, "%s: %s was lent for reading only, but training writes to it",
                call->name, name);
}

/* The means, over the batch, of each sample's own mean and unbiased variance. Their large intermediates go at once. */
static void measure(const tgi_composite *call, tg_tensor x, tg_dims maps, const tg_tensor running[2],
                    tg_tensor found[2]) {
    tg_scope scope = tg_no_grad_begin(call->context);
    x = tg_reshape(tgi_in_working_type(call, x), maps);
    tg_tensor means = tg_mean(x, TG_DIMS(2), true), spread = tg_mean(tg_pow(tg_sub(x, means), 2), TG_DIMS(0, 2), false);
    found[0] = tg_mean(means, TG_DIMS(0, 2), false);
    found[1] = tg_scale(spread, (double)maps.at[2] / (double)(maps.at[2] - 1));
    for (int i = 0; i < 2; i++)
        found[i] = tg_keep(tg_cast(found[i], tg_dtype_of(running[i])));
    tg_scope_end(scope);
}

tg_tensor tg_instance_norm(tg_tensor x, tg_tensor weight, tg_tensor bias, tg_tensor running_mean, tg_tensor running_var,
                           const tg_instance_norm_options *given) {
    const tg_tensor others[] = {weight, bias, running_mean, running_var};
    tgi_composite call = tgi_composite_begin_on(x, tgi_first_context(others, 4), "instance_norm");
    tg_instance_norm_options options;
    tgi_read_options(call.context, call.name, &options, sizeof options, given);
    double momentum = tgi_value_or(options.momentum, 0.1);
    tgi_expect_number(&call, momentum, "momentum", -INFINITY);
    if (options.eval)
        return tgi_composite_end(&call, tg_batch_norm(x, weight, bias, running_mean, running_var,
                                                      TG_BATCH_NORM(.eval = true, .eps = options.eps)));
    tg_dims maps = by_channel(&call, x);
    if (maps.at[2] == 1)
        tg_fail(call.context, TG_ERROR_ARGUMENT,
                "%s: x has shape %s; it needs more than one value per channel and sample", call.name,
                tg_dims_format(tg_shape(x)).text);
    tg_tensor running[] = {running_mean, running_var}, found[2];
    bool tracks = tgi_is_given(running_mean) || tgi_is_given(running_var);
    for (int i = 0; tracks && i < 2; i++)
        check_statistic(&call, i ? "running_var" : "running_mean", running[i], maps.at[1]);
    tracks = tracks && tg_numel(x) && tg_error_status(call.context) == TG_OK;
    if (tracks)
        measure(&call, x, maps, running, found);
    tg_tensor y = tg_group_norm(x, weight, bias, maps.at[1] ? maps.at[1] : 1, TG_NORM(.eps = options.eps));
    for (int i = 0; tracks && i < 2; i++)
        tg_blend(running[i], 1 - momentum, found[i], momentum);
    return tgi_composite_end(&call, y);
}

tg_tensor tg_normalize(tg_tensor x, double p, tg_dims axes, double eps) {
    tgi_composite call = tgi_composite_begin(x.context, "normalize");
    tgi_expect_number(&call, eps, "eps", -INFINITY);
    tg_tensor wide = tgi_in_working_type(&call, x);
    return tgi_composite_end_like(&call, tg_div(wide, tg_clamp(tg_vector_norm(wide, p, axes, true), eps, INFINITY)), x);
}

/* The mean over each window of channels. Transposed, the positions are the pool's channels, and nothing is copied. */
static tg_tensor mean_of_neighbours(tg_tensor maps, int64_t size) {
    tg_tensor means = tg_avg_pool(tg_transpose(maps, 1, 2),
                                  TG_POOL(.kernel = TG_DIMS(size), .stride = TG_DIMS(1), .padding = TG_DIMS(size / 2)));
    return tg_transpose(size % 2 ? means : tg_slice(means, 2, 0, -1, 1), 1, 2);
}

tg_tensor tg_local_response_norm(tg_tensor x, int64_t size, const tg_local_response_norm_options *given) {
    tgi_composite call = tgi_composite_begin(x.context, "local_response_norm");
    tg_local_response_norm_options options;
    tgi_read_options(call.context, call.name, &options, sizeof options, given);
    double alpha = tgi_value_or(options.alpha, 1e-4), beta = tgi_value_or(options.beta, 0.75),
           k = tgi_value_or(options.k, 1);
    tgi_expect_number(&call, alpha, "alpha", -INFINITY);
    tgi_expect_number(&call, beta, "beta", -INFINITY);
    tgi_expect_number(&call, k, "k", -INFINITY);
    if (size < 1 || size > UINT32_MAX)
        tg_fail(call.context, TG_ERROR_ARGUMENT, "%s: size is %lld; it must be positive and fit in a UInt32", call.name,
                (long long)size);
    tg_dims maps = by_channel(&call, x);
    tg_tensor wide = tgi_in_working_type(&call, x), energy = tg_pow(wide, 2);
    if (tg_numel(x))
        energy = tg_reshape(mean_of_neighbours(tg_reshape(energy, maps), size), tg_shape(x));
    return tgi_composite_end_like(&call, tg_mul(wide, tg_pow(tg_shift(tg_scale(energy, alpha), k), -beta)), x);
}
