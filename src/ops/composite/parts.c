/* Taking tensors apart along an axis, and putting them together. */
#include "ops/composite/shapes.h"

tg_tensor tg_stack(const tg_tensor *tensors, size_t count, int axis) {
    tgi_composite call = tgi_composite_begin(tgi_first_context(tensors, count), "stack");
    tg_tensor *raised =
        tgi_are_live(&call, tensors, count, "tensor") ? tg_allocate(call.context, count, sizeof *raised) : NULL;
    for (size_t i = 0; raised && i < count; i++) {
        tg_dims shape = tg_shape(tensors[i]), first = tg_shape(tensors[0]);
        if (!tgi_expect(&call, tg_dims_equal(shape, first), "tensor %zu has shape %s, but tensor 0 has %s", i,
                        tg_dims_format(shape).text, tg_dims_format(first).text))
            break;
        raised[i] = tg_unsqueeze(tensors[i], axis);
    }
    tg_tensor stacked = tg_concat(raised, count, axis);
    tg_free(raised);
    return tgi_composite_end(&call, stacked);
}

static tg_tensor entries_of(tg_tensor x, int axis, int64_t start, int64_t count) {
    return tg_slice(x, axis, start, start + count, 1);
}

tg_tensor tg_narrow(tg_tensor x, int axis, int64_t start, int64_t length) {
    tgi_composite call = tgi_composite_begin(x.context, "narrow");
    int64_t size = tg_size(x, axis), first = start < 0 ? start + size : start;
    bool fits = tgi_expect_within(&call, "start", start, -size, size) &&
                tgi_expect_within(&call, "length", length, 0, size - first);
    return tgi_composite_end(&call, fits ? entries_of(x, axis, first, length) : x);
}

static bool require_entry(const tgi_composite *call, int64_t *index, int64_t size) {
    if (!tgi_expect(call, *index >= -size && *index < size, "index %" PRId64 " is outside [%" PRId64 ", %" PRId64 ")",
                    *index, -size, size))
        return false;
    *index += *index < 0 ? size : 0;
    return true;
}

tg_tensor tg_select(tg_tensor x, int axis, int64_t index) {
    tgi_composite call = tgi_composite_begin(x.context, "select");
    bool exists = require_entry(&call, &index, tg_size(x, axis));
    return tgi_composite_end(&call, exists ? tg_squeeze(entries_of(x, axis, index, 1), axis) : x);
}

static tg_status end_with_parts(const tgi_composite *call, tg_tensor *parts, size_t count) {
    for (size_t i = 0; parts && i < count; i++)
        parts[i] = tg_error_status(call->context) == TG_OK ? tg_keep(parts[i]) : tg_poison(call->context);
    tgi_composite_end(call, TG_NONE);
    return tgi_object_status(call->context);
}

static bool require_array(const tgi_composite *call, const char *name, const void *array, size_t count) {
    return tgi_expect(call, array || !count, "%s is NULL", name);
}

static bool require_sizes(const tgi_composite *call, const int64_t *sizes, size_t count, int64_t length) {
    int64_t left = length;
    for (size_t i = 0; i < count && left >= 0; i++)
        left = sizes[i] < 0 ? -1 : left - sizes[i];
    return tgi_expect(call, left == 0, "the sizes must not be negative, and must add up to the length %" PRId64,
                      length);
}

tg_status tg_split(tg_tensor x, int axis, const int64_t *sizes, tg_tensor *parts, size_t count) {
    tgi_composite call = tgi_composite_begin(x.context, "split");
    if (require_array(&call, "sizes", sizes, count) && require_array(&call, "parts", parts, count) &&
        require_sizes(&call, sizes, count, tg_size(x, axis)))
        for (size_t i = 0, start = 0; i < count; start += (size_t)sizes[i++])
            parts[i] = entries_of(x, axis, (int64_t)start, sizes[i]);
    return end_with_parts(&call, parts, count);
}

tg_status tg_chunk(tg_tensor x, int axis, tg_tensor *parts, size_t count) {
    tgi_composite call = tgi_composite_begin(x.context, "chunk");
    int64_t length = tg_size(x, axis), chunks = (int64_t)count;
    if (require_array(&call, "parts", parts, count) && tgi_expect_within(&call, "count", chunks, 1, UINT32_MAX))
        for (int64_t i = 0, size = (length + chunks - 1) / chunks; i < chunks; i++)
            parts[i] = entries_of(x, axis, i * size, size);
    return end_with_parts(&call, parts, count);
}

tg_status tg_unbind(tg_tensor x, int axis, tg_tensor *parts, size_t count) {
    tgi_composite call = tgi_composite_begin(x.context, "unbind");
    int64_t length = tg_size(x, axis);
    if (require_array(&call, "parts", parts, count) &&
        tgi_expect(&call, count == (size_t)length, "count is %zu, but axis %d has %" PRId64 " entries", count, axis,
                   length))
        for (int64_t i = 0; i < length; i++)
            parts[i] = tg_select(x, axis, i);
    return end_with_parts(&call, parts, count);
}

tg_tensor tg_slice_scatter(tg_tensor x, tg_tensor source, int axis, int64_t start, int64_t stop, int64_t step) {
    tgi_composite call = tgi_composite_begin_on(x, source.context, "slice_scatter");
    tg_tensor entries = tg_arange(x.context, TG_I64, 0, (double)tg_size(x, axis), 1);
    return tgi_composite_end(&call, tg_index_copy(x, tg_slice(entries, 0, start, stop, step), source, axis));
}

tg_tensor tg_select_scatter(tg_tensor x, tg_tensor source, int axis, int64_t index) {
    tgi_composite call = tgi_composite_begin_on(x, source.context, "select_scatter");
    source = tgi_live_operand(&call, source, "the source");
    tg_dims shape = tg_shape(x), given = tg_shape(source);
    if (!tgi_expect_axis(&call, &axis, shape.count) || !require_entry(&call, &index, shape.at[axis]))
        return tgi_composite_end(&call, x);
    tg_dims entry = tgi_spliced(shape, axis, axis + 1, TG_NO_DIMS);
    if (!tgi_expect(&call, tg_dims_equal(given, entry), "the source has shape %s; expected %s",
                    tg_dims_format(given).text, tg_dims_format(entry).text))
        return tgi_composite_end(&call, x);
    tg_tensor place = tg_scalar(x.context, TG_I64, (double)index);
    return tgi_composite_end(&call, tg_index_copy(x, place, tg_unsqueeze(source, axis), axis));
}
