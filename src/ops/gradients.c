/*
 * The ops that read or change the gradients of many parameters, a batch to a launch. Their inputs are scalars: the
 * gradients are reached through their leaves, so they need no handles. A sum writes to its total, so that it gets no
 * place in a recording.
 */
#include "ops/ops.h"

typedef struct gradients_attributes {
    const tg_tensor *parameters;
    size_t count;
    tg_grad_change change;
    bool squares;
} gradients_attributes;

enum { TOTAL, FACTOR };

static bool check_parameters(const tgi_call *call) {
    const gradients_attributes *a = call->attributes;
    if (a->count && !a->parameters)
        return tgi_refuse(call->context, "the parameters are NULL");
    for (size_t i = 0; i < a->count; i++) {
        const tgi_slot *slot = tgi_resolve(call->context, a->parameters[i], "a parameter");
        if (!slot)
            return false;
        if (!tgi_is_leaf(slot->node) && !slot->node->keeps_grad)
            return tgi_refuse(call->context, "parameter %zu is the result of an op, not a leaf; see tg_keep_grad", i);
    }
    return true;
}

static tgi_buffer *gradient_at(const gradients_attributes *a, size_t i) {
    return tg_has_grad(a->parameters[i]) ? tgi_find(a->parameters[i])->node->grad : NULL;
}

static void append(tgi_gradients_args *batch, tgi_array gradient, uint64_t count) {
    batch->entries[batch->entry_count++] = (tgi_gradient_entry){gradient, (uint32_t)count, batch->chunks};
    batch->chunks += (uint32_t)tgi_ceil_div(count, TGI_GRADIENT_CHUNK);
}

typedef void batch_job(const tgi_call *call, tg_dtype precision, tgi_gradients_args *batch);

/* A batch is a run of gradients of one precision, so that a total takes them in order. */
static void for_each_batch(const tgi_call *call, const tgi_buffer *operand, batch_job *job) {
    const gradients_attributes *a = call->attributes;
    for (size_t i = 0; i < a->count;) {
        tgi_gradients_args batch; /* too large to clear for nothing */
        batch.entry_count = batch.chunks = 0;
        batch.operand = tgi_data_of(operand);
        batch.change = a->change;
        batch.squares = a->squares;
        tg_dtype precision = TG_F32;
        for (; i < a->count && batch.entry_count < TGI_GRADIENT_ENTRIES; i++) {
            const tgi_buffer *gradient = gradient_at(a, i);
            if (!gradient || !tgi_count(gradient))
                continue;
            if (batch.entry_count && tgi_wide(tgi_dtype(gradient)) != precision)
                break;
            precision = tgi_wide(tgi_dtype(gradient));
            append(&batch, tgi_array_of(gradient), tgi_count(gradient));
        }
        if (batch.entry_count)
            job(call, precision, &batch);
    }
}

/* The sums of a gradient's chunks take its place, until each has one. */
static void add_batch(const tgi_call *call, tg_dtype precision, tgi_gradients_args *batch) {
    uint32_t count = batch->entry_count;
    for (tg_dtype dtype = precision;; dtype = TG_F64) {
        tgi_array sums = tgi_array_of(tgi_new_flat(call->context, TG_F64, batch->chunks));
        batch->sums = sums.data;
        tgi_launch(call->context, TGI_KERNEL_gradient_sums, dtype, batch);
        if (batch->chunks == count || tgi_failed(call->context))
            break;
        batch->entry_count = batch->chunks = 0;
        batch->operand = NULL;
        batch->squares = false;
        for (uint32_t i = 0; i < count; i++)
            append(batch, tgi_array_at(sums, batch->entries[i].first_chunk),
                   tgi_ceil_div(batch->entries[i].count, TGI_GRADIENT_CHUNK));
    }
    tgi_launch(call->context, TGI_KERNEL_gradient_total, precision,
               &(tgi_gradient_total_args){batch->sums, tgi_data_of(call->inputs[TOTAL]), count});
}

static bool sum_infer(tgi_call *call) {
    const tgi_buffer *factor = call->inputs[FACTOR];
    return (!factor || tgi_check_numbers(call->context, "the factor", factor, TG_F64, 1)) && check_parameters(call);
}

static tgi_buffer *sum_forward(tgi_call *call) {
    for_each_batch(call, call->inputs[FACTOR], add_batch);
    return NULL;
}

tg_tensor tg_sum_grads(tg_context *context, const tg_tensor *parameters, size_t count, tg_tensor factor, bool squares) {
    static const tgi_op op = {.id = TGI_NO_ID,
                              .name = "sum_grads",
                              .inputs = {"the total", "the factor"},
                              .required_inputs = 1,
                              .own_dtypes = UINT32_MAX,
                              .writes = 1 << TOTAL,
                              .only_writes = true,
                              .infer = sum_infer,
                              .forward = sum_forward};
    tg_tensor total = tg_scalar(context, TG_F64, 0);
    if (tgi_apply_for(context, &op, (tg_tensor[]){total, factor}, 2,
                      &(gradients_attributes){parameters, count, .squares = squares}, NULL, 0) == TG_OK)
        return total;
    tg_release(total);
    return tg_poison(context);
}

static bool change_infer(tgi_call *call) {
    tg_context *context = call->context;
    const gradients_attributes *a = call->attributes;
    if ((unsigned)a->change > TG_GRAD_CLAMP_FINITE)
        return tgi_refuse(context, "%d is not a change of gradients", (int)a->change);
    if (!tgi_check_numbers(context, "the operand", call->inputs[0], TG_F64, 1) || !check_parameters(call))
        return false;
    uint64_t stamp = tgi_owner(call->inputs[0])->stamp = ++context->stamps;
    for (size_t i = 0; i < a->count; i++) {
        tgi_buffer *gradient = gradient_at(a, i);
        if (gradient && tgi_owner(gradient)->stamp == stamp)
            return tgi_refuse(context, "parameter %zu is listed twice, or its gradient is the operand", i);
        if (gradient)
            tgi_owner(gradient)->stamp = stamp;
    }
    return true;
}

static void change_batch(const tgi_call *call, tg_dtype precision, tgi_gradients_args *batch) {
    tgi_launch(call->context, TGI_KERNEL_gradient_change, precision, batch);
}

static tgi_buffer *change_forward(tgi_call *call) {
    const gradients_attributes *a = call->attributes;
    for_each_batch(call, call->inputs[0], change_batch);
    for (size_t i = 0; i < a->count; i++) {
        tgi_buffer *gradient = gradient_at(a, i);
        if (gradient)
            tgi_owner(gradient)->version++;
    }
    return NULL;
}

tg_status tg_change_grads(tg_context *context, const tg_tensor *parameters, size_t count, tg_grad_change change,
                          tg_tensor operand) {
    static const tgi_op op = {.id = TGI_NO_ID,
                              .name = "change_grads",
                              .inputs = {"the operand"},
                              .required_inputs = 1,
                              .own_dtypes = UINT32_MAX,
                              .only_writes = true,
                              .infer = change_infer,
                              .forward = change_forward};
    return tgi_apply_for(context, &op, &operand, 1, &(gradients_attributes){parameters, count, .change = change}, NULL,
                         0);
}
