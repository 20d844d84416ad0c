/*
 * The forms of a convolution. The direct one follows src/math to the bit. The others sum in other orders and take
 * ungrouped f32 only. Their _pays() functions look at shapes alone, so every processor and thread count chooses alike.
 */
#ifndef TGI_CPU_TUNED_FORMS_H
#define TGI_CPU_TUNED_FORMS_H

#include "cpu/tuned/tuned.h"

#define direct_conv VARIANT(direct_conv)
#define direct_conv_weight VARIANT(direct_conv_weight)
#define scatter_pays VARIANT(scatter_pays)
#define scatter_conv VARIANT(scatter_conv)
#define winograd_pays VARIANT(winograd_pays)
#define winograd_conv VARIANT(winograd_conv)
#define winograd_conv_weight VARIANT(winograd_conv_weight)

tg_status direct_conv(tgi_cpu *cpu, const tgi_conv_args *a, bool transposed);
tg_status direct_conv_weight(tgi_cpu *cpu, const tgi_conv_args *a);

bool scatter_pays(const tgi_conv_args *a, bool transposed);
tg_status scatter_conv(tgi_cpu *cpu, const tgi_conv_args *a, bool transposed);

/* Winograd would smear an infinity or a NaN over its whole tile, so these say whether every result is finite. */
bool winograd_pays(const tgi_conv_args *a);
tg_status winograd_conv(tgi_cpu *cpu, const tgi_conv_args *a, bool transposed, bool *finite);
tg_status winograd_conv_weight(tgi_cpu *cpu, const tgi_conv_args *a, bool *finite);

#endif
