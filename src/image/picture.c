#include "image/picture.h"

#include "io/stored.h"
#include <string.h>

tgi_picture tgi_picture_of(tg_stored_type type, const void *data, int64_t channels, int64_t height, int64_t width,
                           bool channels_last) {
    ptrdiff_t size = (ptrdiff_t)tgi_stored_size(type);
    if (channels_last)
        return (tgi_picture){type, data, channels, height, width, size, width * channels * size, channels * size};
    return (tgi_picture){type, data, channels, height, width, height * width * size, width * size, size};
}

void tgi_narrow(tgi_picture *picture, tgi_crop part) {
    picture->origin += part.top * picture->row_step + part.left * picture->column_step;
    picture->height = part.height;
    picture->width = part.width;
}

void tgi_mirror(tgi_picture *picture) {
    picture->origin += (picture->width - 1) * picture->column_step;
    picture->column_step = -picture->column_step;
}

void tgi_turn_upside_down(tgi_picture *picture) {
    picture->origin += (picture->height - 1) * picture->row_step;
    picture->row_step = -picture->row_step;
}

void tgi_transpose(tgi_picture *picture) {
    tgi_picture before = *picture;
    picture->height = before.width;
    picture->width = before.height;
    picture->row_step = before.column_step;
    picture->column_step = before.row_step;
}

static inline void gather(char *out, const char *in, int64_t count, ptrdiff_t step, ptrdiff_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(out + i * size, in + i * step, (size_t)size);
}

static void copy_row(const tgi_picture *picture, int64_t channel, int64_t row, int64_t left, int64_t count, char *out) {
    ptrdiff_t size = (ptrdiff_t)tgi_stored_size(picture->type);
    ptrdiff_t step = picture->column_step;
    const char *in = picture->origin + (channel * picture->channel_step + row * picture->row_step + left * step);
    if (step == size)
        memcpy(out, in, (size_t)(count * size));
    else if (size == 1) /* A constant size turns each memcpy() into one move. */
        gather(out, in, count, step, 1);
    else if (size == 4 && step == -4)
        gather(out, in, count, -4, 4);
    else if (size == 4)
        gather(out, in, count, step, 4);
    else
        gather(out, in, count, step, size);
}

void tgi_copy_crop(const tgi_picture *picture, tgi_crop crop, void *out) {
    int64_t size = (int64_t)tgi_stored_size(picture->type);
    int64_t top = tgi_held_within(crop.top, picture->height);
    int64_t bottom = tgi_held_within(crop.top + crop.height, picture->height);
    int64_t left = tgi_held_within(crop.left, picture->width);
    int64_t right = tgi_held_within(crop.left + crop.width, picture->width);
    if (bottom - top < crop.height || right - left < crop.width)
        memset(out, 0, (size_t)(picture->channels * crop.height * crop.width * size));
    for (int64_t channel = 0; left < right && channel < picture->channels; channel++) {
        for (int64_t row = top; row < bottom; row++) {
            int64_t at = (channel * crop.height + row - crop.top) * crop.width + left - crop.left;
            copy_row(picture, channel, row, left, right - left, (char *)out + at * size);
        }
    }
}
