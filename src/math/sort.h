/* The order of sorted entries, in any dtype. The definition is quadratic, so it suits only short rows. */
#ifndef TGI_MATH_SORT_H
#define TGI_MATH_SORT_H

#include "math/element.h"

/* An unsigned number that orders as the element does, with both zeros alike, and all NaNs alike and above the rest. */
TGI_FORCE_INLINE uint64_t order_key(tgi_array array, uint64_t index) {
    const uint64_t sign = (uint64_t)1 << 63;
    if (array.dtype == TG_I64)
        return ((const uint64_t *)array.data)[index] ^ sign;
    if (array.dtype == TG_F64) {
        double value = ((const double *)array.data)[index] + 0.0;
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        return isnan(value) ? UINT64_MAX : bits ^ ((0 - (bits >> 63)) | sign);
    }
    float value = tgi_load_float(array, index) + 0.0F;
    uint32_t bits = tgi_float_bits(value);
    return (uint64_t)(isnan(value) ? UINT32_MAX : bits ^ ((0 - (bits >> 31)) | 1U << 31)) << 32;
}

/* The lower key comes first, and of equal ones the earlier entry. */
TGI_FORCE_INLINE uint64_t sort_key(tgi_array array, uint64_t index, bool descending) {
    return order_key(array, index) ^ (0 - (uint64_t)descending);
}

TGI_INLINE bool sorts_before(tgi_array array, uint64_t a, uint64_t b, bool descending) {
    uint64_t key = sort_key(array, a, descending), other = sort_key(array, b, descending);
    return key < other || (key == other && a < b);
}

TGI_INLINE tgi_grid sort_grid(const tgi_sort_args *a) {
    return tgi_grid_of((uint64_t)a->rows * a->length, (uint64_t)a->length * 8);
}

/* An item is an entry, which counts those that come before it. */
TGI_INLINE void sort_item(const tgi_sort_args *a, uint64_t item) {
    uint64_t row = (uint32_t)item / a->length, first = row * a->length, place = 0;
    for (uint64_t other = first; other < first + a->length && place < a->k; other++)
        place += sorts_before(a->in, other, item, a->descending);
    if (place < a->k)
        a->out[row * a->k + place] = (int64_t)(item - first);
}

#endif
