#include "plan/plans.h"
#include "tape/node.h"

enum {
    /* After this many runs in a row without a replay, only one run in RETRY_PERIOD is captured. */
    PATIENCE = TGI_MOST_PLANS,
    RETRY_PERIOD = 61
};

bool tgi_may_plan(const tg_context *context, const tgi_work *work) {
    bool may = !context->step_depth && !context->capture && !context->walk && !context->recording && !context->trace &&
               !context->profile && !context->anomaly_mode && !context->segment;
    for (size_t i = 0; may && i < work->input_count; i++)
        may = !tgi_find(work->inputs[i])->node;
    return may;
}

static void put_first(tgi_plans *plans, tgi_capture *capture) {
    for (uint32_t place = plans->count++; place; place--)
        plans->captures[place] = plans->captures[place - 1];
    plans->captures[0] = capture;
}

/* Takes the capture that fits out of the list, if there is one, and destroys the stale ones. */
static tgi_capture *take_fitting(tgi_plans *plans, const tgi_work *work) {
    tgi_capture *fitting = NULL;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < plans->count; i++) {
        tgi_capture *capture = plans->captures[i];
        if (tgi_capture_is_stale(capture))
            tgi_capture_destroy(capture);
        else if (!fitting && tgi_capture_fits(capture, work))
            fitting = capture;
        else
            plans->captures[kept++] = capture;
    }
    plans->count = kept;
    return fitting;
}

static void drop_all_but(tgi_plans *plans, uint32_t kept) {
    while (plans->count > kept)
        tgi_capture_destroy(plans->captures[--plans->count]);
}

void tgi_drop_plans(tgi_plans *plans) { drop_all_but(plans, 0); }

void tgi_run_planned(tg_context *context, tgi_plans *plans, const tgi_work *work) {
    tgi_capture *capture = take_fitting(plans, work);
    bool replays = capture && !tgi_capture_is_rehearsal(capture);
    plans->misses = replays ? 0 : plans->misses + !capture;
    if (replays) {
        tgi_capture_replay(capture, work);
    } else if (capture || plans->misses <= PATIENCE || plans->misses % RETRY_PERIOD == 0) {
        drop_all_but(plans, TGI_MOST_PLANS - 1);
        capture = tgi_capture_run(context, work, capture);
    } else {
        work->run(work->user, work->inputs, work->results);
    }
    if (capture)
        put_first(plans, capture);
    if (context->status == TG_ERROR_MEMORY) { /* a retry then needs no more than the function does */
        tgi_drop_plans(plans);
        plans->misses = PATIENCE;
    }
}
