/* The ten named entry points behind one signature, for the tests and the fuzzer. */
#ifndef TESTS_FLAT_NAMED_CALLS_H
#define TESTS_FLAT_NAMED_CALLS_H

#include <tapegrad/flat.h>

typedef enum family { CONV, CONV_TRANSPOSE, MAX_POOL, AVG_POOL, SMOOTH_MAX_POOL, FAMILIES } family;
enum { INPUT, KERNEL, BIAS, COTANGENT, BUFFERS };

typedef struct named_call {
    family family;
    bool backward;
    uint64_t buffers[BUFFERS];
    uint32_t in, out, axes; /* a pool has `in` channels */
    const uint32_t *size, *kernel, *stride, *padding;
    double beta;
} named_call;

/* The output goes to `made[0]`, and each gradient to the place of its operand. */
static inline int32_t call_named(tg_context *ctx, const named_call *c, uint64_t *const made[3]) {
#define GEOMETRY c->axes, c->size, c->kernel, c->stride, c->padding
    uint64_t x = c->buffers[INPUT], w = c->buffers[KERNEL], b = c->buffers[BIAS], g = c->buffers[COTANGENT];
    switch (c->family) {
    case CONV:
        return c->backward
                   ? tg_flat_conv_backward(ctx, x, w, g, c->in, c->out, GEOMETRY, made[KERNEL], made[BIAS], made[INPUT])
                   : tg_flat_conv_forward(ctx, x, w, b, c->in, c->out, GEOMETRY, made[0]);
    case CONV_TRANSPOSE:
        return c->backward ? tg_flat_conv_transpose_backward(ctx, x, w, g, c->in, c->out, GEOMETRY, made[KERNEL],
                                                             made[BIAS], made[INPUT])
                           : tg_flat_conv_transpose_forward(ctx, x, w, b, c->in, c->out, GEOMETRY, made[0]);
    case MAX_POOL:
        return c->backward ? tg_flat_max_pool_backward(ctx, x, g, c->in, GEOMETRY, made[INPUT])
                           : tg_flat_max_pool_forward(ctx, x, c->in, GEOMETRY, made[0]);
    case AVG_POOL:
        return c->backward ? tg_flat_avg_pool_backward(ctx, g, c->in, GEOMETRY, made[INPUT])
                           : tg_flat_avg_pool_forward(ctx, x, c->in, GEOMETRY, made[0]);
    default:
        return c->backward ? tg_flat_smooth_max_pool_backward(ctx, x, g, c->beta, c->in, GEOMETRY, made[INPUT])
                           : tg_flat_smooth_max_pool_forward(ctx, x, c->beta, c->in, GEOMETRY, made[0]);
    }
#undef GEOMETRY
}

#endif
