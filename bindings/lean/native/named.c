/* The ten named entry points. `inputs` holds the input, and for a convolution the kernel and the bias. */
#include "objects.h"
#include <stdlib.h>

/* `Native.Entry`. */
enum { CONV, CONV_TRANSPOSE, MAX_POOL, AVG_POOL, SMOOTH_MAX_POOL };
enum { INPUT, KERNEL, BIAS, OPERANDS };

/* `geometry` holds the input size, the kernel size, the stride and the padding end to end. */
#define GEOMETRY axes, lists, lists + axes, lists + 2 * axes, lists + 3 * axes

lean_obj_res tgl_named_forward(b_lean_obj_arg context, uint8_t entry, uint32_t in_channels, uint32_t out_channels,
                               b_lean_obj_arg geometry, double beta, b_lean_obj_arg inputs) {
    owner *owner = tgl_context_owner(context);
    uint32_t axes = tgl_length(geometry) / 4, *lists = tgl_unbox32(geometry);
    uint64_t x = tgl_id_at(inputs, INPUT), y;
    tg_context *native = tgl_enter(owner);
    if (entry == CONV || entry == CONV_TRANSPOSE)
        (entry == CONV ? tg_flat_conv_forward : tg_flat_conv_transpose_forward)(
            native, x, tgl_id_at(inputs, KERNEL), tgl_id_at(inputs, BIAS), in_channels, out_channels, GEOMETRY, &y);
    else if (entry == MAX_POOL)
        tg_flat_max_pool_forward(native, x, in_channels, GEOMETRY, &y);
    else if (entry == AVG_POOL)
        tg_flat_avg_pool_forward(native, x, in_channels, GEOMETRY, &y);
    else
        tg_flat_smooth_max_pool_forward(native, x, beta, in_channels, GEOMETRY, &y);
    free(lists);
    return tgl_leave(owner, tgl_buffer(owner, y));
}

/* Gives the gradients in the order of the inputs. */
lean_obj_res tgl_named_backward(uint8_t entry, uint32_t in_channels, uint32_t out_channels, b_lean_obj_arg geometry,
                                double beta, b_lean_obj_arg inputs, b_lean_obj_arg cotangent) {
    owner *owner = tgl_buffer_owner(cotangent);
    uint32_t axes = tgl_length(geometry) / 4, *lists = tgl_unbox32(geometry);
    uint64_t x = tgl_id_at(inputs, INPUT), g = tgl_id(cotangent), ids[OPERANDS] = {TG_FLAT_NONE};
    tg_context *native = tgl_enter(owner);
    if (entry == CONV || entry == CONV_TRANSPOSE)
        (entry == CONV ? tg_flat_conv_backward : tg_flat_conv_transpose_backward)(
            native, x, tgl_id_at(inputs, KERNEL), g, in_channels, out_channels, GEOMETRY, &ids[KERNEL], &ids[BIAS],
            &ids[INPUT]);
    else if (entry == MAX_POOL)
        tg_flat_max_pool_backward(native, x, g, in_channels, GEOMETRY, &ids[INPUT]);
    else if (entry == AVG_POOL)
        tg_flat_avg_pool_backward(native, g, in_channels, GEOMETRY, &ids[INPUT]);
    else
        tg_flat_smooth_max_pool_backward(native, x, g, beta, in_channels, GEOMETRY, &ids[INPUT]);
    free(lists);
    lean_object *gradients = lean_alloc_array(OPERANDS, OPERANDS);
    for (int i = 0; i < OPERANDS; i++)
        lean_array_set_core(gradients, i, tgl_optional_buffer(owner, ids[i]));
    return tgl_leave(owner, gradients);
}
