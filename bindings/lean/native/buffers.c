/* Making and reading buffers. An f32 crosses as its bits, which Lean keeps in an array without allocating. */
#include "objects.h"
#include <stdlib.h>

lean_obj_res tgl_live_buffers(b_lean_obj_arg context) {
    owner *owner = tgl_context_owner(context);
    uint64_t count = 0;
    tg_flat_live_buffers(tgl_enter(owner), &count);
    return tgl_leave(owner, lean_uint64_to_nat(count));
}

static lean_obj_res from_host(b_lean_obj_arg context, int32_t dtype, b_lean_obj_arg shape, void *data,
                              uint32_t length) {
    owner *owner = tgl_context_owner(context);
    uint32_t *sizes = tgl_unbox32(shape);
    uint64_t id;
    tg_flat_from_host(tgl_enter(owner), dtype, tgl_length(shape), sizes, data, length, &id);
    free(sizes);
    free(data);
    return tgl_leave(owner, tgl_buffer(owner, id));
}

lean_obj_res tgl_from_bits(b_lean_obj_arg context, b_lean_obj_arg shape, b_lean_obj_arg bits) {
    return from_host(context, TG_F32, shape, tgl_unbox32(bits), tgl_length(bits));
}

lean_obj_res tgl_from_integers(b_lean_obj_arg context, b_lean_obj_arg shape, b_lean_obj_arg integers) {
    return from_host(context, TG_I64, shape, tgl_unbox64(integers), tgl_length(integers));
}

lean_obj_res tgl_uniform(b_lean_obj_arg context, b_lean_obj_arg shape, double low, double high, uint64_t key) {
    owner *owner = tgl_context_owner(context);
    uint32_t *sizes = tgl_unbox32(shape);
    uint64_t id;
    tg_flat_uniform(tgl_enter(owner), TG_F32, tgl_length(shape), sizes, low, high, key, &id);
    free(sizes);
    return tgl_leave(owner, tgl_buffer(owner, id));
}

lean_obj_res tgl_describe(b_lean_obj_arg buffer) {
    owner *owner = tgl_buffer_owner(buffer);
    layout found = {0};
    tg_flat_describe(tgl_enter(owner), tgl_id(buffer), &found.dtype, &found.rank, found.shape);
    return tgl_leave(owner, tgl_layout(&found));
}

lean_obj_res tgl_read_bits(b_lean_obj_arg buffer, uint32_t length) {
    owner *owner = tgl_buffer_owner(buffer);
    uint32_t *data = tgl_allocate(length, sizeof *data);
    tg_flat_read(tgl_enter(owner), tgl_id(buffer), TG_F32, data, length);
    lean_object *bits = tgl_box32(data, length);
    free(data);
    return tgl_leave(owner, bits);
}

lean_obj_res tgl_read_integers(b_lean_obj_arg buffer, uint32_t length) {
    owner *owner = tgl_buffer_owner(buffer);
    int64_t *data = tgl_allocate(length, sizeof *data);
    tg_flat_read(tgl_enter(owner), tgl_id(buffer), TG_I64, data, length);
    lean_object *integers = tgl_box64(data, length);
    free(data);
    return tgl_leave(owner, integers);
}
