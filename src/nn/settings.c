/* An optimizer's settings: defaults, checks, reading and changing. The tensor is their only copy. */
#include "common/options.h"
#include "common/status.h"
#include "nn/optimizer.h"

#include <math.h>

bool tgi_is_adam(tg_update_rule rule) { return rule == TG_UPDATE_ADAM || rule == TG_UPDATE_ADAMW; }

const char *tgi_rule_name(tg_update_rule rule) {
    static const char *const names[] = {"sgd", "nesterov", "adam", "adamw", "rmsprop"};
    return names[rule];
}

void tgi_default_settings(tg_update_rule rule, double settings[TG_SETTING_COUNT]) {
    bool adam = tgi_is_adam(rule), rmsprop = rule == TG_UPDATE_RMSPROP;
    settings[TG_SETTING_LEARNING_RATE] = rmsprop ? 0.01 : 0.001;
    settings[TG_SETTING_MOMENTUM] = adam ? 0.9 : 0;
    settings[TG_SETTING_DECAY] = adam ? 0.999 : rmsprop ? 0.99 : 0;
    settings[TG_SETTING_EPS] = adam || rmsprop ? 1e-8 : 0;
    settings[TG_SETTING_WEIGHT_DECAY] = rule == TG_UPDATE_ADAMW ? 0.01 : 0;
}

static bool check_setting(const tg_optimizer *optimizer, const char *caller, tg_update_setting setting, double value) {
    static const char *const adam_names[] = {"learning_rate", "beta1", "beta2", "eps", "weight_decay"};
    static const char *const other_names[] = {"learning_rate", "momentum", "alpha", "eps", "weight_decay"};
    bool adam = tgi_is_adam(optimizer->rule);
    bool below_one = setting == TG_SETTING_DECAY || (adam && setting == TG_SETTING_MOMENTUM);
    if (!(value >= 0 && value < (below_one ? 1 : INFINITY)))
        tg_fail(optimizer->context, TG_ERROR_ARGUMENT, "%s: %s is %g; it must be at least 0 and %s", caller,
                (adam ? adam_names : other_names)[setting], value, below_one ? "below 1" : "finite");
    return tg_error_status(optimizer->context) == TG_OK;
}

bool tgi_resolve_settings(const tg_optimizer *optimizer, const char *caller, const tg_optimizer_options *options,
                          double settings[TG_SETTING_COUNT]) {
    bool adam = tgi_is_adam(optimizer->rule), rmsprop = optimizer->rule == TG_UPDATE_RMSPROP;
    const struct {
        const char *name;
        tg_update_setting setting;
        bool used;
        tg_optional given;
    } fields[] = {
        {"learning_rate", TG_SETTING_LEARNING_RATE, true, options->learning_rate},
        {"weight_decay", TG_SETTING_WEIGHT_DECAY, true, options->weight_decay},
        {"momentum", TG_SETTING_MOMENTUM, !adam, options->momentum},
        {"beta1", TG_SETTING_MOMENTUM, adam, options->beta1},
        {"beta2", TG_SETTING_DECAY, adam, options->beta2},
        {"alpha", TG_SETTING_DECAY, rmsprop, options->alpha},
        {"eps", TG_SETTING_EPS, adam || rmsprop, options->eps},
    };
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        if (!tgi_is_set(fields[i].given))
            continue;
        if (!fields[i].used)
            tg_fail(optimizer->context, TG_ERROR_ARGUMENT, "%s: this rule has no option %s", caller, fields[i].name);
        double value = tgi_value_or(fields[i].given, 0);
        if (check_setting(optimizer, caller, fields[i].setting, value))
            settings[fields[i].setting] = value;
    }
    bool nesterov = optimizer->rule == TG_UPDATE_NESTEROV;
    if (nesterov ? settings[TG_SETTING_MOMENTUM] == 0 : options->nesterov)
        tg_fail(optimizer->context, TG_ERROR_ARGUMENT, "%s: nesterov needs SGD with a momentum above 0", caller);
    return tg_error_status(optimizer->context) == TG_OK;
}

static bool read_settings(const tg_optimizer *optimizer, const char *caller, size_t group, tg_update_setting setting,
                          double settings[TG_SETTING_COUNT]) {
    if (!optimizer)
        return false;
    if (group >= optimizer->group_count)
        tg_fail(optimizer->context, TG_ERROR_ARGUMENT, "%s: the group is %zu, and the optimizer has %zu", caller, group,
                optimizer->group_count);
    else if ((unsigned)setting >= TG_SETTING_COUNT)
        tg_fail(optimizer->context, TG_ERROR_ARGUMENT, "%s: %d is no setting", caller, (int)setting);
    else
        return tg_read(optimizer->groups[group].settings, TG_F64, settings, TG_SETTING_COUNT) == TG_OK;
    return false;
}

double tg_optimizer_setting(const tg_optimizer *optimizer, size_t group, tg_update_setting setting) {
    double settings[TG_SETTING_COUNT];
    return read_settings(optimizer, "optimizer_setting", group, setting, settings) ? settings[setting] : NAN;
}

static bool lacks_momentum_buffers(const tg_optimizer *optimizer, const tgi_group *group) {
    for (size_t i = 0; i < optimizer->count; i++)
        if (tg_is_none(optimizer->slots[i].first) && tgi_same_handle(optimizer->slots[i].settings, group->applied))
            return true;
    return false;
}

tg_status tg_optimizer_set_setting(tg_optimizer *optimizer, size_t group, tg_update_setting setting, double value) {
    double settings[TG_SETTING_COUNT];
    if (!read_settings(optimizer, "optimizer_set_setting", group, setting, settings) ||
        !check_setting(optimizer, "optimizer_set_setting", setting, value))
        return tgi_object_status(tg_optimizer_context(optimizer));
    /* Buffers made now would be in a checkpoint, and not in the optimizer that a resumed run builds to load it. */
    if (setting == TG_SETTING_MOMENTUM && value != 0 && lacks_momentum_buffers(optimizer, &optimizer->groups[group]))
        return tg_fail(optimizer->context, TG_ERROR_STATE,
                       "optimizer_set_setting: group %zu has no momentum buffers; create it with .momentum = TG_SET(0)",
                       group);
    settings[setting] = value;
    return tg_write(optimizer->groups[group].settings, TG_F64, settings, TG_SETTING_COUNT);
}
