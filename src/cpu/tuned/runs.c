/* Moves runs and matrices between arrays of any floating dtype and dense wide memory. */
#include "cpu/tuned/tuned.h"

enum { LONG_RUN = 256, TRANSPOSED_BAND = 128 / sizeof(scalar) };

TGI_FORCE_INLINE void copy_wide(scalar *to, const scalar *from, uint64_t count) {
    if (count >= LONG_RUN) {
        memcpy(to, from, count * sizeof *to);
    } else if (count >= LANES) {
        for (uint64_t i = 0; i + LANES < count; i += LANES)
            store_whole(to + i, load_whole(from + i));
        store_whole(to + count - LANES, load_whole(from + count - LANES));
    } else if (count) {
        store_part(to, (uint32_t)count, load_part(from, (uint32_t)count));
    }
}

void read_run(scalar *to, tgi_array from, uint64_t stride, uint64_t count) {
    if (stride == 1 && is_wide(from)) {
        copy_wide(to, from.data, count);
    } else if (stride == 1) {
        for (uint64_t i = 0; i < count; i += LANES)
            store_lanes(to + i, lanes_in(count - i), load(from, i, lanes_in(count - i)));
    } else if (stride == 0 && count) {
        real value = splat(load_one(from, 0));
        for (uint64_t i = 0; i < count; i += LANES)
            store_lanes(to + i, lanes_in(count - i), value);
    } else if (is_wide(from)) {
        for (uint64_t i = 0; i < count; i++)
            to[i] = ((const scalar *)from.data)[i * stride];
    } else {
        for (uint64_t i = 0; i < count; i++)
            to[i] = load_one(from, i * stride);
    }
}

void write_run(tgi_array to, const scalar *from, uint64_t count) {
    if (is_wide(to))
        copy_wide(to.data, from, count);
    else
        for (uint64_t i = 0; i < count; i += LANES)
            store(to, i, lanes_in(count - i), load_lanes(from + i, lanes_in(count - i)));
}

/* Both sides are at least a square's. The last square of each overlaps the one before it. */
static void transpose(scalar *to, size_t to_stride, const scalar *from, size_t from_stride, size_t rows,
                      size_t columns) {
    for (size_t band = 0; band < rows; band += TRANSPOSED_BAND) {
        size_t band_end = tgi_min(rows, band + TRANSPOSED_BAND);
        for (size_t next_column = 0; next_column < columns; next_column += SQUARE_SIDE) {
            size_t column = tgi_min(next_column, columns - SQUARE_SIDE);
            for (size_t next_row = band; next_row < band_end; next_row += SQUARE_SIDE) {
                size_t row = tgi_min(next_row, rows - SQUARE_SIDE);
                transpose_square(to + row * to_stride + column, to_stride, from + column * from_stride + row,
                                 from_stride);
            }
        }
    }
}

void read_matrix(scalar *to, uint64_t to_stride, strided_matrix from, uint64_t rows, uint64_t columns) {
    const scalar *wide = is_wide(from.array) ? from.array.data : NULL;
    if (wide && from.column_stride == 1) {
        for (uint64_t row = 0; row < rows; row++)
            copy_wide(to + row * to_stride, wide + row * from.row_stride, columns);
    } else if (wide && from.row_stride == 1 && rows >= SQUARE_SIDE && columns >= SQUARE_SIDE) {
        transpose(to, to_stride, wide, from.column_stride, rows, columns);
    } else if (wide && columns < rows) {
        for (uint64_t column = 0; column < columns; column++)
            for (uint64_t row = 0; row < rows; row++)
                to[row * to_stride + column] = wide[row * from.row_stride + column * from.column_stride];
    } else {
        for (uint64_t row = 0; row < rows; row++)
            read_run(to + row * to_stride, matrix_from(from, row, 0).array, from.column_stride, columns);
    }
}
