/* What a form may ask about the graph's node: its inputs, their shapes, and its attributes. */
#include "onnx/export/writer.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const tg_graph_node *tgi_listed(const tgi_export *e) { return tg_graph_node_at(e->graph, e->at); }

const char *tgi_own_formula(const tgi_export *e) { return e->form->formula; }

/* Each op is named once, with its first node. */
tgi_wire *tgi_no_form(tgi_export *e, const char *format, ...) {
    const tg_graph_node *node = tgi_listed(e);
    if (tgi_index_find(&e->refused, node->op, strlen(node->op)) || !tgi_index_reserve(e->context, &e->refused))
        return &e->nothing;
    tgi_index_add(&e->refused, (tgi_indexed){node->op, strlen(node->op), 0});
    char cause[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    const char *place = *node->name ? tgi_arena_text(&e->arena, "\"%.60s\"", node->name)
                                    : tgi_arena_text(&e->arena, "%lld", (long long)e->at);
    e->refusals = tgi_arena_text(&e->arena, "%s%s%s (node %s%s%s)", tgi_text(e->refusals), e->refusals ? ", " : "",
                                 node->op, place, *cause ? ": " : "", cause);
    return &e->nothing;
}

static int64_t input_node(const tgi_export *e, size_t input) {
    const tg_graph_node *node = tgi_listed(e);
    return input < node->input_count ? node->inputs[input] : -1;
}

tgi_wire *tgi_take_as_is(const tgi_export *e, size_t input) {
    return input_node(e, input) < 0 ? NULL : e->nodes[input_node(e, input)].wire;
}

tgi_onnx_type tgi_computed_type(const tgi_export *e, tg_dtype dtype) {
    return e->floating && dtype != TG_I64 && !e->nodes[e->at].is_static ? e->floating : tgi_type_for(dtype, NULL);
}

static bool is_constant_within(const tgi_export *e, int64_t index, double limit) {
    if (strcmp(tg_graph_node_at(e->graph, index)->op, "constant") != 0)
        return false;
    tg_tensor values = tg_graph_value(e->graph, index);
    return !tg_numel(values) || tg_item(tg_amax(tg_abs(values), TG_NO_DIMS, false)) <= limit;
}

/* As in a run, what follows from constants stays finite in a narrower type. A cast alone would overflow. */
static tgi_wire *within_range(tgi_export *e, int64_t index, tgi_onnx_type type) {
    tgi_wire *wire = e->nodes[index].wire;
    if (!e->nodes[index].is_static || tg_dtype_size(tgi_dtype_for(type)) >= tg_dtype_size(tgi_dtype_for(wire->type)))
        return wire;
    double largest = tg_item(tg_nan_to_num(tg_scalar(e->context, tgi_dtype_for(type), INFINITY), NULL));
    return is_constant_within(e, index, largest)
               ? wire
               : WRITE(e, "Where(IsInf(a), a, Clip(a, Neg(b), b))", wire, tgi_number_wire(e, largest, wire->type));
}

tgi_wire *tgi_take_in(tgi_export *e, size_t input) {
    tgi_wire *wire = tgi_take_as_is(e, input);
    if (!wire)
        return NULL;
    tgi_onnx_type type = tgi_computed_type(e, tgi_dtype_for(wire->type));
    return tgi_cast_wire(e, within_range(e, input_node(e, input), type), type);
}

void tgi_set_further(tgi_export *e, size_t output, tgi_wire *wire) {
    if (output < tgi_listed(e)->output_count)
        e->nodes[(size_t)e->at + output].wire = wire;
}

/* Zeros with `size` entries on each free axis, or poison if that would take much memory. */
static tg_tensor example_for(tgi_export *e, const tg_graph_node *input, int64_t size) {
    tg_dims shape = input->shape;
    double count = 1;
    for (int axis = 0; axis < shape.count; axis++) {
        e->has_free_axis |= shape.at[axis] == TG_ANY_SIZE;
        shape.at[axis] = shape.at[axis] == TG_ANY_SIZE ? size : shape.at[axis];
        count *= (double)shape.at[axis];
    }
    if (count > 0x1p26)
        tg_fail(e->context, TG_ERROR_ARGUMENT, "the example is too large");
    bool is_converted = e->floating && input->dtype != TG_I64;
    return tg_zeros(e->context, is_converted ? tgi_dtype_for(e->floating) : input->dtype, shape);
}

/* A graph does not say which sizes its free axes may have, so a few are tried. */
static void infer(tgi_export *e) {
    static const int64_t sizes[] = {2, 1, 64, 224};
    size_t count = tg_graph_input_count(e->graph);
    tg_tensor *examples = tgi_arena_take(&e->arena, count, sizeof *examples);
    tg_value_type *types = tgi_arena_take(&e->arena, tg_graph_node_count(e->graph), sizeof *types);
    for (size_t trial = 0; trial < sizeof sizes / sizeof *sizes && !e->inferred && tgi_exports_well(e); trial++) {
        tg_scope scope = tg_scope_begin(e->context);
        for (size_t i = 0; i < count && tgi_exports_well(e); i++)
            examples[i] = example_for(e, tg_graph_node_at(e->graph, tg_graph_input(e->graph, i)), sizes[trial]);
        if (tg_graph_infer((tg_layer *)e->graph, examples, count, types) == TG_OK)
            e->inferred = types;
        else if (tg_error_status(e->context) == TG_ERROR_ARGUMENT)
            tg_clear_error(e->context);
        tg_scope_end(scope);
    }
    e->has_inferred = true;
}

static bool find_inferred(tgi_export *e, int64_t index, tg_dims *shape) {
    if (!e->has_inferred)
        infer(e);
    *shape = e->inferred ? e->inferred[index].shape : TG_NO_DIMS;
    return e->inferred != NULL;
}

bool tgi_shape_of_node(tgi_export *e, int64_t index, tg_dims *shape) {
    const tg_graph_node *node = tg_graph_node_at(e->graph, index);
    *shape = node->shape;
    if (node->has_shape)
        return true;
    bool is_found = find_inferred(e, index, shape);
    *shape = e->has_free_axis ? tgi_repeating(TG_ANY_SIZE, shape->count) : *shape;
    return is_found;
}

bool tgi_find_shape(tgi_export *e, size_t input, tg_dims *shape) {
    *shape = TG_NO_DIMS;
    return input_node(e, input) >= 0 && tgi_shape_of_node(e, input_node(e, input), shape);
}

int tgi_need_rank(tgi_export *e, size_t input) {
    tg_dims shape;
    if (!tgi_find_shape(e, input, &shape))
        tgi_no_form(e, "the rank of its input %zu is not known", input);
    return shape.count;
}

int64_t tgi_need_size(tgi_export *e, size_t input, int axis) {
    tg_dims shape;
    tgi_find_shape(e, input, &shape);
    int place = axis < 0 ? axis + shape.count : axis;
    if (place >= 0 && place < shape.count && shape.at[place] != TG_ANY_SIZE)
        return shape.at[place];
    tgi_no_form(e, "axis %d of its input %zu is free", axis, input);
    return 1;
}

const tg_attribute *tgi_given(const tgi_export *e, const char *name) {
    const tg_graph_node *node = tgi_listed(e);
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}

bool tgi_is_computed(const tgi_export *e, const char *name) {
    return tgi_given(e, name) && tgi_given(e, name)->kind == TG_ATTRIBUTE_NODE;
}

static const tg_attribute *fixed(tgi_export *e, const char *name) {
    if (!tgi_is_computed(e, name))
        return tgi_given(e, name);
    tgi_no_form(e, "its %s is worked out as the graph runs", name);
    return NULL;
}

int64_t tgi_fixed_integer(tgi_export *e, const char *name, int64_t fallback) {
    const tg_attribute *given = fixed(e, name);
    return given ? given->integer : fallback;
}

double tgi_fixed_real(tgi_export *e, const char *name, double fallback) {
    const tg_attribute *given = fixed(e, name);
    return !given ? fallback : given->kind == TG_ATTRIBUTE_REAL ? given->real : (double)given->integer;
}

tg_dims tgi_fixed_list(tgi_export *e, const char *name) {
    const tg_attribute *given = fixed(e, name);
    return given && given->kind == TG_ATTRIBUTE_LIST ? given->list : TG_NO_DIMS;
}

const char *tgi_fixed_word(const tgi_export *e, const char *name, const char *fallback) {
    const tg_attribute *given = tgi_given(e, name);
    return given && given->kind == TG_ATTRIBUTE_WORD ? given->word : fallback;
}

bool tgi_says(const tgi_export *e, const char *name, const char *word) {
    return strcmp(tgi_fixed_word(e, name, ""), word) == 0;
}

static tgi_wire *computed(tgi_export *e, const char *name, tgi_onnx_type type) {
    return tgi_cast_wire(e, e->nodes[tgi_given(e, name)->integer].wire, type);
}

tgi_wire *tgi_real_wire(tgi_export *e, const char *name, double fallback, tgi_onnx_type type) {
    return tgi_is_computed(e, name) ? WRITE(e, "Scalar(a)", computed(e, name, type))
                                    : tgi_number_wire(e, tgi_fixed_real(e, name, fallback), type);
}

tgi_wire *tgi_list_wire(tgi_export *e, const char *name) {
    if (tgi_is_computed(e, name))
        return WRITE(e, "Reshape(a, [-1])", computed(e, name, TGI_INT64));
    return tgi_given(e, name) ? tgi_dims_wire(e, tgi_fixed_list(e, name)) : NULL;
}

tgi_wire *tgi_integer_wire(tgi_export *e, const char *name, int64_t fallback) {
    return tgi_is_computed(e, name) ? tgi_list_wire(e, name) : tgi_whole_wire(e, tgi_fixed_integer(e, name, fallback));
}

int tgi_list_length(tgi_export *e, const char *name) {
    tg_dims shape;
    if (tgi_is_computed(e, name) && find_inferred(e, tgi_given(e, name)->integer, &shape) && shape.count <= 1)
        return shape.count ? (int)shape.at[0] : 1;
    return tgi_fixed_list(e, name).count;
}
