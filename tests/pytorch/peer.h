/* tapegrad's side of the checks against PyTorch. The scripts define each model and recipe again, under its name. */
#ifndef PEER_H
#define PEER_H

#include <tapegrad/tapegrad.h>

tg_layer *peer_model(tg_context *ctx, const char *name);

tg_optimizer *peer_optimizer(tg_layer *model, const char *name);

/* NULL for "constant". */
tg_schedule *peer_schedule(tg_optimizer *optimizer, const char *name, int64_t steps);

#endif
