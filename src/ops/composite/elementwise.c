/* Elementwise functions that are a few ops. */
#include "ops/composite/composite.h"
#include "runtime/client/options.h"
#include <float.h>

/* The ops inside would call it "b". */
static tg_tensor operand(const tgi_composite *call, tg_tensor x, tg_tensor given, const char *name) {
    x = tgi_live_operand(call, x, "x");
    given = tgi_live_operand(call, given, name);
    if (tg_dtype_of(given) != tg_dtype_of(x))
        tg_fail(call->context, TG_ERROR_ARGUMENT, "%s: %s has dtype %s, but x has %s; tg_cast converts", call->name,
                name, tg_dtype_name(tg_dtype_of(given)), tg_dtype_name(tg_dtype_of(x)));
    return given;
}

tg_tensor tg_clamp_tensor(tg_tensor x, tg_tensor min, tg_tensor max) {
    tgi_composite call = tgi_composite_begin_on(x, min.context ? min.context : max.context, "clamp_tensor");
    if (!tgi_is_given(min) && !tgi_is_given(max))
        tg_fail(call.context, TG_ERROR_ARGUMENT, "clamp_tensor: min and max are both absent");
    tg_tensor raised = tgi_is_given(min) ? tg_max(x, operand(&call, x, min, "min")) : x;
    return tgi_composite_end(&call, tgi_is_given(max) ? tg_min(raised, operand(&call, x, max, "max")) : raised);
}

static tg_tensor made_finite(tg_tensor x, const tg_nan_to_num_options *options) {
    static const double largest[] = {[TG_F32] = FLT_MAX, [TG_F64] = DBL_MAX, [TG_F16] = 65504, [TG_BF16] = 0x1.fep127};
    tg_dtype dtype = tg_dtype_of(x);
    if (options->posinf.guard || options->neginf.guard)
        tg_fail(x.context, TG_ERROR_ARGUMENT, "nan_to_num: posinf and neginf are set with TG_SET()");
    tg_tensor posinf = tgi_scalar_like(x, tgi_value_or(options->posinf, largest[dtype]));
    tg_tensor neginf = tgi_scalar_like(x, tgi_value_or(options->neginf, -largest[dtype]));
    tg_tensor for_infinity = tg_where(tg_gt(x, tgi_scalar_like(x, 0)), posinf, neginf);
    return tg_where(tg_isfinite(x), x, tg_where(tg_isnan(x), tgi_scalar_like(x, options->nan), for_infinity));
}

tg_tensor tg_nan_to_num(tg_tensor x, const tg_nan_to_num_options *given) {
    tgi_composite call = tgi_composite_begin(x.context, "nan_to_num");
    tg_nan_to_num_options options;
    bool valid = tgi_read_options(call.context, call.name, &options, sizeof options, given) &&
                 tgi_expect_floating(&call, x, "x");
    return tgi_composite_end(&call, valid ? made_finite(x, &options) : TG_NONE);
}

tg_tensor tg_prelu(tg_tensor x, tg_tensor weight) {
    tgi_composite call = tgi_composite_begin_on(x, weight.context, "prelu");
    weight = operand(&call, x, weight, "the weight");
    int64_t slopes = (int64_t)tg_numel(weight);
    tg_dims shape = tg_shape(x);
    int64_t channels = shape.count > 1 ? shape.at[1] : 1;
    if (tgi_expect_floating(&call, x, "x") && (tg_rank(weight) > 1 || (slopes != 1 && slopes != channels)))
        tg_fail(call.context, TG_ERROR_ARGUMENT,
                "prelu: the weight has shape %s; for x of shape %s it must be (%lld) or (1)",
                tg_dims_format(tg_shape(weight)).text, tg_dims_format(shape).text, (long long)channels);
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = axis == 1 ? slopes : 1;
    return tgi_composite_end(&call, tg_leaky_relu_tensor(x, tg_reshape(weight, shape)));
}
