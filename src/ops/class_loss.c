/* cross_entropy and nll_loss: the losses of scores against classes. */
#include "ops/composite/loss_options.h"
#include "ops/composite/weighted_losses.h"
#include "ops/rules.h"
#include "ops/softmax.h"
#include "ops/sum.h"
#include "runtime/faults.h"

typedef struct loss_attributes {
    tg_reduction reduction;
    double label_smoothing;
    int64_t ignore_index;
    int layout; /* derived: the one that nll_loss works in */
} loss_attributes;

enum { X, TARGET, WEIGHT };
enum { SAVED_X, SAVED_TARGET, SAVED_DIVISOR, SAVED_WEIGHT, SAVED_COUNT };

static tgi_buffer *total_of(tg_context *context, tg_dtype dtype, tgi_buffer *terms) {
    return tgi_sum_into(context, tgi_new(context, dtype, &TG_NO_DIMS, TGI_PLAIN), terms, TGI_ALL_AXES, 1);
}

static int class_axis_of(const tg_dims *logits) { return logits->count > 1; }

static bool class_infer(tgi_call *call) {
    tg_context *context = call->context;
    loss_attributes *a = call->attributes;
    const tg_dims *logits = &call->inputs[X]->shape;
    const tgi_buffer *target = call->inputs[TARGET];
    if (logits->count == 0)
        return tgi_refuse(context, "the scores have rank 0; their shape must be (C) or (N, C, ...)");
    if (tgi_dtype(target) != TG_I64)
        return tgi_refuse(context, "the target has dtype %s; it must hold i64 classes",
                          tg_dtype_name(tgi_dtype(target)));
    tg_dims rows = TG_NO_DIMS;
    for (int axis = 0; axis < logits->count; axis++)
        if (axis != class_axis_of(logits))
            rows.at[rows.count++] = logits->at[axis];
    bool in_rows = a->label_smoothing > 0 || call->inputs[X]->last_axis == class_axis_of(logits);
    a->layout = in_rows ? class_axis_of(logits) : TGI_PLAIN;
    call->shape = a->reduction == TG_REDUCE_NONE ? rows : TG_NO_DIMS;
    return tgi_check_operand(context, "the target", target, &rows) &&
           tgi_check_operand(context, "the weight", call->inputs[WEIGHT],
                             &TG_DIMS(logits->at[class_axis_of(logits)])) &&
           tgi_check_range(context, "label_smoothing", a->label_smoothing, 0, 1);
}

/* Each row's target and loss and, for a mean, how much it counts. */
typedef struct class_rows {
    tgi_buffer *target, *losses, *counted;
} class_rows;

static class_rows start_rows(const tgi_call *call) {
    tg_context *context = call->context;
    const loss_attributes *a = call->attributes;
    const tgi_buffer *x = call->inputs[X];
    tg_dtype wide = tgi_wide(call->dtype);
    class_rows rows = {.target = tgi_in_layout(context, call->inputs[TARGET], TGI_PLAIN)};
    tgi_check_values(context, call->op->id, TGI_RULE_TARGET, rows.target, tgi_axis_size(x, class_axis_of(&x->shape)),
                     (double)a->ignore_index);
    tgi_save(call, SAVED_TARGET, rows.target);
    rows.losses = tgi_new_like(context, a->reduction == TG_REDUCE_NONE ? call->dtype : wide, rows.target);
    rows.counted = a->reduction == TG_REDUCE_MEAN ? tgi_new_like(context, wide, rows.target) : NULL;
    return rows;
}

static tgi_buffer *reduce_rows(const tgi_call *call, class_rows rows) {
    tg_context *context = call->context;
    const loss_attributes *a = call->attributes;
    tg_dtype wide = tgi_wide(call->dtype);
    if (!rows.counted)
        return a->reduction == TG_REDUCE_NONE ? rows.losses : total_of(context, call->dtype, rows.losses);
    tgi_buffer *divisor = total_of(context, wide, rows.counted), *total = total_of(context, wide, rows.losses);
    tgi_save(call, SAVED_DIVISOR, divisor);
    return tgi_map_into(context, wide == call->dtype ? total : tgi_new_like(context, call->dtype, total),
                        (tgi_map_request){TGI_MAP_div_value, .x = total, .y = divisor});
}

static tgi_class_loss_args describe(const loss_attributes *a, const tgi_buffer *log_probabilities,
                                    const tgi_buffer *target) {
    return (tgi_class_loss_args){.log_probabilities = tgi_array_of(log_probabilities),
                                 .target = tgi_data_of(target),
                                 .rows = (uint32_t)tgi_count(target),
                                 .classes = tgi_axis_size(log_probabilities, class_axis_of(&log_probabilities->shape)),
                                 .ignore_index = a->ignore_index,
                                 .smoothing = a->label_smoothing};
}

static tgi_buffer *class_forward(tgi_call *call) {
    tgi_buffer *logits = call->inputs[X];
    class_rows rows = start_rows(call);
    tgi_buffer *log_probabilities = tgi_wide_softmax(call->context, logits, class_axis_of(&logits->shape), true);
    tgi_class_loss_args loss = describe(call->attributes, log_probabilities, rows.target);
    loss.losses = tgi_array_of(rows.losses);
    loss.counted = tgi_array_of(rows.counted);
    tgi_launch(call->context, TGI_KERNEL_class_loss, call->dtype, &loss);
    tgi_save(call, SAVED_X, log_probabilities);
    return reduce_rows(call, rows);
}

static void class_vjp(tgi_vjp *back) {
    const loss_attributes *a = back->attributes;
    const tgi_buffer *log_probabilities = tgi_saved_buffer(back, SAVED_X);
    tgi_buffer *gradient = tgi_new_like(back->context, back->dtype, log_probabilities);
    tgi_class_loss_args loss = describe(a, log_probabilities, tgi_saved_buffer(back, SAVED_TARGET));
    loss.g = tgi_array_of(tgi_in_layout(back->context, back->g, TGI_PLAIN));
    loss.g_stride = a->reduction == TG_REDUCE_NONE;
    loss.divisor = tgi_array_of(tgi_saved_buffer(back, SAVED_DIVISOR));
    loss.logits_grad = tgi_array_of(gradient);
    tgi_launch(back->context, TGI_KERNEL_class_loss_grad, back->dtype, &loss);
    tgi_give(back, X, gradient);
}

/* The log-probabilities stand for the logits, from which they differ by a constant in each row. */
static void class_rule(tgi_vjp *back) {
    tg_context *context = back->context;
    const loss_attributes *a = back->attributes;
    const tg_dims *shape = tgi_input_shape(back, X);
    int axis = class_axis_of(shape);
    tg_dtype wide = tgi_wide(back->dtype);
    tg_dims rows = *shape;
    rows.at[axis] = 1;
    double classes = (double)shape->at[axis], smoothing = a->label_smoothing;
    tg_tensor target = tg_reshape(tgi_rule_constant(back, tgi_saved_buffer(back, SAVED_TARGET)), rows);
    tg_tensor numbers =
        tg_reshape(tg_arange(context, TG_I64, 0, classes, 1), tgi_along(shape->count, axis, shape->at[axis]));
    tg_tensor wanted =
        tg_shift(tg_scale(tg_cast(tg_eq(numbers, target), wide), 1 - smoothing), smoothing / fmax(classes, 1));
    tg_tensor g = tgi_rule_cotangent(back), count = tgi_rule_constant(back, tgi_saved_buffer(back, SAVED_DIVISOR));
    if (a->reduction != TG_REDUCE_SUM)
        g = a->reduction == TG_REDUCE_NONE ? tg_reshape(g, rows) : tg_div(g, tg_clamp(count, 1, INFINITY));
    /* Compared as the forward's check compares, in f64. */
    tg_tensor counts = tg_ne(tg_cast(target, TG_F64), tg_scalar(context, TG_F64, (double)a->ignore_index));
    /* An ignored row may hold NaNs, which the next derivative would multiply by its zeros. */
    tg_tensor zero = tg_scalar(context, wide, 0), logits = tg_where(counts, tgi_saved_input(back, X, SAVED_X), zero);
    tgi_rule_give(back, X, tg_where(counts, tg_mul(tg_sub(tg_softmax(logits, axis), wanted), g), zero));
}

static tgi_nll_args describe_nll(const loss_attributes *a, const tgi_buffer *x, const tgi_buffer *target,
                                 const tgi_buffer *weight) {
    int axis = class_axis_of(&x->shape);
    tgi_split split = tgi_split_at(&x->shape, axis);
    return (tgi_nll_args){.x = tgi_array_of(x),
                          .weight = tgi_array_of(weight),
                          .target = tgi_data_of(target),
                          .rows = (uint32_t)tgi_count(target),
                          .classes = split.length,
                          .inner = a->layout == axis ? 1 : split.inner,
                          .ignore_index = a->ignore_index,
                          .smoothing = a->label_smoothing};
}

static tgi_buffer *nll_forward(tgi_call *call) {
    const loss_attributes *a = call->attributes;
    class_rows rows = start_rows(call);
    tgi_buffer *x = tgi_in_layout(call->context, call->inputs[X], a->layout);
    tgi_nll_args loss = describe_nll(a, x, rows.target, call->inputs[WEIGHT]);
    loss.losses = tgi_array_of(rows.losses);
    loss.counted = tgi_array_of(rows.counted);
    tgi_launch(call->context, TGI_KERNEL_nll, call->dtype, &loss);
    tgi_save(call, SAVED_WEIGHT, call->inputs[WEIGHT]);
    return reduce_rows(call, rows);
}

static tgi_buffer *nll_gradient(const tgi_vjp *back, tg_dtype dtype, tgi_buffer *g) {
    tg_context *context = back->context;
    const loss_attributes *a = back->attributes;
    tgi_buffer *gradient = tgi_fill(context, tgi_new(context, dtype, tgi_input_shape(back, X), a->layout), 0);
    tgi_nll_args loss =
        describe_nll(a, gradient, tgi_saved_buffer(back, SAVED_TARGET), tgi_saved_buffer(back, SAVED_WEIGHT));
    loss.g = tgi_array_of(tgi_in_layout(context, g, TGI_PLAIN));
    loss.g_stride = g->shape.count > 0;
    loss.divisor = tgi_array_of(tgi_saved_buffer(back, SAVED_DIVISOR));
    tgi_launch(context, TGI_KERNEL_nll_grad, dtype, &loss);
    return gradient;
}

static void nll_vjp(tgi_vjp *back) { tgi_give(back, X, nll_gradient(back, back->dtype, back->g)); }

/* The loss is linear in x, so its slopes are constants. */
static void nll_rule(tgi_vjp *back) {
    tg_context *context = back->context;
    tg_dtype wide = tgi_wide(back->dtype);
    tgi_buffer *one = tgi_fill(context, tgi_new(context, wide, &TG_NO_DIMS, TGI_PLAIN), 1);
    tg_tensor slopes = tgi_rule_constant(back, nll_gradient(back, wide, one)), g = tgi_rule_cotangent(back);
    g = back->g->shape.count ? tg_unsqueeze(g, 1) : g;
    tgi_rule_give(back, X, tg_mul(slopes, tg_where(slopes, g, tg_scalar(context, wide, 0))));
}

#define CLASS_LOSS(op)                                                                                                 \
    TGI_OP_NAMED(op), .required_inputs = 2, .own_dtypes = 1 << TARGET,                                                 \
                      .fields = {TGI_WORD_FIELD(loss_attributes, reduction, tgi_reductions, TG_REDUCE_MEAN),           \
                                 TGI_FIELD(loss_attributes, label_smoothing, REAL, 0),                                 \
                                 TGI_FIELD(loss_attributes, ignore_index, INTEGER, TGI_DEFAULT_IGNORE_INDEX)},         \
                      .attributes_size = sizeof(loss_attributes), .saved_count = SAVED_COUNT, .infer = class_infer

const tgi_op tgi_op_cross_entropy = {
    CLASS_LOSS(cross_entropy),
    .inputs = {"logits", "the target"},
    .no_gradients = 1 << TARGET,
    .forward = class_forward,
    .vjp = class_vjp,
    .rule = class_rule,
};

const tgi_op tgi_op_nll_loss = {
    CLASS_LOSS(nll_loss),
    .inputs = {"x", "the target", "the weight"},
    .no_gradients = 1 << TARGET | 1 << WEIGHT,
    .forward = nll_forward,
    .vjp = nll_vjp,
    .rule = nll_rule,
};

static tg_tensor apply(const tgi_op *op, tg_tensor x, tg_tensor target, const tg_loss_options *given) {
    tg_context *context = tgi_context_of((tg_tensor[]){x, target}, 2);
    tg_loss_options options = tgi_read_loss_options(context, op->name, given,
                                                    TGI_USES_WEIGHT | TGI_USES_LABEL_SMOOTHING | TGI_USES_IGNORE_INDEX);
    bool is_weighted = tgi_is_given(options.weight);
    if (is_weighted && op == &tgi_op_cross_entropy)
        return tgi_weighted_cross_entropy(x, target, &options);
    loss_attributes attributes = {options.reduction, options.label_smoothing, tgi_to_i64(tgi_ignored_target(&options)),
                                  TGI_PLAIN};
    return tgi_apply(context, op, (tg_tensor[]){x, target, options.weight}, is_weighted ? 3 : 2, &attributes);
}

tg_tensor tg_cross_entropy(tg_tensor logits, tg_tensor target, const tg_loss_options *options) {
    return apply(&tgi_op_cross_entropy, logits, target, options);
}

tg_tensor tg_nll_loss(tg_tensor x, tg_tensor target, const tg_loss_options *options) {
    return apply(&tgi_op_nll_loss, x, target, options);
}
