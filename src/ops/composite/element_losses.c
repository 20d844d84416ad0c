/* The losses with a term for each element that are made of ops. */
#include "ops/composite/loss_call.h"
#include "ops/composite/weighted_losses.h"

static tg_tensor one_minus(const tgi_loss_call *call, tg_tensor x) { return tg_sub(tgi_loss_constant(call, 1), x); }

/* 1 in the place of 0. */
static tg_tensor or_one(const tgi_loss_call *call, tg_tensor x) { return tg_where(x, x, tgi_loss_constant(call, 1)); }

/* x times an optional weight, which must broadcast to it. */
static tg_tensor weighted(const tgi_loss_call *call, tg_tensor x, tg_tensor weight, const char *name) {
    if (!tgi_is_given(weight))
        return x;
    weight = tg_detach(tgi_loss_operand(call, weight, name));
    tg_dims whole = tg_shape(x), own = tg_shape(weight);
    bool fits = own.count <= whole.count;
    for (int axis = 0; fits && axis < own.count; axis++)
        fits = own.at[axis] == 1 || own.at[axis] == whole.at[whole.count - own.count + axis];
    if (!fits)
        tgi_loss_refuse(call, "%s has shape %s, which does not broadcast to %s", name, tg_dims_format(own).text,
                        tg_dims_format(whole).text);
    return tg_mul(x, weight);
}

static tg_tensor end_weighted(const tgi_loss_call *call, tg_tensor terms) {
    return tgi_loss_end_reduced(call, weighted(call, terms, call->options.weight, "the weight"));
}

tg_tensor tgi_weighted_bce(tg_tensor x, tg_tensor target, const tg_loss_options *options) {
    tgi_loss_call call = tgi_loss_begin("bce", x, "x", target, options, TGI_USES_WEIGHT);
    target = tgi_loss_target(&call, target);
    return end_weighted(&call, tg_bce(call.first, target, TG_LOSS(.reduction = TG_REDUCE_NONE)));
}

tg_tensor tgi_weighted_bce_with_logits(tg_tensor logits, tg_tensor target, const tg_loss_options *options) {
    tgi_loss_call call =
        tgi_loss_begin("bce_with_logits", logits, "logits", target, options, TGI_USES_WEIGHT | TGI_USES_POS_WEIGHT);
    target = tgi_loss_target(&call, target);
    const tg_loss_options *unreduced = TG_LOSS(.reduction = TG_REDUCE_NONE);
    if (!tgi_is_given(call.options.pos_weight))
        return end_weighted(&call, tg_bce_with_logits(call.first, target, unreduced));
    /* The two parts of a term, scaled to add up to 1, are those of another target. */
    tg_tensor positive = weighted(&call, target, call.options.pos_weight, "pos_weight");
    tg_tensor both = tg_add(positive, one_minus(&call, target));
    target = tg_div(positive, or_one(&call, both));
    return end_weighted(&call, tg_mul(tg_bce_with_logits(call.first, target, unreduced), both));
}

tg_tensor tg_sigmoid_focal_loss(tg_tensor logits, tg_tensor target, double alpha, double gamma,
                                const tg_loss_options *options) {
    tgi_loss_call call = tgi_loss_begin("sigmoid_focal_loss", logits, "logits", target, options, TGI_USES_WEIGHT);
    target = tgi_loss_target(&call, target);
    if (alpha != -1 && !(alpha >= 0 && alpha <= 1))
        tgi_loss_refuse(&call, "alpha is %g; it must lie in [0, 1], or be -1 for none", alpha);
    tg_tensor missed_positive = tg_mul(target, tg_sigmoid(tg_neg(call.first))), negative = one_minus(&call, target);
    tg_tensor focus = tgi_focusing(&call, tg_add(missed_positive, tg_mul(negative, tg_sigmoid(call.first))), gamma);
    tg_tensor terms = tg_mul(focus, tg_bce_with_logits(call.first, target, TG_LOSS(.reduction = TG_REDUCE_NONE)));
    if (alpha != -1)
        terms = tg_mul(terms, tg_shift(tg_scale(negative, 1 - 2 * alpha), alpha));
    return end_weighted(&call, terms);
}

tg_tensor tg_kl_div(tg_tensor x, tg_tensor target, const tg_loss_options *options) {
    tgi_loss_call call = tgi_loss_begin("kl_div", x, "x", target, options, TGI_USES_LOG_TARGET | TGI_USES_BATCH_MEAN);
    tg_tensor p = tgi_loss_operand(&call, target, "the target"), log_p = p;
    if (call.options.log_target)
        p = tg_exp(log_p);
    else
        log_p = tg_log(or_one(&call, p));
    tg_tensor log_ratio = tg_sub(log_p, call.first);
    return tgi_loss_end_reduced(&call, tg_mul(p, tg_where(p, log_ratio, tgi_loss_constant(&call, 0))));
}
