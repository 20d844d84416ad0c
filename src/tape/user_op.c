/* Users' own ops, as descriptors that call back. */
#include "common/options.h"
#include "tape/op.h"

struct tg_user_op {
    tgi_op op; /* first, so that a node's descriptor leads here */
    tg_context *context;
    tg_op_definition definition;
    bool ended; /* its `destroy` has run */
    tg_user_op *next;
    char name[];
};

enum { SAVED_INPUTS = 0, SAVED_BY_USER = TG_MAX_OP_TENSORS, SAVED_OUTPUT = 2 * TG_MAX_OP_TENSORS, SAVED_COUNT };

static tg_tensor handle_or_none(tg_context *context, tgi_buffer *buffer) {
    return buffer ? tgi_new_handle(context, buffer, NULL) : TG_NONE;
}

/* A view, so that the buffer outlives the callback's scope as a temporary. NULL for TG_NONE or after an error. */
static tgi_buffer *adopt(tg_context *context, tg_tensor tensor, const char *name) {
    const tgi_slot *slot = tg_is_none(tensor) || tgi_failed(context) ? NULL : tgi_resolve(context, tensor, name);
    return slot ? tgi_view(context, slot->buffer, &slot->buffer->shape, slot->buffer->last_axis) : NULL;
}

static tg_scope enter_callback(const tg_user_op *op) {
    tg_context *context = op->context;
    if (op->ended)
        tgi_raise(context, TG_ERROR_STATE, "the op was destroyed with its context");
    context->user_op_depth++;
    return tg_no_grad_begin(context);
}

static void leave_callback(const tg_user_op *op, bool in_vjp) {
    op->context->user_op_depth--;
    op->context->caller = op->name;
    op->context->in_vjp = in_vjp;
}

static bool infer(tgi_call *call) {
    call->dtype = TG_F32; /* the forward sets the true one */
    return call->input_count <= TG_MAX_OP_TENSORS ||
           tgi_refuse(call->context, "it has %u inputs, but takes at most %d", call->input_count, TG_MAX_OP_TENSORS);
}

static tgi_buffer *forward(tgi_call *call) {
    tg_context *context = call->context;
    const tg_user_op *op = (const tg_user_op *)call->op;
    tg_scope scope = enter_callback(op);
    tg_op_call seen = {.context = context, .user = op->definition.user, .input_count = call->input_count};
    for (uint32_t i = 0; i < call->input_count; i++) {
        seen.inputs[i] = handle_or_none(context, call->inputs[i]);
        seen.needs_grad[i] = tgi_needs(call, i);
        tgi_save(call, SAVED_INPUTS + i, call->inputs[i]);
    }
    tg_tensor result = tgi_failed(context) ? TG_NONE : op->definition.forward(&seen);
    leave_callback(op, false);
    tgi_buffer *output = adopt(context, result, "the result");
    for (uint32_t i = 0; i < TG_MAX_OP_TENSORS; i++)
        tgi_save(call, SAVED_BY_USER + i, adopt(context, seen.saved[i], "a saved tensor"));
    tg_scope_end(scope);
    if (!output) {
        tgi_refuse(context, "its forward returned no tensor");
        return &context->void_buffer;
    }
    tgi_save(call, SAVED_OUTPUT, output);
    call->dtype = tgi_dtype(output);
    call->shape = output->shape;
    return output;
}

static void vjp(tgi_vjp *step) {
    tg_context *context = step->context;
    const tg_user_op *op = (const tg_user_op *)step->node->op;
    tg_scope scope = enter_callback(op);
    tg_op_call seen = {.context = context, .user = op->definition.user, .input_count = step->node->input_count};
    for (uint32_t i = 0; i < TG_MAX_OP_TENSORS; i++) {
        seen.inputs[i] = handle_or_none(context, tgi_saved_buffer(step, SAVED_INPUTS + i));
        seen.saved[i] = handle_or_none(context, tgi_saved_buffer(step, SAVED_BY_USER + i));
        seen.needs_grad[i] = tgi_wants(step, i);
    }
    seen.output = handle_or_none(context, tgi_saved_buffer(step, SAVED_OUTPUT));
    /* The callback may write to its cotangent, which other nodes may share. */
    tgi_buffer *g = step->g;
    seen.cotangent =
        handle_or_none(context, tgi_is_exclusive(g) ? g : tgi_clone(context, g, step->dtype, g->last_axis));
    if (!tgi_failed(context))
        op->definition.backward(&seen);
    leave_callback(op, true);
    for (uint32_t i = 0; i < step->node->input_count; i++)
        if (tgi_wants(step, i))
            tgi_give(step, i, adopt(context, seen.gradients[i], "a gradient"));
    tg_scope_end(scope);
}

const tg_user_op *tg_user_op_register(tg_context *context, const tg_op_definition *given) {
    tg_op_definition definition;
    tgi_enter(context, "user_op_register");
    tgi_read_options(context, "user_op_register", &definition, sizeof definition, given);
    size_t name_size = definition.name ? strlen(definition.name) + 1 : 0;
    if (name_size < 2 || !definition.forward || !definition.backward)
        tgi_refuse(context, "an op needs a name, a forward and a backward");
    tg_user_op *op = name_size && !tgi_failed(context) ? tgi_take(context, sizeof *op + name_size) : NULL;
    if (!op) {
        if (definition.destroy)
            definition.destroy(definition.user);
        return NULL;
    }
    op->op = (tgi_op){.id = TGI_USER_OP_ID,
                      .name = memcpy(op->name, definition.name, name_size),
                      .inputs = {"an input"},
                      .required_inputs = 1,
                      .variadic = true,
                      .own_dtypes = UINT32_MAX,
                      .saved_count = SAVED_COUNT,
                      .infer = infer,
                      .forward = forward,
                      .vjp = vjp};
    op->context = context;
    op->definition = definition;
    op->ended = false;
    op->next = context->user_ops;
    return context->user_ops = op;
}

tg_tensor tg_user_op_apply(const tg_user_op *op, const tg_tensor *inputs, size_t count) {
    if (op)
        return tgi_apply(op->context, &op->op, inputs, count, NULL);
    tg_context *context = tgi_context_of(inputs, count);
    tg_fail(context, TG_ERROR_HANDLE, "user_op_apply: the op is NULL");
    return tg_poison(context);
}

void tgi_end_user_ops(tg_context *context) {
    for (tg_user_op *op = context->user_ops; op; op = op->next) {
        if (op->definition.destroy && !op->ended) {
            op->ended = true;
            op->definition.destroy(op->definition.user);
        }
    }
}

void tgi_free_user_ops(tg_context *context) {
    while (context->user_ops) {
        tg_user_op *op = context->user_ops;
        context->user_ops = op->next;
        tgi_give_back(context, op);
    }
}
