/* Rewrites that let one kernel do the work of its neighbours. */
#include "graph/rewrite.h"
#include "nn/fusion.h"
#include "nn/support.h"

enum { X, WEIGHT, BIAS, MEAN, VARIANCE, RESIDUAL };

/* An entry of a list for the trailing axes of a shape, or 0 before those. */
static int64_t trailing(const tg_dims *list, int from_end) {
    return from_end <= list->count ? list->at[list->count - from_end] : 0;
}

tg_tensor tgi_fuse_padding(const tgi_rewriting *r, int32_t call) {
    int32_t pad = tgi_if_sole(r, tgi_input_of(r, call, "conv", X)), x = tgi_input_of(r, pad, "pad", 0);
    if (x == TGI_NO_ENTRY || !tgi_count_of(&tgi_entry_at(r, x)->shape)) /* A convolution takes no empty map. */
        return TG_NONE;
    int rank = tgi_entry_at(r, tgi_input_of(r, call, "conv", WEIGHT))->shape.count - 2;
    tg_dims own = tgi_attribute_of(r, call, "padding").list;
    tg_attribute both = {"padding", TG_ATTRIBUTE_LIST, .list.count = 2 * rank};
    for (int side = 0; side < 2; side++) {
        tg_dims added = tgi_attribute_of(r, pad, side ? "after" : "before").list;
        for (int from_end = 1; from_end <= TG_MAX_RANK; from_end++)
            if (trailing(&added, from_end) < 0 || (from_end > rank && trailing(&added, from_end)))
                return TG_NONE;
        for (int axis = 0; axis < rank; axis++)
            both.list.at[side * rank + axis] =
                trailing(&added, rank - axis) + (own.count ? own.at[(side * rank + axis) % own.count] : 0);
    }
    return tgi_call_again(r, call, X, r->values[x], &both);
}

static bool has_activation(const tgi_rewriting *r, int32_t call) {
    return strcmp(tgi_attribute_of(r, call, "activation").word, "none") != 0;
}

static bool has_steady_operands(const tgi_rewriting *r, int32_t call) {
    const tgi_entry *entry = tgi_entry_at(r, call);
    for (uint32_t i = WEIGHT; i < entry->input_count; i++)
        if (entry->inputs[i] != TGI_NO_ENTRY && (i == RESIDUAL || !tgi_entry_at(r, entry->inputs[i])->is_steady))
            return false;
    return true;
}

/* An input in f32 or f64, or a number where it is absent. */
static tg_tensor wide_input(const tgi_rewriting *r, int32_t call, uint32_t input, double fallback) {
    const tgi_entry *entry = tgi_entry_at(r, call);
    tg_tensor given = tgi_value_at(r, tgi_input_of(r, call, entry->op->name, input));
    return tg_is_none(given) ? tg_scalar(r->program->context, tgi_wide(entry->dtype), fallback)
                             : tgi_as_dtype(given, tgi_wide(entry->dtype));
}

/* The new weight and bias are steady, so a run computes them only after one of their sources has changed. */
tg_tensor tgi_fold_batch_norm(const tgi_rewriting *r, int32_t call) {
    int32_t map = tgi_if_sole(r, tgi_input_of(r, call, "batch_norm", X));
    if ((!tgi_is_call(r, map, "conv") && !tgi_is_call(r, map, "linear")) ||
        tgi_attribute_of(r, call, "training").integer || has_activation(r, map) || !has_steady_operands(r, call) ||
        !has_steady_operands(r, map))
        return TG_NONE;
    const tgi_entry *entry = tgi_entry_at(r, map);
    tg_dims per_output = tgi_entry_at(r, entry->inputs[WEIGHT])->shape;
    if (per_output.count != entry->shape.count) /* Then the norm's channels are not the outputs. */
        return TG_NONE;
    for (int axis = 1; axis < per_output.count; axis++)
        per_output.at[axis] = 1;
    tg_tensor deviation = tg_sqrt(tg_shift(wide_input(r, call, VARIANCE, 1), tgi_attribute_of(r, call, "eps").real));
    tg_tensor scale = tg_div(wide_input(r, call, WEIGHT, 1), deviation);
    tg_tensor weight = tg_mul(wide_input(r, map, WEIGHT, 1), tg_reshape(scale, per_output));
    tg_tensor centred = tg_sub(wide_input(r, map, BIAS, 0), wide_input(r, call, MEAN, 0));
    tg_tensor bias = tg_mul(centred, scale);
    bias = tg_add(bias, wide_input(r, call, BIAS, 0));
    tg_tensor inputs[] = {r->values[entry->inputs[X]], tgi_as_dtype(weight, entry->dtype), TG_NONE};
    inputs[BIAS] = tgi_as_dtype(bias, entry->dtype);
    tg_attribute attributes[TG_MAX_ATTRIBUTES];
    size_t count = tgi_export_attributes(entry->op, entry->attributes, attributes);
    for (size_t i = 0; i < count; i++)
        if (strcmp(attributes[i].name, "activation") == 0)
            attributes[i] = tgi_attribute_of(r, call, "activation");
    return tg_apply(r->program->context, entry->op->name, inputs, BIAS + 1, attributes, count);
}

/* A fused op runs where its last part did. That must not change the order of two writes to one statistic. */
static bool may_run_later(const tgi_rewriting *r, int32_t call) {
    int32_t mean = tgi_input_of(r, call, "batch_norm", MEAN), variance = tgi_input_of(r, call, "batch_norm", VARIANCE);
    return tgi_if_sole(r, mean) == mean && tgi_if_sole(r, variance) == variance;
}

tg_tensor tgi_fuse_residual(const tgi_rewriting *r, int32_t call) {
    for (uint32_t side = 0; side < 2; side++) {
        int32_t norm = tgi_if_sole(r, tgi_input_of(r, call, "add", side)),
                residual = tgi_input_of(r, call, "add", 1 - side);
        if (tgi_is_call(r, norm, "batch_norm") && !has_activation(r, norm) && may_run_later(r, norm) &&
            tgi_input_of(r, norm, "batch_norm", RESIDUAL) == TGI_NO_ENTRY &&
            tgi_norm_takes_residual(r->values[norm], r->values[residual]))
            return tgi_call_again(r, norm, RESIDUAL, r->values[residual], NULL);
    }
    return TG_NONE;
}

static tg_activation activation_at(const tgi_rewriting *r, int32_t at) {
    for (int activation = TG_RELU; tgi_activations[activation]; activation++)
        if (tgi_is_call(r, at, tgi_activations[activation]))
            return (tg_activation)activation;
    return TG_NO_ACTIVATION;
}

tg_tensor tgi_move_relu_after_pool(const tgi_rewriting *r, int32_t call) {
    int32_t before = tgi_if_sole(r, tgi_input_of(r, call, "max_pool", 0));
    if (before == TGI_NO_ENTRY ||
        tgi_place_activation(activation_at(r, before),
                             tgi_pool_commutes_with_relu(tgi_attribute_of(r, call, "dilation").list)) != TGI_AFTER_POOL)
        return TG_NONE;
    return tg_relu(tgi_call_again(r, call, 0, r->values[tgi_entry_at(r, before)->inputs[0]], NULL));
}

tg_tensor tgi_fuse_activation(const tgi_rewriting *r, int32_t call) {
    tg_activation activation = activation_at(r, call);
    const tgi_entry *entry = tgi_entry_at(r, call);
    int32_t before =
        tgi_place_activation(activation, false) == TGI_IN_OP_BEFORE ? tgi_if_sole(r, entry->inputs[0]) : TGI_NO_ENTRY;
    if (before == TGI_NO_ENTRY || tgi_entry_at(r, before)->kind != TGI_CALL ||
        !tgi_is_call(r, before, tgi_entry_at(r, before)->op->name))
        return TG_NONE;
    bool rounds_less = tgi_wide(entry->dtype) != entry->dtype; /* Apart, the two ops would each round to 16 bits. */
    if (has_activation(r, before) || !may_run_later(r, before) || (rounds_less && r->program->context->strict))
        return TG_NONE;
    return tgi_call_again(r, before, 0, TG_NONE,
                          &(tg_attribute){"activation", TG_ATTRIBUTE_WORD, .word = tgi_activations[activation]});
}
