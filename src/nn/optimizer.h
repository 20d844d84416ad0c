/* What the parts of an optimizer share. */
#ifndef TGI_NN_OPTIMIZER_H
#define TGI_NN_OPTIMIZER_H

#include "nn/support.h"

#include <tapegrad/optimizer.h>

typedef struct tgi_group {
    tg_tensor settings;
    tg_tensor applied; /* What the slots use: `settings`, or with loss scaling a copy that an overflow overwrites. */
} tgi_group;

/* Values that are computed for every parameter before the first is written, so that a failure changes nothing. */
typedef struct tgi_pending {
    tg_tensor gradient, new_gradient, new_steps, new_first;
} tgi_pending;

typedef struct tgi_loss_scaler {
    tg_tensor scale; /* f64; TG_NONE without loss scaling. */
    tg_tensor clean_steps;
    tg_tensor idle_settings;
    int64_t interval;
} tgi_loss_scaler;

struct tg_optimizer {
    tg_context *context;
    size_t references; /* The caller's, and one per schedule. */
    tg_update_rule rule;
    double defaults[TG_SETTING_COUNT];
    bool momentum_is_set;
    size_t count, group_count;
    tg_update_slot *slots;
    tgi_pending *pending;
    tgi_group *groups;
    bool has_masters;
    tgi_loss_scaler scaler;
};

static inline bool tgi_scales_loss(const tg_optimizer *optimizer) { return !tg_is_none(optimizer->scaler.scale); }

/* Overwrites `settings` with the options that are set. Returns false, with an error raised, if one is refused. */
bool tgi_resolve_settings(const tg_optimizer *optimizer, const char *caller, const tg_optimizer_options *options,
                          double settings[TG_SETTING_COUNT]);

/* PyTorch's defaults for a rule. */
void tgi_default_settings(tg_update_rule rule, double settings[TG_SETTING_COUNT]);

/* The rule's name in messages and state dicts. */
const char *tgi_rule_name(tg_update_rule rule);

bool tgi_is_adam(tg_update_rule rule);

/* Zeros in the shape and precision of a parameter's state. They outlive scopes. */
tg_tensor tgi_new_moment(tg_tensor parameter);

/* For a schedule that drives the momentum: gives a buffer to every parameter that lacks one, or to none. */
void tgi_add_momentum_buffers(tg_optimizer *optimizer);

/* Raises an error if the scale or its interval is refused. */
void tgi_start_loss_scaling(tg_optimizer *optimizer, const tg_optimizer_options *options);

/* The update under loss scaling. The caller opens a scope without recording. */
void tgi_scaled_update(tg_optimizer *optimizer);

#endif
