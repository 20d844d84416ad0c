/* The vector types for the includer's VECTOR_BYTES. */
#ifndef TGI_CPU_VECTOR_TYPES_H
#define TGI_CPU_VECTOR_TYPES_H

#include "math/precision.h"

#define LANES (VECTOR_BYTES * 8 / TGI_PRECISION)

typedef scalar real __attribute__((vector_size(VECTOR_BYTES)));
typedef scalar unaligned_real __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(scalar)), may_alias));
typedef __typeof__((real){0} < (real){1}) mask;

#if TGI_PRECISION == 32
typedef uint32_t counts __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2)));
#else
typedef uint64_t counts __attribute__((vector_size(VECTOR_BYTES)));
#endif

TGI_FORCE_INLINE counts lane_numbers(void) {
    counts numbers = {0};
    for (uint32_t lane = 0; lane < LANES; lane++)
        numbers[lane] = lane;
    return numbers;
}

TGI_FORCE_INLINE real choose_bits(mask where, real a, real b) { return (real)((where & (mask)a) | (~where & (mask)b)); }

#endif
