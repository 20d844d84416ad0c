#include "ops/windows.h"
#include "runtime/client/same_padding.h"
#include <inttypes.h>

bool tgi_spread_list(tg_context *context, const char *name, tg_dims *list, int rank, int64_t fallback) {
    if (list->count == rank)
        return true;
    if (list->count != 0 && list->count != 1)
        return tgi_refuse(context, "%s has %d entries, but the spatial rank is %d", name, list->count, rank);
    int64_t value = list->count ? list->at[0] : fallback;
    *list = (tg_dims){{value, value, value}, rank};
    return true;
}

static bool check_positive(tg_context *context, const char *name, const tg_dims *list) {
    for (int i = 0; i < list->count; i++)
        if (list->at[i] < 1)
            return tgi_refuse(context, "%s[%d] is %" PRId64 "; it must be at least 1", name, i, list->at[i]);
    return true;
}

static bool check_input(tg_context *context, int rank, const tg_dims *x) {
    if (x->count != rank + 1 && x->count != rank + 2)
        return tgi_refuse(context,
                          "x has shape %s; with a spatial rank of %d its rank must be %d, or %d with a batch axis",
                          tg_dims_format(*x).text, rank, rank + 1, rank + 2);
    return tgi_product(x, x->count - rank, x->count) ||
           tgi_refuse(context, "x has shape %s; its spatial axes must not be empty", tg_dims_format(*x).text);
}

bool tgi_check_windows(tg_context *context, tgi_window_lists *lists, int rank, const tg_dims *x) {
    return tgi_spread_list(context, "kernel", &lists->kernel, rank, 1) &&
           check_positive(context, "kernel", &lists->kernel) &&
           tgi_spread_list(context, "stride", &lists->stride, rank, 1) &&
           check_positive(context, "stride", &lists->stride) &&
           (lists->padding.count == 2 * rank || tgi_spread_list(context, "padding", &lists->padding, rank, 0)) &&
           tgi_spread_list(context, "dilation", &lists->dilation, rank, 1) &&
           tgi_check_entries(context, "kernel", &lists->kernel, 1) &&
           tgi_check_entries(context, "stride", &lists->stride, 1) &&
           tgi_check_entries(context, "padding", &lists->padding, 0) &&
           tgi_check_entries(context, "dilation", &lists->dilation, 1) && check_input(context, rank, x);
}

static bool take_counts(tg_context *context, const char *name, tg_dims *list, int rank) {
    return tgi_spread_list(context, name, list, rank, 0) && tgi_check_entries(context, name, list, 0);
}

/* A window that is shorter than the stride leaves cells to add at the end, and none to cut off. */
static int64_t transposed_same_total(const tgi_window_lists *lists, int i, int64_t *output_padding) {
    int64_t total = tgi_window_span(lists, i) + *output_padding - lists->stride.at[i];
    *output_padding -= total < 0 ? total : 0;
    return total < 0 ? 0 : total;
}

void tgi_settle_padding(const tgi_op *op, tg_tensor x, tgi_window_lists *lists, tg_dims after, tg_same_padding same,
                        tg_dims *output_padding) {
    tg_context *context = x.context;
    int rank = lists->kernel.count;
    if ((!after.count && !same) || rank < 1 || rank > TGI_SPATIAL || !tg_is_valid(x) || !tgi_enter(context, op->name))
        return; /* the op refuses what is wrong */
    tg_dims shape = tg_shape(x);
    tgi_window_lists full = *lists;
    if (!tgi_check_windows(context, &full, rank, &shape) || !take_counts(context, "padding", &full.padding, rank) ||
        !take_counts(context, "padding_after", &after, rank) ||
        (output_padding && !take_counts(context, "output_padding", output_padding, rank)))
        return;
    for (int i = 0; same && i < rank; i++) {
        int64_t size = shape.at[shape.count - rank + i];
        int64_t total = output_padding ? transposed_same_total(&full, i, &output_padding->at[i])
                                       : tgi_same_total(size, tgi_window_span(&full, i), full.stride.at[i]);
        full.padding.at[i] = tgi_same_before(same, total);
        after.at[i] = total - full.padding.at[i];
    }
    lists->padding = full.padding;
    for (int i = 0; i < rank; i++)
        lists->padding.at[lists->padding.count++] = after.at[i];
}

bool tgi_count_windows(tg_context *context, const tgi_window_lists *lists, bool ceil_mode, tg_dims *shape) {
    for (int i = 0, axis = shape->count - lists->kernel.count; axis < shape->count; i++, axis++) {
        int64_t in = shape->at[axis], stride = lists->stride.at[i], padding = lists->padding.at[i];
        int64_t span = tgi_window_span(lists, i), padded = padding + in + tgi_padding_after(lists, i);
        int64_t room = padded - span + (ceil_mode ? stride - 1 : 0);
        if (room < 0)
            return tgi_refuse(context, "kernel[%d] spans %" PRId64 " cells, but the padded input has only %" PRId64, i,
                              span, padded);
        int64_t last = room / stride;
        bool starts_in_padding = ceil_mode && last * stride >= in + padding;
        shape->at[axis] = starts_in_padding ? last : last + 1;
    }
    return true;
}

/* Takes the last `rank` entries. */
static void place(uint32_t spatial[TGI_SPATIAL], const tg_dims *list, int rank, uint32_t absent) {
    for (int axis = 0; axis < TGI_SPATIAL; axis++)
        spatial[axis] = axis < TGI_SPATIAL - rank ? absent : (uint32_t)list->at[list->count - TGI_SPATIAL + axis];
}

tgi_windows tgi_windows_of(const tgi_window_lists *lists, const tg_dims *in, const tg_dims *out) {
    tgi_windows windows;
    int rank = lists->kernel.count;
    place(windows.in, in, rank, 1);
    place(windows.out, out, rank, 1);
    place(windows.kernel, &lists->kernel, rank, 1);
    place(windows.stride, &lists->stride, rank, 1);
    tg_dims before = tg_dims_of(lists->padding.at, rank);
    place(windows.padding, &before, rank, 0);
    place(windows.padding_after, &lists->padding, rank, 0);
    place(windows.dilation, &lists->dilation, rank, 1);
    return windows;
}
