/* A training run that uses every kind of state that a checkpoint holds. */
#ifndef TESTS_NN_RUN_H
#define TESTS_NN_RUN_H

#include "models.h"

enum { RUN_SAMPLES = 22, RUN_STEPS = 40 };

typedef struct run {
    tg_context *ctx;
    tg_checkpoint parts;
} run;

/* The seed decides the first weights and the random streams. The data and its order are always the same. */
run start_run(tg_context *ctx, uint64_t seed);

/* Goes on until the schedule has made `steps` steps, and saves after each unless `path` is NULL. */
tg_status train_until(const run *self, int64_t steps, const char *path);

/* A hash of all of the run's state. */
uint64_t run_fingerprint(const run *self);

void end_run(const run *self);

#endif
