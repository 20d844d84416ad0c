/* Contexts and buffers. */
#include "flat/call.h"
#include <limits.h>

int32_t tg_flat_create(const char *device, uint32_t threads, uint32_t strict, uint64_t memory_limit,
                       tg_context **context) {
    if (!context)
        return TG_ERROR_ARGUMENT;
    *context = tg_context_create(TG_CONTEXT(.device = device, .threads = threads > INT_MAX ? INT_MAX : (int)threads,
                                            .strict = strict != 0, .memory_limit = memory_limit));
    return (int32_t)tg_error_status(*context);
}

int32_t tg_flat_destroy(tg_context *context) {
    tg_context_destroy(context);
    return TG_OK;
}

int32_t tg_flat_error(const tg_context *context, const char **message) {
    if (message)
        *message = tg_error(context);
    return (int32_t)tg_error_status(context);
}

int32_t tg_flat_live_buffers(tg_context *context, uint64_t *count) {
    tgi_flat_call call = tgi_flat_begin(context, "live_buffers");
    if (tgi_flat_check_pointer(context, count, "the place for the count"))
        *count = tg_memory(context).tensors;
    return tgi_flat_end(&call);
}

static bool describe_new(tg_context *context, uint32_t rank, const uint32_t *sizes, const uint64_t *buffer,
                         tg_dims *shape) {
    return tgi_flat_import_shape(context, "the buffer", rank, sizes, shape) &&
           tgi_flat_check_pointer(context, buffer, "the place for the buffer");
}

int32_t tg_flat_from_host(tg_context *context, int32_t dtype, uint32_t rank, const uint32_t *shape, const void *data,
                          uint32_t length, uint64_t *buffer) {
    tgi_flat_call call = tgi_flat_begin(context, "from_host");
    tg_dims dims;
    if (describe_new(context, rank, shape, buffer, &dims))
        tgi_flat_check_length(context, "the data", length, &dims);
    return tgi_flat_end_with(&call, tg_from_host(context, (tg_dtype)dtype, dims, data), buffer);
}

int32_t tg_flat_uniform(tg_context *context, int32_t dtype, uint32_t rank, const uint32_t *shape, double low,
                        double high, uint64_t key, uint64_t *buffer) {
    tgi_flat_call call = tgi_flat_begin(context, "uniform");
    tg_dims dims;
    describe_new(context, rank, shape, buffer, &dims);
    return tgi_flat_end_with(&call, tg_uniform(context, (tg_dtype)dtype, dims, low, high, key), buffer);
}

int32_t tg_flat_describe(tg_context *context, uint64_t buffer, int32_t *dtype, uint32_t *rank, uint32_t *shape) {
    tgi_flat_call call = tgi_flat_begin(context, "describe");
    const tgi_slot *slot = tgi_find(tgi_flat_require(context, buffer, "the buffer"));
    if (slot)
        tgi_flat_export_type(context, tgi_dtype(slot->buffer), &slot->buffer->shape,
                             (tgi_flat_type){dtype, rank, shape});
    return tgi_flat_end(&call);
}

int32_t tg_flat_read(tg_context *context, uint64_t buffer, int32_t dtype, void *data, uint32_t length) {
    tgi_flat_call call = tgi_flat_begin(context, "read");
    tg_tensor tensor = tgi_flat_require(context, buffer, "the buffer");
    const tgi_slot *slot = tgi_find(tensor);
    if (slot && tgi_flat_check_length(context, "the data", length, &slot->buffer->shape))
        tg_read(tensor, (tg_dtype)dtype, data, length);
    return tgi_flat_end(&call);
}

int32_t tg_flat_release(tg_context *context, uint64_t buffer) {
    return (int32_t)tg_release(tgi_flat_handle(context, buffer));
}
