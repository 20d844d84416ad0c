/* The ops that write to a tensor and give no output, and the pointers to its memory. */
#include "ops/transfer.h"
#include "runtime/faults.h"

enum { TARGET, SOURCE };

#define WRITE(op)                                                                                                      \
    .id = TGI_NO_ID, .name = #op, .own_dtypes = 1 << TARGET | 1 << SOURCE, .writes = 1 << TARGET, .only_writes = true
#define ALONE .inputs = {"the target"}, .required_inputs = 1
#define WITH_SOURCE .inputs = {"the target", "the source"}, .required_inputs = 2

/* The error goes to the target's context, even if the source has another. */
static tg_status apply(const tgi_op *op, tg_tensor target, tg_tensor source, void *attributes) {
    return tgi_apply_for(target.context, op, (tg_tensor[]){target, source}, op->required_inputs, attributes, NULL, 0);
}

typedef struct host_array {
    tg_dtype dtype;
    const void *data;
    size_t count;
} host_array;

static bool write_infer(tgi_call *call) {
    const host_array *array = call->attributes;
    return tgi_check_host_array(call->context, call->inputs[TARGET], array->dtype, array->data, array->count);
}

static tgi_buffer *write_forward(tgi_call *call) {
    const host_array *array = call->attributes;
    tgi_upload(call->context, call->inputs[TARGET], array->dtype, array->data);
    return NULL;
}

tg_status tg_write(tg_tensor target, tg_dtype dtype, const void *data, size_t count) {
    static const tgi_op op = {WRITE(write), ALONE, .infer = write_infer, .forward = write_forward};
    return apply(&op, target, TG_NONE, &(host_array){dtype, data, count});
}

static bool check_source(tgi_call *call) {
    const tg_dims *source = &call->inputs[SOURCE]->shape;
    tg_dims joint = call->shape;
    return (tgi_broadcast_with(&joint, source) && tgi_same_shape(&joint, &call->shape)) ||
           tgi_refuse(call->context, "the source has shape %s, which does not broadcast to the target's %s",
                      tg_dims_format(*source).text, tg_dims_format(call->shape).text);
}

/* The source, or a copy if writing the target would change it on the way. */
static tgi_buffer *source_of(const tgi_call *call) {
    tgi_buffer *source = call->inputs[SOURCE], *target = call->inputs[TARGET];
    uintptr_t from = (uintptr_t)tgi_data_of(source), to = (uintptr_t)tgi_data_of(target);
    bool overlaps = from < to + tgi_bytes(target) && to < from + tgi_bytes(source); /* borrowed memory may, in part */
    return overlaps ? tgi_clone(call->context, source, tgi_dtype(source), TGI_PLAIN) : source;
}

static tgi_buffer *assign_forward(tgi_call *call) {
    tgi_copy_into(call->context, call->inputs[TARGET], source_of(call));
    return NULL;
}

tg_status tg_assign(tg_tensor target, tg_tensor source) {
    static const tgi_op op = {WRITE(assign), WITH_SOURCE, .infer = check_source, .forward = assign_forward};
    return apply(&op, target, source, NULL);
}

static bool fill_infer(tgi_call *call) {
    return tgi_check_fill_value(call->context, "the value", tgi_dtype(call->inputs[TARGET]),
                                *(const double *)call->attributes);
}

static tgi_buffer *fill_forward(tgi_call *call) {
    tgi_fill(call->context, call->inputs[TARGET], *(const double *)call->attributes);
    return NULL;
}

tg_status tg_fill(tg_tensor target, double value) {
    static const tgi_op op = {WRITE(fill), ALONE, .infer = fill_infer, .forward = fill_forward};
    return apply(&op, target, TG_NONE, &value);
}

static bool blend_infer(tgi_call *call) {
    tg_dtype target = tgi_dtype(call->inputs[TARGET]), source = tgi_dtype(call->inputs[SOURCE]);
    return check_source(call) &&
           ((target != TG_I64 && source == target) ||
            tgi_refuse(call->context,
                       "the target has dtype %s and the source has %s; they must have one floating dtype",
                       tg_dtype_name(target), tg_dtype_name(source)));
}

/* The attributes are the map, without its inputs. */
static tgi_buffer *map_forward(tgi_call *call) {
    tgi_map_request map = *(const tgi_map_request *)call->attributes;
    map.x = call->inputs[TARGET];
    map.y = call->inputs[SOURCE] ? source_of(call) : NULL;
    tgi_map_into(call->context, map.x, map);
    return NULL;
}

tg_status tg_blend(tg_tensor target, double keep, tg_tensor source, double add) {
    static const tgi_op op = {WRITE(blend), WITH_SOURCE, .infer = blend_infer, .forward = map_forward};
    return apply(&op, target, source, &(tgi_map_request){TGI_MAP_blend_value, .p = keep, .q = add});
}

static bool increment_infer(tgi_call *call) {
    tg_dtype dtype = tgi_dtype(call->inputs[TARGET]);
    return dtype == TG_I64 ||
           tgi_refuse(call->context, "the target has dtype %s; it must be i64", tg_dtype_name(dtype));
}

tg_status tg_increment(tg_tensor target, int32_t amount) {
    static const tgi_op op = {WRITE(increment), ALONE, .infer = increment_infer, .forward = map_forward};
    return apply(&op, target, TG_NONE, &(tgi_map_request){TGI_MAP_shift_value, .p = amount});
}

static bool check_lendable(tg_context *context, const tgi_buffer *buffer) {
    return tgi_outside_step(context) &&
           (buffer->last_axis == TGI_PLAIN ||
            tgi_refuse(context, "the tensor is not stored in row-major order; tg_copy_to gives a copy that is"));
}

const void *tg_data(tg_tensor tensor) {
    const tgi_slot *slot = tgi_enter_with(tensor, "data");
    return slot && check_lendable(tensor.context, slot->buffer) ? tgi_data_of(slot->buffer) : NULL;
}

static bool lend_infer(tgi_call *call) { return check_lendable(call->context, call->inputs[TARGET]); }

/* The caller does the writing. */
static tgi_buffer *lend_forward(tgi_call *call) {
    *(void **)call->attributes = tgi_data_of(call->inputs[TARGET]);
    return NULL;
}

void *tg_mutable_data(tg_tensor target) {
    static const tgi_op op = {WRITE(mutable_data), ALONE, .infer = lend_infer, .forward = lend_forward};
    void *data = NULL;
    apply(&op, target, TG_NONE, (void *)&data);
    return data;
}
