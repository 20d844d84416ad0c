/* What clipping and loss scaling share. Both decide with ops and read no value, so they work in a captured step. */
#ifndef TGI_NN_GRADIENTS_H
#define TGI_NN_GRADIENTS_H

#include "nn/optimizer.h"

typedef tg_tensor (*tgi_gradient_map)(tg_tensor gradient, tg_tensor operand);

/* x in at least f32. */
tg_tensor tgi_widened(tg_tensor x);

/* Gives each pending entry its parameter's gradient, or TG_NONE. The handles belong to the caller's scope. */
void tgi_fetch_gradients(tg_optimizer *optimizer);

/* The f64 sum of the elements of term(g, operand) over all gradients g, or of g itself for NULL. */
tg_tensor tgi_sum_of_gradients(const tg_optimizer *optimizer, tgi_gradient_map term, tg_tensor operand);

/* Replaces each gradient g by change(g, operand), with both in at least f32. */
void tgi_change_gradients(tg_optimizer *optimizer, tgi_gradient_map change, tg_tensor operand);

#endif
