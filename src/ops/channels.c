#include "ops/channels.h"

enum { LEAST_WIDTH = 64, LINES_PER_CHUNK = 256, FEW_LINES = 64 };

/* The default mode's chunks are equal and even in number, so that a thread meets the samples in its own cache. */
static uint32_t lines_per_chunk(const tg_context *context, uint64_t lines) {
    if (context->strict || lines <= FEW_LINES)
        return LINES_PER_CHUNK;
    uint64_t chunks = tgi_round_up(tgi_ceil_div(lines, LINES_PER_CHUNK), 4);
    return (uint32_t)tgi_round_up(tgi_ceil_div(lines, chunks), 4);
}

tgi_channel_args tgi_channel_grid(const tg_context *context, uint64_t count, uint32_t channels) {
    uint32_t width = channels && channels < LEAST_WIDTH ? LEAST_WIDTH / channels * channels : channels;
    uint64_t all_lines = width ? tgi_ceil_div(count, width) : 0;
    uint32_t lines = lines_per_chunk(context, all_lines);
    return (tgi_channel_args){.count = count,
                              .channels = channels,
                              .width = width,
                              .lines = lines,
                              .chunks = (uint32_t)tgi_ceil_div(all_lines, lines)};
}

tgi_buffer *tgi_new_channel_rows(tg_context *context, tg_dtype dtype, const tgi_channel_args *grid, uint64_t rows) {
    return tgi_new_flat(context, tgi_wide(dtype), rows * grid->width);
}

tgi_array tgi_channel_gradient(const tgi_vjp *back, uint32_t input) {
    if (!tgi_wants(back, input))
        return tgi_array_of(NULL);
    tgi_buffer *gradient = tgi_new(back->context, back->dtype, tgi_input_shape(back, input), TGI_PLAIN);
    if (tgi_count(back->g) == 0)
        tgi_fill(back->context, gradient, 0);
    tgi_give(back, input, gradient);
    return tgi_array_of(gradient);
}

void tgi_sum_channel_gradients(const tgi_vjp *back, tgi_channel_args *sums) {
    if (sums->count == 0)
        return;
    sums->partials =
        tgi_array_of(tgi_new_channel_rows(back->context, back->dtype, sums, (uint64_t)TGI_PARTIALS * sums->chunks));
    tgi_launch(back->context, TGI_KERNEL_channel_grad_sums, back->dtype, sums);
    tgi_launch(back->context, TGI_KERNEL_channel_grad_totals, back->dtype, sums);
}
