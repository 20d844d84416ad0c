/*
 * Winograd's F(4×4, 3×3): a 4×4 tile of outputs from 36 products per pair of channels, where the direct form takes 144.
 *
 * The interpolation points are 0, ±3/4, ±3/2 and infinity. They round less than the customary ±1 and ±2, and the
 * transforms of the data still have exact constants. A block of tiles is laid out as (tile, 36 points, channels).
 */
#ifndef TGI_CPU_TUNED_WINOGRAD_H
#define TGI_CPU_TUNED_WINOGRAD_H

#include "cpu/tuned/panel.h"
#include <stdatomic.h>

enum { TILE_SIDE = 4, POINT_SIDE = 6, POINTS = POINT_SIDE * POINT_SIDE, TAPS = 9 };

#define NEAR 0.75
#define FAR 1.5

/* Images of channels-last f32, and where a tile's first cell lies relative to its first output. */
typedef struct tiled_images {
    float *data;
    int64_t height, width, top, left;
    uint32_t channels;
} tiled_images;

typedef struct tiling {
    uint32_t down, across;
    uint64_t count;
} tiling;

static inline tiling tiling_of(uint64_t images, const uint32_t size[TGI_SPATIAL]) {
    tiling t = {(uint32_t)tgi_ceil_div(size[1], TILE_SIDE), (uint32_t)tgi_ceil_div(size[2], TILE_SIDE), 0};
    t.count = images * size[0] * t.down * t.across;
    return t;
}

/* The part of a square of `side` cells that lies inside the image. `corner` indexes its cell (0, 0), inside or not. */
typedef struct tile_cells {
    int64_t corner, row_stride;
    int64_t first_row, end_row, first_column, end_column;
    bool is_inside;
} tile_cells;

static inline tile_cells cells_of(const tiled_images *images, const tiling *tiles, uint64_t tile, int64_t side) {
    uint32_t line = (uint32_t)tile / tiles->across;
    int64_t top = (int64_t)(line % tiles->down) * TILE_SIDE + images->top;
    int64_t left = (int64_t)((uint32_t)tile % tiles->across) * TILE_SIDE + images->left;
    tile_cells cells = {.corner =
                            ((line / tiles->down * images->height + top) * images->width + left) * images->channels,
                        .row_stride = images->width * images->channels,
                        .first_row = -top,
                        .end_row = images->height - top,
                        .first_column = -left,
                        .end_column = images->width - left};
    cells.is_inside = top >= 0 && left >= 0 && cells.end_row >= side && cells.end_column >= side;
    return cells;
}

/* The floats from one tile of a block to the next: an odd number of cache lines, which spreads them over the sets. */
static inline size_t tile_stride(size_t row) { return tgi_round_up(POINTS * row, 16) | 16; }

/* What each point's product is scaled by. It is folded into the filter's transform. */
static inline real point_scale(int point) {
    return point == 0   ? K(1 / (NEAR * NEAR * FAR * FAR))
           : point <= 2 ? K(1 / (2 * NEAR * NEAR * (NEAR * NEAR - FAR * FAR)))
                        : K(1 / (2 * FAR * FAR * (FAR * FAR - NEAR * NEAR)));
}

/* `witness` has summed 0 · value over some results, so it is a NaN if any of them was not finite. */
static inline void report_non_finite(atomic_bool *flag, real witness) {
    for (int lane = 0; lane < LANES; lane++)
        if (isnan(witness[lane]))
            atomic_store_explicit(flag, true, memory_order_relaxed);
}

#define winograd_pays VARIANT(winograd_pays)
#define transform_inputs VARIANT(transform_inputs)
#define winograd_conv VARIANT(winograd_conv)
#define winograd_conv_weight VARIANT(winograd_conv_weight)

/* Decides by the shapes and dtypes alone, so that every processor and thread count decides alike. */
bool winograd_pays(const tgi_cpu *cpu, const tgi_conv_args *a);

/* Transforms `count` tiles from `first` on into a block whose rows are the channels, rounded up to whole vectors. */
void transform_inputs(float *block, const tiled_images *images, const tiling *tiles, uint64_t first, uint64_t count);

/*
 * The transforms would smear an infinity or a NaN over its whole tile. These clear `finite` if a result is not finite,
 * and the caller then computes it directly.
 */
tg_status winograd_conv(tgi_cpu *cpu, const tgi_conv_args *a, bool transposed, bool *finite);
tg_status winograd_conv_weight(tgi_cpu *cpu, const tgi_conv_args *a, bool *finite);

#endif
