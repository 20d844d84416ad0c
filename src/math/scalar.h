/*
 * The arithmetic that the definitions in this folder are written in, with one lane. The CPU's vector header
 * offers the same names with more lanes.
 */
#ifndef TGI_MATH_SCALAR_H
#define TGI_MATH_SCALAR_H

#include "math/precision.h"

#ifdef __CUDACC__
#define TRANSCENDENTAL(name, bound) LIBM(name)
#else
#include "math/sleef_scalar.h"
#endif

#define LANES 1
typedef scalar real;
typedef int mask;
typedef uint32_t counts;

/* `const` keeps clang from warning of a side effect where masks that compare with a constant are joined. */
TGI_INLINE __attribute__((const)) real splat(scalar value) { return value; }
TGI_INLINE counts splat_count(uint32_t value) { return value; }
TGI_INLINE counts lane_numbers(void) { return 0; }
TGI_INLINE real choose(mask where, real a, real b) { return where ? a : b; }
/* A NaN in x stays. */
TGI_INLINE real at_least(real x, real bound) { return x < bound ? bound : x; }
TGI_INLINE real at_most(real x, real bound) { return x > bound ? bound : x; }
TGI_INLINE counts choose_count(mask where, counts a, counts b) { return where ? a : b; }

/* Loads and stores touch the first `lanes` lanes, at least one, and the other lanes load as zeros. */
TGI_INLINE real load(tgi_array array, uint64_t index, uint32_t lanes) {
    (void)lanes;
    return load_one(array, index);
}

TGI_INLINE void store(tgi_array array, uint64_t index, uint32_t lanes, real value) {
    (void)lanes;
    store_one(array, index, value);
}

TGI_INLINE counts load_counts(const uint32_t *from, uint32_t lanes) {
    (void)lanes;
    return *from;
}

TGI_INLINE void store_counts(uint32_t *to, uint32_t lanes, counts value) {
    (void)lanes;
    *to = value;
}

/* A hint that an element will be needed soon. It may lie beyond the array. */
TGI_INLINE void prefetch(tgi_array array, uint64_t index) {
    (void)array;
    (void)index;
}

#if TGI_PRECISION == 32
TGI_INLINE real lowest_bits_as_exponent(real x) { return tgi_bits_float(tgi_float_bits(x) << 23); }
#endif

TGI_INLINE real r_fma(real a, real b, real c) { return LIBM(fma)(a, b, c); }
TGI_INLINE real r_sqrt(real x) { return LIBM(sqrt)(x); }
TGI_INLINE real r_abs(real x) { return LIBM(fabs)(x); }
TGI_INLINE real r_copysign(real x, real sign) { return LIBM(copysign)(x, sign); }

#define SCALAR_OF_ONE(name, bound)                                                                                     \
    TGI_INLINE real r_##name(real x) { return TRANSCENDENTAL(name, bound)(x); }
#define SCALAR_OF_TWO(name, bound)                                                                                     \
    TGI_INLINE real r_##name(real x, real y) { return TRANSCENDENTAL(name, bound)(x, y); }
TGI_FUNCTIONS_OF_ONE(SCALAR_OF_ONE)
TGI_FUNCTIONS_OF_TWO(SCALAR_OF_TWO)

#endif
