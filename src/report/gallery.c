/* Images above their captions, in an SVG file that holds each image as a PNG. */
#include "io/file.h"
#include "io/memory.h"
#include "report/png_writer.h"
#include "report/svg.h"
#include "runtime/client/status.h"
#include "system/memory_stream.h"
#include <stdlib.h>
#include <tapegrad/core.h>
#include <tapegrad/image.h>
#include <tapegrad/pictures.h>

enum { PAGE_WIDTH = 1000, TILE_HEIGHT = 180, GAP = 14, LINE_HEIGHT = 15 };

typedef struct gallery {
    tgi_png tile;
    const char *const *captions;
    size_t count, lines;
    const float *values;
    unsigned char *pixels; /* Those of `tile`. */
} gallery;

static void print_base64(FILE *stream, const unsigned char *bytes, size_t count) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < count; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < count ? bytes[at + i] : 0U);
        for (size_t i = 0; i < 4; i++)
            fputc(at + i <= count ? digits[group >> (18 - 6 * i) & 63] : '=', stream);
    }
}

static void embed_image(FILE *stream, const gallery *page, size_t index) {
    size_t channels = (size_t)page->tile.channels, area = (size_t)(page->tile.height * page->tile.width);
    for (size_t i = 0; i < channels * area; i++)
        page->pixels[i] = tgi_pixel_byte(page->values[(index * channels + i % channels) * area + i / channels]);
    tgi_memory_stream png;
    if (tgi_memory_stream_open(&png))
        tgi_write_png(png.stream, &page->tile);
    if (png.stream && tgi_memory_stream_close(&png))
        print_base64(stream, (unsigned char *)png.bytes, png.length);
    else
        tg_fail(page->tile.context, TG_ERROR_MEMORY, "%s: out of memory for an image", page->tile.path);
    free(png.bytes);
}

static void draw_caption(FILE *stream, const gallery *page, const char *caption, double x, double y, double width) {
    for (const char *line = caption; line; line = strchr(line, '\n') ? strchr(line, '\n') + 1 : NULL) {
        char *text = tgi_format(page->tile.context, "%.*s", (int)fmin((double)strcspn(line, "\n"), PAGE_WIDTH), line);
        y += LINE_HEIGHT;
        if (text)
            tgi_svg_text(stream, x, y, line == caption ? "font-weight=\"bold\"" : "", text,
                         (size_t)(width / TGI_SVG_CHARACTER_WIDTH));
        tg_free(text);
    }
}

static void draw(FILE *stream, const void *content) {
    const gallery *page = content;
    double aspect = (double)page->tile.width / (double)page->tile.height;
    double width = round(fmin(fmax(TILE_HEIGHT * aspect, TILE_HEIGHT), PAGE_WIDTH));
    double row_height = TILE_HEIGHT + (double)page->lines * LINE_HEIGHT + GAP;
    size_t columns = (size_t)fmin(fmax(round(PAGE_WIDTH / (width + GAP)), 1), (double)page->count);
    size_t rows = (page->count + columns - 1) / columns;
    tgi_svg_begin(stream, GAP + (double)columns * (width + GAP), GAP + (double)rows * row_height);
    for (size_t i = 0; i < page->count && tg_error_status(page->tile.context) == TG_OK; i++) {
        size_t row = i / columns;
        double x = GAP + (double)(i % columns) * (width + GAP), y = GAP + (double)row * row_height;
        fprintf(stream, "<image x=\"%.0f\" y=\"%.0f\" width=\"%.0f\" height=\"%d\" href=\"data:image/png;base64,", x, y,
                width, TILE_HEIGHT);
        embed_image(stream, page, i);
        fputs("\"/>\n", stream);
        draw_caption(stream, page, page->captions[i], x, y + TILE_HEIGHT, width);
    }
    tgi_svg_end(stream);
}

static size_t most_lines(tg_context *context, const char *const *captions, size_t count) {
    size_t most = 0;
    for (size_t i = 0; i < count && tgi_require(context, "gallery_save_svg", "a caption", captions[i]); i++) {
        size_t lines = 1;
        for (const char *at = captions[i]; *at; at++)
            lines += *at == '\n';
        most = lines > most ? lines : most;
    }
    return most;
}

tg_status tg_gallery_save_svg(tg_tensor images, const char *const *captions, size_t count, const char *path) {
    tg_context *context = images.context;
    if (!context || !tgi_require(context, "gallery_save_svg", "path", path) ||
        !tgi_require(context, "gallery_save_svg", "captions", captions))
        return tgi_object_status(context);
    tg_dims shape = tg_shape(images);
    size_t elements = tg_numel(images);
    if (shape.count != 4 || (size_t)shape.at[0] != count || (shape.at[1] != 1 && shape.at[1] != 3) || elements == 0 ||
        shape.at[2] * shape.at[3] > TG_MAX_IMAGE_PIXELS)
        return tg_fail(context, TG_ERROR_ARGUMENT,
                       "gallery_save_svg: the images are %s; they must be (%zu, C, H, W), one for each caption, with "
                       "C of 1 or 3 and 1 to %d pixels",
                       tg_dims_format(shape).text, count, TG_MAX_IMAGE_PIXELS);
    size_t lines = most_lines(context, captions, count);
    float *values = tg_allocate(context, elements, sizeof *values);
    unsigned char *pixels = tg_allocate(context, elements / count, 1);
    gallery page = {
        {context, path, shape.at[2], shape.at[3], shape.at[1], pixels, NULL}, captions, count, lines, values, pixels};
    if (values && pixels && tg_read(images, TG_F32, values, elements) == TG_OK)
        tgi_save_file(context, path, draw, &page);
    tg_free(pixels);
    tg_free(values);
    return tg_error_status(context);
}
