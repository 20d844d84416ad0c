/* The ops that become primitives, and are not elementwise. */
#include "onnx/import/op.h"

static tgi_emission with_inputs(const tgi_import *op) {
    tgi_emission node = {.outputs = 1};
    for (size_t i = 0; i < op->input_count; i++)
        node.in[i] = tgi_in(op, i);
    return node;
}

static void matmul(tgi_import *op) {
    tgi_emission node = with_inputs(op);
    tgi_out(op, 0, tgi_emit(op, "matmul", &node));
}

static void concat(tgi_import *op) {
    tgi_value *parts = tgi_arena_take(op->arena, op->input_count, sizeof *parts);
    for (size_t i = 0; parts && i < op->input_count; i++)
        parts[i] = tgi_in(op, i);
    tgi_require_attribute(op, "axis");
    tgi_out(op, 0,
            EMIT(op, "concat", {{0}}, {INTEGER("axis", tgi_int(op, "axis", 0))}, .many = parts,
                 .many_count = parts ? op->input_count : 0));
}

static void constant_of_shape(tgi_import *op) {
    const TgiOnnx__Attribute *given = tgi_attribute(op, "value", TGI_KIND_TENSOR);
    tgi_value value = given ? tgi_stored_constant(op, given->t) : tgi_number(op, 0, TGI_FLOAT), shape = tgi_in(op, 0);
    tgi_out(op, 0, EMIT(op, "full", {value, shape}));
}

/* Before opset 13, it took all axes from `axis` on as one. */
static void softmax(tgi_import *op) {
    int64_t axis = tgi_int(op, "axis", op->opset < 13 ? 1 : -1);
    tgi_value x = tgi_in(op, 0);
    if (op->opset >= 13 || axis == -1) {
        tgi_out(op, 0, EMIT(op, op->importer->as, {x}, {INTEGER("axis", axis)}));
        return;
    }
    tgi_value y =
        EMIT(op, op->importer->as, {EMIT(op, "flatten", {x}, {INTEGER("axis", axis)})}, {INTEGER("axis", -1)});
    tgi_out(op, 0, EMIT(op, "reshape_to", {y, EMIT(op, "shape", {x}, .type = TGI_INT64)}, {INTEGER("allowzero", 1)}));
}

static void cumulate(tgi_import *op) {
    double axis;
    tg_attribute along = tgi_known_number(op, 1, &axis) && axis >= -TG_MAX_RANK && axis < TG_MAX_RANK
                             ? INTEGER("axis", (int64_t)axis)
                             : FROM_NODE("axis", tgi_in(op, 1));
    tgi_out(op, 0,
            EMIT(op, op->importer->as, {tgi_in(op, 0)},
                 {along, BOOLEAN("exclusive", tgi_int(op, "exclusive", 0)),
                  BOOLEAN("reverse", tgi_int(op, "reverse", 0))}));
}

static void gather_elements(tgi_import *op) {
    tgi_emission node = with_inputs(op);
    node.with[0] = INTEGER("axis", tgi_int(op, "axis", 0));
    tgi_out(op, 0, tgi_emit(op, "gather", &node));
}

static void scatter_elements(tgi_import *op) {
    static const char *const reductions[] = {[2] = "prod", "amax", "amin", "mean"};
    int way = tgi_choice(op, "reduction", (const char *const[]){"none", "add", "mul", "max", "min", "mean", NULL});
    tgi_emission node = with_inputs(op);
    node.with[0] = INTEGER("axis", tgi_int(op, "axis", 0));
    if (way >= 2) {
        node.with[1] = WORD("reduce", reductions[way]);
        node.with[2] = BOOLEAN("include_self", true);
    }
    tgi_out(op, 0, tgi_emit(op, way >= 2 ? "scatter_reduce" : way ? "scatter_add" : "scatter", &node));
}

/* Since opset 11, an index may count from the end. One that is out of range gives no hot entry. */
static void one_hot(tgi_import *op) {
    if (tgi_int(op, "axis", -1) != -1)
        tgi_decline(op, "its axis must be -1");
    tgi_value at = tgi_as_type(op, tgi_in(op, 0), TGI_INT64), depth = tgi_as_type(op, tgi_setting(op, 1), TGI_INT64);
    tgi_value zero = tgi_number(op, 0, TGI_INT64), one = tgi_number(op, 1, TGI_INT64);
    depth = EMIT(op, "squeeze", {depth});
    if (op->opset >= 11)
        at = EMIT(op, "add", {at, EMIT(op, "mul", {EMIT(op, "lt", {at, zero}), depth})});
    at = EMIT(op, "unsqueeze", {at, tgi_integers(op, &(int64_t){-1}, 1)});
    tgi_value is_hot = EMIT(op, "eq", {at, EMIT(op, "range", {zero, depth, one})});
    tgi_out(op, 0, EMIT(op, "take", {tgi_setting(op, 2), is_hot}));
}

static tgi_value moved_toward(const tgi_import *op, size_t input, tgi_value batch, double momentum) {
    tgi_value kept = EMIT(op, "scale", {tgi_setting(op, input)}, {REAL("c", momentum)});
    return EMIT(op, "add", {kept, EMIT(op, "scale", {batch}, {REAL("c", 1 - momentum)})});
}

/* The two further outputs of training_mode, which are the running statistics after this batch. */
static void give_statistics(const tgi_import *op, tgi_value x, double momentum) {
    x = EMIT(op, "reshape_to", {x, tgi_integers(op, (int64_t[]){0, 0, -1}, 3)});
    tgi_value axes = tgi_integers(op, (int64_t[]){0, 2}, 2),
              centred = EMIT(op, "sub", {x, EMIT(op, "reduce_mean", {x, axes})});
    tgi_out(op, 1, moved_toward(op, 3, EMIT(op, "reduce_mean", {x, axes}, {INTEGER("keepdims", 0)}), momentum));
    tgi_out(op, 2,
            moved_toward(op, 4,
                         EMIT(op, "reduce_mean", {EMIT(op, "mul", {centred, centred}), axes}, {INTEGER("keepdims", 0)}),
                         momentum));
}

/* Statistics that the file stores follow the layer's mode. Others cannot be written to, so the attribute decides. */
static void batch_normalization(tgi_import *op) {
    double momentum = tgi_float(op, "momentum", 0.9);
    bool trains = tgi_int(op, "training_mode", 0);
    if (tgi_int(op, "spatial", 1) != 1)
        tgi_decline(op, "its attribute \"spatial\" is not supported");
    tgi_emission node = {.with = {REAL("eps", tgi_float(op, "epsilon", 1e-5)), REAL("momentum", 1 - momentum)}};
    for (size_t i = 0; i < 5; i++)
        node.in[i] = i < 3 ? tgi_in(op, i) : tgi_statistic(op, i);
    bool is_stored = tgi_has(node.in[3]) && tgi_has(node.in[4]);
    for (size_t i = 3; i < 5 && !is_stored; i++)
        node.in[i] = trains ? TGI_NO_VALUE : tgi_in(op, i);
    node.with[2] = BOOLEAN("training", is_stored || trains);
    tgi_out(op, 0, tgi_emit(op, "batch_norm", &node));
    if (trains && op->output_count > 1)
        give_statistics(op, node.in[0], momentum);
}

static void group_normalization(tgi_import *op) {
    if (tgi_int(op, "stash_type", TGI_FLOAT) != TGI_FLOAT)
        tgi_decline(op, "its stash_type is not supported");
    tgi_emission node = with_inputs(op);
    node.with[0] = INTEGER("groups", tgi_int(op, "num_groups", 0));
    node.with[1] = REAL("eps", tgi_float(op, "epsilon", 1e-5));
    tgi_out(op, 0, tgi_emit(op, "group_norm", &node));
}

static void grid_sample(tgi_import *op) {
    static const char *const filters[] = {"linear", "nearest", "cubic", NULL}, *const older[] = {"bilinear", "nearest",
                                                                                                 "bicubic", NULL};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    tgi_emission node = with_inputs(op);
    node.with[0] = WORD("filter", filters[tgi_choice(op, "mode", op->opset < 20 ? older : filters)]);
    node.with[1] = WORD("padding", paddings[tgi_choice(op, "padding_mode", paddings)]);
    node.with[2] = BOOLEAN("align_corners", tgi_int(op, "align_corners", 0));
    tgi_out(op, 0, tgi_emit(op, "grid_sample", &node));
}

const tgi_importer tgi_network_importers[] = {
    {"BatchNormalization", batch_normalization, 5, 5,
     .limits = "It follows the layer's mode, not `training_mode`, if the file stores its statistics"},
    {"Concat", concat, 1, .most_inputs = TGI_ANY_COUNT},
    {"ConstantOfShape", constant_of_shape, 1, .most_inputs = 1},
    {"CumProd", cumulate, 2, 2, .as = "cumprod"},
    {"CumSum", cumulate, 2, 2, .as = "cumsum"},
    {"GatherElements", gather_elements, 2, .most_inputs = 2},
    {"GridSample", grid_sample, 2, .most_inputs = 2},
    {"GroupNormalization", group_normalization, 3, 3, .limits = "Its deprecated form of opset 18", .oldest_opset = 21},
    {"LogSoftmax", softmax, 1, 1, .as = "log_softmax"},
    {"MatMul", matmul, 2, 2, .limits = "Integers"},
    {"OneHot", one_hot, 3, 3, .limits = "Another `axis` than -1"},
    {"Scatter", scatter_elements, 3, .most_inputs = 3},
    {"ScatterElements", scatter_elements, 3, .most_inputs = 3},
    {"Softmax", softmax, 1, 1, .as = "softmax"},
    {0},
};
