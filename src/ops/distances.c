/* cdist and pdist. As norms of broadcast differences they would need memory for every pair's elements. */
#include "ops/composite/composite.h"
#include "ops/matrices.h"
#include "ops/rules.h"
#include "ops/sum.h"
#include "runtime/client/options.h"

/* PyTorch's threshold for the matrix product. */
enum { FEW_VECTORS = 25 };

enum { SAVED_A, SAVED_B, SAVED_DISTANCES };

typedef struct distance_attributes {
    double p;
    tg_dims batch; /* derived */
} distance_attributes;

static bool check_order(tg_context *context, double p) {
    return p >= 0 || tgi_refuse(context, "p is %g; it must be at least 0", p);
}

static int64_t rows_of(const tg_dims *stack) { return stack->at[stack->count - 2]; }
static int64_t length_of(const tg_dims *stack) { return stack->at[stack->count - 1]; }

/* What is wrong with two stacks of vectors, or NULL. The rule needs one axis more than they have. */
static const char *fault_in(const tg_dims *a, const tg_dims *b, tg_dims *batch) {
    if (a->count < 2 || b->count < 2 || a->count == TG_MAX_RANK || b->count == TG_MAX_RANK)
        return "each must have rank 2 to 7";
    tg_dims b_batch = tg_dims_of(b->at, b->count - 2);
    *batch = tg_dims_of(a->at, a->count - 2);
    return length_of(a) != length_of(b)           ? "their rows must be equally long"
           : !tgi_broadcast_with(batch, &b_batch) ? "their leading axes do not broadcast"
                                                  : NULL;
}

static bool cdist_infer(tgi_call *call) {
    distance_attributes *attributes = call->attributes;
    const tg_dims *a = &call->inputs[0]->shape, *b = &call->inputs[1]->shape;
    const char *fault = fault_in(a, b, &attributes->batch);
    if (fault)
        return tgi_refuse(call->context, "a has shape %s and b has shape %s; %s", tg_dims_format(*a).text,
                          tg_dims_format(*b).text, fault);
    call->shape = tgi_stack_of(attributes->batch, rows_of(a), rows_of(b));
    return check_order(call->context, attributes->p);
}

static bool pdist_infer(tgi_call *call) {
    if (call->shape.count != 2)
        return tgi_refuse(call->context, "x has shape %s; it must be a matrix", tg_dims_format(call->shape).text);
    uint64_t rows = (uint64_t)call->shape.at[0];
    call->shape = TG_DIMS((int64_t)(rows * (rows - 1) / 2));
    return check_order(call->context, ((const distance_attributes *)call->attributes)->p);
}

static bool is_pdist(const tgi_op *op) { return op == &tgi_op_pdist; }

/* A wide stack broadcast to the batch, with each matrix stored by rows or by columns. */
static tgi_array laid_out(tg_context *context, const tg_dims *batch, tgi_buffer *stack, bool by_columns) {
    tg_dims shape = tgi_stack_of(*batch, rows_of(&stack->shape), length_of(&stack->shape));
    tg_dtype wide = tgi_wide(tgi_dtype(stack));
    int last_axis = by_columns ? batch->count : TGI_PLAIN;
    return tgi_array_of(tgi_same_shape(&shape, &stack->shape) && tgi_dtype(stack) == wide
                            ? tgi_in_layout(context, stack, last_axis)
                            : tgi_copy_into(context, tgi_new(context, wide, &shape, last_axis), stack));
}

static tgi_distance_args arguments_for(tg_context *context, const tgi_op *op, const distance_attributes *attributes,
                                       tgi_buffer *a, tgi_buffer *b, bool b_by_columns) {
    return (tgi_distance_args){.a = laid_out(context, &attributes->batch, a, false),
                               .b = laid_out(context, &attributes->batch, b, b_by_columns),
                               .batch = (uint32_t)tgi_count_of(&attributes->batch),
                               .rows = (uint32_t)rows_of(&a->shape),
                               .columns = (uint32_t)rows_of(&b->shape),
                               .length = (uint32_t)length_of(&a->shape),
                               .p = attributes->p,
                               .condensed = is_pdist(op)};
}

static tgi_buffer *forward(tgi_call *call) {
    tgi_buffer *a = call->inputs[0], *b = is_pdist(call->op) ? a : call->inputs[1];
    tgi_buffer *distances = tgi_new(call->context, tgi_wide(call->dtype), &call->shape, TGI_PLAIN);
    tgi_distance_args args = arguments_for(call->context, call->op, call->attributes, a, b, true);
    args.distances = tgi_array_of(distances);
    tgi_launch(call->context, TGI_KERNEL_distances, call->dtype, &args);
    tgi_save(call, SAVED_A, a);
    tgi_save(call, SAVED_B, b);
    tgi_save(call, SAVED_DISTANCES, distances);
    return tgi_in_dtype(call->context, distances, call->dtype);
}

/* b's gradient is a's with the two swapped, and so with the distances stored by columns. */
static void give_gradient(tgi_vjp *back, uint32_t input) {
    tg_context *context = back->context;
    const distance_attributes *attributes = back->attributes;
    tgi_buffer *own = tgi_saved_buffer(back, input), *other = tgi_saved_buffer(back, 1 - input);
    tg_dims shape = tgi_stack_of(attributes->batch, rows_of(&own->shape), length_of(&own->shape));
    tgi_buffer *gradient = tgi_new(context, tgi_wide(back->dtype), &shape, TGI_PLAIN);
    tgi_distance_args args = arguments_for(context, back->node->op, attributes, own, other, false);
    int last_axis = input ? attributes->batch.count : TGI_PLAIN;
    args.distances = tgi_array_of(tgi_in_layout(context, tgi_saved_buffer(back, SAVED_DISTANCES), last_axis));
    args.g = tgi_array_of(tgi_in_layout(context, back->g, last_axis));
    args.a_grad = tgi_array_of(gradient);
    tgi_launch(context, TGI_KERNEL_distances_grad, back->dtype, &args);
    tgi_give(back, input, tgi_sum_to(context, gradient, back->dtype, &own->shape));
}

static void vjp(tgi_vjp *back) {
    for (uint32_t input = 0; input < 2; input++)
        if (tgi_wants(back, input))
            give_gradient(back, input);
}

static tg_tensor with_ones_for_zeros(tg_tensor x) { return tg_where(x, x, tg_full_like(x, 1)); }

/* Each pair's share of a's gradient, as (..., P, R, M). */
static tg_tensor shares_of(tg_tensor a, tg_tensor b, tg_tensor distances, tg_tensor g, double p) {
    tg_tensor differences = tg_sub(tg_unsqueeze(a, -2), tg_unsqueeze(b, -3));
    g = tg_unsqueeze(tg_where(distances, g, tg_full_like(g, 0)), -1);
    tg_tensor ratios = tg_div(differences, tg_unsqueeze(with_ones_for_zeros(distances), -1));
    if (p == 2)
        return tg_mul(g, ratios);
    tg_tensor sizes = tg_abs(ratios), ones = tg_full_like(sizes, 1);
    tg_tensor slopes = p == 0     ? tg_full_like(sizes, 0)
                       : isinf(p) ? tg_eq(sizes, ones)
                                  : tg_pow(with_ones_for_zeros(sizes), p - 1);
    return tg_mul(g, tg_mul(tg_sign(differences), slopes));
}

static void cdist_rule(tgi_vjp *back) {
    tg_tensor shares = shares_of(tgi_saved_input(back, 0, SAVED_A), tgi_saved_input(back, 1, SAVED_B),
                                 tgi_rule_output(back, tgi_saved_buffer(back, SAVED_DISTANCES)),
                                 tgi_rule_cotangent(back), ((const distance_attributes *)back->attributes)->p);
    tgi_rule_give_summed(back, 0, tg_sum(shares, TG_DIMS(-2), false));
    tgi_rule_give_summed(back, 1, tg_neg(tg_sum(shares, TG_DIMS(-3), false)));
}

/* The symmetric matrix, with zeros on its diagonal, that pdist's list stands for. */
static tg_tensor as_square(tg_tensor list, int64_t rows) {
    tg_tensor columns = tg_arange(list.context, TG_F64, 0, (double)rows, 1), lines = tg_unsqueeze(columns, 1);
    tg_tensor low = tg_min(lines, columns), high = tg_max(lines, columns);
    tg_tensor places = tg_add(high, tg_mul(low, tg_shift(tg_scale(low, -0.5), (double)rows - 1.5)));
    tg_tensor index = tg_flatten(tg_cast(tg_mul(places, tg_ne(low, high)), TG_I64), 0);
    return tg_reshape(tg_index_select(tg_pad(list, TG_DIMS(1), TG_DIMS(0)), index, 0), TG_DIMS(rows, rows));
}

static void pdist_rule(tgi_vjp *back) {
    int64_t rows = rows_of(tgi_input_shape(back, 0));
    tg_tensor x = tgi_saved_input(back, 0, SAVED_A), g = as_square(tgi_rule_cotangent(back), rows);
    tg_tensor distances = as_square(tgi_rule_output(back, tgi_saved_buffer(back, SAVED_DISTANCES)), rows);
    tg_tensor shares = shares_of(x, x, distances, g, ((const distance_attributes *)back->attributes)->p);
    tgi_rule_give(back, 0, tg_sum(shares, TG_DIMS(1), false));
}

#define DISTANCE_OP(op)                                                                                                \
    TGI_OP_NAMED(op), .fields = {TGI_FIELD(distance_attributes, p, REAL, 2)},                                          \
                      .attributes_size = sizeof(distance_attributes), .saved_count = 3, .infer = op##_infer,           \
                      .forward = forward, .vjp = vjp, .rule = op##_rule

const tgi_op tgi_op_cdist = {DISTANCE_OP(cdist), .inputs = {"a", "b"}, .required_inputs = 2};
const tgi_op tgi_op_pdist = {DISTANCE_OP(pdist), .inputs = {"x"}, .required_inputs = 1};

/* |a − b|² is the product of (−2a, |a|², 1) and (b, 1, |b|²). */
static tg_tensor by_product(tg_tensor a, tg_tensor b) {
    tgi_composite call = tgi_composite_begin(a.context, "cdist");
    tg_tensor x = tgi_in_working_type(&call, a), y = tgi_in_working_type(&call, b);
    tg_tensor xx = tg_sum(tg_pow(x, 2), TG_DIMS(-1), true), yy = tg_sum(tg_pow(y, 2), TG_DIMS(-1), true);
    tg_tensor left = tg_concat((tg_tensor[]){tg_scale(x, -2), xx, tg_full_like(xx, 1)}, 3, -1);
    tg_tensor right = tg_concat((tg_tensor[]){y, tg_full_like(yy, 1), yy}, 3, -1);
    tg_tensor squares = tg_matmul(left, tg_transpose(right, -1, -2));
    /* The outer ReLU changes no value. It keeps the root's infinite slope at 0 out of tangents. */
    return tgi_composite_end_like(&call, tg_relu(tg_sqrt(tg_relu(squares))), a);
}

/* Only for operands that the op would take, since the op says what is wrong with others. */
static bool suits_product(tg_tensor a, tg_tensor b) {
    if (!tg_is_valid(a) || !tg_is_valid(b) || a.context != b.context || tg_dtype_of(a) != tg_dtype_of(b) ||
        tg_dtype_of(a) == TG_I64)
        return false;
    tg_dims a_shape = tg_shape(a), b_shape = tg_shape(b), batch;
    return !fault_in(&a_shape, &b_shape, &batch) &&
           (rows_of(&a_shape) > FEW_VECTORS || rows_of(&b_shape) > FEW_VECTORS);
}

tg_tensor tg_cdist(tg_tensor a, tg_tensor b, double p, const tg_cdist_options *given) {
    tg_tensor inputs[] = {a, b};
    tg_context *context = tgi_context_of(inputs, 2);
    tg_cdist_options options;
    tgi_read_options(context, "cdist", &options, sizeof options, given);
    if (p == 2 && !options.direct && suits_product(a, b))
        return by_product(a, b);
    return tgi_apply(context, &tgi_op_cdist, inputs, 2, &(distance_attributes){.p = p});
}

tg_tensor tg_pdist(tg_tensor x, double p) { return tgi_apply_to(&tgi_op_pdist, x, &(distance_attributes){.p = p}); }
