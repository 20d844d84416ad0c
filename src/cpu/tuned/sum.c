/* Sums of f32, as loops over f64 lanes that the compiler vectorises. */
#include "cpu/tuned/tuned.h"

#include "math/reduce.h"

enum { COLUMNS = 256 };

static void runs_task(const void *job, uint64_t begin, uint64_t end, uint32_t worker) {
    (void)worker;
    const tgi_sum_args *a = job;
    for (uint64_t item = begin; item < end; item++) {
        uint64_t first = item % a->chunks * a->chunk, count = tgi_min(a->chunk, a->length - first), i = 0;
        const float *run = (const float *)a->in.data + item / a->chunks * a->length + first;
        double lane[SUM_LANES] = {0};
        for (; i + SUM_LANES <= count; i += SUM_LANES)
            for (uint64_t l = 0; l < SUM_LANES; l++)
                lane[l] += (double)run[i + l];
        for (; i < count; i++)
            lane[i % SUM_LANES] += (double)run[i];
        tgi_store_double(a->out, item, sum_fold(lane) / a->divisor);
    }
}

static void columns_task(const void *job, uint64_t begin, uint64_t end, uint32_t worker) {
    (void)worker;
    const tgi_sum_args *a = job;
    uint64_t strips = tgi_ceil_div(a->inner, COLUMNS);
    for (uint64_t item = begin; item < end; item++) {
        uint64_t row = item / strips, column = item % strips * COLUMNS, width = tgi_min(COLUMNS, a->inner - column);
        uint64_t first = row % a->chunks * a->chunk, count = tgi_min(a->chunk, a->length - first);
        const float *line = (const float *)a->in.data + (row / a->chunks * a->length + first) * a->inner + column;
        double total[COLUMNS];
        memset(total, 0, width * sizeof *total);
        for (uint64_t i = 0; i < count; i++)
            for (uint64_t c = 0; c < width; c++)
                total[c] += (double)line[i * a->inner + c];
        for (uint64_t c = 0; c < width; c++)
            tgi_store_double(a->out, row * a->inner + column + c, total[c] / a->divisor);
    }
}

static tg_status sum(tgi_cpu *cpu, const void *arguments) {
    const tgi_sum_args *a = arguments;
    uint64_t rows = (uint64_t)a->outer * a->chunks, terms = tgi_min(a->length, a->chunk);
    if (!is_wide(a->in) || !terms || (a->inner < 2 && !sum_uses_lanes(a)))
        return run_plain(cpu, TGI_KERNEL_sum, a);
    if (sum_uses_lanes(a))
        tgi_parallel_for(cpu, tgi_grid_of(rows, terms + 64), runs_task, a);
    else
        tgi_parallel_for(cpu,
                         tgi_grid_of(rows * tgi_ceil_div(a->inner, COLUMNS), (terms + 8) * tgi_min(a->inner, COLUMNS)),
                         columns_task, a);
    return TG_OK;
}

void VARIANT(install_sum)(tgi_cpu_kernels *kernels) { kernels->run[TGI_KERNEL_sum] = sum; }
