#include "ops/composite/composite.h"
#include <math.h>

tgi_composite tgi_composite_begin(tg_context *context, const char *name) {
    bool had_error = tg_error_status(context) != TG_OK;
    return (tgi_composite){context, name, had_error, tg_scope_begin(context)};
}

tgi_composite tgi_composite_begin_on(tg_tensor x, tg_context *others, const char *name) {
    tgi_composite call = tgi_composite_begin(x.context ? x.context : others, name);
    if (!x.context)
        tgi_live_operand(&call, x, "x");
    return call;
}

tg_tensor tgi_composite_end(const tgi_composite *call, tg_tensor result) {
    if (!call->had_error)
        tgi_rename_error(call->context, call->name);
    result = tg_error_status(call->context) == TG_OK ? tg_keep(result) : tg_poison(call->context);
    tg_scope_end(call->scope);
    return result;
}

tg_tensor tgi_composite_end_like(const tgi_composite *call, tg_tensor result, tg_tensor x) {
    return tgi_composite_end(call, tgi_as_dtype(result, tg_dtype_of(x)));
}

tg_context *tgi_first_context(const tg_tensor *tensors, size_t count) {
    for (size_t i = 0; tensors && i < count; i++)
        if (tensors[i].context)
            return tensors[i].context;
    return NULL;
}

static bool is_live(const tgi_composite *call, tg_tensor x) { return x.context == call->context && tg_is_valid(x); }

tg_tensor tgi_live_operand(const tgi_composite *call, tg_tensor x, const char *name) {
    if (is_live(call, x))
        return x;
    tg_fail(call->context, TG_ERROR_HANDLE, "%s: %s is no live tensor of this context", call->name, name);
    return tg_poison(call->context);
}

bool tgi_are_live(const tgi_composite *call, const tg_tensor *tensors, size_t count, const char *name) {
    for (size_t i = 0; tensors && i < count; i++)
        if (!is_live(call, tensors[i]))
            tg_fail(call->context, TG_ERROR_HANDLE, "%s: %s %zu is no live tensor of this context", call->name, name,
                    i);
    return tg_error_status(call->context) == TG_OK;
}

bool tgi_expect_floating(const tgi_composite *call, tg_tensor x, const char *name) {
    if (tg_dtype_of(x) == TG_I64)
        tg_fail(call->context, TG_ERROR_ARGUMENT, "%s: %s has dtype i64, but must be floating", call->name, name);
    return tg_error_status(call->context) == TG_OK;
}

void tgi_expect_number(const tgi_composite *call, double value, const char *name, double least) {
    if (!isfinite(value))
        tg_fail(call->context, TG_ERROR_ARGUMENT, "%s: %s is %g; it must be finite", call->name, name, value);
    else if (value < least)
        tg_fail(call->context, TG_ERROR_ARGUMENT, "%s: %s is %g; it must be at least %g", call->name, name, value,
                least);
}

tg_tensor tgi_in_working_type(const tgi_composite *call, tg_tensor x) {
    return tgi_expect_floating(call, x, "x") && tgi_is_16_bit(tg_dtype_of(x)) ? tg_cast(x, TG_F32) : x;
}
