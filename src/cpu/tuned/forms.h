/*
 * The forms of a convolution. The direct one follows src/math to the bit. The others here sum in other orders and take
 * ungrouped f32 only. Their _pays() functions look at shapes alone, so every processor and thread count chooses alike.
 */
#ifndef TGI_CPU_TUNED_FORMS_H
#define TGI_CPU_TUNED_FORMS_H

#include "cpu/job.h"
#include "cpu/tuned/panel.h"

#define plan_direct VARIANT(plan_direct)
#define direct_conv VARIANT(direct_conv)
#define direct_conv_weight VARIANT(direct_conv_weight)
#define is_pointwise VARIANT(is_pointwise)
#define map_cells VARIANT(map_cells)
#define scatter_pays VARIANT(scatter_pays)
#define scatter_conv VARIANT(scatter_conv)
#define winograd_pays VARIANT(winograd_pays)
#define plan_winograd VARIANT(plan_winograd)
#define winograd_conv_weight VARIANT(winograd_conv_weight)

static inline bool is_depthwise(const tgi_conv_args *a) {
    return a->in_channels == a->groups && a->out_channels == a->groups;
}

/* The functions that plan leave `*planned` alone if their form cannot serve. */
tg_status plan_direct(tgi_cpu *cpu, const tgi_conv_request *request, tgi_job **planned);
tg_status direct_conv(tgi_cpu *cpu, const tgi_conv_request *request);
tg_status direct_conv_weight(tgi_cpu *cpu, const tgi_conv_args *a);

/* Whether the job maps each cell alone, with its weight packed. It can then take any cells: the rows of a product. */
bool is_pointwise(const tgi_job *base);
void map_cells(const tgi_job *base, panel_product cells);

bool scatter_pays(const tgi_conv_args *a, bool transposed);
tg_status scatter_conv(tgi_cpu *cpu, const tgi_conv_args *a, bool transposed);

/* Winograd would smear an infinity or a NaN over its whole tile, so where one comes out, the direct form runs too. */
bool winograd_pays(const tgi_conv_args *a);
tg_status plan_winograd(tgi_cpu *cpu, const tgi_conv_request *request, tgi_job **planned);
tg_status winograd_conv_weight(tgi_cpu *cpu, const tgi_conv_args *a);

#endif
