/** @file
 * Elementwise ops. Operands have one dtype and broadcast as in PyTorch. Add, sub, mul, the comparisons and where
 * also take i64.
 */
#ifndef TAPEGRAD_ELEMENTWISE_H
#define TAPEGRAD_ELEMENTWISE_H

#include <tapegrad/types.h>

TG_BEGIN_DECLARATIONS

/** a + b. */
TG_API tg_tensor tg_add(tg_tensor a, tg_tensor b);

/** a − b. */
TG_API tg_tensor tg_sub(tg_tensor a, tg_tensor b);

/** a · b. */
TG_API tg_tensor tg_mul(tg_tensor a, tg_tensor b);

/** a / b, as a true division. */
TG_API tg_tensor tg_div(tg_tensor a, tg_tensor b);

/** The larger; NaN propagates, and a tie gives half of the gradient to each side. */
TG_API tg_tensor tg_max(tg_tensor a, tg_tensor b);

/** The smaller; NaN propagates, and a tie gives half of the gradient to each side. */
TG_API tg_tensor tg_min(tg_tensor a, tg_tensor b);

/** 1 where a = b, else 0, in the operands' dtype. Comparisons have no gradient. */
TG_API tg_tensor tg_eq(tg_tensor a, tg_tensor b);

/** 1 where a ≠ b, else 0. */
TG_API tg_tensor tg_ne(tg_tensor a, tg_tensor b);

/** 1 where a < b, else 0. */
TG_API tg_tensor tg_lt(tg_tensor a, tg_tensor b);

/** 1 where a ≤ b, else 0. */
TG_API tg_tensor tg_le(tg_tensor a, tg_tensor b);

/** 1 where a > b, else 0. */
TG_API tg_tensor tg_gt(tg_tensor a, tg_tensor b);

/** 1 where a ≥ b, else 0. */
TG_API tg_tensor tg_ge(tg_tensor a, tg_tensor b);

/** a where the condition, of any dtype, is not 0; else b. */
TG_API tg_tensor tg_where(tg_tensor condition, tg_tensor a, tg_tensor b);

/** Flips the sign bit. */
TG_API tg_tensor tg_neg(tg_tensor x);

/** |x|, with gradient 0 at 0. */
TG_API tg_tensor tg_abs(tg_tensor x);

/** 1 / x. */
TG_API tg_tensor tg_inv(tg_tensor x);

/** The correctly rounded square root. */
TG_API tg_tensor tg_sqrt(tg_tensor x);

/** eˣ. */
TG_API tg_tensor tg_exp(tg_tensor x);

/** The natural logarithm. */
TG_API tg_tensor tg_log(tg_tensor x);

/** The sine. */
TG_API tg_tensor tg_sin(tg_tensor x);

/** The cosine. */
TG_API tg_tensor tg_cos(tg_tensor x);

/** The hyperbolic tangent. */
TG_API tg_tensor tg_tanh(tg_tensor x);

/** 1 / (1 + e⁻ˣ). */
TG_API tg_tensor tg_sigmoid(tg_tensor x);

/** max(x, 0), with gradient 0 at 0. NaN propagates. */
TG_API tg_tensor tg_relu(tg_tensor x);

/** x · sigmoid(x). */
TG_API tg_tensor tg_silu(tg_tensor x);

/** GELU in its tanh approximation. */
TG_API tg_tensor tg_gelu(tg_tensor x);

/** log(1 + eˣ), without overflow and without a threshold. */
TG_API tg_tensor tg_softplus(tg_tensor x);

/** c · x. */
TG_API tg_tensor tg_scale(tg_tensor x, double c);

/** x + c. */
TG_API tg_tensor tg_shift(tg_tensor x, double c);

/** x to a power. */
TG_API tg_tensor tg_pow(tg_tensor x, double exponent);

/** x where it is positive, else slope · x. PyTorch's default slope is 0.01. */
TG_API tg_tensor tg_leaky_relu(tg_tensor x, double slope);

/** x held within [min, max]; a bound may be infinite. The gradient passes strictly inside the bounds only. */
TG_API tg_tensor tg_clamp(tg_tensor x, double min, double max);

/** log(softplus(x) + eps). A usual eps is 1e-6. */
TG_API tg_tensor tg_safe_log(tg_tensor x, double eps);

/** Converts to a dtype, rounding once. To i64 it truncates and saturates, and NaN gives 0. */
TG_API tg_tensor tg_cast(tg_tensor x, tg_dtype dtype);

/**
 * Zeroes each element with probability p and scales the rest by 1 / (1 − p). `counter` is TG_NONE or an i64 scalar
 * that selects a child of the key, so that a captured step draws a new mask each time.
 */
TG_API tg_tensor tg_dropout(tg_tensor x, double p, tg_key key, tg_tensor counter);

TG_END_DECLARATIONS

#endif
