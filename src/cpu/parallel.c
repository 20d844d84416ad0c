#include "cpu/cpu.h"
#include "cpu/float_state.h"
#include <omp.h>

/* About three microseconds: less is done sooner than another thread could be told of it. */
#define WORK_PER_THREAD 20000

uint32_t tgi_cpu_workers(const tgi_cpu *cpu, tgi_grid grid) {
    uint64_t shares = grid.items * tgi_min(grid.cost, WORK_PER_THREAD) / WORK_PER_THREAD;
    return (uint32_t)tgi_max(1, tgi_min(shares, cpu->threads));
}

void tgi_parallel_for(const tgi_cpu *cpu, tgi_grid grid, tgi_task *task, const void *job) {
    uint32_t workers = tgi_cpu_workers(cpu, grid);
    if (workers == 1) {
        if (grid.items)
            task(job, 0, grid.items, 0);
        return;
    }
    /* The team keeps its size, because OpenMP ends and starts threads when that changes. It may still be smaller. */
#pragma omp parallel num_threads(cpu->threads)
    {
        tgi_float_state before = tgi_enter_ieee();
        uint32_t team = (uint32_t)omp_get_num_threads();
        for (uint32_t worker = (uint32_t)omp_get_thread_num(); worker < workers; worker += team)
            task(job, grid.items * worker / workers, grid.items * (worker + 1) / workers, worker);
        tgi_leave_ieee(&before);
    }
}
