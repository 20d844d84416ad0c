/* Imports the nodes of the graph, and those of a function at each call. */
#include "io/file.h"
#include "onnx/import/loader.h"

#include <stdarg.h>
#include <stdio.h>

int64_t tgi_opset_in(tgi_loader *loader, TgiOnnx__Opset *const *imports, size_t count, int64_t fallback) {
    int64_t opset = fallback;
    for (size_t i = 0; i < count; i++) {
        if (!tgi_is_standard(imports[i]->domain))
            continue;
        opset = imports[i]->version;
        if (opset < 1 || opset > TGI_NEWEST_OPSET)
            tg_fail(loader->context, TG_ERROR_FORMAT, "its opset is %lld, and tapegrad %s knows 1 to %d",
                    (long long)opset, tg_version(), TGI_NEWEST_OPSET);
    }
    return opset;
}

void tgi_decline(const tgi_import *op, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tg_fail(op->context, TG_ERROR_FORMAT, "%s", text);
}

static size_t named_count(char *const *names, size_t count) {
    while (count && !*names[count - 1])
        count--;
    return count;
}

/* What a function's attribute refers to: that of its call, or else its own default, or nothing. */
static const TgiOnnx__Attribute *resolve(const tgi_frame *frame, const TgiOnnx__Attribute *attribute) {
    const char *name = tgi_text(attribute->ref_attr_name);
    if (!*name || !frame->call)
        return attribute;
    for (size_t i = 0; i < frame->call->attribute_count; i++)
        if (strcmp(frame->call->attribute_names[i], name) == 0)
            return frame->call->attributes[i];
    for (size_t i = 0; i < frame->function->n_attribute_proto; i++)
        if (strcmp(tgi_text(frame->function->attribute_proto[i]->name), name) == 0)
            return frame->function->attribute_proto[i];
    return NULL;
}

static void gather_attributes(const tgi_frame *frame, const TgiOnnx__Node *node, tgi_import *op) {
    if (node->n_attribute > TGI_MOST_ATTRIBUTES)
        tgi_decline(op, "it has %zu attributes; the most is %d", node->n_attribute, TGI_MOST_ATTRIBUTES);
    for (size_t i = 0; i < node->n_attribute && tgi_loads_well(op->loader); i++) {
        const TgiOnnx__Attribute *attribute = resolve(frame, node->attribute[i]);
        const char *name = tgi_text(node->attribute[i]->name);
        if (!frame->call && *tgi_text(node->attribute[i]->ref_attr_name))
            tgi_decline(op, "its attribute \"%.100s\" refers to another, outside a function", name);
        if (tgi_has_attribute(op, name))
            tgi_decline(op, "it has the attribute \"%.100s\" twice", name);
        if (attribute) {
            op->attributes[op->attribute_count] = attribute;
            op->attribute_names[op->attribute_count++] = name;
        }
    }
}

static bool stands_for_something(const tgi_named_value *named) {
    return named->stored || named->sequence || tgi_has(named->value);
}

static void gather_values(const tgi_frame *frame, const TgiOnnx__Node *node, tgi_import *op) {
    op->output_count = named_count(node->output, node->n_output);
    op->listed_output_count = node->n_output;
    op->inputs = tgi_arena_take(op->arena, node->n_input, sizeof(tgi_named_value *));
    op->outputs = tg_allocate(op->context, op->output_count + 1, sizeof *op->outputs);
    for (size_t i = 0; op->inputs && i < node->n_input; i++) {
        tgi_named_value *input = tgi_find_value(frame, node->input[i]);
        op->inputs[i] = input && stands_for_something(input) ? input : NULL; /* A call may leave one out. */
        op->input_count = op->inputs[i] ? i + 1 : op->input_count;
    }
    for (size_t i = 0; op->outputs && i < op->output_count; i++)
        if (*node->output[i])
            op->outputs[i] = *tgi_find_value(frame, node->output[i]);
}

// NOLINTNEXTLINE(misc-no-recursion): the survey has bounded the depth.
static void call_function(const tgi_frame *caller, const TgiOnnx__Function *function, const tgi_import *op) {
    tgi_loader *loader = op->loader;
    tgi_frame frame = {function->node,
                       function->n_node,
                       tgi_opset_in(loader, function->opset_import, function->n_opset_import, caller->opset),
                       caller->depth + 1,
                       .call = op,
                       .function = function};
    if (op->input_count > function->n_input || op->output_count > function->n_output)
        tgi_decline(op, "it has more inputs or outputs than its function");
    if (function->n_attribute_proto > TGI_MOST_ATTRIBUTES)
        tgi_decline(op, "its function has defaults for %zu attributes; the most is %d", function->n_attribute_proto,
                    TGI_MOST_ATTRIBUTES);
    for (size_t i = 0; i < function->n_input && tgi_index_reserve(op->context, &frame.values); i++) {
        tgi_named_value *given = tgi_has_input(op, i) ? op->inputs[i] : tgi_arena_take(op->arena, 1, sizeof *given);
        if (!given)
            break;
        given->is_defined = true;
        tgi_index_add(&frame.values, (tgi_indexed){function->input[i], strlen(function->input[i]), (size_t)given});
    }
    tgi_import_nodes(loader, &frame);
    for (size_t i = 0; i < op->output_count && tgi_loads_well(loader); i++) {
        tgi_named_value *result = tgi_find_value(&frame, function->output[i]);
        if (result && result->stored && !result->is_initializer && tgi_wants_output(op, i))
            op->outputs[i].stored = result->stored;
        else if (result)
            tgi_out(op, i, tgi_use(loader, result));
    }
    tg_free(frame.values.buckets);
}

static void call_importer(tgi_import *op) {
    const tgi_importer *importer = op->importer;
    if (!op->opset)
        tgi_decline(op, "the file names no opset for the standard ops");
    if (op->opset < importer->oldest_opset)
        tgi_decline(op, "its form in opset %lld is not supported; it is read from opset %d on", (long long)op->opset,
                    importer->oldest_opset);
    if (op->input_count < importer->least_inputs || op->input_count > importer->most_inputs)
        tgi_decline(op, "it has %zu inputs, but takes at %s %u", op->input_count,
                    op->input_count < importer->least_inputs ? "least" : "most",
                    op->input_count < importer->least_inputs ? importer->least_inputs : importer->most_inputs);
    size_t required = importer->most_inputs == TGI_ANY_COUNT ? op->input_count : importer->least_inputs;
    for (size_t i = 0; i < required; i++)
        if (!tgi_has_input(op, i))
            tgi_decline(op, "it lacks input %zu", i);
    if (tgi_loads_well(op->loader))
        importer->import(op);
    for (size_t i = 0; i < op->attribute_count; i++)
        if (!op->honoured[i])
            tgi_decline(op, "its attribute \"%.100s\" is not supported", op->attribute_names[i]);
}

/* Gives a value of the graph itself its name. One that has a name already gets a node of its own for this one. */
static void name_value(const tgi_import *op, tgi_named_value *named) {
    tg_graph_builder *builder = op->loader->builder;
    const tg_graph_node *node = tg_graph_node_at(tg_graph_so_far(builder), named->value.successor - 1);
    if (node && (*node->name || strcmp(node->op, "constant") == 0))
        named->value = EMIT(op, "identity", {named->value});
    tg_graph_node declared = {sizeof declared, .name = named->name, .dtype = tgi_dtype_for(named->value.type)};
    tgi_declare_shape(named->info, &declared);
    tg_graph_declare(builder, named->value.successor - 1, &declared);
}

static void define_outputs(const tgi_frame *frame, const TgiOnnx__Node *node, const tgi_import *op) {
    for (size_t i = 0; i < op->output_count && tgi_loads_well(op->loader); i++) {
        if (!*node->output[i])
            continue;
        tgi_named_value *named = tgi_find_value(frame, node->output[i]);
        *named = op->outputs[i];
        named->is_defined = true;
        if (!stands_for_something(named))
            tgi_decline(op, "its output %zu is not supported", i);
        else if (!named->stored && !named->sequence && named->name)
            name_value(op, named);
    }
}

static void name_node_in_error(const tgi_loader *loader, const TgiOnnx__Node *node) {
    tgi_prefix_error(loader->context, "node \"%.200s\" (%.64s)", tgi_label_of(node), tgi_text(node->op_type));
}

// NOLINTNEXTLINE(misc-no-recursion)
static void import_node(tgi_loader *loader, const tgi_frame *frame, const TgiOnnx__Node *node) {
    const TgiOnnx__Attribute *attributes[TGI_MOST_ATTRIBUTES];
    const char *names[TGI_MOST_ATTRIBUTES];
    bool honoured[TGI_MOST_ATTRIBUTES] = {false};
    const TgiOnnx__Function *function = tgi_function_of(loader, node);
    tgi_import op = {loader->context,
                     &loader->arena,
                     function ? NULL : tgi_importer_named(tgi_text(node->op_type)),
                     frame->opset,
                     .loader = loader,
                     .attributes = attributes,
                     .attribute_names = names,
                     .honoured = honoured};
    size_t callers = strlen(loader->origin);
    snprintf(loader->origin + callers, sizeof loader->origin - callers, "%s%.199s", callers ? "/" : "",
             tgi_label_of(node));
    gather_attributes(frame, node, &op);
    gather_values(frame, node, &op);
    if (tgi_loads_well(loader) && function)
        call_function(frame, function, &op);
    else if (tgi_loads_well(loader) && op.importer)
        call_importer(&op);
    define_outputs(frame, node, &op);
    tg_free(op.outputs);
    loader->origin[callers] = 0;
}

static void list_producers(tgi_loader *loader, tgi_frame *frame) {
    for (size_t at = 0; at < frame->node_count && tgi_loads_well(loader); at++) {
        const TgiOnnx__Node *node = frame->nodes[at];
        for (size_t i = 0; i < node->n_output; i++) {
            tgi_named_value *named = *node->output[i] ? tgi_value_named(loader, frame, node->output[i]) : NULL;
            if (named && (named->producer || named->is_defined))
                tg_fail(loader->context, TG_ERROR_FORMAT, "its output \"%.200s\" is defined twice", node->output[i]);
            else if (named)
                named->producer = at + 1;
        }
        if (!tgi_loads_well(loader))
            name_node_in_error(loader, node);
    }
}

/* A node on the way of a depth-first walk. Files should list their nodes in order, and not all do. */
typedef struct visit {
    enum { UNSEEN, WAITING, DONE } state;
    size_t next_input, waiter;
} visit;

/* One more than the place of a node that this one waits for, or 0 if it is ready. */
static size_t awaited_by(tgi_loader *loader, const tgi_frame *frame, visit *visits, size_t at) {
    const TgiOnnx__Node *node = frame->nodes[at];
    for (; visits[at].next_input < node->n_input && tgi_loads_well(loader); visits[at].next_input++) {
        const char *name = node->input[visits[at].next_input];
        const tgi_named_value *input = tgi_find_value(frame, name);
        if (!*name || (input && input->is_defined))
            continue;
        if (!input || !input->producer)
            tg_fail(loader->context, TG_ERROR_FORMAT, "nothing gives its input \"%.200s\"", name);
        else if (visits[input->producer - 1].state != UNSEEN)
            tg_fail(loader->context, TG_ERROR_FORMAT, "its input \"%.200s\" lies on a cycle", name);
        else
            return input->producer;
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion)
void tgi_import_nodes(tgi_loader *loader, tgi_frame *frame) {
    list_producers(loader, frame);
    visit *visits = tgi_loads_well(loader) ? tg_allocate(loader->context, frame->node_count + 1, sizeof *visits) : NULL;
    for (size_t first = 0; visits && first < frame->node_count && tgi_loads_well(loader); first++) {
        for (size_t next = visits[first].state == UNSEEN ? first + 1 : 0; next && tgi_loads_well(loader);) {
            size_t at = next - 1;
            visits[at].state = WAITING;
            if ((next = awaited_by(loader, frame, visits, at))) {
                visits[next - 1].waiter = at + 1;
                continue;
            }
            if (tgi_loads_well(loader))
                import_node(loader, frame, frame->nodes[at]);
            if (!tgi_loads_well(loader))
                name_node_in_error(loader, frame->nodes[at]);
            visits[at].state = DONE;
            next = visits[at].waiter;
        }
    }
    tg_free(visits);
}
