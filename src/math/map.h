/* The map kernel, one element at a time. */
#ifndef TGI_MATH_MAP_H
#define TGI_MATH_MAP_H

#include "math/elementwise.h"

TGI_INLINE real map_apply(tgi_map_function function, operands v) {
    switch (function) {
        // clang-format off
#define FUNCTION(name) case TGI_MAP_##name: return name(v);
#include "math/map_list.h"
        // clang-format on
    default: return K(0);
    }
}

/* Arithmetic wraps around, as PyTorch's does. */
TGI_INLINE int64_t map_apply_i64(tgi_map_function function, int64_t x, int64_t y, int64_t g, double p) {
    switch (function) {
    case TGI_MAP_add_value: return (int64_t)((uint64_t)x + (uint64_t)y);
    case TGI_MAP_sub_value: return (int64_t)((uint64_t)x - (uint64_t)y);
    case TGI_MAP_mul_value: return (int64_t)((uint64_t)x * (uint64_t)y);
    case TGI_MAP_shift_value: return (int64_t)((uint64_t)x + (uint64_t)tgi_to_i64(p));
    case TGI_MAP_eq_value: return x == y;
    case TGI_MAP_ne_value: return x != y;
    case TGI_MAP_lt_value: return x < y;
    case TGI_MAP_le_value: return x <= y;
    case TGI_MAP_gt_value: return x > y;
    case TGI_MAP_ge_value: return x >= y;
    case TGI_MAP_where_value: return g ? x : y;
    default: return 0;
    }
}

TGI_INLINE tgi_grid map_grid(const tgi_map_args *a) { return tgi_grid_of(tgi_walk_count(&a->walk), 16); }

TGI_INLINE void map_item(const tgi_map_args *a, uint64_t item) {
    uint64_t at[TGI_WALK_ARRAYS];
    tgi_walk_offsets(&a->walk, item, at);
    if (a->out.dtype == TG_I64) {
        int64_t in[3];
        for (int i = 0; i < 3; i++)
            in[i] = a->in[i].data ? ((const int64_t *)a->in[i].data)[at[i + 1]] : 0;
        ((int64_t *)a->out.data)[at[0]] = map_apply_i64(a->function, in[0], in[1], in[2], a->p);
        return;
    }
    scalar in[3];
    for (int i = 0; i < 3; i++)
        in[i] = a->in[i].data ? load_one(a->in[i], at[i + 1]) : 0;
    operands v = {in[0], in[1], in[2], (scalar)a->p, (scalar)a->q};
    store_one(a->out, at[0], map_apply(a->function, v));
}

#endif
