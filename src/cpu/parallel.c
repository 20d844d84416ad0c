/*
 * Each worker starts on a contiguous share of the items, which keeps its data in its cache from one kernel to the
 * next, and then helps with what is left of the others'. No result depends on who computes an item.
 */
#include "common/float_state.h"
#include "cpu/cpu.h"
#include <omp.h>
#include <stdatomic.h>

enum {
    WORK_PER_PIECE = 20000, /* about three microseconds: less is done sooner than another thread could be told of it */
    MOST_WORKERS = 128,
    PIECES_PER_WORKER = 32,
};

typedef struct share {
    _Alignas(64) atomic_uint taken;
} share;

static uint64_t worthwhile_pieces(tgi_grid grid) {
    return grid.items * tgi_min(grid.cost, WORK_PER_PIECE) / WORK_PER_PIECE;
}

uint32_t tgi_cpu_workers(const tgi_cpu *cpu, tgi_grid grid) {
    return (uint32_t)tgi_max(1, tgi_min(worthwhile_pieces(grid), tgi_min(cpu->threads, MOST_WORKERS)));
}

void tgi_parallel_for_groups(const tgi_cpu *cpu, tgi_grid grid, uint64_t group, tgi_task *task, const void *job) {
    uint32_t workers = tgi_cpu_workers(cpu, grid);
    if (workers == 1) {
        if (grid.items)
            task(job, 0, grid.items, 0);
        return;
    }
    /* Too few groups to balance are cut, once for each worker. */
    bool keeps_groups = grid.items / group >= (uint64_t)4 * workers;
    uint64_t unit = keeps_groups ? group : 1, units = tgi_ceil_div(grid.items, unit);
    uint64_t each = keeps_groups ? tgi_min(tgi_min(units, worthwhile_pieces(grid)) / workers, PIECES_PER_WORKER) : 1;
    uint64_t pieces = each * workers;
    share shares[MOST_WORKERS];
    for (uint32_t worker = 0; worker < workers; worker++)
        atomic_init(&shares[worker].taken, 0);
        /* The team keeps its size, because OpenMP ends and starts threads when that changes. */
#pragma omp parallel num_threads(cpu->threads)
    {
        tgi_float_state before = tgi_enter_ieee();
        uint32_t self = (uint32_t)omp_get_thread_num();
        for (uint32_t turn = 0; self < workers && turn < workers; turn++) {
            uint32_t owner = (self + turn) % workers;
            atomic_uint *taken = &shares[owner].taken;
            while (atomic_load_explicit(taken, memory_order_relaxed) < each) {
                uint64_t next = atomic_fetch_add_explicit(taken, 1, memory_order_relaxed), piece = owner * each + next;
                if (next < each)
                    task(job, units * piece / pieces * unit, tgi_min(units * (piece + 1) / pieces * unit, grid.items),
                         self);
            }
        }
        tgi_leave_ieee(&before);
    }
}

void tgi_parallel_for(const tgi_cpu *cpu, tgi_grid grid, tgi_task *task, const void *job) {
    tgi_parallel_for_groups(cpu, grid, 1, task, job);
}
