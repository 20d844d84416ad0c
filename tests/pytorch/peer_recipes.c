#include "peer.h"

#include <string.h>

tg_optimizer *peer_optimizer(tg_layer *model, const char *name) {
    const tg_optional decay = TG_SET(0.1);
    const struct {
        const char *name;
        tg_optimizer *(*create)(const tg_layer *model, const tg_optimizer_options *options);
        const tg_optimizer_options *options, *last_layer;
    } recipes[] = {
        {"sgd", tg_sgd, NULL, NULL},
        {"momentum", tg_sgd,
         TG_OPTIMIZER(.learning_rate = TG_SET(0.05), .momentum = TG_SET(0.9), .weight_decay = decay), NULL},
        {"nesterov", tg_sgd,
         TG_OPTIMIZER(.learning_rate = TG_SET(0.05), .momentum = TG_SET(0.8), .nesterov = true, .weight_decay = decay),
         NULL},
        {"adam", tg_adam, NULL, NULL},
        {"adam_options", tg_adam,
         TG_OPTIMIZER(.learning_rate = TG_SET(0.02), .beta1 = TG_SET(0.5), .beta2 = TG_SET(0.9), .eps = TG_SET(1e-3),
                      .weight_decay = decay),
         NULL},
        {"adam_loss_scale", tg_adam, TG_OPTIMIZER(.loss_scale = 1024, .loss_scale_interval = 3), NULL},
        {"adamw", tg_adamw, NULL, NULL},
        {"adamw_groups", tg_adamw, TG_OPTIMIZER(.learning_rate = TG_SET(0.02), .weight_decay = decay),
         TG_OPTIMIZER(.learning_rate = TG_SET(0.005), .weight_decay = TG_SET(0))},
        {"rmsprop", tg_rmsprop, NULL, NULL},
        {"rmsprop_options", tg_rmsprop,
         TG_OPTIMIZER(.learning_rate = TG_SET(0.003), .alpha = TG_SET(0.9), .eps = TG_SET(1e-4),
                      .momentum = TG_SET(0.7), .weight_decay = decay),
         NULL},
    };
    for (size_t i = 0; i < sizeof recipes / sizeof *recipes; i++) {
        if (strcmp(name, recipes[i].name) != 0)
            continue;
        tg_optimizer *optimizer = recipes[i].create(model, recipes[i].options);
        if (recipes[i].last_layer)
            tg_optimizer_add_layer(optimizer, tg_layer_child_at(model, tg_layer_child_count(model) - 1),
                                   recipes[i].last_layer);
        return optimizer;
    }
    tg_fail(tg_layer_context(model), TG_ERROR_ARGUMENT, "no optimizer is named %s", name);
    return NULL;
}

static double warm_up(void *user, int64_t step) {
    (void)user;
    return step < 5 ? (double)(step + 1) / 5 : 1;
}

tg_schedule *peer_schedule(tg_optimizer *optimizer, const char *name, int64_t steps) {
    if (strcmp(name, "step") == 0)
        return tg_lr_step(optimizer, 6, 0.3);
    if (strcmp(name, "cosine") == 0)
        return tg_lr_cosine(optimizer, steps, 1e-4);
    if (strcmp(name, "one_cycle") == 0)
        return tg_lr_one_cycle(optimizer, steps, NULL);
    if (strcmp(name, "one_cycle_options") == 0)
        return tg_lr_one_cycle(optimizer, steps,
                               TG_ONE_CYCLE(.rise = TG_SET(0.42), .start_divisor = 5, .final_divisor = 7,
                                            .linear = true, .peak_momentum = TG_SET(0.6),
                                            .outer_momentum = TG_SET(0.8)));
    if (strcmp(name, "one_cycle_rate_only") == 0)
        return tg_lr_one_cycle(optimizer, steps, TG_ONE_CYCLE(.constant_momentum = true));
    if (strcmp(name, "warm_up") == 0)
        return tg_lr_lambda(optimizer, warm_up, NULL);
    if (strcmp(name, "constant") != 0)
        tg_fail(tg_optimizer_context(optimizer), TG_ERROR_ARGUMENT, "no schedule is named %s", name);
    return NULL;
}
