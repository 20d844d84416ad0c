/* Variances, norms, logsumexp, any and all. */
#include "ops/composite/composite.h"
#include <float.h>
#include <math.h>

/* The power of an x that is not negative. At 0 all of its derivatives are 0, where they might be infinite. */
static tg_tensor power_flat_at_zero(tg_tensor x, double exponent) {
    tg_tensor power = tg_pow(tg_where(x, x, tgi_scalar_like(x, 1)), exponent);
    return tg_where(x, power, tgi_scalar_like(x, exponent > 0 ? 0 : INFINITY));
}

/* The distances from the rounded mean are small, and their own sum corrects for that rounding. */
static tg_tensor variance(const tgi_composite *call, tg_tensor x, tg_dims axes, double correction, bool keepdim) {
    x = tgi_in_working_type(call, x);
    tgi_expect_number(call, correction, "correction", -INFINITY);
    tg_tensor origin = tg_mean(tg_detach(x), axes, true), distances = tg_sub(x, origin);
    double n = (double)tg_numel(x) / fmax((double)tg_numel(origin), 1);
    tg_tensor squares = tg_sum(tg_pow(distances, 2), axes, keepdim);
    tg_tensor excess = tg_scale(tg_pow(tg_sum(distances, axes, keepdim), 2), 1 / n);
    tg_tensor spread = tg_sub(squares, excess);
    /* Equal entries may leave a rounding below 0. It goes as a constant, so that the second derivatives stay. */
    spread = tg_sub(spread, tg_clamp(tg_detach(spread), -INFINITY, 0));
    return tg_scale(spread, 1 / fmax(n - correction, 0));
}

tg_tensor tg_var(tg_tensor x, tg_dims axes, double correction, bool keepdim) {
    tgi_composite call = tgi_composite_begin(x.context, "var");
    return tgi_composite_end_like(&call, variance(&call, x, axes, correction, keepdim), x);
}

tg_tensor tg_std(tg_tensor x, tg_dims axes, double correction, bool keepdim) {
    tgi_composite call = tgi_composite_begin(x.context, "std");
    tg_tensor squared = variance(&call, x, axes, correction, keepdim);
    return tgi_composite_end_like(&call, power_flat_at_zero(squared, 0.5), x);
}

static tg_tensor norm(tg_tensor x, double p, tg_dims axes, bool keepdim) {
    if (isnan(p))
        tg_fail(x.context, TG_ERROR_ARGUMENT, "vector_norm: p is nan; it must be a number");
    if (p == 0)
        return tg_sum(tg_ne(x, tgi_scalar_like(x, 0)), axes, keepdim);
    if (p == 1 || (p == INFINITY && !tg_numel(x)))
        return tg_sum(tg_abs(x), axes, keepdim);
    if (isinf(p))
        return (p > 0 ? tg_amax : tg_amin)(tg_abs(x), axes, keepdim);
    tg_tensor terms = p == 2 ? tg_pow(x, 2) : p > 2 ? tg_pow(tg_abs(x), p) : power_flat_at_zero(tg_abs(x), p);
    return power_flat_at_zero(tg_sum(terms, axes, keepdim), 1 / p);
}

tg_tensor tg_vector_norm(tg_tensor x, double p, tg_dims axes, bool keepdim) {
    tgi_composite call = tgi_composite_begin(x.context, "vector_norm");
    return tgi_composite_end_like(&call, norm(tgi_in_working_type(&call, x), p, axes, keepdim), x);
}

/* The result does not depend on the pivot, so that is a constant. A finite one leaves no ∞ − ∞. */
static tg_tensor log_sum_exp(tg_tensor x, tg_dims axes, bool keepdim) {
    if (!tg_numel(x))
        return tg_log(tg_sum(x, axes, keepdim));
    double largest = tg_dtype_of(x) == TG_F64 ? DBL_MAX : FLT_MAX;
    tg_tensor pivot = tg_clamp(tg_amax(tg_detach(x), axes, true), -largest, largest);
    tg_tensor rest = tg_log(tg_sum(tg_exp(tg_sub(x, pivot)), axes, keepdim));
    return tg_add(rest, tg_reshape(pivot, tg_shape(rest)));
}

tg_tensor tg_logsumexp(tg_tensor x, tg_dims axes, bool keepdim) {
    tgi_composite call = tgi_composite_begin(x.context, "logsumexp");
    return tgi_composite_end_like(&call, log_sum_exp(tgi_in_working_type(&call, x), axes, keepdim), x);
}

/* Any has a count of nonzero entries that is not 0, and all has a count of zeros that is. */
static tg_tensor quantify(const char *name, tg_tensor (*compare)(tg_tensor a, tg_tensor b), tg_tensor x, tg_dims axes,
                          bool keepdim) {
    tgi_composite call = tgi_composite_begin(x.context, name);
    tg_tensor zero = tgi_scalar_like(x, 0);
    return tgi_composite_end(&call, compare(tg_sum(compare(x, zero), axes, keepdim), zero));
}

tg_tensor tg_any(tg_tensor x, tg_dims axes, bool keepdim) { return quantify("any", tg_ne, x, axes, keepdim); }
tg_tensor tg_all(tg_tensor x, tg_dims axes, bool keepdim) { return quantify("all", tg_eq, x, axes, keepdim); }
