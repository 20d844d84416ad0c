/* Gathers entries along an axis. */
#include "ops/ops.h"
#include "tape/faults.h"

typedef struct select_attributes {
    int64_t axis;
} select_attributes;

static bool infer(tgi_call *call) {
    int64_t *axis = &((select_attributes *)call->attributes)->axis;
    const tgi_buffer *index = call->inputs[1];
    if (tgi_dtype(index) != TG_I64 || index->shape.count > 1)
        return tgi_refuse(call->context, "the index has dtype %s and shape %s; it must be i64 of rank 0 or 1",
                          tg_dtype_name(tgi_dtype(index)), tg_dims_format(index->shape).text);
    if (!tgi_resolve_axis(call->context, axis, call->shape.count))
        return false;
    call->shape.at[*axis] = (int64_t)tgi_count(index);
    return true;
}

static void launch(tg_context *context, tgi_kernel kernel, const tgi_buffer *table, const tgi_buffer *picked,
                   const tgi_buffer *index, int64_t axis) {
    tgi_split split = tgi_split_at(&picked->shape, (int)axis);
    tgi_launch(context, kernel, tgi_dtype(table),
               &(tgi_index_args){tgi_array_of(table), tgi_array_of(picked), tgi_data_of(index), split.outer,
                                 tgi_axis_size(table, (int)axis), split.length, split.inner});
}

static tgi_buffer *forward(tgi_call *call) {
    tg_context *context = call->context;
    int64_t axis = ((const select_attributes *)call->attributes)->axis;
    tgi_buffer *x = call->inputs[0], *index = call->inputs[1];
    tgi_check_values(context, call->op->id, TGI_RULE_INDEX, index, (double)x->shape.at[axis], NAN);
    tgi_buffer *out = tgi_new(context, call->dtype, &call->shape, TGI_PLAIN);
    launch(context, TGI_KERNEL_gather, tgi_in_order(context, x, TGI_PLAIN), out, index, axis);
    tgi_save(call, 0, index);
    return out;
}

static void vjp(tgi_vjp *step) {
    tg_context *context = step->context;
    tgi_buffer *dx = tgi_fill(context, tgi_new(context, tgi_wide(step->dtype), tgi_input_shape(step, 0), TGI_PLAIN), 0);
    launch(context, TGI_KERNEL_scatter_add, dx, tgi_in_order(context, step->g, TGI_PLAIN), tgi_saved_buffer(step, 0),
           ((const select_attributes *)step->attributes)->axis);
    tgi_give(step, 0, tgi_in_dtype(context, dx, step->dtype));
}

const tgi_op tgi_op_index_select = {
    TGI_OP_NAMED(index_select),
    .inputs = {"x", "the index"},
    .required_inputs = 2,
    .takes_i64 = true,
    .own_dtypes = 2,
    .no_gradients = 2,
    .fields = {TGI_FIELD(select_attributes, axis, INTEGER, 0)},
    .attributes_size = sizeof(select_attributes),
    .saved_count = 1,
    .infer = infer,
    .forward = forward,
    .vjp = vjp,
};

tg_tensor tg_index_select(tg_tensor x, tg_tensor index, int axis) {
    return tgi_apply(NULL, &tgi_op_index_select, (tg_tensor[]){x, index}, 2, &(select_attributes){axis});
}
