/* Steps: a user's function, which a plan may stand in for. */
#include "plan/plans.h"
#include "runtime/client/options.h"
#include "runtime/compute.h"

struct tg_step {
    tg_context *context;
    tg_function function;
    void *user;
    bool is_planned;
    tgi_plans plans;
};

tg_step *tg_step_create_with(tg_context *context, tg_function function, void *user, const tg_step_options *given) {
    tg_step_options options;
    if (!tgi_enter(context, "step_create") || !(function || tgi_refuse(context, "the function is NULL")) ||
        !tgi_read_options(context, "step_create", &options, sizeof options, given))
        return NULL;
    tg_step *step = tg_allocate(context, 1, sizeof *step);
    if (step)
        *step = (tg_step){context, function, user,
                          .is_planned = options.planned || context->backend->device != TGI_DEVICE_CPU};
    return step;
}

tg_step *tg_step_create(tg_context *context, tg_function function, void *user) {
    return tg_step_create_with(context, function, user, NULL);
}

/*
 * The function may have left scopes open, so the result gets its handle once they have ended. A replay gives a copy, so
 * a result that is a tensor from outside the step must not follow its later changes either.
 */
static void call(void *user, const tg_tensor *inputs, tg_tensor *results) {
    const tg_step *step = user;
    tg_context *context = step->context;
    tg_scope scope = tg_scope_begin(context);
    context->step_depth++;
    tg_tensor result = tgi_failed(context) ? TG_NONE : step->function(step->user, inputs);
    context->step_depth--;
    const tgi_slot *slot = tgi_enter(context, "step_run") && !tg_is_none(result)
                               ? tgi_resolve(context, result, "the step's result")
                               : NULL;
    tgi_buffer *value = slot ? tgi_hold(slot->buffer) : NULL, *mark = context->temporaries;
    tg_scope_end(scope);
    results[0] = value || tgi_failed(context) ? tgi_hand_out(context, tgi_unshared(context, value), mark) : result;
    tgi_drop(context, value);
}

tg_tensor tg_step_run(tg_step *step, const tg_tensor *inputs, size_t count) {
    tg_context *context = step ? step->context : NULL;
    if (!step || !tgi_enter(context, "step_run") || tg_check_cancel(context) != TG_OK)
        return tg_poison(context);
    if (count && !inputs) {
        tgi_refuse(context, "the inputs are NULL");
        return tg_poison(context);
    }
    for (size_t i = 0; i < count; i++)
        if (!tgi_resolve(context, inputs[i], "an input"))
            return tg_poison(context);
    tg_tensor result;
    tgi_work work = {call, step, inputs, &result, count, 1};
    if (step->is_planned && tgi_may_plan(context, &work))
        tgi_run_planned(context, &step->plans, &work);
    else
        call(step, inputs, &result);
    return result;
}

void tg_invalidate_steps(tg_context *context) {
    if (context)
        context->step_epoch++;
}

void tg_step_destroy(tg_step *step) {
    if (step)
        tgi_drop_plans(&step->plans);
    tg_free(step);
}
