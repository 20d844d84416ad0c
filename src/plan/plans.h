/* The captures of one step or program, and when to call its function, to capture it and to replay it. */
#ifndef TGI_PLAN_PLANS_H
#define TGI_PLAN_PLANS_H

#include "plan/capture.h"

enum { TGI_MOST_PLANS = 8 };

/* It starts zeroed. */
typedef struct tgi_plans {
    tgi_capture *captures[TGI_MOST_PLANS]; /* the most recently used first */
    uint32_t count;
    uint64_t misses;
} tgi_plans;

/*
 * Whether a replay would hide nothing from the debugging modes, and no gradient from the caller's own inputs. An open
 * segment forbids it too: that would keep some of the run's buffers beyond the capture, and free them under the
 * journal.
 */
bool tgi_may_plan(const tg_context *context, const tgi_work *work);

void tgi_run_planned(tg_context *context, tgi_plans *plans, const tgi_work *work);
void tgi_drop_plans(tgi_plans *plans);

#endif
