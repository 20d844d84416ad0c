/*
 * The reductions of batch norm and of a bias's gradient, by teams. They add in another order than src/math does, so
 * strict mode does without them.
 */
#ifndef TGI_CUDA_KERNELS_CHANNELS_H
#define TGI_CUDA_KERNELS_CHANNELS_H

#include "cuda/kernels/block.h"

/* A lane's elements of a strip, which is one column of a chunk. */
#define FOR_EACH_LINE(at, s, b, column, width)                                                                         \
    for (uint64_t at = (column).begin + (uint64_t)(s).lane * (width); at < (column).end;                               \
         at += (uint64_t)(b).teams.size * (width))

BLOCK_INLINE void fold_into_partials(const tgi_channel_args *a, block b) {
    fold_teams(b, SCALAR_SUM, 0, 2);
    FOR_EACH_SEAT (s, b) {
        if (s.lane)
            continue;
        strip column = strip_of(a, s.item);
        strip_values first = {{folded(b, s, 0)}}, second = {{folded(b, s, 1)}};
        store_partials(a, &column, &first, &second);
    }
}

BLOCK_INLINE void moments_team_block(const tgi_channel_args *a, block b) {
    FOR_EACH_SEAT (s, b) {
        strip column = strip_of(a, s.item);
        scalar origin = column.begin < column.end ? load_one(a->x, column.begin) : 0, sum = 0, squares = 0;
        FOR_EACH_LINE (at, s, b, column, a->width) {
            scalar distance = load_one(a->x, at) - origin;
            sum += distance;
            squares = r_fma(distance, distance, squares);
        }
        b.shared->values[0][s.thread] = sum;
        b.shared->values[1][s.thread] = squares;
    }
    fold_into_partials(a, b);
}

BLOCK_INLINE void grad_sums_team_block(const tgi_channel_args *a, block b) {
    FOR_EACH_SEAT (s, b) {
        strip column = strip_of(a, s.item);
        strip_norm norm = strip_norm_of(a, &column);
        scalar sum = 0, products = 0;
        FOR_EACH_LINE (at, s, b, column, a->width) {
            scalar centred = a->x.data ? load_one(a->x, at) - norm.mean.at[0] : 0;
            scalar dz = gradient_before_activation(a, &norm, 0, at, 1, centred);
            sum += dz;
            products = r_fma(dz, centred, products);
            if (a->dz.data)
                store_one(a->dz, at, dz);
        }
        b.shared->values[0][s.thread] = sum;
        b.shared->values[1][s.thread] = products;
    }
    fold_into_partials(a, b);
}

/* Folds a channel's two partial sums. Moments first move from their own origins to the channel's first element. */
BLOCK_INLINE void fold_partials(const tgi_channel_args *a, block b, bool are_moments) {
    uint32_t repeats = a->width / a->channels;
    FOR_EACH_SEAT (s, b) {
        double first = 0, second = 0;
        FOR_EACH_TERM (i, s, b, (uint64_t)a->chunks * repeats) {
            uint64_t chunk = (uint32_t)i / repeats, column = (uint64_t)((uint32_t)i % repeats) * a->channels + s.item;
            uint64_t begin = chunk * a->lines * a->width + column;
            double part = channel_partial(a, chunk, 0, column);
            first += part;
            second += channel_partial(a, chunk, 1, column);
            if (are_moments && begin < a->count) {
                double shift = (double)load_one(a->x, begin) - (double)load_one(a->x, s.item);
                double moved = shift * (double)tgi_min(a->lines, tgi_ceil_div(a->count - begin, a->width));
                first += moved;
                second += shift * (2 * part + moved);
            }
        }
        b.shared->values[0][s.thread] = first;
        b.shared->values[1][s.thread] = second;
    }
    fold_teams(b, DOUBLE_SUM, 0, 2);
}

/* For training. */
BLOCK_INLINE void statistics_team_block(const tgi_channel_args *a, block b) {
    fold_partials(a, b, true);
    uint64_t per_channel = a->count / a->channels;
    double terms = (double)per_channel;
    FOR_EACH_SEAT (s, b) {
        if (s.lane)
            continue;
        double offset = b.shared->values[0][s.leader] / terms, mean = (double)load_one(a->x, s.item) + offset;
        double spread = b.shared->values[1][s.leader] / terms - offset * offset, variance = spread < 0 ? 0 : spread;
        double inverse = 1 / sqrt(variance + a->eps);
        move_toward(a->running_mean, s.item, mean, a->momentum);
        move_toward(a->running_var, s.item, variance * terms / (terms - 1), a->momentum);
        double coefficients[TGI_COEFFICIENTS];
        coefficients[TGI_MEAN] = mean;
        coefficients[TGI_INVERSE_DEVIATION] = inverse;
        coefficients[TGI_SCALE] = a->weight.data ? inverse * load_one(a->weight, s.item) : inverse;
        coefficients[TGI_SHIFT] = a->bias.data ? load_one(a->bias, s.item) : 0;
        for (uint64_t row = 0; row < TGI_COEFFICIENTS; row++)
            store_coefficient(a, a->coefficients, row, s.item, coefficients[row]);
    }
}

BLOCK_INLINE void grad_totals_team_block(const tgi_channel_args *a, block b) {
    fold_partials(a, b, false);
    uint64_t terms = a->count / a->channels;
    FOR_EACH_SEAT (s, b) {
        double sum = b.shared->values[0][s.leader];
        if (!s.lane && a->db.data)
            tgi_store_double(a->db, s.item, sum);
        if (s.lane || !a->coefficients.data)
            continue;
        double inverse = load_one(a->coefficients, (uint64_t)TGI_INVERSE_DEVIATION * a->width + s.item);
        double dw = b.shared->values[1][s.leader] * inverse;
        if (a->dw.data)
            tgi_store_double(a->dw, s.item, dw);
        store_coefficient(a, a->grad_coefficients, TGI_GRAD_MEAN, s.item, sum / (double)terms);
        store_coefficient(a, a->grad_coefficients, TGI_GRAD_SLOPE, s.item, dw * inverse / (double)terms);
    }
}

#endif
