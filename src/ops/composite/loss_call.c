#include "ops/composite/loss_call.h"
#include <float.h>
#include <stdarg.h>

tgi_loss_call tgi_loss_begin(const char *name, tg_tensor first, const char *first_name, tg_tensor second,
                             const tg_loss_options *options, unsigned used) {
    tg_context *context = first.context ? first.context : second.context;
    tgi_loss_call call = {.frame = tgi_composite_begin(context, name), .first_name = first_name};
    call.options = tgi_read_loss_options(context, name, options, used);
    first = tgi_live_operand(&call.frame, first, first_name);
    call.dtype = tg_dtype_of(first);
    tgi_expect_floating(&call.frame, first, first_name);
    call.first = tgi_in_working_type(&call.frame, first);
    return call;
}

tg_tensor tgi_loss_end(const tgi_loss_call *call, tg_tensor result) {
    return tgi_composite_end(&call->frame, tgi_as_dtype(result, call->dtype));
}

tg_tensor tgi_loss_end_reduced(const tgi_loss_call *call, tg_tensor terms) {
    tg_reduction reduction = call->options.reduction;
    if (reduction != TG_REDUCE_NONE)
        terms = (reduction == TG_REDUCE_MEAN ? tg_mean : tg_sum)(terms, TG_NO_DIMS, false);
    if (reduction == TG_REDUCE_BATCH_MEAN && tg_rank(call->first) > 0)
        terms = tg_div(terms, tgi_loss_constant(call, (double)tg_size(call->first, 0)));
    return tgi_loss_end(call, terms);
}

void tgi_loss_refuse(const tgi_loss_call *call, const char *format, ...) {
    char cause[TGI_ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    tg_fail(call->frame.context, TG_ERROR_ARGUMENT, "%s: %s", call->frame.name, cause);
}

void tgi_loss_check_shape(const tgi_loss_call *call, tg_tensor x, const char *name, tg_dims shape) {
    if (!tg_dims_equal(tg_shape(x), shape))
        tgi_loss_refuse(call, "%s has shape %s; expected %s", name, tg_dims_format(tg_shape(x)).text,
                        tg_dims_format(shape).text);
}

tg_tensor tgi_loss_operand(const tgi_loss_call *call, tg_tensor x, const char *name) {
    x = tgi_live_operand(&call->frame, x, name);
    if (tg_error_status(call->frame.context) == TG_OK && tg_dtype_of(x) != call->dtype)
        tgi_loss_refuse(call, "%s has dtype %s, but %s has %s; tg_cast converts", name, tg_dtype_name(tg_dtype_of(x)),
                        call->first_name, tg_dtype_name(call->dtype));
    if (tg_error_status(call->frame.context) != TG_OK)
        return tg_poison(call->frame.context);
    return tgi_in_working_type(&call->frame, x);
}

tg_tensor tgi_loss_target(const tgi_loss_call *call, tg_tensor target) {
    target = tgi_loss_operand(call, target, "the target");
    tgi_loss_check_shape(call, target, "the target", tg_shape(call->first));
    return target;
}

tg_tensor tgi_loss_constant(const tgi_loss_call *call, double value) { return tgi_scalar_like(call->first, value); }

/* At 0 the power's derivatives may be infinite, while the loss that it multiplies has underflowed. */
tg_tensor tgi_focusing(const tgi_loss_call *call, tg_tensor miss, double gamma) {
    tgi_expect_number(&call->frame, gamma, "gamma", 0);
    if (gamma == 1 || gamma == 2)
        return tg_pow(miss, gamma);
    double least = call->dtype == TG_F64 ? DBL_MIN : (double)FLT_MIN;
    return tg_exp(tg_scale(tg_log(tg_clamp(miss, least, INFINITY)), gamma));
}
