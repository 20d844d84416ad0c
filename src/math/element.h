/* Single elements of any dtype, and the index arithmetic that all kernels share. Valid as C and as CUDA. */
#ifndef TGI_MATH_ELEMENT_H
#define TGI_MATH_ELEMENT_H

#include "math/kernels.h"
#include <math.h>
#include <string.h>

#ifdef __CUDACC__
#define TGI_INLINE static inline __host__ __device__
#define TGI_FORCE_INLINE static __forceinline__ __host__ __device__
#elif defined(TGI_COMPACT_CODE) /* Specialised and then instrumented, the kernels would take minutes to compile. */
#define TGI_INLINE static inline
#define TGI_FORCE_INLINE static inline
#else
#define TGI_INLINE static inline
#define TGI_FORCE_INLINE static inline __attribute__((always_inline))
#endif

/* A kernel's independent items, and roughly how many simple operations each takes. */
typedef struct tgi_grid {
    uint64_t items, cost;
} tgi_grid;

TGI_INLINE tgi_grid tgi_grid_of(uint64_t items, uint64_t cost) {
    tgi_grid grid = {items, cost};
    return grid;
}

TGI_INLINE uint64_t tgi_min(uint64_t a, uint64_t b) { return a < b ? a : b; }
TGI_INLINE uint64_t tgi_max(uint64_t a, uint64_t b) { return a > b ? a : b; }
TGI_INLINE uint64_t tgi_ceil_div(uint64_t a, uint64_t b) { return (a + b - 1) / b; }
TGI_INLINE uint64_t tgi_round_up(uint64_t a, uint64_t b) { return tgi_ceil_div(a, b) * b; }
TGI_INLINE uint64_t tgi_volume(const uint32_t size[TGI_SPATIAL]) { return (uint64_t)size[0] * size[1] * size[2]; }

TGI_INLINE size_t tgi_element_size(tg_dtype dtype) {
    return dtype == TG_F32 ? 4 : dtype == TG_F16 || dtype == TG_BF16 ? 2 : 8;
}

TGI_INLINE tgi_array tgi_array_at(tgi_array array, uint64_t index) {
    array.data = array.data ? (char *)array.data + index * tgi_element_size(array.dtype) : NULL;
    return array;
}

/* Splits a flat position into its spatial coordinates, and returns what is left: the sample in the batch. */
TGI_INLINE uint32_t tgi_coordinates(uint32_t position, const uint32_t size[TGI_SPATIAL], uint32_t at[TGI_SPATIAL]) {
    for (int axis = TGI_SPATIAL - 1; axis >= 0; axis--) {
        at[axis] = position % size[axis];
        position /= size[axis];
    }
    return position;
}

TGI_INLINE uint64_t tgi_walk_count(const tgi_walk *walk) {
    uint64_t count = 1;
    for (int axis = 0; axis < walk->rank; axis++)
        count *= walk->size[axis];
    return count;
}

/* Where step number `index` of a walk is in each array. */
TGI_INLINE void tgi_walk_offsets(const tgi_walk *walk, uint64_t index, uint64_t offset[TGI_WALK_ARRAYS]) {
    uint32_t rest = (uint32_t)index;
    for (int array = 0; array < TGI_WALK_ARRAYS; array++)
        offset[array] = 0;
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        uint64_t at = axis ? rest % walk->size[axis] : rest;
        rest = axis ? rest / walk->size[axis] : 0;
        for (int array = 0; array < TGI_WALK_ARRAYS; array++)
            offset[array] += at * walk->stride[array][axis];
    }
}

TGI_INLINE uint32_t tgi_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TGI_INLINE float tgi_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TGI_INLINE float tgi_from_bf16(uint16_t half) { return tgi_bits_float((uint32_t)half << 16); }

TGI_INLINE uint16_t tgi_to_bf16(float value) {
    uint32_t bits = tgi_float_bits(value);
    if ((bits & 0x7fffffffU) > 0x7f800000U)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

TGI_INLINE float tgi_from_f16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fffU;
    if (magnitude < 0x400)
        return tgi_bits_float(sign | tgi_float_bits((float)magnitude * 0x1p-24F));
    uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return tgi_bits_float(sign | ((magnitude << 13) + (rebias << 23)));
}

TGI_INLINE uint16_t tgi_to_f16(float value) {
    uint32_t bits = tgi_float_bits(value), sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffffU;
    if (magnitude > 0x7f800000U)
        return (uint16_t)(sign | 0x7e00 | (magnitude >> 13 & 0x3ff));
    if (magnitude >= 0x47800000U)
        return (uint16_t)(sign | 0x7c00);
    if (magnitude < 0x38800000U) /* next to 0.5, floats are spaced as f16's subnormals are */
        return (uint16_t)(sign | (tgi_float_bits(tgi_bits_float(magnitude) + 0.5F) - tgi_float_bits(0.5F)));
    return (uint16_t)(sign | (magnitude - ((127U - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

/* Rounds to odd, so that a second rounding to 16 bits gives what a single one would. */
TGI_INLINE float tgi_to_odd_float(double value) {
    float nearest = (float)value;
    if ((double)nearest == value || value != value)
        return nearest;
    uint32_t toward_zero = tgi_float_bits(nearest) - (fabs((double)nearest) > fabs(value));
    return tgi_bits_float(toward_zero | 1);
}

TGI_INLINE int64_t tgi_to_i64(double value) {
    if (value != value)
        return 0;
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

/* For f32, f16 and bf16. */
TGI_INLINE float tgi_load_float(tgi_array array, uint64_t index) {
    if (array.dtype == TG_F32)
        return ((const float *)array.data)[index];
    uint16_t half = ((const uint16_t *)array.data)[index];
    return array.dtype == TG_F16 ? tgi_from_f16(half) : tgi_from_bf16(half);
}

TGI_INLINE void tgi_store_float(tgi_array array, uint64_t index, float value) {
    if (array.dtype == TG_F32)
        ((float *)array.data)[index] = value;
    else
        ((uint16_t *)array.data)[index] = array.dtype == TG_F16 ? tgi_to_f16(value) : tgi_to_bf16(value);
}

/* For any dtype. */
TGI_INLINE double tgi_load_double(tgi_array array, uint64_t index) {
    if (array.dtype == TG_F64)
        return ((const double *)array.data)[index];
    return array.dtype == TG_I64 ? (double)((const int64_t *)array.data)[index] : (double)tgi_load_float(array, index);
}

TGI_INLINE void tgi_store_double(tgi_array array, uint64_t index, double value) {
    if (array.dtype == TG_F64)
        ((double *)array.data)[index] = value;
    else if (array.dtype == TG_I64)
        ((int64_t *)array.data)[index] = tgi_to_i64(value);
    else
        tgi_store_float(array, index, array.dtype == TG_F32 ? (float)value : tgi_to_odd_float(value));
}

/* Rounds to odd where a double is too short, for the same reason. */
TGI_INLINE double tgi_to_odd_double(int64_t value) {
    const int64_t exact = (int64_t)1 << 53, dropped = 0x7ff;
    bool fits = (value >= -exact && value <= exact) || (value & dropped) == 0;
    return (double)(fits ? value : (value & ~dropped) | (dropped + 1));
}

/* Within a dtype this moves the bits. */
TGI_INLINE void tgi_copy_element(tgi_array out, uint64_t to, tgi_array in, uint64_t from) {
    if (in.dtype == TG_I64 && tgi_element_size(out.dtype) < sizeof(double))
        tgi_store_double(out, to, tgi_to_odd_double(((const int64_t *)in.data)[from]));
    else if (out.dtype != in.dtype)
        tgi_store_double(out, to, tgi_load_double(in, from));
    else if (out.dtype == TG_F32)
        ((float *)out.data)[to] = ((const float *)in.data)[from];
    else if (out.dtype == TG_F64)
        ((double *)out.data)[to] = ((const double *)in.data)[from];
    else if (out.dtype == TG_I64)
        ((int64_t *)out.data)[to] = ((const int64_t *)in.data)[from];
    else
        ((uint16_t *)out.data)[to] = ((const uint16_t *)in.data)[from];
}

/* What `value` becomes in a floating dtype. */
TGI_INLINE double tgi_rounded(tg_dtype dtype, double value) {
    if (dtype == TG_F16)
        return (double)tgi_from_f16(tgi_to_f16(tgi_to_odd_float(value)));
    if (dtype == TG_BF16)
        return (double)tgi_from_bf16(tgi_to_bf16(tgi_to_odd_float(value)));
    return dtype == TG_F32 ? (double)(float)value : value;
}

/* SplitMix64's output function. */
TGI_INLINE uint64_t tgi_mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* Word number `index` of a key's stream. Mixing the key first keeps the streams of neighbouring keys apart. */
TGI_INLINE uint64_t tgi_random_word(tg_key key, uint64_t index) {
    return tgi_mix(tgi_mix(key) + (index + 1) * 0x9e3779b97f4a7c15U);
}

#endif
