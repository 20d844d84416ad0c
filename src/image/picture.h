/* A view of channels, rows and columns in any order in memory, and the geometry that a loader applies to one. */
#ifndef TGI_IMAGE_PICTURE_H
#define TGI_IMAGE_PICTURE_H

#include "io/memory.h"
#include <tapegrad/dataset.h>

typedef struct tgi_picture {
    tg_stored_type type;
    const char *origin; /* The top left element of channel 0. */
    int64_t channels, height, width;
    ptrdiff_t channel_step, row_step, column_step; /* In bytes. They are negative in a mirrored view. */
} tgi_picture;

typedef struct tgi_extent {
    int64_t height, width;
} tgi_extent;

static inline bool tgi_same_extent(tgi_extent a, tgi_extent b) { return a.height == b.height && a.width == b.width; }

/* A rectangle in a picture's coordinates. What lies outside the picture is zero. */
typedef struct tgi_crop {
    int64_t top, left, height, width;
} tgi_crop;

/* A coordinate, moved into the range from 0 to `highest`. */
static inline int64_t tgi_held_within(int64_t value, int64_t highest) {
    return value < 0 ? 0 : value < highest ? value : highest;
}

/* A view of a dense array. */
tgi_picture tgi_picture_of(tg_stored_type type, const void *data, int64_t channels, int64_t height, int64_t width,
                           bool channels_last);

/* `part` lies inside the picture. */
void tgi_narrow(tgi_picture *picture, tgi_crop part);
void tgi_mirror(tgi_picture *picture);
void tgi_turn_upside_down(tgi_picture *picture);
void tgi_transpose(tgi_picture *picture);

/* Copies a rectangle to a dense array of the same type, channels first. */
void tgi_copy_crop(const tgi_picture *picture, tgi_crop crop, void *out);

enum { TGI_MOST_REDUCTION = 8 };

/* An image of `size`, of which `picture` may show only a part, or show it coarsely. */
typedef struct tgi_image {
    tgi_picture picture;
    tgi_extent size;
    int64_t top, left; /* Where the picture starts in the image. It may overhang by less than one of its pixels. */
    int64_t reduction; /* The side of the square in the image that a pixel of the picture stands for. */
    bool is_reducible; /* Its file can be decoded at any reduction. */
} tgi_image;

static inline tgi_image tgi_whole_image(tgi_picture picture) {
    return (tgi_image){picture, {picture.height, picture.width}, 0, 0, 1, false};
}

/*
 * Resamples the `part` of an image to `size`, bilinearly and with antialiasing. Only the `window` of the result is
 * computed, which lies inside it; `out` becomes a view of that, in f32 in `scratch`.
 */
bool tgi_resize(tg_context *context, const tgi_image *image, tgi_crop part, tgi_extent size, tgi_crop window,
                tgi_scratch *scratch, tgi_picture *out);

/* A rectangle of the image that holds all that tgi_resize() reads of it. */
tgi_crop tgi_resize_reach(tgi_crop part, tgi_extent size, tgi_crop window);

static inline bool tgi_within_pixel_limit(int64_t height, int64_t width) {
    return height >= 1 && width >= 1 && height <= TG_MAX_IMAGE_PIXELS / width;
}

#endif
