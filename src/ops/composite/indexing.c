/* Indexing with several indices, and with masks. */
#include "ops/composite/shapes.h"

/* x with its indexed axes merged into one, and the one index that stands for all. */
typedef struct indexing {
    tg_tensor table, positions;
    int axis;
    tg_dims order;    /* of x's axes in the table, or none if they kept theirs */
    tg_dims unmerged; /* x's shape in that order */
    tg_dims picked;   /* the shape of x[indices] */
} indexing;

static bool begin_indexing(const tgi_composite *call, tg_tensor x, const tg_tensor *indices, size_t count,
                           indexing *plan) {
    int rank = tg_rank(x);
    if (!tgi_expect(call, count <= (size_t)rank, "there are %zu indices, but x has rank %d", count, rank) ||
        !tgi_expect(call, indices || !count, "%s is NULL", "indices"))
        return false;
    tg_tensor given[TG_MAX_RANK];
    tg_dims indexed = TG_NO_DIMS, others = TG_NO_DIMS;
    for (int axis = 0; axis < rank; axis++) {
        bool is_indexed = (size_t)axis < count && tgi_is_given(indices[axis]);
        tg_dims *list = is_indexed ? &indexed : &others;
        if (is_indexed)
            given[indexed.count] = tgi_live_operand(call, indices[axis], "an index");
        list->at[list->count++] = axis;
    }
    int used = indexed.count;
    if (!tgi_expect(call, used, "%s", "it needs at least one index"))
        return false;
    bool are_neighbours = indexed.at[used - 1] - indexed.at[0] == used - 1;
    int first = plan->axis = are_neighbours ? (int)indexed.at[0] : 0;
    plan->order = are_neighbours ? TG_NO_DIMS : tgi_spliced(others, 0, 0, indexed);
    x = are_neighbours ? x : tg_permute(x, plan->order);
    tg_dims shape = plan->unmerged = tg_shape(x);
    tg_tensor positions = tg_ravel_index(given, (size_t)used, tg_dims_of(shape.at + first, used));
    plan->picked = tgi_spliced(shape, first, first + used, tg_shape(positions));
    plan->positions = tgi_in_shape(positions, TG_DIMS((int64_t)tg_numel(positions)));
    plan->table =
        tgi_in_shape(x, tgi_spliced(shape, first, first + used, TG_DIMS(tgi_count_along(shape, first, first + used))));
    return tg_error_status(call->context) == TG_OK;
}

tg_tensor tg_index(tg_tensor x, const tg_tensor *indices, size_t count) {
    tgi_composite call = tgi_composite_begin_on(x, tgi_first_context(indices, count), "index");
    indexing plan;
    if (!begin_indexing(&call, x, indices, count, &plan))
        return tgi_composite_end(&call, x);
    return tgi_composite_end(&call, tgi_in_shape(tg_index_select(plan.table, plan.positions, plan.axis), plan.picked));
}

tg_tensor tg_index_put(tg_tensor x, const tg_tensor *indices, size_t count, tg_tensor values, bool accumulate) {
    tgi_composite call = tgi_composite_begin_on(x, values.context, "index_put");
    indexing plan;
    if (!begin_indexing(&call, x, indices, count, &plan))
        return tgi_composite_end(&call, x);
    values = tgi_live_operand(&call, values, "the values");
    tg_dims listed = tg_shape(plan.table), own = tg_shape(values), back = plan.order;
    listed.at[plan.axis] = (int64_t)tg_numel(plan.positions);
    if (own.count &&
        tgi_expect(&call, own.count <= plan.picked.count, "the values have shape %s, but the indices pick %s",
                   tg_dims_format(own).text, tg_dims_format(plan.picked).text))
        values = tgi_in_shape(tgi_broadcast_to(values, plan.picked), listed);
    tg_tensor written = (accumulate ? tg_index_add : tg_index_copy)(plan.table, plan.positions, values, plan.axis);
    written = tgi_in_shape(written, plan.unmerged);
    for (int axis = 0; axis < back.count; axis++)
        back.at[plan.order.at[axis]] = axis;
    return tgi_composite_end(&call, back.count ? tg_permute(written, back) : written);
}

tg_tensor tg_index_fill(tg_tensor x, tg_tensor index, double value, int axis) {
    tgi_composite call = tgi_composite_begin_on(x, index.context, "index_fill");
    return tgi_composite_end(&call, tg_index_copy(x, index, tgi_scalar_like(x, value), axis));
}

tg_tensor tg_masked_fill(tg_tensor x, tg_tensor mask, double value) {
    tgi_composite call = tgi_composite_begin_on(x, mask.context, "masked_fill");
    mask = tgi_live_operand(&call, mask, "the mask");
    return tgi_composite_end(&call, tg_where(mask, tgi_scalar_like(x, value), x));
}

/* The row-major positions of the elements that are not 0, in a block of tg_allocate(), or NULL with an error raised. */
static int64_t *true_positions(tg_tensor mask, int64_t *found) {
    size_t count = tg_numel(mask);
    float *values = tg_allocate(mask.context, count, sizeof *values);
    mask = tg_dtype_of(mask) == TG_F64 ? tg_ne(mask, tgi_scalar_like(mask, 0)) : mask; /* f32 could round it to 0 */
    int64_t *positions = NULL;
    *found = 0;
    if (tg_read(mask, TG_F32, values, count) == TG_OK) {
        size_t room = 1;
        for (size_t i = 0; i < count; i++)
            room += values[i] != 0;
        positions = tg_allocate(mask.context, room, sizeof *positions);
    }
    int64_t next = 0;
    for (size_t i = 0; positions && i < count; i++) {
        positions[next] = (int64_t)i;
        next += values[i] != 0;
    }
    tg_free(values);
    *found = next;
    return positions;
}

static tg_tensor index_of_mask(tg_tensor mask) {
    int64_t found, *positions = true_positions(mask, &found);
    tg_tensor index = tg_from_host(mask.context, TG_I64, TG_DIMS(found), positions);
    tg_free(positions);
    return index;
}

tg_tensor tg_nonzero(tg_tensor x) {
    tgi_composite call = tgi_composite_begin(x.context, "nonzero");
    tg_dims shape = tg_shape(x);
    int64_t found, *positions = true_positions(x, &found);
    int64_t *rows = positions ? tg_allocate(x.context, (size_t)found, (size_t)shape.count * sizeof *rows) : NULL;
    for (int64_t i = 0; rows && i < found; i++) {
        uint32_t rest = (uint32_t)positions[i];
        for (int axis = shape.count - 1; axis >= 0; axis--) {
            rows[i * shape.count + axis] = rest % (uint32_t)shape.at[axis];
            rest /= (uint32_t)shape.at[axis];
        }
    }
    tg_tensor coordinates = tg_from_host(x.context, TG_I64, TG_DIMS(found, shape.count), rows);
    tg_free(rows);
    tg_free(positions);
    return tgi_composite_end(&call, coordinates);
}

static tg_dims joint_shape(const tgi_composite *call, tg_tensor x, tg_tensor mask) {
    tg_dims own = tg_shape(x), masks = tg_shape(mask);
    tg_dims joint = own.count > masks.count ? own : masks, shorter = own.count > masks.count ? masks : own;
    bool fits = true;
    for (int axis = 0; axis < shorter.count; axis++) {
        int64_t *size = &joint.at[joint.count - shorter.count + axis];
        *size = *size == 1 ? shorter.at[axis] : *size;
        fits &= shorter.at[axis] == 1 || shorter.at[axis] == *size;
    }
    return tgi_expect(call, fits, "x has shape %s and the mask has %s, which do not broadcast",
                      tg_dims_format(own).text, tg_dims_format(masks).text)
               ? joint
               : own;
}

static tg_tensor flattened(tg_tensor x) { return tgi_in_shape(x, TG_DIMS((int64_t)tg_numel(x))); }

tg_tensor tg_masked_select(tg_tensor x, tg_tensor mask) {
    tgi_composite call = tgi_composite_begin_on(x, mask.context, "masked_select");
    mask = tgi_live_operand(&call, mask, "the mask");
    tg_dims shape = joint_shape(&call, x, mask);
    tg_tensor index = index_of_mask(tgi_broadcast_to(mask, shape));
    return tgi_composite_end(&call, tg_index_select(flattened(tgi_broadcast_to(x, shape)), index, 0));
}

tg_tensor tg_masked_scatter(tg_tensor x, tg_tensor mask, tg_tensor source) {
    tgi_composite call = tgi_composite_begin_on(x, mask.context, "masked_scatter");
    mask = tgi_live_operand(&call, mask, "the mask");
    tg_dims shape = joint_shape(&call, x, mask);
    tg_tensor index = index_of_mask(tgi_broadcast_to(mask, shape));
    source = tgi_live_operand(&call, source, "the source");
    size_t needed = tg_numel(index), given = tg_numel(source);
    if (!tgi_expect(&call, needed <= given, "the mask has %zu true elements, but the source has only %zu", needed,
                    given))
        return tgi_composite_end(&call, x);
    tg_tensor table = flattened(tgi_broadcast_to(x, shape));
    return tgi_composite_end(&call, tgi_in_shape(tg_scatter(table, index, flattened(source), 0), shape));
}
