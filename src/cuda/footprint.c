/* The memory that a launch reads and writes, for the kernels that networks are made of. */
#include "cuda/journal.h"

typedef tgi_journal_entry entry;

static void touch(entry *noted, tgi_array array, uint64_t count, bool is_written) {
    uintptr_t begin = (uintptr_t)array.data;
    if (begin)
        noted->ranges[noted->range_count++] =
            (tgi_range){begin, begin + count * tgi_element_size(array.dtype), is_written};
}

static void reads(entry *noted, tgi_array array, uint64_t count) { touch(noted, array, count, false); }
static void writes(entry *noted, tgi_array array, uint64_t count) { touch(noted, array, count, true); }
static tgi_array integers(const int64_t *data) { return (tgi_array){(void *)data, TG_I64}; }

static uint64_t span_of(const tgi_walk *walk, int array) {
    uint64_t span = 1;
    for (int axis = 0; axis < walk->rank; axis++)
        span += (tgi_max(walk->size[axis], 1) - 1) * walk->stride[array][axis];
    return span;
}

uint64_t tgi_factor_span(const tgi_matmul_args *a, bool left) {
    const uint32_t *stride = left ? a->a_stride : a->b_stride;
    uint32_t rows = left ? a->m : a->k, columns = left ? a->k : a->n;
    return span_of(&a->batch, left ? 1 : 2) + (tgi_max(rows, 1) - 1) * stride[0] +
           (tgi_max(columns, 1) - 1) * stride[1];
}

static void of_matmul(entry *noted, const tgi_matmul_args *a) {
    writes(noted, a->out, tgi_walk_count(&a->batch) * a->m * a->n);
    reads(noted, a->a, tgi_factor_span(a, true));
    reads(noted, a->b, tgi_factor_span(a, false));
    reads(noted, a->bias, a->n);
}

static void of_conv(entry *noted, const tgi_conv_args *a, tgi_operand result) {
    const tgi_array sides[] = {a->input, a->output,
                               noted->hints.packed_weight.data ? noted->hints.packed_weight : a->weight};
    for (tgi_operand side = TGI_X; side < TGI_OPERANDS; side++)
        touch(noted, sides[side], tgi_conv_count(a, side), side == result);
    reads(noted, a->bias, result == TGI_X ? a->in_channels : a->out_channels);
    reads(noted, noted->hints.residual, tgi_conv_count(a, result));
}

static void of_pool(entry *noted, const tgi_pool_args *a, bool is_forward) {
    uint64_t planes = (uint64_t)a->batch * a->channels, out = planes * tgi_volume(a->windows.out);
    const tgi_array kept[] = {a->y, {a->winners, TG_F32}, integers(a->indices), a->pivot, a->total};
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
        touch(noted, kept[i], out, is_forward);
    reads(noted, a->x, planes * tgi_volume(a->windows.in));
    reads(noted, a->samples, planes * (uint64_t)a->rank);
    reads(noted, a->dy, out);
    writes(noted, a->dx, planes * tgi_volume(a->windows.in));
}

/* A pass of partial sums and that of their totals may be one launch, so each counts as both. */
static void of_channels(entry *noted, const tgi_channel_args *a) {
    tgi_device_kernel kernel = noted->kernel;
    bool finds_statistics = kernel == TGI_DEVICE_channel_moments || kernel == TGI_DEVICE_channel_statistics;
    bool sums_gradients = kernel == TGI_DEVICE_channel_grad_sums || kernel == TGI_DEVICE_channel_grad_totals;
    reads(noted, a->x, a->count);
    touch(noted, a->coefficients, (uint64_t)TGI_COEFFICIENTS * a->width, finds_statistics);
    if (finds_statistics || sums_gradients)
        writes(noted, a->partials, (uint64_t)TGI_PARTIALS * a->chunks * a->width);
    if (finds_statistics) {
        reads(noted, a->weight, a->channels);
        reads(noted, a->bias, a->channels);
        touch(noted, a->running_mean, a->channels, a->training);
        touch(noted, a->running_var, a->channels, a->training);
        return;
    }
    if (kernel == TGI_DEVICE_channel_normalize) {
        reads(noted, a->residual, a->count);
        writes(noted, a->y, a->count);
        writes(noted, integers(noted->hints.counter), 1);
        return;
    }
    reads(noted, a->g, a->count);
    reads(noted, a->saved, a->count);
    touch(noted, a->grad_coefficients, (uint64_t)TGI_GRAD_COEFFICIENTS * a->width, sums_gradients);
    writes(noted, sums_gradients ? a->dz : a->dx, a->count);
    if (sums_gradients) {
        writes(noted, a->dw, a->channels);
        writes(noted, a->db, a->channels);
    }
}

static void of_rows(entry *noted, const tgi_row_args *a, bool is_forward) {
    uint64_t count = (uint64_t)a->rows * a->length;
    touch(noted, a->x, count, !is_forward);
    touch(noted, (tgi_array){a->y.data, noted->precision}, count, is_forward);
    touch(noted, a->inverse_deviation, a->rows, is_forward);
    writes(noted, a->affine, count);
    reads(noted, a->g, count);
    reads(noted, a->weight, a->length);
    reads(noted, a->bias, a->length);
}

static void of_class_loss(entry *noted, const tgi_class_loss_args *a) {
    reads(noted, a->log_probabilities, (uint64_t)a->rows * a->classes);
    reads(noted, integers(a->target), a->rows);
    reads(noted, a->g, (uint64_t)a->rows * a->g_stride + !a->g_stride);
    reads(noted, a->divisor, 1);
    writes(noted, a->losses, a->rows);
    writes(noted, a->counted, a->rows);
    writes(noted, a->logits_grad, (uint64_t)a->rows * a->classes);
}

static void of_map(entry *noted, const tgi_map_args *a) {
    writes(noted, a->out, span_of(&a->walk, 0));
    for (int i = 0; i < 3; i++)
        reads(noted, a->in[i], span_of(&a->walk, i + 1));
}

static void of_copy(entry *noted, const tgi_copy_args *a) {
    writes(noted, a->out, span_of(&a->walk, 0));
    reads(noted, a->in, span_of(&a->walk, 1));
}

static void of_sum(entry *noted, const tgi_sum_args *a) {
    uint64_t columns = (uint64_t)a->outer * a->inner;
    writes(noted, a->out, columns * a->chunks);
    reads(noted, a->in, columns * a->length);
    reads(noted, a->factors, columns * a->length);
}

static void of_list(entry *noted, const tgi_repack_args *a) {
    for (const tgi_repacking *each = a->entries; each < a->entries + a->count; each++) {
        reads(noted, each->in, tgi_repacked_count(each));
        writes(noted, each->out, tgi_repacked_count(each));
    }
}

static void of_fill(entry *noted, const tgi_fill_args *a) { writes(noted, a->out, a->count); }

static void of_random(entry *noted, const tgi_random_args *a) {
    writes(noted, a->out, a->count);
    reads(noted, integers(a->counter), 1);
}

static void of_check(entry *noted, const tgi_check_args *a) {
    reads(noted, a->in, a->count);
    writes(noted, (tgi_array){a->fault, TG_F64}, 1);
}

void tgi_find_footprint(entry *noted) {
    const void *a = noted->arguments;
    noted->range_count = 0;
    noted->is_known = true;
    switch (noted->kernel) {
    case TGI_DEVICE_fill: of_fill(noted, a); break;
    case TGI_DEVICE_random: of_random(noted, a); break;
    case TGI_DEVICE_check: of_check(noted, a); break;
    case TGI_DEVICE_copy: of_copy(noted, a); break;
    case TGI_DEVICE_map: of_map(noted, a); break;
    case TGI_DEVICE_sum: of_sum(noted, a); break;
    case TGI_DEVICE_softmax:
    case TGI_DEVICE_standardize: of_rows(noted, a, true); break;
    case TGI_DEVICE_softmax_grad:
    case TGI_DEVICE_standardize_grad: of_rows(noted, a, false); break;
    case TGI_DEVICE_class_loss:
    case TGI_DEVICE_class_loss_grad: of_class_loss(noted, a); break;
    case TGI_DEVICE_matmul: of_matmul(noted, a); break;
    case TGI_DEVICE_conv: of_conv(noted, a, TGI_Y); break;
    case TGI_DEVICE_conv_transposed: of_conv(noted, a, TGI_X); break;
    case TGI_DEVICE_conv_weight: of_conv(noted, a, TGI_W); break;
    case TGI_DEVICE_pool: of_pool(noted, a, true); break;
    case TGI_DEVICE_pool_grad: of_pool(noted, a, false); break;
    case TGI_DEVICE_channel_moments:
    case TGI_DEVICE_channel_statistics:
    case TGI_DEVICE_channel_normalize:
    case TGI_DEVICE_channel_grad_sums:
    case TGI_DEVICE_channel_grad_totals:
    case TGI_DEVICE_channel_normalize_grad: of_channels(noted, a); break;
    case TGI_DEVICE_repack_weights: of_list(noted, a); break;
    default: noted->is_known = false;
    }
}

static bool overlap(tgi_range a, tgi_range b) { return a.begin < b.end && b.begin < a.end; }

static bool may_reach(const entry *noted, tgi_range range, bool by_reading_too) {
    for (const tgi_range *own = noted->ranges; own < noted->ranges + noted->range_count; own++)
        if ((own->is_written || by_reading_too) && overlap(*own, range))
            return true;
    return !noted->is_known;
}

bool tgi_may_touch(const entry *noted, tgi_range range) { return may_reach(noted, range, true); }
bool tgi_may_write(const entry *noted, tgi_range range) { return may_reach(noted, range, false); }

static bool may_write_any(const entry *writer, const entry *of, bool written_too) {
    for (const tgi_range *range = of->ranges; range < of->ranges + of->range_count; range++)
        if ((written_too || !range->is_written) && tgi_may_write(writer, *range))
            return true;
    return !writer->is_known || !of->is_known;
}

bool tgi_may_feed(const entry *earlier, const entry *later) { return may_write_any(earlier, later, false); }
bool tgi_may_conflict(const entry *a, const entry *b) {
    return may_write_any(a, b, true) || may_write_any(b, a, false);
}
