#include "commands.h"
#include "common/shortest.h"
#include "runtime/client/status.h"
#include <inttypes.h>

/* What running a node showed. */
typedef struct outcome {
    bool known, requires_grad, has_direction;
    tg_dtype dtype;
    tg_dims shape;
} outcome;

static void note_outcome(void *outcomes, size_t index, tg_tensor value) {
    ((outcome *)outcomes)[index] = (outcome){.known = true, .dtype = tg_dtype_of(value), .shape = tg_shape(value)};
}

static void print_attribute(const tg_attribute *attribute) {
    print_text(attribute->name);
    putchar('=');
    switch (attribute->kind) {
    case TG_ATTRIBUTE_NODE: printf("%%%" PRId64, attribute->integer); break;
    case TG_ATTRIBUTE_INTEGER: printf("%" PRId64, attribute->integer); break;
    case TG_ATTRIBUTE_REAL: tgi_print_shortest(stdout, attribute->real); break;
    case TG_ATTRIBUTE_BOOLEAN: fputs(attribute->integer ? "true" : "false", stdout); break;
    case TG_ATTRIBUTE_LIST: fputs(tg_dims_format(attribute->list).text, stdout); break;
    case TG_ATTRIBUTE_WORD: print_text(attribute->word); break;
    }
}

static void list_operands(const tg_graph_node *node) {
    for (size_t i = 0; i < node->input_count + node->attribute_count; i++) {
        fputs(i ? ", " : "(", stdout);
        if (i >= node->input_count)
            print_attribute(&node->attributes[i - node->input_count]);
        else if (node->inputs[i] < 0)
            fputs("none", stdout);
        else
            printf("%%%" PRId64, node->inputs[i]);
    }
    fputs(node->input_count + node->attribute_count ? ")" : "", stdout);
}

/* What an input or output declares beyond its type, such as ", free as (batch, 3, ?, ?)". */
static void list_declaration(const tg_graph_node *input) {
    bool is_free = false;
    for (int axis = 0; input->has_shape && axis < input->shape.count; axis++)
        is_free |= input->shape.at[axis] == TG_ANY_SIZE;
    for (int axis = 0; is_free && axis < input->shape.count; axis++) {
        fputs(axis ? ", " : ", free as (", stdout);
        if (input->shape.at[axis] != TG_ANY_SIZE)
            printf("%" PRId64, input->shape.at[axis]);
        else
            print_text(input->axis_names[axis] ? input->axis_names[axis] : "?");
    }
    fputs(is_free ? ")" : "", stdout);
    if (input->stored_as) {
        fputs(", stored as ", stdout);
        print_text(input->stored_as);
    }
}

static bool is_port(const tg_graph_node *node) { return !strcmp(node->op, "input") || !strcmp(node->op, "output"); }

static void list_node(size_t index, const tg_graph_node *node, const outcome *result) {
    printf("%%%-5zu %-5s %-20s %s", index, result->known ? tg_dtype_name(result->dtype) : "?",
           result->known ? tg_dims_format(result->shape).text : "?", node->op);
    list_operands(node);
    if (*node->name) {
        fputs(" \"", stdout);
        print_text(node->name);
        putchar('"');
    }
    if (is_port(node))
        list_declaration(node);
    printf("%s%s\n", result->requires_grad ? ", requires grad" : "", result->has_direction ? ", has a direction" : "");
}

static void draw_node(size_t index, const tg_graph_node *node, const outcome *result) {
    printf("  n%zu [label=\"%%%zu %s%s", index, index, node->op, *node->name ? "\\n" : "");
    print_dot_text(node->name);
    for (size_t i = 0; i < node->attribute_count; i++) {
        fputs("\\n", stdout);
        print_attribute(&node->attributes[i]);
    }
    if (result->known)
        printf("\\n%s %s", tg_dtype_name(result->dtype), tg_dims_format(result->shape).text);
    if (result->has_direction)
        fputs("\\nhas a direction", stdout);
    const char *colour = result->requires_grad || strcmp(node->op, "parameter") == 0 ? "lightblue" : "white";
    bool is_further = strcmp(node->op, "further_output") == 0, is_leaf = !node->input_count && !is_further;
    printf("\", fillcolor=%s%s];\n", result->known ? colour : "mistyrose", is_leaf ? ", shape=ellipse" : "");
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] >= 0)
            printf("  n%" PRId64 " -> n%zu;\n", node->inputs[i], index);
    }
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (node->attributes[i].kind == TG_ATTRIBUTE_NODE)
            printf("  n%" PRId64 " -> n%zu [style=dashed];\n", node->attributes[i].integer, index);
    }
    for (size_t i = 1; i < node->output_count; i++)
        printf("  n%zu -> n%zu [style=dotted];\n", index, index + i);
}

static const char dot_start[] =
    "digraph tape {\n  ordering=in;\n  node [shape=box, style=filled, fontname=\"sans-serif\"];";

static void print_nodes(const tg_tape_file *tape, outcome *outcomes, bool dot) {
    if (dot)
        puts(dot_start);
    for (size_t i = 0; i < tg_tape_file_node_count(tape); i++) {
        tg_tape_node node;
        if (tg_tape_file_describe(tape, i, &node) != TG_OK)
            break;
        if (node.op_id == 0) {
            tg_tensor direction = tg_tape_file_direction(tape, i);
            outcomes[i] = (outcome){true, node.requires_grad, !tg_is_none(direction), node.dtype, node.shape};
            tg_disown(direction);
        }
        (dot ? draw_node : list_node)(i,
                                      TG_GRAPH_NODE(.op = node.op, .name = "", .inputs = node.inputs,
                                                    .input_count = node.input_count, .attributes = node.attributes,
                                                    .attribute_count = node.attribute_count),
                                      &outcomes[i]);
    }
    if (dot)
        puts("}");
}

static void show_tape(tg_context *context, const command_line *line) {
    if (line->inputs)
        tg_fail(context, TG_ERROR_ARGUMENT, "--inputs is for a model; a tape holds its own");
    tg_tape_file *tape = tg_tape_file_open(context, line->files[0]);
    outcome *outcomes = tg_allocate(context, tg_tape_file_node_count(tape), sizeof *outcomes);
    if (tape && outcomes) {
        /* A tape that fails is the one most worth seeing, so its error waits until the nodes are printed. */
        tg_replay replay;
        tg_tape_file_replay(tape, &replay, TG_REPLAY(.forward_only = true, .observe = note_outcome, .user = outcomes));
        tgi_error error = tgi_take_error(context);
        print_nodes(tape, outcomes, line->dot);
        if (error.status != TG_OK)
            tg_fail(context, error.status, "%s", error.message);
    }
    tg_free(outcomes);
    tg_tape_file_close(tape);
}

/* A node that was not reached keeps a negative rank. */
static tg_value_type *types_of(tg_layer *model, const char *inputs_path) {
    size_t count = tg_graph_node_count(model);
    tg_value_type *types = tg_allocate(tg_layer_context(model), count, sizeof *types);
    for (size_t i = 0; types && i < count; i++)
        types[i].shape.count = -1;
    tg_tensor *inputs = model_inputs(model, inputs_path);
    tg_graph_infer(model, inputs, tg_graph_input_count(model), types);
    tg_free(inputs);
    return types;
}

static void print_model(const tg_layer *model, const tg_value_type *types, bool dot) {
    if (dot)
        puts(dot_start);
    const char *key;
    for (size_t i = 0; !dot && (key = tg_graph_metadata_key(model, i)); i++) {
        fputs("# ", stdout);
        print_text(key);
        fputs(": ", stdout);
        print_text(tg_graph_metadata(model, key));
        putchar('\n');
    }
    for (size_t i = 0; i < tg_graph_node_count(model); i++) {
        const tg_graph_node *node = tg_graph_node_at(model, (int64_t)i);
        outcome result = {node->has_shape, .dtype = node->dtype, .shape = node->shape};
        if (types[i].shape.count >= 0)
            result = (outcome){true, .dtype = types[i].dtype, .shape = types[i].shape};
        (dot ? draw_node : list_node)(i, node, &result);
    }
    if (dot)
        puts("}");
}

static bool has_fixed_inputs(const tg_layer *model) {
    bool is_fixed = true;
    for (size_t i = 0; i < tg_graph_input_count(model); i++) {
        const tg_graph_node *input = tg_graph_node_at(model, tg_graph_input(model, i));
        is_fixed &= input->has_shape && input->dtype != TG_I64;
        for (int axis = 0; is_fixed && axis < input->shape.count; axis++)
            is_fixed = input->shape.at[axis] != TG_ANY_SIZE;
    }
    return is_fixed;
}

/* It is no fault of a model if it refuses inputs that were only guessed. */
static void show_model(tg_context *context, const command_line *line) {
    tg_layer *model = load_model(context, line->files[0]);
    tg_value_type *types = model ? types_of(model, line->inputs) : NULL;
    if (types) {
        tgi_error error = tgi_take_error(context);
        print_model(model, types, line->dot);
        fflush(stdout);
        if (error.status == TG_ERROR_ARGUMENT && !line->inputs && !has_fixed_inputs(model))
            fprintf(stderr, "tapegrad: some shapes are unknown without --inputs: %s\n", error.message);
        else if (error.status != TG_OK)
            tg_fail(context, error.status, "%s", error.message);
    }
    tg_free(types);
    tg_layer_destroy(model);
}

int show_command(tg_context *context, const command_line *line) {
    bool is_model = is_onnx(line->files[0]) || tg_tape_file_version(context, line->files[0]) > 1;
    (is_model ? show_model : show_tape)(context, line);
    return report_error(context);
}
