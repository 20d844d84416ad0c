/* A context that takes one process's share of its host. It is made before MPI starts, so it asks the launcher. */
#include "common/options.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <tapegrad/dist.h>
#include <unistd.h>

static long number_in(const char *variable, long fallback) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : fallback;
}

/* OpenMP already counts only the cores that a launcher has bound the process to, but mpirun's sets may overlap. */
static int share_of_threads(void) {
    /* Slurm lists every host, as in "4(x2),3", and the first stands for all. */
    long processes = number_in("OMPI_COMM_WORLD_LOCAL_SIZE", number_in("SLURM_STEP_TASKS_PER_NODE", 1));
    if (processes <= 1 || getenv("OMP_NUM_THREADS"))
        return 0;
    long share = sysconf(_SC_NPROCESSORS_ONLN) / processes;
    return share >= omp_get_max_threads() ? 0 : share < 1 ? 1 : (int)share;
}

tg_context *tg_dist_context_create(const tg_context_options *options) {
    tg_context_options given;
    if (!tgi_read_options(NULL, "dist_context_create", &given, sizeof given, options))
        return tg_context_create(options); /* It holds the reason. */
    given.size = sizeof given;
    given.threads = given.threads ? given.threads : share_of_threads();
    char gpu[32];
    if (given.device && strcmp(given.device, "cuda") == 0) {
        snprintf(gpu, sizeof gpu, "cuda:%ld", number_in("OMPI_COMM_WORLD_LOCAL_RANK", number_in("SLURM_LOCALID", 0)));
        given.device = gpu;
    }
    return tg_context_create(&given);
}
