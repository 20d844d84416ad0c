/* Repeats, triangles, diagonals and shuffles. */
#include "ops/composite/shapes.h"

tg_tensor tg_repeat(tg_tensor x, tg_dims repeats) {
    tgi_composite call = tgi_composite_begin(x.context, "repeat");
    tg_dims own = tg_shape(x), shape = repeats;
    if (!tgi_expect(&call, repeats.count >= own.count && repeats.count <= TG_MAX_RANK,
                    "repeats has %d entries; x's rank allows %d to %d", repeats.count, own.count, TG_MAX_RANK))
        return tgi_composite_end(&call, x);
    for (int axis = 0, added = shape.count - own.count; axis < shape.count; axis++) {
        if (!tgi_expect_within(&call, "a count of repeats", repeats.at[axis], 0, UINT32_MAX))
            return tgi_composite_end(&call, x);
        shape.at[axis] = axis < added ? 1 : own.at[axis - added];
    }
    int64_t count = tgi_times(tgi_count_along(shape, 0, shape.count), tgi_count_along(repeats, 0, shape.count));
    if (!tgi_expect(&call, count <= UINT32_MAX, "%s repeats of shape %s have more elements than fit in a UInt32",
                    tg_dims_format(repeats).text, tg_dims_format(own).text))
        return tgi_composite_end(&call, x);
    x = count ? x : tg_slice(tg_flatten(x, 0), 0, 0, 0, 1);
    for (int axis = shape.count - 1; axis >= 0; axis--) {
        int64_t outer = tgi_count_along(shape, 0, axis), inner = tgi_count_along(shape, axis, shape.count);
        if (repeats.at[axis] > 1 && count)
            x = tg_expand(tg_reshape(x, TG_DIMS(outer, 1, inner)), TG_DIMS(outer, repeats.at[axis], inner));
        shape.at[axis] = tgi_times(shape.at[axis], repeats.at[axis]);
    }
    return tgi_composite_end(&call, tg_reshape(x, shape));
}

tg_tensor tg_repeat_interleave(tg_tensor x, int64_t repeats, int axis) {
    tgi_composite call = tgi_composite_begin(x.context, "repeat_interleave");
    int rank = tg_rank(x);
    if (!tgi_expect_axis(&call, &axis, rank) || !tgi_expect_within(&call, "repeats", repeats, 0, UINT32_MAX))
        return tgi_composite_end(&call, x);
    tg_dims scale = {{repeats, 1, 1, 1, 1, 1, 1, 1}, rank - axis};
    return tgi_composite_end(&call, repeats ? tg_upsample(x, scale) : tg_slice(x, axis, 0, 0, 1));
}

/* Lists each entry as often as its count says. */
static tg_tensor repeated_entries(const tgi_composite *call, const int64_t *counts, int64_t length) {
    int64_t total = 0;
    for (int64_t i = 0; i < length; total += counts[i++])
        if (!tgi_expect_within(call, "a count of repeats", counts[i], 0, UINT32_MAX - total))
            return tg_poison(call->context);
    int64_t *entries = tg_allocate(call->context, (size_t)total, sizeof *entries);
    for (int64_t i = 0, next = 0; entries && i < length; i++)
        for (int64_t copy = 0; copy < counts[i]; copy++)
            entries[next++] = i;
    tg_tensor index = tg_from_host(call->context, TG_I64, TG_DIMS(total), entries);
    tg_free(entries);
    return index;
}

tg_tensor tg_repeat_interleave_tensor(tg_tensor x, tg_tensor repeats, int axis) {
    tgi_composite call = tgi_composite_begin_on(x, repeats.context, "repeat_interleave_tensor");
    repeats = tgi_live_operand(&call, repeats, "repeats");
    int64_t length = tg_size(x, axis), given = (int64_t)tg_numel(repeats);
    if (!tgi_expect(&call, tg_dtype_of(repeats) == TG_I64 && tg_rank(repeats) <= 1 && (given == 1 || given == length),
                    "repeats must be an i64 vector of 1 or %" PRId64 " counts", length))
        return tgi_composite_end(&call, x);
    int64_t *counts = tg_allocate(x.context, (size_t)length, sizeof *counts);
    if (tg_read(tgi_broadcast_to(repeats, TG_DIMS(length)), TG_I64, counts, (size_t)length) == TG_OK)
        x = tg_index_select(x, repeated_entries(&call, counts, length), axis);
    tg_free(counts);
    return tgi_composite_end(&call, x);
}

/* An offset beyond the corners of a matrix does what the corner's does. */
static int64_t clamped_offset(int64_t offset, int64_t rows, int64_t columns) {
    return offset < -rows ? -rows : offset > columns ? columns : offset;
}

static tg_tensor triangle(const char *name, tg_tensor x, int64_t diagonal, tg_tensor (*keeps)(tg_tensor, tg_tensor)) {
    tgi_composite call = tgi_composite_begin(x.context, name);
    tg_dims shape = tg_shape(x);
    if (!tgi_expect_rank(&call, shape, 2, TG_MAX_RANK))
        return tgi_composite_end(&call, x);
    if (!tg_numel(x))
        return tgi_composite_end(&call, tg_reshape(x, shape));
    int64_t rows = shape.at[shape.count - 2], columns = shape.at[shape.count - 1];
    tg_dtype exact = rows + columns > 1 << 24 || tg_dtype_of(x) == TG_F64 ? TG_F64 : TG_F32;
    double first = (double)clamped_offset(diagonal, rows, columns);
    tg_tensor on_diagonal = tg_unsqueeze(tg_arange(x.context, exact, first, first + (double)rows, 1), 1);
    tg_tensor kept = keeps(tg_arange(x.context, exact, 0, (double)columns, 1), on_diagonal);
    return tgi_composite_end(&call, tg_where(kept, x, tgi_scalar_like(x, 0)));
}

tg_tensor tg_tril(tg_tensor x, int64_t diagonal) { return triangle("tril", x, diagonal, tg_le); }
tg_tensor tg_triu(tg_tensor x, int64_t diagonal) { return triangle("triu", x, diagonal, tg_ge); }

tg_tensor tg_diagonal(tg_tensor x, int64_t offset, int axis_a, int axis_b) {
    tgi_composite call = tgi_composite_begin(x.context, "diagonal");
    tg_dims shape = tg_shape(x), order = TG_NO_DIMS;
    int rank = shape.count;
    if (!tgi_expect_axis(&call, &axis_a, rank) || !tgi_expect_axis(&call, &axis_b, rank) ||
        !tgi_expect(&call, axis_a != axis_b, "axis %d is repeated", axis_a))
        return tgi_composite_end(&call, x);
    int down = axis_a < axis_b ? axis_a : axis_b, across = axis_a + axis_b - down;
    offset = clamped_offset(offset, shape.at[axis_a], shape.at[axis_b]) * (down == axis_a ? 1 : -1);
    int64_t columns = shape.at[across], row = offset < 0 ? -offset : 0, column = offset > 0 ? offset : 0;
    int64_t length = shape.at[down] - row < columns - column ? shape.at[down] - row : columns - column;
    for (int axis = 0; axis < rank; axis++)
        if (axis != down && axis != across)
            order.at[order.count++] = axis;
    tg_tensor matrices = tg_flatten(tg_permute(x, tgi_spliced(order, rank - 2, rank - 2, TG_DIMS(down, across))), -2);
    if (!tg_is_valid(matrices))
        return tgi_composite_end(&call, x);
    int64_t start = row * columns + column;
    return tgi_composite_end(&call, tg_slice(matrices, -1, start, start + length * (columns + 1), columns + 1));
}

static bool require_multiple(const tgi_composite *call, tg_dims shape, int axis, int64_t factor) {
    return tgi_expect(call, shape.at[axis] % factor == 0, "axis %d of shape %s is no multiple of %" PRId64, axis,
                      tg_dims_format(shape).text, factor);
}

static tg_tensor shuffled(tg_tensor x, tg_dims split, tg_dims order, tg_dims merged) {
    return tg_reshape(tg_permute(tg_reshape(x, split), order), merged);
}

tg_tensor tg_pixel_shuffle(tg_tensor x, int64_t factor) {
    tgi_composite call = tgi_composite_begin(x.context, "pixel_shuffle");
    tg_dims shape = tg_shape(x);
    int axis = shape.count - 3;
    if (!tgi_expect_rank(&call, shape, 3, TG_MAX_RANK) ||
        !tgi_expect_within(&call, "the factor", factor, 1, UINT16_MAX) ||
        !require_multiple(&call, shape, axis, factor * factor))
        return tgi_composite_end(&call, x);
    int64_t channels = shape.at[axis] / (factor * factor), height = shape.at[axis + 1], width = shape.at[axis + 2];
    tg_dims split = TG_DIMS(tgi_times(tgi_count_along(shape, 0, axis), channels), factor, factor, height, width);
    tg_dims merged = tgi_spliced(shape, axis, shape.count, TG_DIMS(channels, height * factor, width * factor));
    return tgi_composite_end(&call, shuffled(x, split, TG_DIMS(0, 3, 1, 4, 2), merged));
}

tg_tensor tg_pixel_unshuffle(tg_tensor x, int64_t factor) {
    tgi_composite call = tgi_composite_begin(x.context, "pixel_unshuffle");
    tg_dims shape = tg_shape(x);
    int axis = shape.count - 3;
    if (!tgi_expect_rank(&call, shape, 3, TG_MAX_RANK) ||
        !tgi_expect_within(&call, "the factor", factor, 1, UINT16_MAX) ||
        !require_multiple(&call, shape, axis + 1, factor) || !require_multiple(&call, shape, axis + 2, factor))
        return tgi_composite_end(&call, x);
    int64_t height = shape.at[axis + 1] / factor, width = shape.at[axis + 2] / factor;
    tg_dims split = TG_DIMS(tgi_count_along(shape, 0, axis + 1), height, factor, width, factor);
    tg_dims merged =
        tgi_spliced(shape, axis, shape.count, TG_DIMS(tgi_times(shape.at[axis], factor * factor), height, width));
    return tgi_composite_end(&call, shuffled(x, split, TG_DIMS(0, 2, 4, 1, 3), merged));
}

tg_tensor tg_channel_shuffle(tg_tensor x, int64_t groups) {
    tgi_composite call = tgi_composite_begin(x.context, "channel_shuffle");
    tg_dims shape = tg_shape(x);
    if (!tgi_expect_rank(&call, shape, 2, TG_MAX_RANK) || !tgi_expect_within(&call, "groups", groups, 1, UINT32_MAX) ||
        !require_multiple(&call, shape, 1, groups))
        return tgi_composite_end(&call, x);
    tg_dims split = TG_DIMS(shape.at[0], groups, shape.at[1] / groups, tgi_count_along(shape, 2, shape.count));
    return tgi_composite_end(&call, shuffled(x, split, TG_DIMS(0, 2, 1, 3), shape));
}
