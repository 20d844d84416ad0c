#include "ops/windows.h"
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
    if (rank < 1 || rank > TGI_SPATIAL)
        return tgi_refuse(context, "the spatial rank is %d; it must be 1 to %d", rank, TGI_SPATIAL);
    return tgi_spread_list(context, "kernel", &lists->kernel, rank, 1) &&
           check_positive(context, "kernel", &lists->kernel) &&
           tgi_spread_list(context, "stride", &lists->stride, rank, 1) &&
           check_positive(context, "stride", &lists->stride) &&
           tgi_spread_list(context, "padding", &lists->padding, rank, 0) &&
           tgi_spread_list(context, "dilation", &lists->dilation, rank, 1) &&
           tgi_check_entries(context, "kernel", &lists->kernel, 1) &&
           tgi_check_entries(context, "stride", &lists->stride, 1) &&
           tgi_check_entries(context, "padding", &lists->padding, 0) &&
           tgi_check_entries(context, "dilation", &lists->dilation, 1) && check_input(context, rank, x);
}

bool tgi_count_windows(tg_context *context, const tgi_window_lists *lists, bool ceil_mode, tg_dims *shape) {
    for (int i = 0, axis = shape->count - lists->kernel.count; axis < shape->count; i++, axis++) {
        int64_t in = shape->at[axis], stride = lists->stride.at[i], padding = lists->padding.at[i];
        int64_t span = tgi_capped_product(lists->kernel.at[i] - 1, lists->dilation.at[i]) + 1;
        int64_t room = in + 2 * padding - span + (ceil_mode ? stride - 1 : 0);
        if (room < 0)
            return tgi_refuse(context, "kernel[%d] spans %" PRId64 " cells, but the padded input has only %" PRId64, i,
                              span, in + 2 * padding);
        int64_t last = room / stride;
        bool starts_in_padding = ceil_mode && last * stride >= in + padding;
        shape->at[axis] = starts_in_padding ? last : last + 1;
    }
    return true;
}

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
    place(windows.padding, &lists->padding, rank, 0);
    place(windows.dilation, &lists->dilation, rank, 1);
    return windows;
}
