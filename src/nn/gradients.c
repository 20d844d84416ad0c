#include "nn/gradients.h"

void tgi_fetch_gradients(tg_optimizer *optimizer) {
    for (size_t i = 0; i < optimizer->count; i++)
        optimizer->pending[i] = (tgi_pending){.gradient = tg_grad(optimizer->slots[i].parameter)};
}

tg_tensor tgi_widened(tg_tensor x) { return tgi_is_16_bit(tg_dtype_of(x)) ? tg_cast(x, TG_F32) : x; }

tg_tensor tgi_sum_of_gradients(const tg_optimizer *optimizer, tgi_gradient_map term, tg_tensor operand) {
    tg_tensor total = tg_scalar(optimizer->context, TG_F64, 0);
    for (size_t i = 0; i < optimizer->count; i++) {
        if (tg_is_none(optimizer->pending[i].gradient))
            continue;
        tg_scope scope = tg_scope_begin(optimizer->context);
        tg_tensor gradient = tgi_widened(optimizer->pending[i].gradient);
        tg_tensor sum = tg_sum(term ? term(gradient, operand) : gradient, TG_NO_DIMS, false);
        total = tg_keep(tg_add(total, tgi_as_dtype(sum, TG_F64)));
        tg_scope_end(scope);
    }
    return total;
}

void tgi_change_gradients(tg_optimizer *optimizer, tgi_gradient_map change, tg_tensor operand) {
    for (size_t i = 0; i < optimizer->count; i++) {
        tgi_pending *pending = &optimizer->pending[i];
        if (tg_is_none(pending->gradient))
            continue;
        tg_scope scope = tg_scope_begin(optimizer->context);
        tg_tensor gradient = tgi_widened(pending->gradient);
        pending->new_gradient = tg_keep(change(gradient, tgi_as_dtype(operand, tg_dtype_of(gradient))));
        tg_scope_end(scope);
    }
    for (size_t i = 0; i < optimizer->count; i++)
        if (!tg_is_none(optimizer->pending[i].gradient))
            tg_assign(optimizer->pending[i].gradient, optimizer->pending[i].new_gradient);
}
