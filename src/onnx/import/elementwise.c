/* Ops that work on each element alone. */
#include "onnx/import/op.h"

#include <math.h>

#define SELU_ALPHA 1.67326319217681884765625
#define SELU_GAMMA 1.05070102214813232421875

static void unary(tgi_import *op) { tgi_out(op, 0, EMIT(op, op->importer->as, {tgi_in(op, 0)})); }

static tgi_value combined(const tgi_import *op, const char *as) {
    tgi_value result = tgi_in(op, 0);
    for (size_t i = 1; i < op->input_count; i++) {
        if (tgi_input_type(op, i) != result.type)
            tgi_decline(op, "its inputs have different types");
        result = EMIT(op, as, {result, tgi_in(op, i)});
    }
    return result;
}

static void fold(tgi_import *op) { tgi_out(op, 0, combined(op, op->importer->as)); }

/* Integers of fewer than 32 bits, and unsigned ones, wrap around. All are i64 in a graph. */
static void arithmetic(tgi_import *op) {
    tgi_value result = combined(op, op->importer->as);
    bool wraps = !tgi_is_floating(result.type) && result.type != TGI_INT32;
    tgi_out(op, 0, wraps ? tgi_as_type(op, (tgi_value){result.successor, TGI_INT64}, result.type) : result);
}

/* The ops give 0 or 1 in their inputs' dtype. */
static tgi_value as_bool(const tgi_import *op, tgi_value truth) {
    return (tgi_value){tgi_as_type(op, truth, tgi_is_floating(truth.type) ? TGI_INT64 : truth.type).successor,
                       TGI_BOOL};
}

static void compare(tgi_import *op) { tgi_out(op, 0, as_bool(op, combined(op, op->importer->as))); }

static void divide(tgi_import *op) {
    tgi_out(op, 0, combined(op, tgi_is_floating(tgi_input_type(op, 0)) ? "div" : "trunc_divide"));
}

static void modulo(tgi_import *op) { tgi_out(op, 0, combined(op, tgi_int(op, "fmod", 0) ? "fmod" : "remainder")); }

static void mean(tgi_import *op) {
    tgi_value sum = combined(op, "add"), count = tgi_number(op, (double)op->input_count, sum.type);
    tgi_out(op, 0, EMIT(op, "div", {sum, count}));
}

static void power(tgi_import *op) {
    tgi_value base = tgi_in(op, 0);
    double number;
    tg_dims shape;
    if (tgi_is_floating(base.type) && tgi_input_shape(op, 1, &shape) && !shape.count &&
        tgi_known_number(op, 1, &number)) {
        tgi_out(op, 0, EMIT(op, "pow", {base}, {REAL("exponent", number)}));
        return;
    }
    tgi_onnx_type common =
        !tgi_is_floating(base.type) && tgi_is_floating(tgi_input_type(op, 1)) ? TGI_DOUBLE : base.type;
    tgi_value wide = tgi_as_type(op, base, common), exponent = tgi_as_type(op, tgi_in(op, 1), common);
    tgi_out(op, 0, tgi_as_type(op, EMIT(op, "pow_tensor", {wide, exponent}), base.type));
}

static void where(tgi_import *op) {
    tgi_value condition = tgi_in(op, 0), a = tgi_in(op, 1), b = tgi_in(op, 2);
    tgi_out(op, 0, EMIT(op, "where", {condition, a, b}, .type = a.type));
}

/* The op gives 0 for NaN, as PyTorch does. */
static void sign(tgi_import *op) {
    tgi_value x = tgi_in(op, 0), y = EMIT(op, "sign", {x});
    tgi_out(op, 0, tgi_is_floating(x.type) ? EMIT(op, "where", {EMIT(op, "isnan", {x}), x, y}) : y);
}

static void is_nan(tgi_import *op) { tgi_out(op, 0, as_bool(op, EMIT(op, "isnan", {tgi_in(op, 0)}))); }

static void is_infinite(tgi_import *op) {
    bool negative = tgi_int(op, "detect_negative", 1), positive = tgi_int(op, "detect_positive", 1);
    tgi_value x = tgi_in(op, 0);
    if (!negative || !positive)
        x = EMIT(op, "clamp", {x}, {REAL("min", negative ? -INFINITY : 0), REAL("max", positive ? INFINITY : 0)});
    tgi_out(op, 0, as_bool(op, EMIT(op, "isinf", {x})));
}

/* Before opset 11 the bounds were attributes, and x was floating. */
static void clip(tgi_import *op) {
    tgi_value x = tgi_in(op, 0);
    double low = -INFINITY, high = INFINITY;
    if (op->input_count == 1 && tgi_is_floating(x.type)) {
        low = tgi_float(op, "min", low);
        high = tgi_float(op, "max", high);
    }
    if (tgi_is_floating(x.type) && (!tgi_has_input(op, 1) || tgi_known_number(op, 1, &low)) &&
        (!tgi_has_input(op, 2) || tgi_known_number(op, 2, &high))) {
        tgi_out(op, 0,
                low == 0 && high == 6 ? EMIT(op, "relu6", {x})
                                      : EMIT(op, "clamp", {x}, {REAL("min", low), REAL("max", high)}));
        return;
    }
    for (size_t bound = 1; bound <= 2; bound++)
        if (tgi_has_input(op, bound))
            x = EMIT(op, bound == 1 ? "max" : "min", {x, tgi_setting(op, bound)});
    tgi_out(op, 0, x);
}

static void leaky_relu(tgi_import *op) {
    tgi_out(op, 0, EMIT(op, "leaky_relu", {tgi_in(op, 0)}, {REAL("slope", tgi_float(op, "alpha", 0.01))}));
}

static void with_alpha(tgi_import *op) {
    tgi_out(op, 0, EMIT(op, op->importer->as, {tgi_in(op, 0)}, {REAL("alpha", tgi_float(op, "alpha", 1))}));
}

static void selu(tgi_import *op) {
    double alpha = tgi_float(op, "alpha", SELU_ALPHA), gamma = tgi_float(op, "gamma", SELU_GAMMA);
    tgi_value x = tgi_in(op, 0);
    if (alpha == SELU_ALPHA && gamma == SELU_GAMMA)
        tgi_out(op, 0, EMIT(op, "selu", {x}));
    else
        tgi_out(op, 0, EMIT(op, "scale", {EMIT(op, "elu", {x}, {REAL("alpha", alpha)})}, {REAL("c", gamma)}));
}

static void hard_sigmoid(tgi_import *op) {
    tgi_out(op, 0,
            EMIT(op, "hardsigmoid", {tgi_in(op, 0)},
                 {REAL("alpha", tgi_float(op, "alpha", 0.2)), REAL("beta", tgi_float(op, "beta", 0.5))}));
}

static void gelu(tgi_import *op) {
    bool approximates = tgi_choice(op, "approximate", (const char *const[]){"none", "tanh", NULL});
    tgi_out(op, 0, EMIT(op, approximates ? "gelu" : "gelu_erf", {tgi_in(op, 0)}));
}

static void swish(tgi_import *op) {
    double alpha = tgi_float(op, "alpha", 1);
    tgi_value x = tgi_in(op, 0);
    if (alpha == 1)
        tgi_out(op, 0, EMIT(op, "silu", {x}));
    else
        tgi_out(op, 0, EMIT(op, "mul", {x, EMIT(op, "sigmoid", {EMIT(op, "scale", {x}, {REAL("c", alpha)})})}));
}

const tgi_importer tgi_elementwise_importers[] = {
    {"Abs", unary, 1, 1, .as = "abs"},
    {"Acos", unary, 1, 1, .as = "acos"},
    {"Acosh", unary, 1, 1, .as = "acosh"},
    {"Asin", unary, 1, 1, .as = "asin"},
    {"Asinh", unary, 1, 1, .as = "asinh"},
    {"Atan", unary, 1, 1, .as = "atan"},
    {"Atanh", unary, 1, 1, .as = "atanh"},
    {"Ceil", unary, 1, 1, .as = "ceil"},
    {"Cos", unary, 1, 1, .as = "cos"},
    {"Cosh", unary, 1, 1, .as = "cosh"},
    {"Erf", unary, 1, 1, .as = "erf"},
    {"Exp", unary, 1, 1, .as = "exp"},
    {"Expm1", unary, 1, 1, .as = "expm1"},
    {"Floor", unary, 1, 1, .as = "floor"},
    {"HardSwish", unary, 1, 1, .as = "hardswish"},
    {"Log", unary, 1, 1, .as = "log"},
    {"Log1p", unary, 1, 1, .as = "log1p"},
    {"Mish", unary, 1, 1, .as = "mish"},
    {"Neg", unary, 1, 1, .as = "neg"},
    {"Not", unary, 1, 1, .as = "logical_not"},
    {"Reciprocal", unary, 1, 1, .as = "inv"},
    {"Relu", unary, 1, 1, .as = "relu"},
    {"Round", unary, 1, 1, .as = "round"},
    {"Sigmoid", unary, 1, 1, .as = "sigmoid"},
    {"Sign", sign, 1, .most_inputs = 1},
    {"Sin", unary, 1, 1, .as = "sin"},
    {"Sinh", unary, 1, 1, .as = "sinh"},
    {"Softplus", unary, 1, 1, .as = "softplus"},
    {"Softsign", unary, 1, 1, .as = "softsign"},
    {"Sqrt", unary, 1, 1, .as = "sqrt"},
    {"Tan", unary, 1, 1, .as = "tan"},
    {"Tanh", unary, 1, 1, .as = "tanh"},
    {"Add", arithmetic, 2, 2, .as = "add"},
    {"And", fold, 2, 2, .as = "logical_and"},
    {"BitwiseAnd", fold, 2, 2, .as = "bitwise_and"},
    {"BitwiseOr", fold, 2, 2, .as = "bitwise_or"},
    {"BitwiseXor", fold, 2, 2, .as = "bitwise_xor"},
    {"Mul", arithmetic, 2, 2, .as = "mul"},
    {"Or", fold, 2, 2, .as = "logical_or"},
    {"PRelu", fold, 2, 2, .as = "leaky_relu_tensor", .limits = "Opsets before 7", .oldest_opset = 7},
    {"Sub", arithmetic, 2, 2, .as = "sub"},
    {"Xor", fold, 2, 2, .as = "logical_xor"},
    {"Equal", compare, 2, 2, .as = "eq"},
    {"Greater", compare, 2, 2, .as = "gt"},
    {"GreaterOrEqual", compare, 2, 2, .as = "ge"},
    {"Less", compare, 2, 2, .as = "lt"},
    {"LessOrEqual", compare, 2, 2, .as = "le"},
    {"Celu", with_alpha, 1, 1, .as = "celu"},
    {"Clip", clip, 1, .most_inputs = 3},
    {"Div", divide, 2, .most_inputs = 2},
    {"Elu", with_alpha, 1, 1, .as = "elu"},
    {"Gelu", gelu, 1, .most_inputs = 1},
    {"HardSigmoid", hard_sigmoid, 1, .most_inputs = 1},
    {"IsInf", is_infinite, 1, .most_inputs = 1},
    {"IsNaN", is_nan, 1, .most_inputs = 1},
    {"LeakyRelu", leaky_relu, 1, .most_inputs = 1},
    {"Max", fold, 1, TGI_ANY_COUNT, .as = "max"},
    {"Mean", mean, 1, .most_inputs = TGI_ANY_COUNT},
    {"Min", fold, 1, TGI_ANY_COUNT, .as = "min"},
    {"Mod", modulo, 2, .most_inputs = 2},
    {"Pow", power, 2, .most_inputs = 2},
    {"Selu", selu, 1, 1, .oldest_opset = 6},
    {"Sum", fold, 1, TGI_ANY_COUNT, .as = "add"},
    {"Swish", swish, 1, .most_inputs = 1},
    {"Where", where, 3, .most_inputs = 3},
    {0},
};
