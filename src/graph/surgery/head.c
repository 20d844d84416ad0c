/*
 * The head is each linear map from which an output follows without passing through another; a distilled network has
 * two. What follows from the head is its tail, where reshapes, resizes and declared shapes may hold the old width.
 */
#include "graph/surgery/copy.h"
#include "runtime/client/options.h"
#include <math.h>

typedef struct mark {
    bool is_reached, is_map;
    bool is_in_tail;
    bool follows_weight; /* It follows from a transpose or cast of the head's weight, and not through the head. */
    bool is_renewed;     /* It is a parameter of the head. */
    bool is_shared;      /* Such a one that the trunk reads too. */
    int axis;            /* Where such a one has the width. */
    int64_t fan_in;
    int64_t renewed_at;      /* Its successor's place in the new graph. */
    uint32_t renewed_inputs; /* A bit for each input through which the node reads the head's parameters. */
} mark;

typedef struct head {
    tgi_graph *graph;
    mark *marks;
    int64_t old_width, width;
    tg_key key;
} head;

static int64_t integer_attribute(const tgi_graph_node *node, const char *name, int64_t fallback) {
    const tg_attribute *attribute = tgi_listed_attribute(node, name);
    return attribute ? attribute->integer : fallback;
}

static bool is_convolution(const tgi_graph_node *node) {
    return tgi_has_op(node, "conv") || tgi_has_op(node, "convolve");
}

static bool is_map(const tgi_graph_node *node) {
    return is_convolution(node) || tgi_has_op(node, "linear") || tgi_has_op(node, "matmul") ||
           tgi_has_op(node, "multiply_add");
}

static bool transposes(const tgi_graph_node *node) {
    return tgi_has_op(node, "reverse_axes") || (tgi_has_op(node, "permute") && node->listed.attribute_count &&
                                                tg_dims_equal(node->listed.attributes[0].list, TG_DIMS(1, 0)));
}

static const tgi_graph_node *input_of(const head *h, const tgi_graph_node *node, size_t input) {
    return input < node->listed.input_count && node->listed.inputs[input] >= 0
               ? tgi_node_of(h->graph, node->listed.inputs[input])
               : NULL;
}

static void renew(const head *h, const tgi_graph_node *reader, size_t input, int axis, int64_t fan_in) {
    mark *own = &h->marks[reader->listed.inputs[input]];
    h->marks[reader->index].renewed_inputs |= 1U << input;
    own->is_renewed = true;
    own->axis = axis;
    own->fan_in = fan_in;
}

/* The last entry that is the old width, or -1. */
static int width_axis(const head *h, const tg_dims *sizes) {
    int axis = sizes->count - 1;
    while (axis >= 0 && sizes->at[axis] != h->old_width)
        axis--;
    return axis;
}

static void find_bias(const head *h, const tgi_graph_node *reader, size_t input, const tgi_graph_node *map) {
    const tgi_graph_node *bias = input_of(h, reader, input);
    if (!bias || bias->role != TGI_NODE_PARAMETER || tg_numel(bias->member->tensor) != (size_t)h->old_width)
        return;
    tg_dims shape = tg_shape(bias->member->tensor);
    if (shape.count)
        renew(h, reader, input, width_axis(h, &shape), h->marks[map->index].fan_in);
}

/* An exporter may transpose or cast the weight on its way. */
static bool find_weight(head *h, const tgi_graph_node *map) {
    const tgi_graph_node *reader = map, *weight = input_of(h, map, 1);
    int axis = tgi_has_op(map, "matmul") || (tgi_has_op(map, "multiply_add") && !integer_attribute(map, "transB", 0));
    for (; weight && (transposes(weight) || tgi_has_op(weight, "cast")); weight = input_of(h, reader, 0)) {
        axis ^= transposes(weight);
        reader = weight;
    }
    tg_dims shape = weight && weight->role == TGI_NODE_PARAMETER ? tg_shape(weight->member->tensor) : TG_NO_DIMS;
    bool fits = shape.count > 1 && shape.at[0] && shape.at[1] && (shape.count == 2 || is_convolution(map)) &&
                integer_attribute(map, map->op ? "groups" : "group", 1) == 1;
    for (int i = 2; i < shape.count; i++)
        fits &= shape.at[i] == 1;
    if (!fits || (h->old_width && shape.at[axis] != h->old_width))
        return false;
    h->old_width = shape.at[axis];
    h->marks[map->index].is_map = true;
    h->marks[map->index].fan_in = shape.at[1 - axis];
    renew(h, reader, reader == map, axis, shape.at[1 - axis]);
    find_bias(h, map, 2, map);
    return true;
}

static bool find_maps(head *h, int64_t output) {
    h->marks[output].is_reached = true;
    for (int64_t at = output; at >= 0; at--) {
        const tgi_graph_node *node = tgi_node_of(h->graph, at);
        if (!h->marks[at].is_reached || node->is_static)
            continue;
        if (node->role == TGI_NODE_INPUT || (is_map(node) && !find_weight(h, node))) {
            tgi_refuse(h->graph->context, "the output must follow from linear maps or 1×1 convolutions of one width, "
                                          "whose weights are parameters, but this comes before any");
            tgi_name_node_in_error(h->graph->context, at, &node->listed);
            return false;
        }
        if (node->role == TGI_NODE_FURTHER_OUTPUT)
            h->marks[at - 1].is_reached = true;
        for (size_t i = 0; !is_map(node) && i < node->listed.input_count; i++)
            if (node->listed.inputs[i] >= 0)
                h->marks[node->listed.inputs[i]].is_reached = true;
    }
    if (!h->old_width)
        tgi_refuse(h->graph->context, "the output follows from no linear map");
    return h->old_width != 0;
}

static void follow_maps(const head *h) {
    for (uint32_t at = 0; at < h->graph->nodes.count; at++) {
        const tgi_graph_node *node = tgi_node_of(h->graph, at);
        mark *own = &h->marks[at];
        for (size_t i = 0; own->is_reached && tgi_has_op(node, "add") && i < 2; i++)
            if (input_of(h, node, i) && h->marks[node->listed.inputs[i]].is_map)
                find_bias(h, node, 1 - i, input_of(h, node, i));
        own->is_in_tail =
            own->is_map || own->renewed_inputs || (node->role == TGI_NODE_FURTHER_OUTPUT && own[-1].is_in_tail);
        for (size_t i = 0; i < node->listed.input_count; i++)
            own->is_in_tail |= node->listed.inputs[i] >= 0 && h->marks[node->listed.inputs[i]].is_in_tail;
    }
    for (uint32_t at = 0; at < h->graph->nodes.count; at++) {
        const tgi_graph_node *node = tgi_node_of(h->graph, at);
        for (size_t i = 0; i < node->listed.input_count; i++)
            if (node->listed.inputs[i] >= 0 && (i > 2 || !(h->marks[at].renewed_inputs >> i & 1)))
                h->marks[node->listed.inputs[i]].is_shared = true;
    }
}

/* The head gets its new weight through the old transpose or cast, so the trunk must not read that. */
static bool check_trunk(const head *h) {
    for (uint32_t at = 0; at < h->graph->nodes.count; at++) {
        const tgi_graph_node *node = tgi_node_of(h->graph, at);
        mark *own = &h->marks[at];
        if (own->is_map && input_of(h, node, 0) && h->marks[node->listed.inputs[0]].follows_weight)
            return tgi_refuse(h->graph->context, "the trunk reads the same transpose or cast of a weight as the head");
        own->follows_weight = (own->renewed_inputs && (transposes(node) || tgi_has_op(node, "cast"))) ||
                              (node->role == TGI_NODE_FURTHER_OUTPUT && own[-1].follows_weight);
        for (size_t i = 0; !own->is_map && i < node->listed.input_count; i++)
            own->follows_weight |= input_of(h, node, i) && h->marks[node->listed.inputs[i]].follows_weight;
    }
    return true;
}

/* The caller frees `marks`. */
static bool find_head(head *h, size_t output) {
    tg_context *context = h->graph->context;
    if (output >= h->graph->outputs.count) {
        tgi_refuse(context, "the output is number %zu, and the graph has %u", output, h->graph->outputs.count);
        return false;
    }
    h->marks = tg_allocate(context, h->graph->nodes.count, sizeof *h->marks);
    if (!h->marks || !find_maps(h, tgi_node_in(&h->graph->outputs, output)->index))
        return false;
    follow_maps(h);
    return true;
}

tg_state_dict *tg_graph_head_state_dict(const tg_layer *graph, size_t output) {
    head h = {.graph = tgi_graph_to_copy(graph, "graph_head_state_dict")};
    tg_state_dict *dict = h.graph && find_head(&h, output) ? tg_layer_state_dict(graph) : NULL;
    if (dict) {
        tg_state_entry *entries = (tg_state_entry *)dict->entries;
        size_t count = 0;
        for (size_t i = 0; i < dict->count; i++) {
            int64_t index = tg_graph_find(graph, entries[i].name);
            if (index >= 0 && h.marks[index].is_renewed)
                entries[count++] = entries[i];
        }
        dict->count = count;
    }
    tg_free(h.marks);
    return dict;
}

/* As a new layer draws it. Where the trunk keeps the old one, this needs another name. */
static int64_t add_successor(const head *h, const tgi_copy *copy, const tgi_graph_node *old) {
    const mark *own = &h->marks[old->index];
    char name[TGI_LONGEST_PATH + 8];
    snprintf(name, sizeof name, "%s%s", old->listed.name, own->is_shared ? "_head" : "");
    tg_graph_node node = *TG_GRAPH_NODE(.op = "parameter", .name = name, .dtype = old->listed.dtype, .has_shape = true,
                                        .shape = tg_shape(old->member->tensor));
    node.shape.at[own->axis] = h->width;
    double bound = 1 / sqrt((double)own->fan_in);
    node.value = tg_uniform(h->graph->context, tg_dtype_of(old->member->tensor), node.shape, -bound, bound,
                            tg_derive_key(h->key, (uint64_t)old->index));
    return tg_graph_add(copy->builder, &node);
}

/* Whether a node is a constant list that holds the old width. `sizes` then has the new one in its place. */
static bool widened(const head *h, const tgi_graph_node *list, tg_dims *sizes) {
    if (list->role != TGI_NODE_CONSTANT || list->listed.dtype != TG_I64 || tg_numel(list->constant) > TG_MAX_RANK)
        return false;
    *sizes = (tg_dims){.count = (int)tg_numel(list->constant)};
    int axis = tg_read(list->constant, TG_I64, sizes->at, (size_t)sizes->count) == TG_OK ? width_axis(h, sizes) : -1;
    if (axis >= 0)
        sizes->at[axis] = h->width;
    return axis >= 0;
}

/* Beside a free batch axis, the width is one of the parts that are joined. */
static int64_t widened_concat(const head *h, tgi_copy *copy, const tgi_graph_node *concat) {
    int64_t parts[TG_MAX_RANK];
    bool is_done = false;
    for (size_t i = concat->listed.input_count; i--;) {
        tg_dims sizes;
        bool holds_it = !is_done && input_of(h, concat, i) && widened(h, input_of(h, concat, i), &sizes);
        parts[i] = holds_it ? tgi_add_sizes(copy, sizes) : tgi_place_of(copy, concat->listed.inputs[i]);
        is_done |= holds_it;
    }
    return is_done ? tg_graph_add(copy->builder, TG_GRAPH_NODE(.op = "concat", .dtype = TG_I64, .inputs = parts,
                                                               .input_count = concat->listed.input_count))
                   : TGI_UNPLACED;
}

static void widen_reshape(const head *h, tgi_copy *copy, const tgi_graph_node *reshape) {
    int64_t source = tgi_source_of(reshape, 1);
    const tgi_graph_node *shape = source < 0 ? NULL : tgi_node_of(h->graph, source);
    tg_dims sizes;
    if (!shape) {
        tg_dims *list = &copy->attributes[0].list;
        if (copy->attributes[0].kind == TG_ATTRIBUTE_LIST && width_axis(h, list) >= 0)
            list->at[width_axis(h, list)] = h->width;
    } else if (widened(h, shape, &sizes)) {
        tgi_copy_set_shape(copy, reshape, sizes);
    } else if (tgi_has_op(shape, "concat") && shape->listed.input_count <= TG_MAX_RANK) {
        copy->operands[1] = widened_concat(h, copy, shape);
    }
}

static void copy_nodes(const head *h, tgi_copy *copy) {
    for (uint32_t at = 0; at < h->graph->nodes.count; at++) {
        const tgi_graph_node *node = tgi_node_of(h->graph, at);
        mark *own = &h->marks[at];
        if (own->is_renewed)
            own->renewed_at = add_successor(h, copy, node);
        if ((own->is_renewed && !own->is_shared) || !tgi_copy_take(copy, node))
            continue;
        for (size_t i = 0; own->renewed_inputs >> i; i++)
            if (own->renewed_inputs >> i & 1)
                copy->operands[i] = h->marks[node->listed.inputs[i]].renewed_at;
        if (own->is_in_tail && tgi_is_reshape(node) && h->marks[node->listed.inputs[0]].is_in_tail)
            widen_reshape(h, copy, node);
        else if (own->is_in_tail && tgi_resizes_to_sizes(node))
            tgi_copy_keep_axes(copy, node, 2);
        tgi_copy_put(copy, node);
    }
}

/*
 * Tries the new graph, unless even the old one refuses the inputs that its declarations suggest. Returns the types of
 * its nodes, or NULL.
 */
static tg_value_type *try_out(const head *h, tg_layer *renewed) {
    tg_context *context = h->graph->context;
    size_t count = h->graph->inputs.count;
    tg_value_type *types = tg_allocate(context, h->graph->nodes.count + tg_graph_node_count(renewed), sizeof *types);
    tg_tensor *examples = tgi_example_inputs(h->graph, 2);
    bool can_try = tg_graph_infer(h->graph->layer, examples, count, types) == TG_OK;
    if (tg_error_status(context) == TG_ERROR_ARGUMENT)
        tg_clear_error(context);
    tg_free(examples);
    examples = can_try ? tgi_example_inputs(renewed->definition.user, 2) : NULL;
    if (examples && tg_graph_infer(renewed, examples, count, types) == TG_ERROR_ARGUMENT) {
        tgi_error error = tgi_take_error(context);
        tg_fail(context, error.status, "graph_replace_head: what follows the head does not take a width of %lld: %s",
                (long long)h->width, error.message);
    }
    tg_free(examples);
    if (!can_try)
        tg_free(types);
    return can_try ? types : NULL;
}

static void declare_tail(const head *h, const tgi_copy *copy, const tg_value_type *types) {
    for (uint32_t at = 0; at < h->graph->nodes.count; at++) {
        tg_graph_node *node = h->marks[at].is_in_tail ? tgi_declaration_of(copy, at) : NULL;
        for (int axis = 0; node && node->has_shape && axis < node->shape.count; axis++) {
            int64_t *size = &node->shape.at[axis];
            if (*size != TG_ANY_SIZE && types)
                *size = types[copy->places[at]].shape.at[axis];
            else if (*size % h->old_width == 0)
                *size = TG_ANY_SIZE;
        }
    }
}

static void freeze_trunk(const head *h, tg_layer *renewed) {
    tg_layer_freeze(renewed);
    for (uint32_t at = 0; at < h->graph->nodes.count; at++)
        if (h->marks[at].is_renewed)
            tg_set_requires_grad(tg_graph_value(renewed, h->marks[at].renewed_at), true);
}

static tg_layer *replace(head *h, bool freezes) {
    tg_context *context = h->graph->context;
    tgi_copy *copy = tgi_copy_begin(h->graph);
    h->key = tg_next_key(context);
    if (copy)
        copy_nodes(h, copy);
    tg_layer *renewed = tgi_copy_end(copy);
    tg_value_type *types = renewed ? try_out(h, renewed) : NULL;
    if (renewed && !tgi_failed(context)) {
        declare_tail(h, copy, types);
        if (freezes)
            freeze_trunk(h, renewed);
    }
    tg_free(types);
    tg_free(copy);
    return tgi_layer_finish(renewed);
}

tg_layer *tg_graph_replace_head(const tg_layer *graph, int64_t width, const tg_head_options *options) {
    head h = {tgi_graph_to_copy(graph, "graph_replace_head"), .width = width};
    tg_head_options given;
    if (!h.graph || !tgi_read_options(h.graph->context, "graph_replace_head", &given, sizeof given, options) ||
        !tgi_check_positive(h.graph->context, "graph_replace_head", "width", width))
        return NULL;
    bool is_found = find_head(&h, given.output) && check_trunk(&h);
    tg_scope scope = tg_scope_begin(h.graph->context);
    tg_layer *renewed = is_found ? replace(&h, given.freeze_trunk) : NULL;
    tg_scope_end(scope);
    tg_free(h.marks);
    tgi_rename_error(h.graph->context, "graph_replace_head");
    return renewed;
}
