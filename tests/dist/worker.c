/*
 * A job of 20 steps that resumes from a checkpoint and saves one every third step.
 * Usage: dist_worker CHECKPOINT [kill|fail]: in step 8 the last rank is killed, or meets an error.
 */
#include "training.h"

#include <signal.h>

enum { STEPS = 20, FATAL_STEP = 8 };

int main(int argc, char **argv) {
    const char *path = argv[1], *fate = argc > 2 ? argv[2] : "";
    tg_context *context = tg_dist_context_create(TG_CONTEXT(.threads = 1));
    tg_dist *dist = tg_dist_create(context, NULL);
    training run = training_begin(context, dist, TG_F64, PLAIN_MODEL);
    tg_checkpoint checkpoint = training_checkpoint(&run);
    if (tg_dist_checkpoint_load(dist, &checkpoint, path) == TG_OK && tg_dist_rank(dist) == 0)
        fprintf(stderr, "%d ranks start at step %d\n", tg_dist_rank_count(dist),
                (int)tg_schedule_position(run.schedule));

    bool doomed = tg_dist_rank(dist) == tg_dist_rank_count(dist) - 1;
    for (int64_t step = tg_schedule_position(run.schedule) + 1; step <= STEPS && !tg_error_status(context); step++) {
        if (doomed && step == FATAL_STEP && strcmp(fate, "kill") == 0)
            raise(SIGKILL);
        if (doomed && step == FATAL_STEP && strcmp(fate, "fail") == 0)
            tg_fail(context, TG_ERROR_IO, "the disk is on fire");
        training_step(&run);
        if (step % 3 == 0 || step == STEPS)
            tg_dist_checkpoint_save(dist, &checkpoint, path);
    }

    training_end(&run);
    tg_status status = tg_dist_destroy(dist);
    if (status != TG_OK)
        fprintf(stderr, "error: %s\n", tg_error(context));
    tg_context_destroy(context);
    return status == TG_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
