/*
 * An expansion, its depthwise convolution and its projection, a band of rows at a time, so that the two wide values
 * between them never leave the cache. Either of the outer two may be absent.
 *
 *     input rows --expansion--> a ring of the last rows --depthwise--> a band --projection--> output rows
 *
 * A worker that goes on to the next band finds the rows that both read still in its ring.
 */
#include "cpu/tuned/sliding.h"

enum { MOST_WEIGHT_BYTES = 256 << 10, LONGEST_ROW = 1 << 18, LEAST_ROWS_PER_THREAD = 6, BAND_CELLS = 112 };

typedef struct chain_job {
    tgi_job base;
    const tgi_job *links[TGI_CHAIN_LINKS];
    const tgi_conv_args *middle;
    uint32_t band_rows, bands, ring_rows, workers;
    uint64_t band_at, dump_at, worker_size;
    /* Where each cell of some rows is. That of the ring goes round twice, so that any stretch of it is one table. */
    uint32_t *input_cells, *ring_cells, *band_cells, *output_cells;
    tgi_grid grid;
} chain_job;

/* It starts each worker's memory: the ring holds the rows before this one of the whole batch. */
typedef struct ring_state {
    _Alignas(64) uint64_t band, end_row;
} ring_state;

static void expand(const chain_job *job, uint64_t sample, uint64_t begin, uint64_t end, float *ring) {
    const tgi_conv_args *a = &job->links[TGI_EXPANSION]->request.args;
    uint64_t height = job->middle->windows.in[1], width = job->middle->windows.in[2];
    if (begin < end)
        map_cells(
            job->links[TGI_EXPANSION],
            (panel_product){.a = (const float *)a->input.data + (sample * height + begin) * width * a->in_channels,
                            .a_rows = job->input_cells,
                            .rows = (uint32_t)((end - begin) * width),
                            .out = wide_array(ring),
                            .out_rows = job->ring_cells + begin % job->ring_rows * width});
}

static void project(const chain_job *job, uint64_t first_cell, uint64_t cells, const float *band) {
    const tgi_conv_request *r = &job->links[TGI_PROJECTION]->request;
    map_cells(job->links[TGI_PROJECTION],
              (panel_product){.a = band,
                              .a_rows = job->band_cells,
                              .rows = (uint32_t)cells,
                              .out = tgi_array_at(r->args.output, first_cell * r->pitch),
                              .out_rows = job->output_cells,
                              .residual = tgi_array_at(r->residual, first_cell * r->pitch).data});
}

static uint64_t clamped_row(int64_t row, uint32_t height) { return row < 0 ? 0 : tgi_min((uint64_t)row, height); }

static void run_band(const chain_job *job, uint64_t item, char *memory) {
    const tgi_windows *w = &job->middle->windows;
    uint64_t sample = item / job->bands, channels = job->middle->in_channels,
             first = item % job->bands * w->out[1] / job->bands;
    uint64_t rows = (item % job->bands + 1) * w->out[1] / job->bands - first,
             first_cell = (sample * w->out[1] + first) * w->out[2];
    row_ring source = {(const float *)job->middle->input.data + sample * tgi_volume(w->in) * channels, w->in[1], true};
    if (job->links[TGI_EXPANSION]) {
        ring_state *state = (ring_state *)(void *)memory;
        int64_t top = (int64_t)(first * w->stride[1]) - w->padding[1];
        uint64_t begin = clamped_row(top, w->in[1]);
        uint64_t end = clamped_row(top + (int64_t)((rows - 1) * w->stride[1] + w->kernel[1]), w->in[1]);
        expand(job, sample, first && state->band + 1 == item ? tgi_max(begin, state->end_row) : begin, end,
               (float *)(state + 1));
        *state = (ring_state){item, end};
        source = (row_ring){(const float *)(state + 1), job->ring_rows, false};
    }
    uint64_t pitch = job->links[TGI_DEPTHWISE]->request.pitch; /* more than the channels in a concatenation */
    float *band = job->links[TGI_PROJECTION] ? (float *)(void *)(memory + job->band_at)
                                             : (float *)job->middle->output.data + first_cell * pitch;
    for (uint64_t row = 0; row < rows; row++)
        slide_along_row(job->links[TGI_DEPTHWISE], source, (uint32_t)(first + row), band + row * w->out[2] * pitch, 0,
                        1, (float *)(void *)(memory + job->dump_at));
    if (job->links[TGI_PROJECTION])
        project(job, first_cell, rows * w->out[2], band);
}

static char *memory_of(const chain_job *job, uint32_t worker) {
    return (char *)job->base.scratch + worker * job->worker_size;
}

static void bands_task(const void *job, uint64_t begin, uint64_t end, uint32_t worker) {
    for (uint64_t item = begin; item < end; item++)
        run_band(job, item, memory_of(job, worker));
}

static tg_status run(tgi_cpu *cpu, const tgi_job *base) {
    const chain_job *job = (const chain_job *)base;
    for (uint32_t worker = 0; worker < job->workers; worker++)
        *(ring_state *)(void *)memory_of(job, worker) = (ring_state){.band = job->grid.items};
    tgi_parallel_for(cpu, job->grid, bands_task, job);
    return TG_OK;
}

static uint64_t outer_channels(const tgi_job *link, int side) {
    return !link ? 0 : side == TGI_EXPANSION ? link->request.args.in_channels : link->request.args.out_channels;
}

/* Each band reads all the weights, so they must stay in the cache, and each thread needs several bands. */
static bool pays(const tgi_cpu *cpu, const tgi_job *const links[TGI_CHAIN_LINKS]) {
    const tgi_conv_args *a = &links[TGI_DEPTHWISE]->request.args;
    if (!is_sliding(links[TGI_DEPTHWISE]) || a->in_channels != a->out_channels ||
        links[TGI_DEPTHWISE]->request.transposed)
        return false;
    for (int side = TGI_EXPANSION; side <= TGI_PROJECTION; side += TGI_PROJECTION) {
        const tgi_conv_args *outer = links[side] ? &links[side]->request.args : NULL;
        if (outer && (!is_pointwise(links[side]) ||
                      (side == TGI_EXPANSION ? outer->out_channels : outer->in_channels) != a->in_channels))
            return false;
    }
    if (links[TGI_EXPANSION] && links[TGI_EXPANSION]->request.residual.data)
        return false;
    uint64_t outer =
        outer_channels(links[TGI_EXPANSION], TGI_EXPANSION) + outer_channels(links[TGI_PROJECTION], TGI_PROJECTION);
    return outer * a->in_channels * sizeof(float) <= MOST_WEIGHT_BYTES &&
           (uint64_t)a->windows.in[2] * a->in_channels <= LONGEST_ROW &&
           (uint64_t)a->batch * a->windows.out[1] >= (uint64_t)LEAST_ROWS_PER_THREAD * cpu->threads;
}

tg_status chain_for(tgi_cpu *cpu, const tgi_job *const links[TGI_CHAIN_LINKS], tgi_job **planned) {
    if (!pays(cpu, links))
        return TG_OK;
    const tgi_conv_args *a = &links[TGI_DEPTHWISE]->request.args;
    const tgi_windows *w = &a->windows;
    chain_job draft = {{.run = run}, {links[0], links[1], links[2]}, .middle = a};
    draft.bands = (uint32_t)tgi_ceil_div((uint64_t)w->out[1] * w->out[2], BAND_CELLS);
    draft.bands =
        (uint32_t)tgi_min(w->out[1], a->batch < cpu->threads ? tgi_round_up(draft.bands, cpu->threads) : draft.bands);
    draft.band_rows = (uint32_t)tgi_ceil_div(w->out[1], draft.bands);
    draft.ring_rows = (draft.band_rows - 1) * w->stride[1] + w->kernel[1];
    uint64_t ring = links[TGI_EXPANSION] ? (uint64_t)draft.ring_rows * w->in[2] : 0,
             band = (uint64_t)draft.band_rows * w->out[2];
    uint64_t inputs = outer_channels(links[TGI_EXPANSION], TGI_EXPANSION),
             outputs = outer_channels(links[TGI_PROJECTION], TGI_PROJECTION);
    tgi_scratch own = {0}, block = {0};
    tgi_scratch_reserve(&own, sizeof(ring_state) + ring * a->in_channels * sizeof(float));
    draft.band_at = tgi_scratch_reserve(&own, outputs ? band * a->in_channels * sizeof(float) : 0);
    draft.dump_at = tgi_scratch_reserve(&own, a->in_channels * sizeof(float));
    draft.worker_size = tgi_worker_bytes(own.bytes);
    draft.grid =
        tgi_grid_of((uint64_t)a->batch * draft.bands, band * panel_cost(a->in_channels) * (inputs + outputs + 16));
    draft.workers = tgi_cpu_workers(cpu, draft.grid);
    draft.base.scratch_bytes = draft.workers * draft.worker_size;
    tgi_scratch_reserve(&block, sizeof draft);
    uint64_t tables_at = tgi_scratch_reserve(&block, (3 * ring + 2 * band) * sizeof(uint32_t));
    tg_status status = tgi_scratch_allocate(cpu, &block);
    if (status != TG_OK)
        return status;
    draft.input_cells = tgi_scratch_at(&block, tables_at);
    draft.ring_cells = draft.input_cells + ring;
    draft.band_cells = draft.ring_cells + 2 * ring;
    draft.output_cells = draft.band_cells + band;
    fill_progression(draft.input_cells, ring, inputs);
    fill_progression(draft.ring_cells, ring, a->in_channels);
    fill_progression(draft.ring_cells + ring, ring, a->in_channels);
    fill_progression(draft.band_cells, band, a->in_channels);
    fill_progression(draft.output_cells, band, outputs ? links[TGI_PROJECTION]->request.pitch : 0);
    *planned = memcpy(block.data, &draft, sizeof draft);
    return TG_OK;
}
