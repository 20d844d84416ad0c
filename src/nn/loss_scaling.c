/* Loss scaling: the factor, and a step that an overflow turns into none. */
#include "nn/gradients.h"

#include <math.h>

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

tg_tensor tg_optimizer_scale_loss(const tg_optimizer *optimizer, tg_tensor loss) {
    if (!optimizer) {
        tg_fail(loss.context, TG_ERROR_HANDLE, "optimizer_scale_loss: the optimizer is NULL");
        return tg_poison(loss.context);
    }
    if (!tgi_scales_loss(optimizer))
        return loss;
    tg_tensor wide = tgi_widened(loss);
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
    tgi_fetch_gradients(optimizer);
    tg_tensor total = tgi_sum_of_gradients(optimizer, NULL, TG_NONE), zero = tg_full_like(total, 0);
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
    tgi_change_gradients(optimizer, times_or_zero, tg_div(finite, scaler->scale));

    if (tg_update(optimizer->context, optimizer->rule, optimizer->slots, optimizer->count) != TG_OK)
        return;
    for (size_t i = 0; i < optimizer->count; i++)
        if (!tg_is_none(optimizer->pending[i].gradient))
            tg_assign(optimizer->slots[i].steps, optimizer->pending[i].new_steps);
    tg_assign(scaler->scale, scale);
    tg_assign(scaler->clean_steps, clean_steps);
}
