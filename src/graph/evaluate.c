/* Applies a graph's nodes in turn: the static ones on the host, and the others in the graph's own context. */
#include "graph/graph.h"

/* A value is in one of the two contexts, and is copied to the other when a node needs it there. */
typedef struct value {
    tg_tensor on_host, on_device;
    bool is_borrowed; /* The one that it began with is an input, a member or a constant. */
} value;

typedef struct evaluator {
    tgi_graph *graph;
    tgi_evaluation job;
    value *values;
    size_t inputs_seen, outputs_seen;
    uint64_t folded_bytes;
    /* A graph that was converted, or is under autocast, has one floating dtype in the place of all that it lists. */
    bool converts;
    tg_dtype floating;
} evaluator;

static void choose_floating(evaluator *e) {
    const tgi_graph *graph = e->graph;
    e->converts = graph->layer->casts;
    e->floating = graph->layer->computes_in;
    for (uint32_t i = 0; i < graph->members.count + graph->inputs.count && !e->converts; i++) {
        bool is_input = i >= graph->members.count;
        const tgi_graph_node *node =
            is_input ? tgi_node_in(&graph->inputs, i - graph->members.count) : tgi_node_in(&graph->members, i);
        tg_dtype dtype = tg_dtype_of(is_input ? e->job.inputs[i - graph->members.count] : node->member->tensor);
        if (node->listed.dtype == TG_I64 || dtype == TG_I64 || (!is_input && node->member->at_least_f32))
            continue;
        e->converts = dtype != node->listed.dtype;
        e->floating = dtype;
        return;
    }
}

static tg_dtype converted_dtype(const evaluator *e, tg_dtype dtype) {
    return e->converts && dtype != TG_I64 ? e->floating : dtype;
}

static tg_tensor converted(const evaluator *e, tg_tensor x) {
    return tgi_as_dtype(x, converted_dtype(e, tg_dtype_of(x)));
}

static tg_tensor on_host(const evaluator *e, int64_t index) {
    value *v = &e->values[index];
    if (tg_is_none(v->on_host))
        v->on_host = tg_copy_to(e->graph->host, v->on_device);
    return v->on_host;
}

/* A finite number stays finite. Exporters mask by a product with the lowest f32, and zero times infinity is NaN. */
static tg_tensor converted_from_host(const evaluator *e, tg_tensor source) {
    const double largest_f16 = 65504;
    tg_tensor x = tg_copy_to(e->graph->context, source), y = converted(e, x);
    bool may_overflow = tg_dtype_of(y) != tg_dtype_of(x) && tg_numel(y) &&
                        (tg_item(tg_amax(source, TG_NO_DIMS, false)) > largest_f16 ||
                         tg_item(tg_amin(source, TG_NO_DIMS, false)) < -largest_f16);
    return may_overflow ? tg_where(tg_isfinite(x), tg_nan_to_num(y, NULL), y) : y;
}

static tg_tensor on_device(const evaluator *e, int64_t index) {
    value *v = &e->values[index];
    if (tg_is_none(v->on_device))
        v->on_device = converted_from_host(e, v->on_host);
    return v->on_device;
}

static tg_tensor wherever(const value *v) { return tg_is_none(v->on_device) ? v->on_host : v->on_device; }

static tg_tensor input_for(const evaluator *e, const tgi_graph_node *node, size_t input) {
    int64_t index = node->listed.inputs[input];
    const tgi_graph_composite *composite = node->composite;
    if (index < 0)
        return TG_NONE;
    if (composite && composite->reads_types_only)
        return wherever(&e->values[index]);
    bool is_read = composite && input < 32 && composite->host_inputs >> input & 1;
    return node->is_static || is_read ? on_host(e, index) : on_device(e, index);
}

/* A node is in the mode of the layer that holds its first buffer, so that one batch norm can be in eval mode alone. */
static bool is_training(const evaluator *e, const tgi_graph_node *node) {
    for (size_t i = 0; i < node->listed.input_count; i++) {
        int64_t index = node->listed.inputs[i];
        const tgi_graph_node *input = index < 0 ? NULL : tgi_node_in(&e->graph->nodes, (size_t)index);
        if (input && input->role == TGI_NODE_BUFFER && input->member->at_least_f32)
            return tg_layer_is_training(input->holder);
    }
    return tg_layer_is_training(e->graph->layer);
}

static void read_attribute(const evaluator *e, const tgi_field *field, tg_attribute *attribute) {
    static const tg_attribute_kind kinds[] = {TG_ATTRIBUTE_REAL, TG_ATTRIBUTE_INTEGER, TG_ATTRIBUTE_BOOLEAN,
                                              TG_ATTRIBUTE_LIST, TG_ATTRIBUTE_INTEGER};
    tg_tensor source = on_host(e, attribute->integer);
    size_t count = tg_numel(source);
    attribute->kind = kinds[field->kind];
    if (field->kind == TGI_FIELD_LIST ? count > TG_MAX_RANK : count != 1) {
        tg_fail(e->graph->host, TG_ERROR_ARGUMENT, "attribute \"%s\" is given %zu numbers", field->name, count);
    } else if (field->kind == TGI_FIELD_LIST) {
        attribute->list.count = (int)count;
        tg_read(source, TG_I64, attribute->list.at, count);
    } else if (field->kind == TGI_FIELD_REAL) {
        attribute->real = tg_item(source);
    } else {
        tg_read(source, TG_I64, &attribute->integer, 1);
    }
}

static void switch_off(const tgi_op *op, const tg_tensor *inputs, size_t count, void *attributes) {
    bool has_written = !op->writes;
    for (uint32_t i = 0; i < count; i++)
        has_written |= tgi_among(op, op->writes, i) && !tg_is_none(inputs[i]);
    const tgi_field *field = &op->fields[tgi_field_index(op, op->off_in_eval)];
    if (has_written)
        memset((char *)attributes + field->offset, 0, field->kind == TGI_FIELD_BOOLEAN ? sizeof(bool) : sizeof(double));
}

static void apply_op(const evaluator *e, const tgi_graph_node *node, const tgi_graph_call *call) {
    const tgi_op *op = node->op;
    tg_attribute given[TG_MAX_ATTRIBUTES];
    for (size_t i = 0; i < call->attribute_count; i++) {
        const tgi_field *field = &op->fields[tgi_field_index(op, call->attributes[i].name)];
        given[i] = call->attributes[i];
        if (given[i].kind == TG_ATTRIBUTE_NODE)
            read_attribute(e, field, &given[i]);
        if (given[i].kind == TG_ATTRIBUTE_WORD && field->words == tgi_dtypes && !node->is_static &&
            tgi_word_index(field, given[i].word) >= 0)
            given[i].word = tgi_dtypes[converted_dtype(e, (tg_dtype)tgi_word_index(field, given[i].word))];
    }
    void *attributes = tgi_graph_is_sound(e->graph) && tgi_enter(call->context, op->name)
                           ? tgi_take(call->context, op->attributes_size)
                           : NULL;
    if (attributes && tgi_import_attributes(call->context, op, given, call->attribute_count, attributes)) {
        if (op->off_in_eval && !call->training)
            switch_off(op, call->inputs, call->input_count, attributes);
        tgi_apply_for(call->context, op, call->inputs, call->input_count, attributes, call->outputs,
                      (uint32_t)call->output_count);
    }
    tgi_give_back(call->context, attributes);
}

/* Each value has a handle of its own, so that it can be freed at its last use. */
static void apply_composite(const tgi_graph_node *node, const tgi_graph_call *call) {
    tg_scope scope = tg_scope_begin(call->context);
    node->composite->apply(call);
    for (size_t i = 0; i < call->output_count && !tgi_failed(call->context); i++) {
        tg_tensor output = call->outputs[i];
        if (!tgi_resolve_type(call->context, output, "a result"))
            break;
        call->outputs[i] = tg_keep(tg_is_local(output) ? output : tg_reshape(output, tg_shape(output)));
    }
    tg_scope_end(scope);
}

static void compute(const evaluator *e, const tgi_graph_node *node) {
    const tg_graph_node *listed = &node->listed;
    tg_context *context = e->graph->context;
    tg_tensor *tensors = tgi_take(context, (listed->input_count + listed->output_count) * sizeof *tensors);
    if (!tensors)
        return;
    for (size_t i = 0; i < listed->input_count + listed->output_count; i++)
        tensors[i] = i < listed->input_count ? input_for(e, node, i) : TG_NONE;
    tgi_graph_call call = {node->is_static ? e->graph->host : context,
                           e->graph->host,
                           tensors,
                           listed->input_count,
                           listed->attributes,
                           listed->attribute_count,
                           tensors + listed->input_count,
                           listed->output_count,
                           is_training(e, node)};
    bool is_done = e->job.intercept && e->job.intercept(e->job.user, node, tensors, call.outputs);
    if (!is_done && node->op)
        apply_op(e, node, &call);
    else if (!is_done && tgi_graph_is_sound(e->graph))
        apply_composite(node, &call);
    for (size_t i = 0; i < listed->output_count; i++) {
        value *output = &e->values[(size_t)node->index + i];
        *(node->is_static ? &output->on_host : &output->on_device) = call.outputs[i];
    }
    tgi_give_back(context, tensors);
}

static void drop_if_spent(const evaluator *e, int64_t index, int64_t user) {
    if (index < 0 || tgi_node_in(&e->graph->nodes, (size_t)index)->last_use != user || e->values[index].is_borrowed)
        return;
    tg_disown(e->values[index].on_host);
    tg_disown(e->values[index].on_device);
}

/* The host's own limit holds for one moment. This one bounds the time, and the copies that a program keeps. */
static void count_folded(evaluator *e, tg_tensor folded) {
    const uint64_t most = 4 * (uint64_t)TG_MAX_GRAPH_CONSTANT_BYTES;
    e->folded_bytes += tg_numel(folded) * tg_dtype_size(tg_dtype_of(folded));
    if (e->folded_bytes > most)
        tg_fail(e->graph->context, TG_ERROR_MEMORY,
                "forward: the values that follow from constants and shapes take more than %d MiB in all",
                (int)(most >> 20));
}

static void visit(evaluator *e, const tgi_graph_node *node) {
    value *own = &e->values[node->index];
    own->is_borrowed = node->role < TGI_NODE_FURTHER_OUTPUT;
    switch (node->role) {
    case TGI_NODE_INPUT:
        own->on_device = e->job.inputs[e->inputs_seen++];
        if (tg_dtype_of(own->on_device) != converted_dtype(e, node->listed.dtype))
            tg_fail(e->graph->context, TG_ERROR_ARGUMENT, "forward: the input has dtype %s, but the graph takes %s",
                    tg_dtype_name(tg_dtype_of(own->on_device)), tg_dtype_name(converted_dtype(e, node->listed.dtype)));
        break;
    case TGI_NODE_OUTPUT: {
        const tgi_graph_node *source = tgi_node_in(&e->graph->nodes, (size_t)node->listed.inputs[0]);
        own->on_device = on_device(e, source->index);
        if (tgi_is_member(source))
            own->on_device = tg_reshape(own->on_device, tg_shape(own->on_device));
        e->job.outputs[e->outputs_seen++] = own->on_device;
        break;
    }
    case TGI_NODE_PARAMETER:
    case TGI_NODE_BUFFER:
        own->on_device = node->member->at_least_f32 ? node->member->tensor : converted(e, node->member->tensor);
        break;
    case TGI_NODE_CONSTANT: own->on_host = node->constant; break;
    case TGI_NODE_RANDOM_STATE: own->on_device = e->job.random_state; break;
    case TGI_NODE_FURTHER_OUTPUT: break;
    default: compute(e, node);
    }
    if (node->is_static && !own->is_borrowed && tgi_graph_is_sound(e->graph))
        count_folded(e, own->on_host);
}

void tgi_graph_evaluate(tgi_graph *graph, tgi_evaluation evaluation) {
    tg_context *context = graph->context;
    evaluator e = {graph, evaluation,
                   .values = tgi_graph_host(graph) ? tgi_take(context, graph->nodes.count * sizeof(value)) : NULL};
    if (!e.values)
        return;
    memset(e.values, 0, graph->nodes.count * sizeof(value));
    choose_floating(&e);
    tg_scope on_the_host = tg_scope_begin(graph->host);
    for (uint32_t at = 0; at < graph->nodes.count && tgi_graph_is_sound(graph); at++) {
        const tgi_graph_node *node = tgi_node_in(&graph->nodes, at);
        visit(&e, node);
        if (!tgi_graph_is_sound(graph)) {
            tgi_name_node_in_error(context, at, &node->listed);
            break;
        }
        tg_tensor result = wherever(&e.values[at]);
        if (evaluation.types)
            evaluation.types[at] = (tg_value_type){converted_dtype(&e, tg_dtype_of(result)), tg_shape(result)};
        for (size_t i = 0; i < node->listed.input_count; i++)
            drop_if_spent(&e, node->listed.inputs[i], at);
        drop_if_spent(&e, at, at);
    }
    tg_scope_end(on_the_host);
    tgi_give_back(context, e.values);
}
