/* The type that a translation unit computes in. Define TGI_PRECISION as 32 or 64 first. */
#ifndef TGI_MATH_PRECISION_H
#define TGI_MATH_PRECISION_H

#include "math/element.h"

#if TGI_PRECISION == 32
typedef float scalar;
#define WIDE_DTYPE TG_F32
#define LIBM(name) name##f
#define SLEEF_FUSED(name) Sleef_finz_##name##f1_u10purecfma
#define SLEEF_GENERIC(name) Sleef_##name##f_u10
TGI_INLINE scalar load_one(tgi_array array, uint64_t index) { return tgi_load_float(array, index); }
TGI_INLINE void store_one(tgi_array array, uint64_t index, scalar value) { tgi_store_float(array, index, value); }
#else
typedef double scalar;
#define WIDE_DTYPE TG_F64
#define LIBM(name) name
#define SLEEF_FUSED(name) Sleef_finz_##name##d1_u10purecfma
#define SLEEF_GENERIC(name) Sleef_##name##_u10
TGI_INLINE scalar load_one(tgi_array array, uint64_t index) { return ((const double *)array.data)[index]; }
TGI_INLINE void store_one(tgi_array array, uint64_t index, scalar value) { ((double *)array.data)[index] = value; }
#endif

#endif
