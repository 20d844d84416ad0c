/* The ops that have a composite of the same meaning. An older form is brought up to date first. */
#include "onnx/import/op.h"
#include "onnx/mirrors.h"

#include <string.h>

static tg_attribute copy_attribute(const tgi_import *op, const char *name, tgi_onnx_kind kind) {
    switch (kind) {
    case TGI_KIND_INT: return INTEGER(name, tgi_int(op, name, 0));
    case TGI_KIND_FLOAT: return REAL(name, tgi_float(op, name, 0));
    case TGI_KIND_STRING: return WORD(name, tgi_string(op, name, ""));
    default: return LIST(name, tgi_ints(op, name));
    }
}

/* The node as it stands, with room for more attributes at the end. */
static tgi_emission as_given(const tgi_import *op, const tgi_mirror *mirror) {
    tgi_emission node = {.outputs = op->output_count};
    tgi_value *inputs = op->importer->most_inputs == TGI_ANY_COUNT
                            ? tgi_arena_take(op->arena, op->input_count, sizeof *inputs)
                            : node.in;
    for (size_t i = 0; inputs && i < op->input_count; i++)
        inputs[i] = i < 32 && mirror->settings >> i & 1 ? tgi_setting(op, i) : tgi_in(op, i);
    if (inputs != node.in)
        node = (tgi_emission){.many = inputs, .many_count = inputs ? op->input_count : 0, .outputs = op->output_count};
    for (int i = 0; i < TGI_MOST_MIRRORED_ATTRIBUTES && mirror->attributes[i].name; i++)
        if (tgi_has_attribute(op, mirror->attributes[i].name))
            node.with[i] = copy_attribute(op, mirror->attributes[i].name, mirror->attributes[i].kind);
    return node;
}

static tgi_emission begin(const tgi_import *op) { return as_given(op, tgi_mirror_of_op(op->importer->name)); }

static tgi_value end_as(const tgi_import *op, const tgi_mirror *mirror, tgi_emission *node) {
    tgi_onnx_type type = tgi_input_type(op, 0);
    node->type = mirror->index_outputs & 1 ? TGI_INT64 : type;
    tgi_value first = tgi_emit(op, mirror->composite, node);
    for (size_t i = 0; i < op->output_count; i++)
        tgi_out(op, i, tgi_further(first, i, i < 32 && mirror->index_outputs >> i & 1 ? TGI_INT64 : type));
    return first;
}

static tgi_value end(const tgi_import *op, tgi_emission *node) {
    return end_as(op, tgi_mirror_of_op(op->importer->name), node);
}

static void mirror(tgi_import *op) {
    tgi_emission node = begin(op);
    end(op, &node);
}

/* What was an attribute in older opsets is an input now. */
static void move_to_input(const tgi_import *op, const char *name, tgi_value *input) {
    const TgiOnnx__Attribute *list = tgi_attribute(op, name, TGI_KIND_INTS);
    if (list && tgi_has(*input))
        tgi_decline(op, "it has \"%s\" both as an attribute and as an input", name);
    if (list)
        *input = tgi_integers(op, list->ints, list->n_ints);
}

static tgi_value emit_with_axes(const tgi_import *op) {
    tgi_emission node = begin(op);
    move_to_input(op, "axes", &node.in[1]);
    return end(op, &node);
}

static void with_axes(tgi_import *op) { emit_with_axes(op); }

/* The extreme of no truths is 0 or 1, not the end of i64. */
static void reduce(tgi_import *op) {
    tgi_value result = emit_with_axes(op);
    if (result.type == TGI_BOOL)
        tgi_out(op, 0, EMIT(op, "clamp", {result}, {REAL("min", 0), REAL("max", 1)}));
}

static void slice(tgi_import *op) {
    tgi_emission node = begin(op);
    move_to_input(op, "starts", &node.in[1]);
    move_to_input(op, "ends", &node.in[2]);
    move_to_input(op, "axes", &node.in[3]);
    end(op, &node);
}

/* An output without a name takes its part too. */
static void split(tgi_import *op) {
    tgi_emission node = begin(op);
    node.outputs = op->listed_output_count;
    move_to_input(op, "split", &node.in[1]);
    if (!tgi_has(node.in[1]) && !tgi_has_attribute(op, "num_outputs"))
        node.with[TGI_MOST_MIRRORED_ATTRIBUTES] = INTEGER("num_outputs", (int64_t)node.outputs);
    end(op, &node);
}

static void pad(tgi_import *op) {
    tgi_emission node = begin(op);
    move_to_input(op, "pads", &node.in[1]);
    if (tgi_has_attribute(op, "value"))
        node.in[2] = tgi_number(op, tgi_float(op, "value", 0), node.in[0].type);
    end(op, &node);
}

/* Its results are always sorted. */
static void top_k(tgi_import *op) {
    tgi_emission node = begin(op);
    tgi_int(op, "sorted", 1);
    if (tgi_has_attribute(op, "k"))
        node.in[1] = tgi_integers(op, &(int64_t){tgi_int(op, "k", 0)}, 1);
    node.outputs = op->output_count < 2 ? 2 : op->output_count;
    end(op, &node);
}

/* The ops compute in f32 at least, which is what `stash_type` asks for by default. */
static void stashing(tgi_import *op) {
    if (tgi_int(op, "stash_type", TGI_FLOAT) != TGI_FLOAT && tgi_input_type(op, 0) != TGI_DOUBLE)
        tgi_decline(op, "its stash_type is not supported");
    mirror(op);
}

static void transpose(tgi_import *op) {
    if (tgi_has_attribute(op, "perm"))
        tgi_out(op, 0, EMIT(op, "permute", {tgi_in(op, 0)}, {LIST("axes", tgi_ints(op, "perm"))}));
    else
        mirror(op);
}

/* With numbers for its padding, and a weight of the kernel's shape, it is the op itself. */
static void conv(tgi_import *op) {
    tg_dims weight, kernel = tgi_ints(op, "kernel_shape"), pads = tgi_ints(op, "pads");
    bool is_known =
        tgi_input_shape(op, 1, &weight) && weight.count > 2 && (!pads.count || pads.count == 2 * (weight.count - 2));
    if (!is_known || strcmp(tgi_string(op, "auto_pad", "NOTSET"), "NOTSET") != 0 ||
        (kernel.count && !tg_dims_equal(kernel, tg_dims_of(weight.at + 2, weight.count - 2)))) {
        mirror(op);
        return;
    }
    if (memcmp(pads.at, pads.at + pads.count / 2, (size_t)pads.count / 2 * sizeof *pads.at) == 0)
        pads = tg_dims_of(pads.at, pads.count / 2);
    tgi_emission node = {.with = {LIST("padding", pads), LIST("stride", tgi_ints(op, "strides")),
                                  LIST("dilation", tgi_ints(op, "dilations")),
                                  INTEGER("groups", tgi_int(op, "group", 1))}};
    for (size_t i = 0; i < op->input_count; i++)
        node.in[i] = tgi_in(op, i);
    tgi_out(op, 0, tgi_emit(op, "conv", &node));
}

static void gemm(tgi_import *op) {
    tg_dims weight, bias;
    bool is_linear = tgi_int(op, "transB", 0) && !tgi_int(op, "transA", 0) && tgi_float(op, "alpha", 1) == 1 &&
                     tgi_float(op, "beta", 1) == 1 && tgi_input_shape(op, 1, &weight) &&
                     (!tgi_has_input(op, 2) || (tgi_input_shape(op, 2, &bias) && weight.at[0] > 0 &&
                                                tg_dims_equal(bias, TG_DIMS(weight.at[0]))));
    if (!is_linear) {
        mirror(op);
        return;
    }
    tgi_emission node = begin(op);
    tgi_out(op, 0, EMIT(op, "linear", {node.in[0], node.in[1], node.in[2]}));
}

/* In opset 10, "nearest" rounds up along the axes that shrink. This resizes those, and leaves the others in `node`. */
static void shrink_first(const tgi_import *op, tgi_emission *node) {
    tgi_value scales = node->in[2], one = tgi_number(op, 1, scales.type);
    tgi_emission shrinking = *node;
    shrinking.in[2] = EMIT(op, "min", {scales, one});
    shrinking.with[TGI_MOST_MIRRORED_ATTRIBUTES + 1] = WORD("nearest_mode", "ceil");
    node->in[0] = tgi_emit(op, "resize", &shrinking);
    node->in[2] = EMIT(op, "max", {scales, one});
}

/* Before opset 11, the scales came second, and cells were mapped by their first edges. */
static void resize(tgi_import *op) {
    const tgi_mirror *newest = tgi_mirror_of_op("Resize");
    tgi_emission node = as_given(op, newest);
    if (op->opset < 11 || strcmp(op->importer->name, "Upsample") == 0) {
        if (op->input_count != 2)
            tgi_decline(op, "it takes x and the scales");
        node.in[2] = node.in[1];
        node.in[1] = TGI_NO_VALUE;
        node.with[TGI_MOST_MIRRORED_ATTRIBUTES] = WORD("coordinate_transformation_mode", "asymmetric");
        node.with[TGI_MOST_MIRRORED_ATTRIBUTES + 1] = WORD("nearest_mode", "floor");
        if (op->opset == 10 && strcmp(tgi_string(op, "mode", "nearest"), "nearest") == 0)
            shrink_first(op, &node);
    }
    tg_dims shape;
    for (size_t input = 1; input <= 2; input++) /* Opset 11 has an empty tensor for an absent one. */
        if (op->opset >= 11 && tgi_input_shape(op, input, &shape) && tg_dims_equal(shape, TG_DIMS(0)))
            node.in[input] = TGI_NO_VALUE;
    end_as(op, newest, &node);
}

static bool spells(ProtobufCBinaryData text, const char *word) {
    return text.len == strlen(word) && memcmp(text.data, word, text.len) == 0;
}

static void recurrent(tgi_import *op) {
    const TgiOnnx__Attribute *given = tgi_attribute(op, "activations", TGI_KIND_STRINGS);
    size_t each = strcmp(op->importer->name, "LSTM") == 0 ? 3 : strcmp(op->importer->name, "GRU") == 0 ? 2 : 1;
    bool is_relu = each == 1 && given && given->n_strings && spells(given->strings[0], "Relu");
    if (given && given->n_strings > 2 * each) /* Else each call of a function could walk a list as long as the file. */
        tgi_decline(op, "it has %zu activations; the most is %zu", given->n_strings, 2 * each);
    for (size_t i = 0; given && i < given->n_strings; i++)
        if (!spells(given->strings[i], is_relu ? "Relu" : each > 1 && i % each == 0 ? "Sigmoid" : "Tanh"))
            tgi_decline(op, "its activations are not the default ones");
    if (tgi_int(op, "input_forget", 0))
        tgi_decline(op, "its attribute \"input_forget\" is not supported");
    tgi_emission node = begin(op);
    if (is_relu)
        node.with[TGI_MOST_MIRRORED_ATTRIBUTES] = WORD("activation", "relu");
    end(op, &node);
}

const tgi_importer tgi_mirrored_importers[] = {
    {"ArgMax", mirror, 1, .most_inputs = 1},
    {"ArgMin", mirror, 1, .most_inputs = 1},
    {"AveragePool", mirror, 1, 1,
     .limits = "With `count_include_pad`, what `ceil_mode` adds counts only in a dilated pool"},
    {"Conv", conv, 2, 3, .limits = "More than 3 spatial axes, as in the other windows"},
    {"ConvTranspose", mirror, 2, .most_inputs = 3},
    {"DepthToSpace", mirror, 1, .most_inputs = 1},
    {"Einsum", mirror, 1, TGI_ANY_COUNT, .limits = "Integers"},
    {"Expand", mirror, 2, .most_inputs = 2},
    {"Flatten", mirror, 1, .most_inputs = 1},
    {"GRU", recurrent, 3, 6, .limits = "`clip`, and other activations than the default"},
    {"Gather", mirror, 2, .most_inputs = 2},
    {"GatherND", mirror, 2, .most_inputs = 2},
    {"Gemm", gemm, 2, 3, .limits = "Integers"},
    {"GlobalAveragePool", mirror, 1, .most_inputs = 1},
    {"GlobalMaxPool", mirror, 1, .most_inputs = 1},
    {"InstanceNormalization", mirror, 3, .most_inputs = 3},
    {"LRN", mirror, 1, .most_inputs = 1},
    {"LSTM", recurrent, 3, 8, .limits = "As GRU, and `input_forget`"},
    {"LayerNormalization", stashing, 2, .most_inputs = 3},
    {"LpNormalization", mirror, 1, .most_inputs = 1},
    {"LpPool", mirror, 1, .most_inputs = 1},
    {"MaxPool", mirror, 1, 1, .limits = "Integers"},
    {"NonZero", mirror, 1, .most_inputs = 1},
    {"Pad", pad, 1, 4, .oldest_opset = 2},
    {"RMSNormalization", stashing, 2, .most_inputs = 2},
    {"RNN", recurrent, 3, 6, .limits = "`clip`, and other activations than Tanh or Relu throughout"},
    {"Range", stashing, 3, .most_inputs = 3},
    {"ReduceL1", reduce, 1, .most_inputs = 2},
    {"ReduceL2", reduce, 1, .most_inputs = 2},
    {"ReduceLogSum", reduce, 1, .most_inputs = 2},
    {"ReduceLogSumExp", reduce, 1, .most_inputs = 2},
    {"ReduceMax", reduce, 1, .most_inputs = 2},
    {"ReduceMean", reduce, 1, .most_inputs = 2},
    {"ReduceMin", reduce, 1, .most_inputs = 2},
    {"ReduceProd", reduce, 1, .most_inputs = 2},
    {"ReduceSum", reduce, 1, .most_inputs = 2},
    {"ReduceSumSquare", reduce, 1, .most_inputs = 2},
    {"Reshape", mirror, 2, 2, .oldest_opset = 5},
    {"Resize", resize, 1, 4, .limits = "Integers, `tf_half_pixel_for_nn`, and a reversed region"},
    {"ScatterND", mirror, 3, 3, .limits = "The reductions mul, max, min and mean"},
    {"Shape", mirror, 1, .most_inputs = 1},
    {"Size", mirror, 1, .most_inputs = 1},
    {"Slice", slice, 1, .most_inputs = 5},
    {"SpaceToDepth", mirror, 1, .most_inputs = 1},
    {"Split", split, 1, 2, .oldest_opset = 2},
    {"Squeeze", with_axes, 1, .most_inputs = 2},
    {"Tile", mirror, 2, 2, .oldest_opset = 6},
    {"TopK", top_k, 1, .most_inputs = 2},
    {"Transpose", transpose, 1, .most_inputs = 1},
    {"Trilu", mirror, 1, .most_inputs = 2},
    {"Unsqueeze", with_axes, 1, .most_inputs = 2},
    {"Upsample", resize, 1, 2, .limits = "Opsets before 9", .oldest_opset = 9},
    {0},
};
