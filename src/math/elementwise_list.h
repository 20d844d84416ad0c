/*
 * The elementwise ops. The includer defines these four macros, which are undefined again below.
 *
 * Columns: the stable op ID (the next free one in the table of ops), the name, what the derivative reads, and each
 * attribute with its default. `elementwise.h` defines name_value and name_grad, and name_grad_y for a second input.
 */
// clang-format off
BINARY(1, add, NOTHING, WITH_I64)
BINARY(2, sub, NOTHING, WITH_I64)
BINARY(3, mul, OTHER_INPUT, WITH_I64)
BINARY(4, div, INPUTS, FLOATING)
BINARY(5, max, INPUTS, FLOATING)
BINARY(6, min, INPUTS, FLOATING)
COMPARISON(7, eq)
COMPARISON(8, ne)
COMPARISON(9, lt)
COMPARISON(10, le)
COMPARISON(11, gt)
COMPARISON(12, ge)
UNARY(13, neg, NOTHING)
UNARY(14, abs, INPUTS)
UNARY(15, inv, OUTPUT)
UNARY(16, sqrt, OUTPUT)
UNARY(17, exp, OUTPUT)
UNARY(18, log, INPUTS)
UNARY(19, sin, INPUTS)
UNARY(20, cos, INPUTS)
UNARY(21, tanh, OUTPUT)
UNARY(22, sigmoid, OUTPUT)
UNARY(23, relu, OUTPUT)
UNARY(24, silu, INPUTS)
UNARY(25, gelu, INPUTS)
UNARY(26, softplus, INPUTS)
UNARY_WITH(27, scale, NOTHING, 1, c, REQUIRED, unused, 0)
UNARY_WITH(28, shift, NOTHING, 1, c, REQUIRED, unused, 0)
UNARY_WITH(29, pow, INPUTS, 1, exponent, REQUIRED, unused, 0)
UNARY_WITH(30, leaky_relu, INPUTS, 1, slope, 0.01, unused, 0)
UNARY_WITH(31, safe_log, INPUTS, 1, eps, 1e-6, unused, 0)
UNARY_WITH(32, clamp, INPUTS, 2, min, -INFINITY, max, INFINITY)
// clang-format on

#undef UNARY
#undef UNARY_WITH
#undef BINARY
#undef COMPARISON
