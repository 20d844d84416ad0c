/* Captured steps. */
#include "tape/context.h"

struct tg_step {
    tg_context *context;
    tg_function function;
    void *user;
};

tg_step *tg_step_create(tg_context *context, tg_function function, void *user) {
    if (!tgi_enter(context, "step_create") || !(function || tgi_refuse(context, "the function is NULL")))
        return NULL;
    tg_step *step = tg_allocate(context, 1, sizeof *step);
    if (step)
        *step = (tg_step){context, function, user};
    return step;
}

tg_tensor tg_step_run(tg_step *step, const tg_tensor *inputs, size_t count) {
    tg_context *context = step ? step->context : NULL;
    if (!tgi_enter(context, "step_run") || !(inputs || !count || tgi_refuse(context, "the inputs are NULL")))
        return tg_poison(context);
    for (size_t i = 0; i < count; i++)
        if (!tgi_resolve(context, inputs[i], "an input"))
            return tg_poison(context);
    tg_scope scope = tg_scope_begin(context);
    context->step_depth++;
    tg_tensor result = tgi_failed(context) ? TG_NONE : step->function(step->user, inputs);
    context->step_depth--;
    if (!tgi_enter(context, "step_run")) {
        result = tg_poison(context);
    } else if (!tg_is_none(result)) {
        const tgi_slot *slot = tgi_resolve(context, result, "the step's result");
        result = tg_keep(tgi_new_handle(context, slot ? slot->buffer : NULL, NULL));
    }
    tg_scope_end(scope);
    return result;
}

void tg_step_destroy(tg_step *step) { tg_free(step); }
