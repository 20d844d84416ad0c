/* The nodes that importers add to the graph. */
#include "onnx/import/loader.h"

tgi_value tgi_emit(const tgi_import *op, const char *name, const tgi_emission *emission) {
    const tgi_value *given = emission->many ? emission->many : emission->in;
    size_t count = emission->many ? emission->many_count : sizeof emission->in / sizeof *given, attribute_count = 0;
    while (count && !tgi_has(given[count - 1]))
        count--;
    int64_t *inputs = tgi_arena_take(op->arena, count, sizeof *inputs);
    for (size_t i = 0; inputs && i < count; i++)
        inputs[i] = given[i].successor - 1;
    tg_attribute attributes[sizeof emission->with / sizeof(tg_attribute)];
    for (size_t i = 0; i < sizeof attributes / sizeof *attributes; i++)
        if (emission->with[i].name)
            attributes[attribute_count++] = emission->with[i];
    tgi_onnx_type type = emission->type || !count ? emission->type : given[0].type;
    int64_t node = tg_graph_add(
        op->loader->builder, TG_GRAPH_NODE(.op = name, .inputs = inputs, .input_count = count, .attributes = attributes,
                                           .attribute_count = attribute_count, .output_count = emission->outputs,
                                           .dtype = tgi_dtype_for(type), .origin = op->loader->origin));
    return (tgi_value){node + 1, type};
}

tgi_value tgi_constant(const tgi_import *op, tg_tensor tensor, tgi_onnx_type type) {
    int64_t node = tg_graph_add(op->loader->builder, TG_GRAPH_NODE(.op = "constant", .value = tensor));
    tg_disown(tensor);
    return (tgi_value){node + 1, type};
}

tgi_value tgi_number(const tgi_import *op, double number, tgi_onnx_type type) {
    return tgi_constant(op, tg_scalar(op->context, tgi_dtype_for(type), number), type);
}

tgi_value tgi_integers(const tgi_import *op, const int64_t *integers, size_t count) {
    return tgi_constant(op, tg_from_host(op->context, TG_I64, TG_DIMS((int64_t)count), integers), TGI_INT64);
}

tgi_value tgi_random_state(const tgi_import *op) {
    if (!tgi_has(op->loader->random_state))
        op->loader->random_state = tgi_emit(op, "random_state", &(tgi_emission){.type = TGI_INT64});
    return op->loader->random_state;
}

int64_t tgi_new_key(const tgi_import *op) { return ++op->loader->keys; }
