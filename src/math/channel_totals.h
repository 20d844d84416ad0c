/* Combines a channel's partial sums in f64, chunk by chunk and column by column. An item is a channel. One lane. */
#ifndef TGI_MATH_CHANNEL_TOTALS_H
#define TGI_MATH_CHANNEL_TOTALS_H

#include "math/lanes.h"

TGI_INLINE tgi_grid totals_grid(const tgi_channel_args *a) {
    return tgi_grid_of(a->channels, a->channels ? (uint64_t)a->chunks * (a->width / a->channels) * 8 + 16 : 0);
}

TGI_INLINE double channel_partial(const tgi_channel_args *a, uint64_t chunk, uint64_t which, uint64_t column) {
    return ((const scalar *)a->partials.data)[(chunk * 2 + which) * a->width + column];
}

TGI_INLINE void store_coefficient(const tgi_channel_args *a, tgi_array table, uint64_t row, uint64_t channel,
                                  double value) {
    for (uint64_t column = channel; column < a->width; column += a->channels)
        ((scalar *)table.data)[row * a->width + column] = (scalar)value;
}

typedef struct moments {
    double mean, variance;
} moments;

/* Moves each partial sum from its own origin to the channel's first element. */
TGI_INLINE moments channel_moments_of(const tgi_channel_args *a, uint64_t channel) {
    double origin = load_one(a->x, channel), sum = 0, squares = 0;
    uint64_t chunk_size = (uint64_t)a->lines * a->width, per_channel = a->count / a->channels;
    for (uint64_t chunk = 0; chunk < a->chunks; chunk++) {
        uint64_t begin = chunk * chunk_size, size = tgi_min(chunk_size, a->count - begin);
        for (uint64_t column = channel; column < tgi_min(a->width, size); column += a->channels) {
            double terms = (double)(size == chunk_size ? a->lines : tgi_ceil_div(size - column, a->width));
            double shift = (double)load_one(a->x, begin + column) - origin, part = channel_partial(a, chunk, 0, column);
            sum += part + terms * shift;
            squares += channel_partial(a, chunk, 1, column) + shift * (2 * part + terms * shift);
        }
    }
    double offset = sum / (double)per_channel, variance = squares / (double)per_channel - offset * offset;
    moments result = {origin + offset, variance < 0 ? 0 : variance};
    return result;
}

TGI_INLINE void move_toward(tgi_array running, uint64_t channel, double value, double momentum) {
    if (running.data)
        tgi_store_double(running, channel, (1 - momentum) * tgi_load_double(running, channel) + momentum * value);
}

TGI_INLINE tgi_grid channel_statistics_grid(const tgi_channel_args *a) { return totals_grid(a); }

TGI_INLINE void channel_statistics_item(const tgi_channel_args *a, uint64_t channel) {
    moments found;
    if (a->training) {
        uint64_t terms = a->count / a->channels;
        found = channel_moments_of(a, channel);
        move_toward(a->running_mean, channel, found.mean, a->momentum);
        move_toward(a->running_var, channel, found.variance * (double)terms / (double)(terms - 1), a->momentum);
    } else {
        found.mean = load_one(a->running_mean, channel);
        found.variance = load_one(a->running_var, channel);
    }
    double inverse = 1 / sqrt(found.variance + a->eps);
    store_coefficient(a, a->coefficients, TGI_MEAN, channel, found.mean);
    store_coefficient(a, a->coefficients, TGI_INVERSE_DEVIATION, channel, inverse);
    store_coefficient(a, a->coefficients, TGI_SCALE, channel,
                      a->weight.data ? inverse * load_one(a->weight, channel) : inverse);
    store_coefficient(a, a->coefficients, TGI_SHIFT, channel, a->bias.data ? load_one(a->bias, channel) : 0);
}

TGI_INLINE tgi_grid channel_grad_totals_grid(const tgi_channel_args *a) { return totals_grid(a); }

TGI_INLINE void channel_grad_totals_item(const tgi_channel_args *a, uint64_t channel) {
    double sum = 0, product = 0;
    for (uint64_t chunk = 0; chunk < a->chunks; chunk++) {
        for (uint64_t column = channel; column < a->width; column += a->channels) {
            sum += channel_partial(a, chunk, 0, column);
            product += channel_partial(a, chunk, 1, column);
        }
    }
    if (a->db.data)
        tgi_store_double(a->db, channel, sum);
    if (!a->coefficients.data)
        return;
    uint64_t terms = a->count / a->channels;
    double inverse = load_one(a->coefficients, (uint64_t)TGI_INVERSE_DEVIATION * a->width + channel);
    if (a->dw.data)
        tgi_store_double(a->dw, channel, product * inverse);
    store_coefficient(a, a->grad_coefficients, TGI_GRAD_MEAN, channel, sum / (double)terms);
    store_coefficient(a, a->grad_coefficients, TGI_GRAD_SLOPE, channel, product * inverse * inverse / (double)terms);
}

#endif
