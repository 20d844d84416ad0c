/* Validate, run, check, record. */
#include "common/float_state.h"
#include "tape/faults.h"
#include "tape/op.h"
#include <string.h>

#define INPUTS_ON_STACK 8

tg_context *tgi_context_of(const tg_tensor *tensors, size_t count) {
    for (size_t i = 0; tensors && i < count; i++)
        if (tensors[i].context)
            return tensors[i].context;
    return NULL;
}

static bool has_bit(uint32_t bits, uint32_t input) { return input < 32 && bits >> input & 1; }

static bool is_optional(const tgi_op *op, uint32_t input) {
    return input > 0 && input >= op->required_inputs && !op->variadic;
}

bool tgi_check_input_count(tg_context *context, const tgi_op *op, const void *inputs, size_t count) {
    size_t most = op->variadic ? UINT32_MAX - 1 : 0;
    while (most < TGI_NAMED_INPUTS && op->inputs[most])
        most++;
    if (count < op->required_inputs || count > most)
        return tgi_refuse(context, "it has %zu inputs, but takes at %s %zu", count, count > most ? "most" : "least",
                          count > most ? most : op->required_inputs);
    return inputs || tgi_refuse(context, "the inputs are NULL");
}

static bool resolve_inputs(tgi_call *call, const tg_tensor *tensors) {
    for (uint32_t i = 0; i < call->input_count; i++) {
        bool absent = is_optional(call->op, i) && tg_is_none(tensors[i]);
        const tgi_slot *slot = absent ? NULL : tgi_resolve(call->context, tensors[i], tgi_input_name(call->op, i));
        if (!slot && !absent)
            return false;
        call->inputs[i] = slot ? slot->buffer : NULL;
    }
    return true;
}

static bool check_dtypes(tgi_call *call) {
    const tgi_op *op = call->op;
    const char *first = NULL;
    for (uint32_t i = 0; i < call->input_count; i++) {
        if (!call->inputs[i] || has_bit(op->own_dtypes, i))
            continue;
        if (!first) {
            first = tgi_input_name(op, i);
            call->dtype = tgi_dtype(call->inputs[i]);
        } else if (tgi_dtype(call->inputs[i]) != call->dtype) {
            return tgi_refuse(call->context, "%s has dtype %s, but %s has %s; tg_cast converts", tgi_input_name(op, i),
                              tg_dtype_name(tgi_dtype(call->inputs[i])), first, tg_dtype_name(call->dtype));
        }
    }
    return call->dtype != TG_I64 || op->takes_i64 ||
           tgi_refuse(call->context, "%s has dtype i64, but must be floating", first);
}

/* Some ops round an attribute to their dtype here. */
static bool infer_output(tgi_call *call) {
    tgi_float_state callers = tgi_enter_ieee();
    bool valid = !call->op->infer || call->op->infer(call);
    tgi_leave_ieee(&callers);
    return valid;
}

static bool validate(tgi_call *call) {
    call->shape = call->inputs[0]->shape;
    return check_dtypes(call) && tgi_check_words(call->context, call->op, call->attributes) && infer_output(call) &&
           tgi_check_shape(call->context, "the output", &call->shape);
}

bool tgi_infer(tgi_call *call) {
    for (uint32_t i = 0; i < call->input_count; i++)
        if (!call->inputs[i] && !is_optional(call->op, i))
            return tgi_refuse(call->context, "%s is required, but is absent", tgi_input_name(call->op, i));
    return validate(call);
}

static tgi_node *parent_for(const tgi_call *call, const tg_tensor *tensors, uint32_t input) {
    tgi_node *node = call->inputs[input] ? tgi_find(tensors[input])->node : NULL;
    return tgi_carries_grad(node) && !has_bit(call->op->no_gradients, input) ? node : NULL;
}

/* The node is made before the forward runs, so that no allocation follows a change to running statistics. */
static bool prepare_node(tgi_call *call, const tg_tensor *tensors) {
    if (!call->context->grad_enabled || !call->op->vjp || call->dtype == TG_I64)
        return true;
    for (uint32_t i = 0; i < call->input_count; i++) {
        tgi_node *parent = parent_for(call, tensors, i);
        if (!parent)
            continue;
        if (!call->node)
            call->node = tgi_new_node(call->context, call->op, call->input_count, call->dtype, &call->shape);
        if (!call->node)
            return false;
        call->node->inputs[i].parent = tgi_hold_node(parent);
    }
    return true;
}

static tg_tensor run(tgi_call *call, const tg_tensor *tensors) {
    tg_context *context = call->context;
    if (!validate(call) || !tgi_reserve_handle(context) || !prepare_node(call, tensors))
        return tg_poison(context);
    double start = context->profile ? tgi_profile_start(context) : 0;
    tgi_buffer *output = call->op->forward(call);
    if (!tgi_check_native(context, output, call->dtype, &call->shape, "the output") ||
        !tgi_check_finite(context, output, "the output"))
        return tg_poison(context);
    if (context->profile)
        tgi_profile_stop(context, call->op, false, start);
    if (call->node) {
        call->node->output_id = output->id;
        call->node->dtype = call->dtype; /* a user's op learns these only now */
        call->node->shape = call->shape;
        if (call->attributes)
            memcpy(call->node->attributes, call->attributes, call->op->attributes_size);
    }
    return tgi_new_handle(context, output, call->dtype == TG_I64 ? NULL : call->node);
}

tg_tensor tgi_apply(tg_context *context, const tgi_op *op, const tg_tensor *inputs, size_t count, void *attributes) {
    context = context ? context : tgi_context_of(inputs, count);
    if (!tgi_enter(context, op->name) || !tgi_check_input_count(context, op, inputs, count))
        return tg_poison(context);
    tgi_buffer *on_stack[INPUTS_ON_STACK] = {0}, *mark = context->temporaries;
    tgi_call call = {context, op, attributes, on_stack, (uint32_t)count, TG_F32, TG_NO_DIMS, NULL};
    if (count > INPUTS_ON_STACK)
        call.inputs = tgi_take(context, count * sizeof(tgi_buffer *));
    tg_tensor result = tg_poison(context);
    if (call.inputs && resolve_inputs(&call, inputs)) {
        bool recorded = context->recording && !context->user_op_depth;
        if (recorded)
            tgi_record_call(context, op, inputs, call.input_count, attributes);
        if (!tgi_failed(context))
            result = run(&call, inputs);
        if (recorded)
            tgi_record_result(context, result, op->vjp != NULL);
    }
    tgi_drop_node(context, call.node);
    tgi_drop_temporaries(context, mark);
    if (call.inputs != on_stack)
        tgi_give_back(context, call.inputs);
    return result;
}

void tgi_save(const tgi_call *call, uint32_t slot, tgi_buffer *buffer) {
    if (call->node && buffer)
        call->node->saved[slot] = (tgi_saved){tgi_hold(buffer), tgi_owner(buffer)->version};
}
