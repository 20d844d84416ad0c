/* A small network whose step reaches each family of the tuned CPU kernels. */
#ifndef TESTS_STRESS_NETWORK_H
#define TESTS_STRESS_NETWORK_H

#include "support/support.h"

#include <tapegrad/tapegrad.h>

/* From colour images of any size, at least 4 by 4, to 5 classes. */
tg_layer *varied_cnn(tg_context *ctx);

/* Adds the gradients of a random batch, which depends on its shape alone. */
tg_status add_gradients(tg_layer *model, const tg_optimizer *optimizer, int64_t samples, int64_t height, int64_t width);

#endif
