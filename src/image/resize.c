/* Bilinear resampling with antialiasing: down the columns, then along the rows. Each sum keeps the order of its terms.
 */
#include "image/picture.h"

#include "io/stored.h"
#include <math.h>
#include <string.h>

enum { COLOURS = 3 };

/* A pixel's colours and one spare lane. */
typedef float lanes __attribute__((vector_size(4 * sizeof(float))));

/* The input elements that make one output element along an axis. */
typedef struct span {
    int64_t first, count;
    const float *weights;
} span;

/*
 * The input covers `length` elements from `start` on, which is less than 1. It touches `in` elements, from element
 * `skipped` of the picture on. That is negative if the picture leaves out some that the window does not need.
 */
typedef struct axis {
    int64_t skipped, in, out;
    double start, length;
} axis;

static axis axis_of(int64_t offset, int64_t length, int64_t reduction, int64_t out) {
    int64_t before = (offset % reduction + reduction) % reduction;
    return (axis){(offset - before) / reduction, (before + length + reduction - 1) / reduction, out,
                  (double)before / (double)reduction, (double)length / (double)reduction};
}

/* When it shrinks, the triangle filter widens to cover every input element. */
static double filter_radius(axis along) {
    return along.length > (double)along.out ? along.length / (double)along.out : 1;
}

static size_t weight_capacity(axis along, int64_t count) {
    return (size_t)count * (size_t)(2 * filter_radius(along) + 2);
}

static void plan_axis(axis along, int64_t from, int64_t outputs, span *spans, float *weights) {
    double radius = filter_radius(along);
    for (int64_t i = 0; i < outputs; i++) {
        double centre = along.start + ((double)(from + i) + 0.5) * along.length / (double)along.out;
        int64_t first = tgi_held_within((int64_t)(centre - radius + 0.5), along.in);
        int64_t count = tgi_held_within((int64_t)(centre + radius + 0.5), along.in) - first;
        double total = 0;
        for (int64_t k = 0; k < count; k++) {
            double weight = 1 - fabs((double)(first + k) + 0.5 - centre) / radius;
            weights[k] = weight > 0 ? (float)weight : 0;
            total += weights[k];
        }
        for (int64_t k = 0; k < count; k++)
            weights[k] = (float)(weights[k] / total);
        spans[i] = (span){along.skipped + first, count, weights};
        weights += count;
    }
}

/* One output row at a time, so that a large photograph is never held as floats. */
typedef struct resampler {
    tgi_picture picture; /* Of the channels that go together: one, or three colours in bytes side by side. */
    span *rows, *columns;
    char *stored;
    float *line, *blend;
} resampler;

static const void *dense_row(const resampler *work, int64_t row) {
    const tgi_picture *picture = &work->picture;
    const char *in = picture->origin + row * picture->row_step;
    if (picture->column_step == picture->channels * (ptrdiff_t)tgi_stored_size(picture->type))
        return in;
    if (picture->channels == 1)
        tgi_copy_crop(picture, (tgi_crop){row, 0, 1, picture->width}, work->stored);
    for (int64_t x = 0; picture->channels == COLOURS && x < picture->width; x++)
        memcpy(work->stored + COLOURS * x, in + x * picture->column_step, COLOURS);
    return work->stored;
}

static void add_bytes(float *restrict sum, float weight, const uint8_t *restrict row, size_t count) {
    for (size_t x = 0; x < count; x++)
        sum[x] += weight * (float)row[x];
}

/* Two terms in their order, for one pass over the sums. */
static void add_two_rows(float *restrict sum, const float weights[2], const uint8_t *restrict row, ptrdiff_t step,
                         size_t count) {
    const uint8_t *restrict next = row + step;
    float first = weights[0], second = weights[1];
    for (size_t x = 0; x < count; x++)
        sum[x] = sum[x] + first * (float)row[x] + second * (float)next[x];
}

static void blend_rows(const resampler *work, span rows) {
    const tgi_picture *picture = &work->picture;
    size_t count = (size_t)(picture->width * picture->channels);
    memset(work->blend, 0, (count + 1) * sizeof *work->blend);
    int64_t k = 0;
    if (picture->type == TG_STORED_U8 && picture->column_step == picture->channels)
        for (; k + 1 < rows.count; k += 2)
            add_two_rows(work->blend, rows.weights + k, dense_row(work, rows.first + k), picture->row_step, count);
    for (; k < rows.count; k++) {
        const void *row = dense_row(work, rows.first + k);
        float weight = rows.weights[k];
        if (picture->type == TG_STORED_U8) {
            add_bytes(work->blend, weight, row, count);
            continue;
        }
        tgi_to_floats(picture->type, row, count, work->line);
        for (size_t x = 0; x < count; x++)
            work->blend[x] += weight * work->line[x];
    }
}

static void blend_columns(const resampler *work, int64_t width, float *out) {
    for (int64_t x = 0; x < width; x++) {
        span columns = work->columns[x];
        float sum = 0;
        for (int64_t k = 0; k < columns.count; k++)
            sum += columns.weights[k] * work->blend[columns.first + k];
        out[x] = sum;
    }
}

static void blend_coloured_columns(const resampler *work, int64_t width, int64_t plane, float *out) {
    for (int64_t x = 0; x < width; x++) {
        span columns = work->columns[x];
        lanes sum = {0};
        for (int64_t k = 0; k < columns.count; k++) {
            lanes pixel;
            memcpy(&pixel, work->blend + COLOURS * (columns.first + k), sizeof pixel);
            sum += columns.weights[k] * pixel;
        }
        for (int colour = 0; colour < COLOURS; colour++)
            out[colour * plane + x] = sum[colour];
    }
}

/* Leaves out the columns that no output needs. */
static void narrow_to_spans(resampler *work, int64_t width) {
    int64_t first = work->columns[0].first, end = work->columns[width - 1].first + work->columns[width - 1].count;
    tgi_narrow(&work->picture, (tgi_crop){0, first, work->picture.height, end - first});
    for (int64_t x = 0; x < width; x++)
        work->columns[x].first -= first;
}

static void resample(resampler *work, tgi_crop window, float *out) {
    const tgi_picture all = work->picture;
    bool coloured = all.type == TG_STORED_U8 && all.channels == COLOURS && all.channel_step == 1;
    int64_t plane = window.height * window.width;
    work->picture.channels = coloured ? COLOURS : 1;
    for (int64_t channel = 0; channel < all.channels; channel += work->picture.channels) {
        work->picture.origin = all.origin + channel * all.channel_step;
        for (int64_t y = 0; y < window.height; y++) {
            blend_rows(work, work->rows[y]);
            if (coloured)
                blend_coloured_columns(work, window.width, plane, out + y * window.width);
            else
                blend_columns(work, window.width, out + channel * plane + y * window.width);
        }
    }
}

static void find_reach(int64_t in, int64_t out, int64_t *first, int64_t *count) {
    int64_t margin =
        in / out + (int64_t)2 * TGI_MOST_REDUCTION; /* The filter's radius, and rounding to a coarse pixel. */
    int64_t end = tgi_held_within((*first + *count) * in / out + margin, in);
    *first = tgi_held_within(*first * in / out - margin, in);
    *count = end - *first;
}

tgi_crop tgi_resize_reach(tgi_crop part, tgi_extent size, tgi_crop window) {
    find_reach(part.height, size.height, &window.top, &window.height);
    find_reach(part.width, size.width, &window.left, &window.width);
    return (tgi_crop){part.top + window.top, part.left + window.left, window.height, window.width};
}

bool tgi_resize(tg_context *context, const tgi_image *image, tgi_crop part, tgi_extent size, tgi_crop window,
                tgi_scratch *scratch, tgi_picture *out) {
    axis down = axis_of(part.top - image->top, part.height, image->reduction, size.height);
    axis across = axis_of(part.left - image->left, part.width, image->reduction, size.width);
    resampler work = {.picture = image->picture};
    int64_t channels = work.picture.channels;
    size_t spans = (size_t)(window.height + window.width), in_width = (size_t)across.in;
    size_t row_weights = weight_capacity(down, window.height);
    size_t weights = row_weights + weight_capacity(across, window.width);
    size_t blended = COLOURS * in_width + 1;
    size_t floats = in_width + blended + weights + (size_t)(channels * window.height * window.width);
    if (!tgi_scratch_fit(context, scratch, spans * sizeof(span) + in_width * sizeof(double) + floats * sizeof(float)))
        return false;
    work.rows = scratch->data;
    work.columns = work.rows + window.height;
    double *stored = (double *)(work.rows + spans); /* Room for a row of the widest type. */
    work.stored = (char *)stored;
    work.line = (float *)(stored + in_width);
    work.blend = work.line + in_width;
    float *weight_table = work.blend + blended, *resized = weight_table + weights;
    plan_axis(down, window.top, window.height, work.rows, weight_table);
    plan_axis(across, window.left, window.width, work.columns, weight_table + row_weights);
    narrow_to_spans(&work, window.width);
    resample(&work, window, resized);
    *out = tgi_picture_of(TG_STORED_F32, resized, channels, window.height, window.width, false);
    return true;
}
