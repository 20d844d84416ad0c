/* The product of stacks of matrices, which broadcast. */
#include "ops/matrices.h"
#include "ops/rules.h"
#include "ops/sum.h"
#include "runtime/part.h"

/* The operands and the result as stacks of matrices, each of rank 2 or more. */
typedef struct matmul_attributes {
    tg_dims a, b, out;
} matmul_attributes;

static tg_dims batch_of(const tg_dims *stack) { return tg_dims_of(stack->at, stack->count - 2); }

static bool infer(tgi_call *call) {
    matmul_attributes *stacks = call->attributes;
    const tg_dims *a = &call->inputs[0]->shape, *b = &call->inputs[1]->shape;
    const char *fault = "neither may have rank 0";
    if (a->count && b->count) {
        stacks->a = a->count == 1 ? TG_DIMS(1, a->at[0]) : *a;
        stacks->b = b->count == 1 ? TG_DIMS(b->at[0], 1) : *b;
        tg_dims batch = batch_of(&stacks->a), b_batch = batch_of(&stacks->b);
        int64_t m = stacks->a.at[batch.count], k = stacks->a.at[batch.count + 1], n = stacks->b.at[b_batch.count + 1];
        fault = k != stacks->b.at[b_batch.count]        ? "a's columns must match b's rows"
                : !tgi_broadcast_with(&batch, &b_batch) ? "their leading axes do not broadcast"
                                                        : NULL;
        stacks->out = tgi_stack_of(batch, m, n);
        call->shape = batch;
        if (a->count > 1)
            call->shape.at[call->shape.count++] = m;
        if (b->count > 1)
            call->shape.at[call->shape.count++] = n;
        if (tgi_count_of(&b_batch) == 1) { /* a's matrices are stacked into one tall one */
            int64_t rows = (int64_t)tgi_min(tgi_product(&stacks->a, 0, stacks->a.count - 1), UINT32_MAX);
            *stacks = (matmul_attributes){TG_DIMS(rows, k), TG_DIMS(k, n), TG_DIMS(rows, n)};
        }
    }
    return !fault || tgi_refuse(call->context, "a has shape %s and b has shape %s; %s", tg_dims_format(*a).text,
                                tg_dims_format(*b).text, fault);
}

/* A stack whose matrices are each dense, by rows or by columns. */
static tgi_buffer *as_stack(tg_context *context, tgi_buffer *buffer, const tg_dims *shape) {
    buffer = tgi_reshaped(context, buffer, shape);
    return buffer->last_axis == shape->count - 2 ? buffer : tgi_in_layout(context, buffer, TGI_PLAIN);
}

/* Matrices along leading axes, as a product reads them. */
typedef struct factor {
    const tgi_buffer *stack;
    tgi_matrix first;
} factor;

static factor factor_of(const tgi_buffer *stack) {
    int rank = stack->shape.count;
    if (rank < 2) /* the void buffer */
        return (factor){0};
    tgi_matrix first = tgi_row_major(stack, tgi_axis_size(stack, rank - 2), tgi_axis_size(stack, rank - 1));
    return (factor){
        stack, stack->last_axis == TGI_PLAIN ? first : tgi_transposed(tgi_row_major(stack, first.columns, first.rows))};
}

static factor flipped(factor f) { return (factor){f.stack, tgi_transposed(f.first)}; }

static factor some_rows(factor f, uint64_t first, uint64_t count) {
    if (f.first.columns)
        f.first.array = tgi_array_at(f.first.array, first * f.first.row_stride);
    f.first.rows = (uint32_t)count;
    return f;
}

/* A new plain stack. The leading axes of a and b broadcast to `batch`. */
static tgi_buffer *multiply_stacks(tg_context *context, tg_dtype dtype, const tg_dims *batch, factor a, factor b) {
    tg_dims shape = tgi_stack_of(*batch, a.first.rows, b.first.columns);
    tgi_buffer *out = tgi_new(context, dtype, &shape, TGI_PLAIN);
    if (tgi_failed(context))
        return out;
    tgi_layout layouts[] = {tgi_layout_of(out), tgi_broadcast_layout(a.stack, shape.count),
                            tgi_broadcast_layout(b.stack, shape.count)};
    tgi_matmul_args product = tgi_product_of(out, a.first, b.first);
    product.batch = tgi_make_walk(batch, TGI_PLAIN, layouts, 3);
    return tgi_multiply(context, out, product);
}

static tgi_buffer *forward(tgi_call *call) {
    tg_context *context = call->context;
    const matmul_attributes *stacks = call->attributes;
    tgi_buffer *a = as_stack(context, call->inputs[0], &stacks->a), *b = as_stack(context, call->inputs[1], &stacks->b);
    tgi_save(call, 0, tgi_needs(call, 1) ? a : NULL);
    tgi_save(call, 1, tgi_needs(call, 0) ? b : NULL);
    tg_dims batch = batch_of(&stacks->out);
    return tgi_reshaped(context, multiply_stacks(context, call->dtype, &batch, factor_of(a), factor_of(b)),
                        &call->shape);
}

/* The gradient of an operand that was broadcast: the sum of the products a·b over the axes that it lacks. */
typedef struct summed_product {
    tg_dims batch, kept; /* `kept` has 1 for each summed axis */
    factor a, b;
    tg_dtype dtype;
} summed_product;

/* A copy whose rows each hold that row of all the matrices along the summed axes. */
static factor with_joined_rows(tg_context *context, const summed_product *sum, factor f) {
    if (tgi_failed(context))
        return f;
    int rank = sum->batch.count + 2;
    tgi_layout from = tgi_broadcast_layout(f.stack, rank), to;
    from.stride[rank - 2] = f.first.row_stride;
    from.stride[rank - 1] = f.first.column_stride;
    tg_dims visited = tgi_stack_of(sum->batch, f.first.rows, f.first.columns);
    tg_dims joined = tgi_stack_of(sum->kept, f.first.rows, f.first.columns);
    for (int axis = 0; axis < rank - 2; axis++) {
        if (sum->kept.at[axis] == 1)
            joined.at[rank - 1] *= sum->batch.at[axis];
        else if (!from.stride[axis])
            visited.at[axis] = joined.at[axis] = 1;
    }
    /* The copy runs along the rows or the columns as the source does, so that it moves whole runs. */
    tgi_buffer *copy =
        tgi_new(context, sum->dtype, &joined, f.first.column_stride == 1 && f.first.columns > 1 ? TGI_PLAIN : rank - 2);
    to = tgi_layout_of(copy);
    uint64_t stride = to.stride[rank - 1] * f.first.columns;
    for (int axis = rank - 3; axis >= 0; axis--) {
        if (sum->kept.at[axis] == 1) {
            to.stride[axis] = stride;
            stride *= (uint64_t)sum->batch.at[axis];
        }
    }
    tgi_copy_layout(context, &visited, copy->last_axis, to, from);
    return factor_of(copy);
}

/* One product, whose shared index runs over the summed axes too. */
static tgi_buffer *sum_in_one_product(tg_context *context, const summed_product *sum) {
    factor a = with_joined_rows(context, sum, sum->a), b = flipped(with_joined_rows(context, sum, flipped(sum->b)));
    return multiply_stacks(context, sum->dtype, &sum->kept, a, b);
}

/*
 * Strict mode's total of the products. They are made a tile at a time, which takes no more memory than an operand.
 * A tile of one element would be summed in another order, so it has two, and the last tiles overlap those before.
 */
static tgi_buffer *sum_in_tiles(tg_context *context, const summed_product *sum) {
    enum { LEAST_ROOM = 1 << 20 };
    uint64_t rows = sum->a.first.rows, columns = sum->b.first.columns;
    uint64_t room = tgi_max(LEAST_ROOM, tgi_max(tgi_count(sum->a.stack), tgi_count(sum->b.stack)));
    uint64_t elements = tgi_max(2, room / tgi_count_of(&sum->batch));
    uint64_t width = tgi_min(columns, elements), height = tgi_min(rows, elements / width);
    tg_dims shape = tgi_stack_of(sum->kept, (int64_t)rows, (int64_t)columns);
    tg_dims tile_shape = tgi_stack_of(sum->kept, (int64_t)height, (int64_t)width);
    tgi_buffer *out = tgi_new(context, sum->dtype, &shape, TGI_PLAIN), *mark = context->temporaries;
    tgi_part tile = tgi_box(&tile_shape);
    for (uint64_t next_row = 0; next_row < rows && !tgi_failed(context); next_row += height) {
        for (uint64_t next_column = 0; next_column < columns && !tgi_failed(context); next_column += width) {
            uint64_t row = tgi_min(next_row, rows - height), column = tgi_min(next_column, columns - width);
            tgi_buffer *products =
                multiply_stacks(context, tgi_wide(sum->dtype), &sum->batch, some_rows(sum->a, row, height),
                                flipped(some_rows(flipped(sum->b), column, width)));
            tile.start[shape.count - 2] = (int64_t)row;
            tile.start[shape.count - 1] = (int64_t)column;
            tgi_write_part(context, out, &tile, tgi_sum_to(context, products, sum->dtype, &tile_shape));
            tgi_drop_temporaries(context, mark);
        }
    }
    return out;
}

/* The op's three sides, as stacks. */
enum { A, B, OUTPUT };

static tgi_buffer *compute_side(tg_context *context, const tgi_form *form, tg_dtype dtype, tgi_buffer *const *given) {
    factor sides[TGI_SIDES] = {0};
    for (uint32_t side = 0; side < TGI_SIDES; side++)
        if (side != form->side)
            sides[side] = factor_of(as_stack(context, given[side], &form->shapes[side]));
    if (tgi_failed(context))
        return &context->void_buffer;
    const tg_dims *stack = &form->shapes[form->side];
    tg_dims batch = batch_of(&form->shapes[OUTPUT]);
    summed_product sum = {batch, batch,
                          form->side == A   ? sides[OUTPUT]
                          : form->side == B ? flipped(sides[A])
                                            : sides[A],
                          form->side == B   ? sides[OUTPUT]
                          : form->side == A ? flipped(sides[B])
                                            : sides[B],
                          dtype};
    for (int axis = 0, added = batch.count + 2 - stack->count; axis < batch.count; axis++)
        sum.kept.at[axis] = axis < added ? 1 : stack->at[axis - added];
    if (tgi_same_shape(&sum.kept, &batch))
        return tgi_reshaped(context, multiply_stacks(context, dtype, &batch, sum.a, sum.b), stack);
    if (!tgi_count(sum.a.stack) || !tgi_count(sum.b.stack))
        return tgi_fill(context, tgi_new(context, dtype, stack, TGI_PLAIN), 0);
    return tgi_reshaped(context, context->strict ? sum_in_tiles(context, &sum) : sum_in_one_product(context, &sum),
                        stack);
}

static tgi_form form_of(const matmul_attributes *stacks) {
    static const tgi_op side_op = TGI_SIDE_OP("matmul_adjoint", tgi_form);
    return (tgi_form){&side_op, {stacks->a, stacks->b, stacks->out}, .compute = compute_side};
}

static void vjp(tgi_vjp *back) {
    tg_context *context = back->context;
    tgi_form form = form_of(back->attributes);
    tgi_buffer *sides[] = {tgi_saved_buffer(back, A), tgi_saved_buffer(back, B),
                           as_stack(context, back->g, &form.shapes[OUTPUT])};
    for (form.side = A; form.side <= B; form.side++)
        if (tgi_wants(back, form.side))
            tgi_give(back, form.side,
                     tgi_reshaped(context, compute_side(context, &form, back->dtype, sides),
                                  tgi_input_shape(back, form.side)));
}

static void rule(tgi_vjp *back) {
    tgi_form form = form_of(back->attributes);
    tg_tensor sides[] = {tgi_saved_input(back, A, A), tgi_saved_input(back, B, B),
                         tg_reshape(tgi_rule_cotangent(back), form.shapes[OUTPUT])};
    for (uint32_t input = A; input <= B; input++)
        if (tgi_wants(back, input))
            tgi_rule_give(back, input, tg_reshape(tgi_side_of(&form, input, sides), *tgi_input_shape(back, input)));
}

const tgi_op tgi_op_matmul = {
    TGI_OP_NAMED(matmul), .inputs = {"a", "b"}, .required_inputs = 2, .attributes_size = sizeof(matmul_attributes),
    .saved_count = 2,     .infer = infer,       .forward = forward,   .vjp = vjp,
    .rule = rule,
};

tg_tensor tg_matmul(tg_tensor a, tg_tensor b) {
    return tgi_apply(NULL, &tgi_op_matmul, (tg_tensor[]){a, b}, 2, &(matmul_attributes){0});
}
