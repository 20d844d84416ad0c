/* The losses of scores with a class axis that are made of ops. */
#include "ops/composite/loss_call.h"
#include "ops/composite/shapes.h"
#include "ops/composite/weighted_losses.h"

static int class_axis(const tgi_loss_call *call) { return tg_rank(call->first) > 1; }
static int64_t class_count(const tgi_loss_call *call) { return tg_size(call->first, class_axis(call)); }

static tgi_loss_call begin(const char *name, tg_tensor logits, tg_tensor target, const tg_loss_options *options,
                           unsigned used) {
    tgi_loss_call call = tgi_loss_begin(name, logits, "logits", target, options, used | TGI_USES_WEIGHT);
    if (tg_rank(call.first) == 0)
        tgi_loss_refuse(&call, "the logits have rank 0; they need an axis of classes");
    tg_tensor *weight = &call.options.weight;
    if (tgi_is_given(*weight)) {
        *weight = tg_detach(tgi_loss_operand(&call, *weight, "the weight"));
        tgi_loss_check_shape(&call, *weight, "the weight", TG_DIMS(class_count(&call)));
    }
    return call;
}

/* For an x whose last axis is that of the classes. */
static tg_tensor weighted(const tgi_loss_call *call, tg_tensor x) {
    return tgi_is_given(call->options.weight) ? tg_mul(x, call->options.weight) : x;
}

/* A softmax is stored in this order, so no sum has to convert it. */
static tg_tensor classes_last(tg_tensor x) {
    tg_dims axes = {.count = tg_rank(x)};
    for (int axis = 1; axis < axes.count; axis++)
        axes.at[axis] = axis + 1 < axes.count ? axis + 1 : 1;
    return axes.count > 2 ? tg_permute(x, axes) : x;
}

/* i64 ones where the target counts. */
static tg_tensor counts(const tgi_loss_call *call, tg_tensor target) {
    return tg_ne(target, tg_scalar(call->frame.context, TG_I64, tgi_ignored_target(&call->options)));
}

static tg_tensor total(tg_tensor x) { return tg_sum(x, TG_NO_DIMS, false); }

tg_tensor tgi_weighted_cross_entropy(tg_tensor logits, tg_tensor target, const tg_loss_options *options) {
    tgi_loss_call call =
        begin("cross_entropy", logits, target, options, TGI_USES_LABEL_SMOOTHING | TGI_USES_IGNORE_INDEX);
    return tgi_loss_end(&call, tg_nll_loss(tg_log_softmax(call.first, class_axis(&call)), target, &call.options));
}

tg_tensor tg_soft_cross_entropy(tg_tensor logits, tg_tensor target, const tg_loss_options *options) {
    tgi_loss_call call = begin("soft_cross_entropy", logits, target, options, TGI_USES_LABEL_SMOOTHING);
    double smoothing = call.options.label_smoothing;
    if (!(smoothing >= 0 && smoothing <= 1))
        tgi_loss_refuse(&call, "label_smoothing is %g; it must lie in [0, 1]", smoothing);
    target = classes_last(tgi_loss_target(&call, target));
    if (smoothing > 0)
        target = tg_shift(tg_scale(target, 1 - smoothing), smoothing / fmax((double)class_count(&call), 1));
    target = weighted(&call, target);
    tg_tensor terms = tg_mul(classes_last(tg_log_softmax(call.first, class_axis(&call))), target);
    if (call.options.reduction == TG_REDUCE_NONE)
        return tgi_loss_end(&call, tg_neg(tg_sum(terms, TG_DIMS(-1), false)));
    double rows = call.options.reduction == TG_REDUCE_MEAN ? (double)tg_numel(terms) / (double)class_count(&call) : 1;
    terms = total(terms);
    return tgi_loss_end(&call, tg_div(terms, tgi_loss_constant(&call, -rows)));
}

tg_tensor tg_focal_loss(tg_tensor logits, tg_tensor target, double gamma, const tg_loss_options *options) {
    tgi_loss_call call = begin("focal_loss", logits, target, options, TGI_USES_IGNORE_INDEX);
    target = tgi_live_operand(&call.frame, target, "the target");
    tg_tensor surprise = tg_cross_entropy(
        call.first, target, TG_LOSS(.reduction = TG_REDUCE_NONE, .ignore_index = call.options.ignore_index));
    tg_tensor terms = tg_mul(tgi_focusing(&call, tg_neg(tg_expm1(tg_neg(surprise))), gamma), surprise);
    tg_tensor counted = counts(&call, target), weights = tg_cast(counted, tg_dtype_of(terms));
    if (tgi_is_given(call.options.weight)) {
        tg_tensor picked = tg_index_select(call.options.weight, tg_flatten(tg_mul(target, counted), 0), 0);
        weights = tg_mul(weights, tg_reshape(picked, tg_shape(target)));
        terms = tg_mul(terms, weights);
    }
    if (call.options.reduction != TG_REDUCE_MEAN)
        return tgi_loss_end_reduced(&call, terms);
    terms = total(terms);
    return tgi_loss_end(&call, tg_div(terms, total(weights)));
}

static tgi_loss_call begin_dice(const char *name, tg_tensor logits, tg_tensor target, const tg_loss_options *options) {
    tgi_loss_call call =
        begin(name, logits, target, options, TGI_USES_IGNORE_INDEX | TGI_USES_EPS | TGI_USES_WHOLE_BATCH);
    if (tg_rank(call.first) < 2)
        tgi_loss_refuse(&call, "the logits have rank 1; their shape must be (N, C, ...)");
    return call;
}

/* From Σ p·t, Σ p and Σ t, each (N, C). */
static tg_tensor end_dice(const tgi_loss_call *call, tg_tensor overlap, tg_tensor predicted, tg_tensor wanted) {
    double eps = tgi_value_or(call->options.eps, 1e-5);
    tgi_expect_number(&call->frame, eps, "eps", 0);
    tg_tensor sizes = tg_add(predicted, wanted);
    if (call->options.whole_batch) {
        overlap = tg_sum(overlap, TG_DIMS(0), false);
        sizes = tg_sum(sizes, TG_DIMS(0), false);
    }
    overlap = tg_shift(tg_scale(overlap, 2), eps);
    tg_tensor dice = tg_div(overlap, tg_shift(sizes, eps));
    return tgi_loss_end_reduced(call, weighted(call, tg_shift(tg_neg(dice), 1)));
}

static int64_t position_count(const tgi_loss_call *call) {
    tg_dims shape = tg_shape(call->first);
    return tgi_count_along(shape, 2, shape.count);
}

/* Σ factor·x over the positions of an x (N, positions, C), in one pass. */
static tg_tensor sum_by(tg_tensor factors, tg_tensor x) {
    return tg_squeeze(tg_matmul(tg_reshape(factors, TG_DIMS(tg_size(x, 0), 1, tg_size(x, 1))), x), 1);
}

tg_tensor tg_dice_loss(tg_tensor logits, tg_tensor target, const tg_loss_options *options) {
    tgi_loss_call call = begin_dice("dice_loss", logits, target, options);
    target = tgi_live_operand(&call.frame, target, "the target");
    tg_dims shape = TG_DIMS(tg_size(call.first, 0), position_count(&call), class_count(&call));
    tg_tensor p = tg_softmax(call.first, 1);
    tg_tensor minus_p_at_target =
        tg_nll_loss(p, target, TG_LOSS(.reduction = TG_REDUCE_NONE, .ignore_index = call.options.ignore_index));
    tg_dtype dtype = tg_dtype_of(p);
    tg_tensor classes = tg_reshape(tg_cast(target, dtype), TG_DIMS(shape.at[0], shape.at[1], 1));
    tg_tensor t = tg_eq(classes, tg_arange(call.frame.context, dtype, 0, (double)shape.at[2], 1));
    tg_tensor counted = tg_cast(counts(&call, target), dtype), overlap = tg_neg(sum_by(minus_p_at_target, t));
    tg_tensor predicted = sum_by(counted, tg_reshape(classes_last(p), shape));
    return end_dice(&call, overlap, predicted, sum_by(counted, t));
}

static tg_tensor sum_of_positions(const tgi_loss_call *call, tg_tensor x) {
    return tg_sum(tg_reshape(x, TG_DIMS(tg_size(x, 0), class_count(call), position_count(call))), TG_DIMS(2), false);
}

tg_tensor tg_sigmoid_dice_loss(tg_tensor logits, tg_tensor target, const tg_loss_options *options) {
    tgi_loss_call call = begin_dice("sigmoid_dice_loss", logits, target, options);
    tg_tensor t = tgi_loss_target(&call, target), p = tg_sigmoid(call.first);
    if (tgi_is_set(call.options.ignore_index)) {
        tg_tensor ignored = tg_scalar(call.frame.context, call.dtype, tgi_ignored_target(&call.options));
        tg_tensor counted = tg_ne(t, tgi_in_working_type(&call.frame, ignored));
        p = tg_mul(p, counted);
        t = tg_mul(t, counted);
    }
    tg_tensor overlap = sum_of_positions(&call, tg_mul(p, t)), predicted = sum_of_positions(&call, p);
    return end_dice(&call, overlap, predicted, sum_of_positions(&call, t));
}
