/* Matrix products. An item is a panel of columns by a block of rows, and each worker packs what it needs. */
#include "cpu/tuned/panel.h"

enum {
    BLOCK_ROWS = 11 * TILE_ROWS_MULTIPLE,
    BLOCK_STEPS = 1024 / sizeof(scalar), /* a packed panel stays in the first cache, and a block of a in the second */
    PANELS_AT_ONCE = 16,
    SMALL_OPERAND = 4096,
};

typedef struct matmul_job {
    const tgi_matmul_args *args;
    uint32_t width, panels, block_rows, blocks, block_steps;
    size_t packed_stride;
    bool packs_a, packs_b;
    const uint32_t *a_rows, *a_steps, *out_rows;
    char *memory; /* for each worker, a packed panel, a packed block and the sums between blocks of steps */
    uint64_t worker_bytes, block_at, sums_at;
} matmul_job;

static void multiply_block(const matmul_job *job, uint64_t block, uint32_t first_panel, uint32_t panels, char *memory) {
    const tgi_matmul_args *args = job->args;
    uint64_t matrix = block / job->blocks, row = block % job->blocks * job->block_rows, at[TGI_WALK_ARRAYS];
    tgi_walk_offsets(&args->batch, matrix, at);
    strided_matrix a = {tgi_array_at(args->a, at[1]), args->a_stride[0], args->a_stride[1]};
    strided_matrix b = {tgi_array_at(args->b, at[2]), args->b_stride[0], args->b_stride[1]};
    scalar *packed_b = (void *)memory, *packed_a = (void *)(memory + job->block_at), bias[PANEL_VECTORS * LANES];
    panel_product p = {.a_rows = job->a_rows,
                       .a_steps = job->a_steps,
                       .out_rows = job->out_rows,
                       .rows = (uint32_t)tgi_min(job->block_rows, args->m - row),
                       .sums_stride = job->width,
                       .activation = args->activation};
    for (uint64_t step = 0; step < args->k; step += job->block_steps) {
        p.steps = (uint32_t)tgi_min(job->block_steps, args->k - step);
        p.resume = step > 0;
        if (job->packs_a)
            read_matrix(packed_a, job->packed_stride, matrix_from(a, row, step), p.rows, p.steps);
        p.a = job->packs_a ? packed_a : matrix_from(a, row, step).array.data;
        for (uint32_t panel = 0; panel < panels; panel++) {
            uint64_t column = (uint64_t)(first_panel + panel) * job->width;
            p.columns = (uint32_t)tgi_min(job->width, args->n - column);
            bool packs = job->packs_b || p.columns % LANES;
            if (packs)
                pack_panel(packed_b, job->width, matrix_from(b, step, column), p.steps, p.columns);
            p.b = packs ? packed_b : matrix_from(b, step, column).array.data;
            p.b_stride = packs ? job->width : b.row_stride;
            if (job->block_steps < args->k)
                p.sums = (scalar *)(void *)(memory + job->sums_at) + (size_t)panel * job->block_rows * job->width;
            if (step + p.steps == args->k) {
                p.out = tgi_array_at(args->out, (matrix * args->m + row) * args->n + column);
                p.bias = pack_bias(bias, args->bias, column, p.columns);
            }
            multiply_panel(&p);
        }
    }
}

static void matmul_task(const void *context, uint64_t begin, uint64_t end, uint32_t worker) {
    const matmul_job *job = context;
    while (begin < end) {
        uint32_t panel = (uint32_t)(begin % job->panels);
        uint32_t panels = (uint32_t)tgi_min(tgi_min(end - begin, job->panels - panel), PANELS_AT_ONCE);
        multiply_block(job, begin / job->panels, panel, panels, job->memory + worker * job->worker_bytes);
        begin += panels;
    }
}

static matmul_job plan(const tgi_cpu *cpu, const tgi_matmul_args *a, uint64_t matrices) {
    matmul_job job = {.args = a, .width = panel_width(a->n)};
    job.panels = (uint32_t)tgi_ceil_div(a->n, job.width);
    uint64_t blocks = tgi_ceil_div(a->m, BLOCK_ROWS), others = matrices * job.panels;
    if (others * blocks < (uint64_t)8 * cpu->threads && others * blocks % cpu->threads)
        blocks = tgi_round_up(blocks, cpu->threads);
    job.block_rows = (uint32_t)tgi_min(a->m, tgi_round_up(tgi_ceil_div(a->m, blocks), TILE_ROWS_MULTIPLE / 2));
    job.blocks = (uint32_t)tgi_ceil_div(a->m, job.block_rows);
    job.block_steps = (uint32_t)tgi_min(a->k, tgi_round_up(tgi_ceil_div(a->k, tgi_ceil_div(a->k, BLOCK_STEPS)), 8));
    job.packed_stride = tgi_round_up(job.block_steps, 16) | 16; /* an odd number of cache lines */
    bool a_is_spread = a->a_stride[1] > 1 ? (uint64_t)a->a_stride[1] * job.block_steps > SMALL_OPERAND
                                          : a->a_stride[0] % 256 == 0 && job.panels > 8;
    job.packs_a = !is_wide(a->a) || (a_is_spread && job.panels > 2);
    job.packs_b = !is_wide(a->b) || a->b_stride[1] != 1 ||
                  ((uint64_t)a->b_stride[0] * job.block_steps > SMALL_OPERAND && a->m > 8);
    return job;
}

static tg_status matmul(tgi_cpu *cpu, const void *arguments) {
    const tgi_matmul_args *a = arguments;
    uint64_t matrices = tgi_walk_count(&a->batch);
    if (!matrices || !a->m || !a->n || !a->k)
        return run_plain(cpu, TGI_KERNEL_matmul, a);
    matmul_job job = plan(cpu, a, matrices);
    tgi_grid grid =
        tgi_grid_of(matrices * job.blocks * job.panels, (uint64_t)(job.block_rows + 8) * a->k * panel_cost(job.width));
    uint64_t sums = job.block_steps < a->k ? tgi_min(job.panels, PANELS_AT_ONCE) * job.block_rows * job.width : 0;
    tgi_scratch own = {0}, scratch = {0};
    tgi_scratch_reserve(&own, (uint64_t)job.block_steps * job.width * sizeof(scalar));
    job.block_at = tgi_scratch_reserve(&own, job.packs_a ? job.block_rows * job.packed_stride * sizeof(scalar) : 0);
    job.sums_at = tgi_scratch_reserve(&own, sums * sizeof(scalar));
    job.worker_bytes = own.bytes;
    tgi_scratch_reserve(&scratch, tgi_cpu_workers(cpu, grid) * own.bytes);
    tg_status status = tgi_scratch_allocate(cpu, &scratch);
    if (status != TG_OK)
        return status;
    uint32_t a_rows[BLOCK_ROWS], a_steps[BLOCK_STEPS], out_rows[BLOCK_ROWS];
    fill_progression(a_rows, job.block_rows, job.packs_a ? job.packed_stride : a->a_stride[0]);
    fill_progression(a_steps, job.block_steps, job.packs_a ? 1 : a->a_stride[1]);
    fill_progression(out_rows, job.block_rows, a->n);
    job.a_rows = a_rows;
    job.a_steps = a_steps;
    job.out_rows = out_rows;
    job.memory = scratch.data;
    tgi_parallel_for_groups(cpu, grid, tgi_min(job.panels, PANELS_AT_ONCE), matmul_task, &job);
    tgi_scratch_free(cpu, &scratch);
    return TG_OK;
}

void VARIANT(install_matmul)(tgi_cpu_kernels *kernels) { kernels->run[TGI_KERNEL_matmul] = matmul; }
