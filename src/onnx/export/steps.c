/* ONNX's nodes, with their attributes, and the constants among them. */
#include "common/words.h"
#include "onnx/export/writer.h"

#include <string.h>

static tgi_onnx_type result_type(const char *op, tgi_wire *const *inputs, size_t count) {
    if (TGI_IS_AMONG(op, "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"))
        return TGI_BOOL;
    if (TGI_IS_AMONG(op, "Shape", "Size", "ArgMax", "ArgMin", "NonZero"))
        return TGI_INT64;
    size_t model = strcmp(op, "Where") == 0;
    return model < count && inputs[model] ? inputs[model]->type : TGI_NO_TYPE;
}

static tgi_wire *add_step(tgi_export *e, const char *op, tgi_wire **inputs, size_t count) {
    tgi_step *step = tgi_arena_take(&e->arena, 1, sizeof *step);
    if (!step)
        return &e->nothing;
    *step = (tgi_step){TGI_ONNX__NODE__INIT, .inputs = inputs,
                       .first_output = {result_type(op, inputs, count), .step = step},
                       .last_output = &step->first_output, .earlier = e->last_step};
    step->node.op_type = (char *)op;
    step->node.n_input = count;
    step->node.n_output = 1;
    step->node.attribute = step->attributes;
    e->last_step = step;
    e->step_count++;
    return &step->first_output;
}

tgi_wire *tgi_cast_wire(tgi_export *e, tgi_wire *wire, tgi_onnx_type type) {
    if (wire && wire->type != type && wire->narrow)
        wire = wire->narrow;
    if (!wire || wire->type == type)
        return wire;
    tgi_wire **input = tgi_arena_take(&e->arena, 1, sizeof(tgi_wire *));
    if (!input)
        return &e->nothing;
    *input = wire;
    tgi_wire *cast = tgi_with_int(e, add_step(e, "Cast", input, 1), "to", type);
    cast->type = type;
    cast->narrow = wire->type == TGI_BOOL || (type == TGI_INT64 && tgi_stored_as(wire->type)) ? wire : NULL;
    return cast;
}

tgi_wire *tgi_add_step(tgi_export *e, const char *op, tgi_wire *const *inputs, size_t count) {
    while (count && !inputs[count - 1])
        count--;
    size_t truths = TGI_IS_AMONG(op, "And", "Or", "Xor", "Not") ? count : strcmp(op, "Where") == 0;
    tgi_wire **own = tgi_arena_take(&e->arena, count, sizeof(tgi_wire *));
    for (size_t i = 0; own && i < count; i++)
        own[i] = i < truths ? tgi_cast_wire(e, inputs[i], TGI_BOOL) : inputs[i];
    return own ? add_step(e, op, own, count) : &e->nothing;
}

tgi_wire *tgi_new_wire(tgi_export *e, tgi_onnx_type type) {
    tgi_wire *wire = tgi_arena_take(&e->arena, 1, sizeof *wire);
    if (wire)
        wire->type = type;
    return wire ? wire : &e->nothing;
}

tgi_wire *tgi_add_output(tgi_export *e, tgi_wire *first, tgi_onnx_type type) {
    tgi_wire *wire = tgi_new_wire(e, type);
    tgi_step *step = first->step;
    if (step && wire != &e->nothing) {
        wire->step = step;
        step->last_output->next_output = wire;
        step->last_output = wire;
        step->node.n_output++;
    }
    return wire;
}

/* Gives the wire's step a copy of the attribute. */
static tgi_wire *with(tgi_export *e, tgi_wire *wire, const char *name, TgiOnnx__Attribute attribute) {
    TgiOnnx__Attribute *copy = wire->step ? tgi_arena_take(&e->arena, 1, sizeof *copy) : NULL;
    if (copy) {
        *copy = attribute;
        copy->base.descriptor = &tgi_onnx__attribute__descriptor;
        copy->name = (char *)name;
        copy->has_type = true;
        wire->step->attributes[wire->step->node.n_attribute++] = copy;
    }
    return wire;
}

static void *copy_of(tgi_export *e, const void *data, size_t bytes) {
    void *copy = tgi_arena_take(&e->arena, bytes, 1);
    return copy ? memcpy(copy, data, bytes) : NULL;
}

static ProtobufCBinaryData bytes_of(const char *word) { return (ProtobufCBinaryData){strlen(word), (uint8_t *)word}; }

tgi_wire *tgi_with_int(tgi_export *e, tgi_wire *wire, const char *name, int64_t number) {
    return with(e, wire, name, (TgiOnnx__Attribute){.type = TGI_KIND_INT, .has_i = true, .i = number});
}

tgi_wire *tgi_with_float(tgi_export *e, tgi_wire *wire, const char *name, double number) {
    return with(e, wire, name, (TgiOnnx__Attribute){.type = TGI_KIND_FLOAT, .has_f = true, .f = (float)number});
}

tgi_wire *tgi_with_ints(tgi_export *e, tgi_wire *wire, const char *name, const int64_t *numbers, int count) {
    int64_t *copy = copy_of(e, numbers, (size_t)count * sizeof *numbers);
    return with(e, wire, name, (TgiOnnx__Attribute){.type = TGI_KIND_INTS, .n_ints = (size_t)count, .ints = copy});
}

tgi_wire *tgi_with_string(tgi_export *e, tgi_wire *wire, const char *name, const char *word) {
    return with(e, wire, name, (TgiOnnx__Attribute){.type = TGI_KIND_STRING, .has_s = true, .s = bytes_of(word)});
}

tgi_wire *tgi_with_relu(tgi_export *e, tgi_wire *wire, size_t directions) {
    ProtobufCBinaryData words[] = {bytes_of("Relu"), bytes_of("Relu")}, *copy = copy_of(e, words, sizeof words);
    return with(e, wire, "activations",
                (TgiOnnx__Attribute){.type = TGI_KIND_STRINGS, .n_strings = directions, .strings = copy});
}

bool tgi_reserve_bytes(tgi_export *e, uint64_t bytes) {
    e->tensor_bytes += bytes;
    if (e->tensor_bytes > INT32_MAX)
        tg_fail(e->context, TG_ERROR_ARGUMENT, "the model takes 2 GiB or more, which no single ONNX file can hold");
    return tgi_exports_well(e);
}

uint64_t tgi_bytes_in(tg_tensor tensor) { return tg_numel(tensor) * tg_dtype_size(tg_dtype_of(tensor)); }

TgiOnnx__Tensor *tgi_tensor_message(tgi_export *e, tg_tensor tensor) {
    tg_dims shape = tg_shape(tensor);
    TgiOnnx__Tensor message = TGI_ONNX__TENSOR__INIT;
    if (!tgi_exports_well(e))
        return NULL;
    message.n_dims = (size_t)shape.count;
    message.dims = copy_of(e, shape.at, message.n_dims * sizeof *shape.at);
    message.has_data_type = message.has_raw_data = true;
    message.data_type = (int32_t)tgi_type_for(tg_dtype_of(tensor), NULL);
    message.raw_data.len = tgi_bytes_in(tensor);
    message.raw_data.data = tgi_arena_take(&e->arena, message.raw_data.len, 1);
    tg_read(tensor, tg_dtype_of(tensor), message.raw_data.data, tg_numel(tensor));
    if (message.data_type == TGI_BFLOAT16) /* Most ops take it only from there on. */
        tgi_need_opset(e, 22);
    return copy_of(e, &message, sizeof message);
}

/* As a node, since an initializer would be read back as a parameter. */
tgi_wire *tgi_tensor_wire(tgi_export *e, tg_tensor tensor) {
    bool fits = tgi_exports_well(e) && tgi_reserve_bytes(e, tgi_bytes_in(tensor));
    TgiOnnx__Tensor *message = fits ? tgi_tensor_message(e, tensor) : NULL;
    tg_disown(tensor);
    tgi_wire *wire =
        with(e, add_step(e, "Constant", NULL, 0), "value", (TgiOnnx__Attribute){.type = TGI_KIND_TENSOR, .t = message});
    wire->type = message ? (tgi_onnx_type)message->data_type : TGI_NO_TYPE;
    return wire;
}

tgi_wire *tgi_number_wire(tgi_export *e, double number, tgi_onnx_type type) {
    return tgi_tensor_wire(e, tg_cast(tg_scalar(e->context, TG_F64, number), tgi_dtype_for(type)));
}

tgi_wire *tgi_dims_wire(tgi_export *e, tg_dims list) {
    return tgi_tensor_wire(e, tg_from_host(e->context, TG_I64, TG_DIMS(list.count), list.at));
}

tgi_wire *tgi_size_wire(tgi_export *e, tgi_wire *x, int64_t axis) {
    tgi_wire *size = tgi_with_int(e, WRITE(e, "Shape(a)", x), "start", axis);
    return axis == -1 ? size : tgi_with_int(e, size, "end", axis + 1);
}

tg_dims tgi_repeating(int64_t number, int count) {
    tg_dims list = TG_NO_DIMS;
    while (list.count < count && list.count < TG_MAX_RANK)
        list.at[list.count++] = number;
    return list;
}

tg_dims tgi_counting(int64_t first, int count) {
    tg_dims list = tgi_repeating(first, count);
    for (int i = 0; i < list.count; i++)
        list.at[i] += i;
    return list;
}

tgi_wire *tgi_swap_axes(tgi_export *e, tgi_wire *x, int rank, int one, int other) {
    tg_dims order = tgi_counting(0, rank);
    if (rank + one < 0 || rank + other < 0 || rank > TG_MAX_RANK)
        return tgi_no_form(e, "an input has too few or too many axes");
    order.at[rank + one] = rank + other;
    order.at[rank + other] = rank + one;
    return one == other ? x : tgi_with_ints(e, WRITE(e, "Transpose(a)", x), "perm", order.at, rank);
}

void tgi_need_opset(tgi_export *e, int64_t opset) { e->opset = opset > e->opset ? opset : e->opset; }

tg_context *tgi_export_context(const tgi_export *e) { return e->context; }
