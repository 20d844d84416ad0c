/* Clipping and loss scaling. Both decide with ops and never read a value, so they work in a captured step. */
#include "nn/optimizer.h"

#include <math.h>

/* Gives each pending entry its parameter's gradient, or TG_NONE. The handles belong to the caller's scope. */
static void fetch_gradients(tg_optimizer *optimizer) {
    for (size_t i = 0; i < optimizer->count; i++)
        optimizer->pending[i] = (tgi_pending){.gradient = tg_grad(optimizer->slots[i].parameter)};
}

static tg_tensor widened(tg_tensor x) { return tgi_is_16_bit(tg_dtype_of(x)) ? tg_cast(x, TG_F32) : x; }

/* The f64 sum of all gradients' elements, or of their squares. */
static tg_tensor sum_of_gradients(const tg_optimizer *optimizer, bool squared) {
    tg_tensor total = tg_scalar(optimizer->context, TG_F64, 0);
    for (size_t i = 0; i < optimizer->count; i++) {
        if (tg_is_none(optimizer->pending[i].gradient))
            continue;
        tg_scope scope = tg_scope_begin(optimizer->context);
        tg_tensor gradient = widened(optimizer->pending[i].gradient);
        tg_tensor sum = tg_sum(squared ? tg_mul(gradient, gradient) : gradient, TG_NO_DIMS, false);
        total = tg_keep(tg_add(total, tgi_as_dtype(sum, TG_F64)));
        tg_scope_end(scope);
    }
    return total;
}

/* Replaces each gradient g by change(g, operand), with both in at least f32. */
static void change_gradients(tg_optimizer *optimizer, tg_tensor (*change)(tg_tensor gradient, tg_tensor operand),
                             tg_tensor operand) {
    for (size_t i = 0; i < optimizer->count; i++) {
        tgi_pending *pending = &optimizer->pending[i];
        if (tg_is_none(pending->gradient))
            continue;
        tg_scope scope = tg_scope_begin(optimizer->context);
        tg_tensor gradient = widened(pending->gradient);
        pending->new_gradient = tg_keep(change(gradient, tgi_as_dtype(operand, tg_dtype_of(gradient))));
        tg_scope_end(scope);
    }
    for (size_t i = 0; i < optimizer->count; i++)
        if (!tg_is_none(optimizer->pending[i].gradient))
            tg_assign(optimizer->pending[i].gradient, optimizer->pending[i].new_gradient);
}

static bool check_limit(const tg_optimizer *optimizer, const char *caller, double limit) {
    if (optimizer && !(limit >= 0))
        tg_fail(optimizer->context, TG_ERROR_ARGUMENT, "%s: the limit is %g; it must be at least 0", caller, limit);
    return optimizer && tg_error_status(optimizer->context) == TG_OK;
}

tg_tensor tg_clip_grad_norm(tg_optimizer *optimizer, double max_norm) {
    tg_context *context = tg_optimizer_context(optimizer);
    if (!check_limit(optimizer, "clip_grad_norm", max_norm))
        return tg_poison(context);
    tg_scope scope = tg_no_grad_begin(context);
    fetch_gradients(optimizer);
    tg_tensor norm = tg_sqrt(sum_of_gradients(optimizer, true));
    if (tgi_scales_loss(optimizer))
        norm = tg_div(norm, optimizer->scaler.scale);
    tg_tensor factor = tg_div(tg_scalar(context, TG_F64, max_norm), tg_shift(norm, 1e-6));
    change_gradients(optimizer, tg_mul, tg_clamp(factor, 0, 1));
    norm = tg_error_status(context) == TG_OK ? tg_keep(norm) : tg_poison(context);
    tg_scope_end(scope);
    return norm;
}

static tg_tensor clip(tg_tensor gradient, tg_tensor bound) { return tg_max(tg_min(gradient, bound), tg_neg(bound)); }

/* Turns an infinity into NaN, so that the step still sees the overflow. */
static tg_tensor clip_scaled(tg_tensor gradient, tg_tensor bound) {
    return tg_add(clip(gradient, bound), tg_scale(gradient, 0));
}

tg_status tg_clip_grad_value(tg_optimizer *optimizer, double bound) {
    tg_context *context = tg_optimizer_context(optimizer);
    if (!check_limit(optimizer, "clip_grad_value", bound))
        return tg_error_status(context);
    tg_scope scope = tg_no_grad_begin(context);
    fetch_gradients(optimizer);
    if (tgi_scales_loss(optimizer))
        change_gradients(optimizer, clip_scaled, tg_scale(optimizer->scaler.scale, bound));
    else
        change_gradients(optimizer, clip, tg_scalar(context, TG_F64, bound));
    tg_scope_end(scope);
    return tg_error_status(context);
}

/* The factor and its reciprocal stay normal f32 numbers. */
#define LARGEST_SCALE 0x1p126

void tgi_start_loss_scaling(tg_optimizer *optimizer, const tg_optimizer_options *options) {
    tg_context *context = optimizer->context;
    const char *caller = tgi_rule_name(optimizer->rule);
    if (options->loss_scale == 0 && options->loss_scale_interval == 0)
        return;
    if (!(options->loss_scale >= 1 / LARGEST_SCALE && options->loss_scale <= LARGEST_SCALE))
        tg_fail(context, TG_ERROR_ARGUMENT, "%s: loss_scale is %g; it must be a positive f32 number", caller,
                options->loss_scale);
    if (options->loss_scale_interval < 0)
        tg_fail(context, TG_ERROR_ARGUMENT, "%s: loss_scale_interval is negative", caller);
    /*
     * With these settings and zero gradients, every rule leaves the parameter and its moments as they are. Adam's
     * betas stay a hair below 1, because it divides by 1 − betaᵗ.
     */
    double keep = tgi_is_adam(optimizer->rule) ? nextafter(1, 0) : 1;
    double idle[TG_SETTING_COUNT] = {[TG_SETTING_MOMENTUM] = keep, [TG_SETTING_DECAY] = keep, [TG_SETTING_EPS] = 1};
    tgi_loss_scaler *scaler = &optimizer->scaler;
    scaler->scale = tg_persist(tg_scalar(context, TG_F64, options->loss_scale));
    scaler->clean_steps = tg_persist(tg_scalar(context, TG_F64, 0));
    scaler->idle_settings = tg_persist(tg_from_host(context, TG_F64, TG_DIMS(TG_SETTING_COUNT), idle));
    scaler->interval = options->loss_scale_interval ? options->loss_scale_interval : 2000;
}

tg_tensor tg_scale_loss(const tg_optimizer *optimizer, tg_tensor loss) {
    if (!optimizer) {
        tg_fail(loss.context, TG_ERROR_ARGUMENT, "scale_loss: the optimizer is NULL");
        return tg_poison(loss.context);
    }
    if (!tgi_scales_loss(optimizer))
        return loss;
    tg_tensor wide = widened(loss);
    return tg_mul(wide, tgi_as_dtype(optimizer->scaler.scale, tg_dtype_of(wide)));
}

double tg_optimizer_loss_scale(const tg_optimizer *optimizer) {
    if (!optimizer)
        return NAN;
    return tgi_scales_loss(optimizer) ? tg_item(optimizer->scaler.scale) : 1;
}

/* A factor of 0 gives zeros, for infinities and NaNs too. */
static tg_tensor times_or_zero(tg_tensor gradient, tg_tensor factor) {
    return tg_where(factor, tg_mul(gradient, factor), factor);
}

void tgi_scaled_update(tg_optimizer *optimizer) {
    const tgi_loss_scaler *scaler = &optimizer->scaler;
    fetch_gradients(optimizer);
    tg_tensor total = sum_of_gradients(optimizer, false), zero = tg_full_like(total, 0);
    tg_tensor finite = tg_eq(tg_sub(total, total), zero);

    tg_tensor clean_steps = tg_mul(tg_shift(scaler->clean_steps, 1), finite);
    tg_tensor grows = tg_ge(clean_steps, tg_full_like(zero, (double)scaler->interval));
    clean_steps = tg_where(grows, zero, clean_steps);
    tg_tensor change = tg_where(finite, tg_shift(grows, 1), tg_full_like(zero, 0.5));
    tg_tensor scale = tg_clamp(tg_mul(scaler->scale, change), 1 / LARGEST_SCALE, LARGEST_SCALE);

    tg_tensor counted = tg_cast(finite, TG_I64);
    for (size_t i = 0; i < optimizer->count; i++)
        if (!tg_is_none(optimizer->pending[i].gradient))
            optimizer->pending[i].new_steps = tg_add(optimizer->slots[i].steps, counted);
    for (size_t i = 0; i < optimizer->group_count; i++)
        tg_assign(optimizer->groups[i].applied, tg_where(finite, optimizer->groups[i].settings, scaler->idle_settings));
    change_gradients(optimizer, times_or_zero, tg_div(finite, scaler->scale));

    if (tg_update(optimizer->context, optimizer->rule, optimizer->slots, optimizer->count) != TG_OK)
        return;
    for (size_t i = 0; i < optimizer->count; i++)
        if (!tg_is_none(optimizer->pending[i].gradient))
            tg_assign(optimizer->slots[i].steps, optimizer->pending[i].new_steps);
    tg_assign(scaler->scale, scale);
    tg_assign(scaler->clean_steps, clean_steps);
}
