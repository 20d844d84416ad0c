/* A matrix product with a bias and an activation. */
#include "ops/epilogue.h"
#include "ops/matrices.h"
#include "ops/rules.h"
#include "runtime/client/options.h"

typedef struct linear_attributes {
    tg_activation activation;
    uint32_t rows, in, out; /* derived */
} linear_attributes;

enum { X, WEIGHT, BIAS };
enum { SAVED_X, SAVED_WEIGHT, SAVED_ACTIVATION, SAVED_COUNT };

static bool infer(tgi_call *call) {
    linear_attributes *a = call->attributes;
    const tg_dims *x = &call->inputs[X]->shape, *weight = &call->inputs[WEIGHT]->shape;
    if (weight->count != 2 || x->count == 0 || x->at[x->count - 1] != weight->at[1])
        return tgi_refuse(call->context,
                          "x has shape %s and the weight has shape %s; they must be (..., in) and (out, in)",
                          tg_dims_format(*x).text, tg_dims_format(*weight).text);
    a->rows = (uint32_t)tgi_product(x, 0, x->count - 1);
    a->in = (uint32_t)weight->at[1];
    a->out = (uint32_t)weight->at[0];
    call->shape.at[x->count - 1] = a->out;
    return tgi_check_operand(call->context, "the bias", call->inputs[BIAS], &TG_DIMS(a->out));
}

static tgi_buffer *forward(tgi_call *call) {
    tg_context *context = call->context;
    const linear_attributes *a = call->attributes;
    tgi_buffer *x = tgi_in_layout(context, call->inputs[X], TGI_PLAIN);
    tgi_buffer *weight = tgi_in_layout(context, call->inputs[WEIGHT], TGI_PLAIN);
    tgi_epilogue epilogue = tgi_begin_epilogue(call, a->activation, TGI_PLAIN);
    tgi_matmul_args product = tgi_product_of(epilogue.written, tgi_row_major(x, a->rows, a->in),
                                             tgi_transposed(tgi_row_major(weight, a->out, a->in)));
    product.bias = tgi_array_of(call->inputs[BIAS]);
    product.activation = epilogue.fused;
    tgi_multiply(context, epilogue.written, product);
    tgi_save(call, SAVED_X, tgi_needs(call, WEIGHT) ? x : NULL);
    tgi_save(call, SAVED_WEIGHT, tgi_needs(call, X) ? weight : NULL);
    return tgi_end_epilogue(call, &epilogue, SAVED_ACTIVATION);
}

static void vjp(tgi_vjp *back) {
    const linear_attributes *a = back->attributes;
    tgi_matrix dz = tgi_row_major(
        tgi_epilogue_vjp(back, a->activation, SAVED_ACTIVATION, BIAS, back->g->shape.count - 1), a->rows, a->out);
    tgi_give_product(back, WEIGHT, tgi_transposed(dz), tgi_row_major(tgi_saved_buffer(back, SAVED_X), a->rows, a->in));
    tgi_give_product(back, X, dz, tgi_row_major(tgi_saved_buffer(back, SAVED_WEIGHT), a->out, a->in));
}

static void rule(tgi_vjp *back) {
    const linear_attributes *a = back->attributes;
    tg_tensor dz = tgi_epilogue_rule(back, a->activation, SAVED_ACTIVATION, BIAS, back->node->shape.count - 1);
    if (tgi_wants(back, X))
        tgi_rule_give(back, X, tg_matmul(dz, tgi_saved_input(back, WEIGHT, SAVED_WEIGHT)));
    if (tgi_wants(back, WEIGHT))
        tgi_rule_give(back, WEIGHT,
                      tg_matmul(tg_transpose(tg_reshape(dz, TG_DIMS(a->rows, a->out)), 0, 1),
                                tg_reshape(tgi_saved_input(back, X, SAVED_X), TG_DIMS(a->rows, a->in))));
}

const tgi_op tgi_op_linear = {
    TGI_OP_NAMED(linear),
    .inputs = {"x", "the weight", "the bias"},
    .required_inputs = 2,
    .fields = {TGI_WORD_FIELD(linear_attributes, activation, tgi_activations, 0)},
    .attributes_size = sizeof(linear_attributes),
    .saved_count = SAVED_COUNT,
    .infer = infer,
    .forward = forward,
    .vjp = vjp,
    .rule = rule,
};

tg_tensor tg_linear(tg_tensor x, tg_tensor weight, tg_tensor bias, const tg_linear_options *given) {
    tg_tensor inputs[] = {x, weight, bias};
    tg_context *context = tgi_context_of(inputs, 3);
    tg_linear_options options;
    tgi_read_options(context, "linear", &options, sizeof options, given);
    return tgi_apply(context, &tgi_op_linear, inputs, 3, &(linear_attributes){.activation = options.activation});
}
