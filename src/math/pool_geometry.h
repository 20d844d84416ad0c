/* Where the windows of every pool lie, one axis at a time. */
#ifndef TGI_MATH_POOL_GEOMETRY_H
#define TGI_MATH_POOL_GEOMETRY_H

#include "math/element.h"

/* The `count` input cells of a window, from `first` on and a dilation apart. `padded` counts its padding too. */
typedef struct tgi_span {
    uint32_t first, count, padded;
} tgi_span;

TGI_INLINE tgi_span sliding_span(const tgi_windows *w, int axis, uint32_t out) {
    int64_t start = (int64_t)out * w->stride[axis] - w->padding[axis];
    uint64_t dilation = w->dilation[axis], kernel = w->kernel[axis], room = (uint64_t)(w->in[axis] - start);
    uint64_t skipped = start < 0 ? tgi_ceil_div((uint64_t)-start, dilation) : 0;
    uint64_t end = (kernel - 1) * dilation < room ? kernel : tgi_ceil_div(room, dilation);
    tgi_span span = {(uint32_t)(start + (int64_t)(skipped * dilation)), (uint32_t)(end > skipped ? end - skipped : 0),
                     (uint32_t)tgi_min(kernel, room + w->padding[axis])};
    return span;
}

/* The sample that places a plane's fractional windows along an axis. One out of range is reported elsewhere. */
TGI_INLINE double pool_sample(const tgi_pool_args *a, int axis, uint64_t plane) {
    if (a->placement != TGI_FRACTIONAL || axis < TGI_SPATIAL - a->rank)
        return 0;
    int column = a->rank == 2 ? TGI_SPATIAL - 1 - axis : axis;
    double sample = tgi_load_double(a->samples, plane * (uint64_t)a->rank + (uint64_t)column);
    return sample >= 0 && sample < 1 ? sample : 0;
}

TGI_INLINE tgi_span pool_span(const tgi_pool_args *a, int axis, uint32_t out, double sample) {
    const tgi_windows *w = &a->windows;
    if (a->placement == TGI_SLIDING)
        return sliding_span(w, axis, out);
    uint64_t first, count = w->kernel[axis];
    if (a->placement == TGI_ADAPTIVE) {
        first = (uint64_t)out * w->in[axis] / w->out[axis];
        count = tgi_ceil_div(((uint64_t)out + 1) * w->in[axis], w->out[axis]) - first;
    } else {
        first = w->in[axis] - count;
        if (out + 1 < w->out[axis]) {
            double spacing = (double)first / (w->out[axis] - 1);
            first = tgi_min(first, (uint64_t)(floor((out + sample) * spacing) - floor(sample * spacing)));
        }
    }
    tgi_span span = {(uint32_t)first, (uint32_t)count, (uint32_t)count};
    return span;
}

/* The first window that ends beyond the cell `in`. Every window that holds the cell is this one or a later one. */
TGI_INLINE uint32_t first_window_over(const tgi_pool_args *a, int axis, uint32_t in, double sample) {
    const tgi_windows *w = &a->windows;
    if (a->placement == TGI_SLIDING) {
        uint64_t reach = (uint64_t)(w->kernel[axis] - 1) * w->dilation[axis], padded = (uint64_t)in + w->padding[axis];
        return (uint32_t)(padded > reach ? tgi_min(tgi_ceil_div(padded - reach, w->stride[axis]), w->out[axis]) : 0);
    }
    uint32_t low = 0, high = w->out[axis];
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        tgi_span span = pool_span(a, axis, middle, sample);
        if (span.first + span.count > in)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

TGI_INLINE bool window_starts_by(const tgi_pool_args *a, int axis, uint32_t out, uint32_t in, double sample) {
    if (a->placement == TGI_SLIDING)
        return (uint64_t)out * a->windows.stride[axis] <= (uint64_t)in + a->windows.padding[axis];
    return pool_span(a, axis, out, sample).first <= in;
}

TGI_INLINE bool span_holds(tgi_span span, uint32_t dilation, uint32_t in) {
    return in >= span.first && (in - span.first) % dilation == 0 && (in - span.first) / dilation < span.count;
}

#endif
