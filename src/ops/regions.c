/* The ops that copy a box of elements into or out of a larger tensor: concat, slice and pad. */
#include "ops/ops.h"
#include <inttypes.h>

/* Narrows a layout to the entries start, start + step, ... along an axis. */
static tgi_layout region(tgi_layout layout, int64_t axis, int64_t start, int64_t step) {
    layout.array = tgi_array_at(layout.array, (uint64_t)start * layout.stride[axis]);
    layout.stride[axis] *= (uint64_t)step;
    return layout;
}

static tgi_buffer *cut_out(tg_context *context, const tgi_buffer *whole, const tg_dims *shape, int64_t axis,
                           int64_t start, int64_t step) {
    tgi_buffer *part = tgi_new(context, tgi_dtype(whole), shape, whole->last_axis);
    if (tgi_count(part))
        tgi_copy_layout(context, shape, part->last_axis, tgi_layout_of(part),
                        region(tgi_layout_of(whole), axis, start, step));
    return part;
}

static void paste(tg_context *context, tgi_buffer *whole, const tgi_buffer *part, int64_t axis, int64_t start,
                  int64_t step) {
    if (tgi_count(part))
        tgi_copy_layout(context, &part->shape, whole->last_axis, region(tgi_layout_of(whole), axis, start, step),
                        tgi_layout_of(part));
}

/* A new buffer that is zeroed unless `covered` elements are about to fill it. */
static tgi_buffer *background(tg_context *context, const tgi_buffer *like, const tg_dims *shape, uint64_t covered) {
    tgi_buffer *buffer = tgi_new(context, tgi_dtype(like), shape, like->last_axis);
    return covered < tgi_count(buffer) ? tgi_fill(context, buffer, 0) : buffer;
}

typedef struct concat_attributes {
    int64_t axis;
} concat_attributes;

static bool concat_infer(tgi_call *call) {
    int64_t *axis = &((concat_attributes *)call->attributes)->axis;
    if (!tgi_resolve_axis(call->context, axis, call->shape.count))
        return false;
    for (uint32_t i = 1; i < call->input_count; i++) {
        tg_dims other = call->inputs[i]->shape;
        int64_t length = other.at[*axis];
        other.at[*axis] = call->shape.at[*axis];
        if (!tgi_same_shape(&other, &call->shape))
            return tgi_refuse(
                call->context, "tensor %u has shape %s and tensor 0 has %s; they may differ on axis %" PRId64 " only",
                i, tg_dims_format(call->inputs[i]->shape).text, tg_dims_format(call->inputs[0]->shape).text, *axis);
        call->shape.at[*axis] += length;
    }
    return true;
}

static tgi_buffer *concat_forward(tgi_call *call) {
    int64_t axis = ((const concat_attributes *)call->attributes)->axis, start = 0;
    int order = TGI_PLAIN;
    for (uint32_t i = 0; i < call->input_count && order == TGI_PLAIN; i++)
        order = call->inputs[i]->last_axis;
    tgi_buffer *out = tgi_new(call->context, call->dtype, &call->shape, order);
    for (uint32_t i = 0; i < call->input_count; i++) {
        paste(call->context, out, call->inputs[i], axis, start, 1);
        if (call->node)
            call->node->inputs[i].note = (uint32_t)start;
        start += call->inputs[i]->shape.at[axis];
    }
    return out;
}

static void concat_vjp(tgi_vjp *step) {
    int64_t axis = ((const concat_attributes *)step->attributes)->axis;
    for (uint32_t i = 0; i < step->node->input_count; i++)
        if (tgi_wants(step, i))
            tgi_give(step, i,
                     cut_out(step->context, step->g, tgi_input_shape(step, i), axis, step->node->inputs[i].note, 1));
}

const tgi_op tgi_op_concat = {
    TGI_OP_NAMED(concat),
    .inputs = {"a tensor"},
    .required_inputs = 1,
    .variadic = true,
    .takes_i64 = true,
    .fields = {TGI_FIELD(concat_attributes, axis, INTEGER, 0)},
    .attributes_size = sizeof(concat_attributes),
    .infer = concat_infer,
    .forward = concat_forward,
    .vjp = concat_vjp,
};

tg_tensor tg_concat(const tg_tensor *tensors, size_t count, int axis) {
    return tgi_apply(NULL, &tgi_op_concat, tensors, count, &(concat_attributes){axis});
}

typedef struct slice_attributes {
    int64_t axis, start, stop, step;
} slice_attributes;

static int64_t slice_bound(int64_t bound, int64_t size) {
    bound += bound < 0 ? size : 0;
    return bound < 0 ? 0 : bound > size ? size : bound;
}

static bool slice_infer(tgi_call *call) {
    slice_attributes *a = call->attributes;
    if (!tgi_resolve_axis(call->context, &a->axis, call->shape.count))
        return false;
    if (a->step < 1)
        return tgi_refuse(call->context, "step is %" PRId64 "; it must be at least 1", a->step);
    int64_t *size = &call->shape.at[a->axis];
    a->start = slice_bound(a->start, *size);
    a->stop = slice_bound(a->stop, *size);
    *size = a->stop > a->start ? (a->stop - a->start - 1) / a->step + 1 : 0;
    return true;
}

static tgi_buffer *slice_forward(tgi_call *call) {
    const slice_attributes *a = call->attributes;
    return cut_out(call->context, call->inputs[0], &call->shape, a->axis, a->start, a->step);
}

static void slice_vjp(tgi_vjp *step) {
    const slice_attributes *a = step->attributes;
    tgi_buffer *dx = background(step->context, step->g, tgi_input_shape(step, 0), tgi_count(step->g));
    paste(step->context, dx, step->g, a->axis, a->start, a->step);
    tgi_give(step, 0, dx);
}

const tgi_op tgi_op_slice = {
    TGI_OP_NAMED(slice),
    .inputs = {"x"},
    .required_inputs = 1,
    .takes_i64 = true,
    .fields = {TGI_FIELD(slice_attributes, axis, INTEGER, 0), TGI_FIELD(slice_attributes, start, INTEGER, 0),
               TGI_FIELD(slice_attributes, stop, INTEGER, UINT32_MAX), TGI_FIELD(slice_attributes, step, INTEGER, 1)},
    .attributes_size = sizeof(slice_attributes),
    .infer = slice_infer,
    .forward = slice_forward,
    .vjp = slice_vjp,
};

tg_tensor tg_slice(tg_tensor x, int axis, int64_t start, int64_t stop, int64_t step) {
    return tgi_apply_to(&tgi_op_slice, x, &(slice_attributes){axis, start, stop, step});
}

typedef struct pad_attributes {
    tg_dims before, after;
} pad_attributes;

static bool pad_infer(tgi_call *call) {
    tg_context *context = call->context;
    const pad_attributes *a = call->attributes;
    if (a->before.count != a->after.count)
        return tgi_refuse(context, "before has %d entries, but after has %d", a->before.count, a->after.count);
    if (!tgi_check_length(context, "before", &a->before, call->shape.count) ||
        !tgi_check_entries(context, "before", &a->before, -(int64_t)UINT32_MAX) ||
        !tgi_check_entries(context, "after", &a->after, -(int64_t)UINT32_MAX))
        return false;
    for (int i = 0, axis = call->shape.count - a->before.count; i < a->before.count; i++, axis++) {
        int64_t before = a->before.at[i], after = a->after.at[i];
        if (call->shape.at[axis] + (before < 0 ? before : 0) + (after < 0 ? after : 0) < 0)
            return tgi_refuse(context,
                              "a padding of %" PRId64 " before and %" PRId64
                              " after crops more than axis %d of shape %s holds",
                              before, after, axis, tg_dims_format(call->inputs[0]->shape).text);
        call->shape.at[axis] += before + after;
    }
    return true;
}

/* x moved by `direction` times `offsets` along the trailing axes of `shape`, with zeros where it does not reach. */
static tgi_buffer *moved(tg_context *context, const tgi_buffer *x, const tg_dims *shape, const tg_dims *offsets,
                         int direction) {
    tg_dims overlap = *shape;
    int64_t from[TG_MAX_RANK] = {0}, to[TG_MAX_RANK] = {0};
    for (int i = 0, axis = shape->count - offsets->count; i < offsets->count; i++, axis++) {
        int64_t offset = direction * offsets->at[i];
        *(offset < 0 ? &from[axis] : &to[axis]) = offset < 0 ? -offset : offset;
        int64_t left = x->shape.at[axis] - from[axis], room = shape->at[axis] - to[axis];
        overlap.at[axis] = left < 0 || room < 0 ? 0 : left < room ? left : room;
    }
    tgi_buffer *out = background(context, x, shape, tgi_count_of(&overlap));
    if (tgi_count_of(&overlap) == 0)
        return out;
    tgi_layout source = tgi_layout_of(x), target = tgi_layout_of(out);
    for (int axis = 0; axis < shape->count; axis++) {
        source = region(source, axis, from[axis], 1);
        target = region(target, axis, to[axis], 1);
    }
    tgi_copy_layout(context, &overlap, out->last_axis, target, source);
    return out;
}

static tgi_buffer *pad_forward(tgi_call *call) {
    return moved(call->context, call->inputs[0], &call->shape, &((const pad_attributes *)call->attributes)->before, 1);
}

static void pad_vjp(tgi_vjp *step) {
    const pad_attributes *a = step->attributes;
    tgi_give(step, 0, moved(step->context, step->g, tgi_input_shape(step, 0), &a->before, -1));
}

const tgi_op tgi_op_pad = {
    TGI_OP_NAMED(pad),
    .inputs = {"x"},
    .required_inputs = 1,
    .takes_i64 = true,
    .fields = {TGI_FIELD(pad_attributes, before, LIST, TGI_REQUIRED),
               TGI_FIELD(pad_attributes, after, LIST, TGI_REQUIRED)},
    .attributes_size = sizeof(pad_attributes),
    .infer = pad_infer,
    .forward = pad_forward,
    .vjp = pad_vjp,
};

tg_tensor tg_pad(tg_tensor x, tg_dims before, tg_dims after) {
    return tgi_apply_to(&tgi_op_pad, x, &(pad_attributes){before, after});
}
