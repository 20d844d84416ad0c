/* Helpers over `real`, whatever its number of lanes. Include scalar.h or the vector header first. */
#ifndef TGI_MATH_LANES_H
#define TGI_MATH_LANES_H

/* A constant in every lane. */
#define K(value) splat((scalar)(value))

TGI_INLINE uint32_t lanes_in(uint64_t remaining) { return (uint32_t)tgi_min(remaining, LANES); }
TGI_INLINE mask first_lanes(uint32_t lanes) { return lane_numbers() < splat_count(lanes); }
TGI_INLINE mask is_nan(real x) { return x != x; } // NOLINT(misc-redundant-expression)

TGI_INLINE tgi_array wide_array(void *data) {
    tgi_array array = {data, WIDE_DTYPE};
    return array;
}

/* A reduction along a row has 16 virtual lanes on every machine: entry i goes to lane i mod 16. */
#define VIRTUAL_LANES 16
#define ROW_VECTORS (VIRTUAL_LANES / LANES)

typedef struct row_lanes {
    real part[ROW_VECTORS];
} row_lanes;

TGI_INLINE row_lanes row_start(real value) {
    row_lanes row;
    for (int part = 0; part < ROW_VECTORS; part++)
        row.part[part] = value;
    return row;
}

/* The lanes that hold the entries from `index` on. */
TGI_INLINE real *row_part(row_lanes *row, uint64_t index) { return &row->part[index / LANES % ROW_VECTORS]; }

TGI_INLINE void row_add(row_lanes *row, uint64_t index, uint32_t lanes, real value) {
    real *part = row_part(row, index);
    *part = lanes == LANES ? *part + value : choose(first_lanes(lanes), *part + value, *part);
}

/* Lane i takes in lane i + 8, then i + 4, i + 2 and i + 1. The result is in every lane. */
TGI_FORCE_INLINE real row_fold(const row_lanes *row, bool maximum) {
    scalar lane[VIRTUAL_LANES];
    memcpy(lane, row->part, sizeof lane);
    for (int half = VIRTUAL_LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            lane[i] = !maximum ? lane[i] + lane[i + half] : lane[i + half] > lane[i] ? lane[i + half] : lane[i];
    return splat(lane[0]);
}

TGI_INLINE real row_sum(const row_lanes *row) { return row_fold(row, false); }

#endif
