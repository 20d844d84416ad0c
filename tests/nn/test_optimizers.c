/* Optimizers: their rules, groups and settings. tests/pytorch compares them with PyTorch itself. */
#include "models.h"

typedef struct scalar_state {
    double w, first, second;
} scalar_state;

/* The rules as papers write them, with a rate of 0.1, a weight decay of 0.2 and the factors 0.8 and 0.9. */
static void textbook_step(tg_update_rule rule, scalar_state *s, double g, int t) {
    if (rule == TG_UPDATE_ADAMW)
        s->w -= 0.1 * 0.2 * s->w;
    else
        g += 0.2 * s->w;
    s->second = 0.9 * s->second + 0.1 * g * g;
    if (rule == TG_UPDATE_ADAM || rule == TG_UPDATE_ADAMW) {
        s->first = 0.8 * s->first + 0.2 * g;
        s->w -= 0.1 * s->first / (1 - pow(0.8, t)) / (sqrt(s->second / (1 - pow(0.9, t))) + 1e-8);
    } else {
        s->first = 0.8 * s->first + (rule == TG_UPDATE_RMSPROP ? g / (sqrt(s->second) + 1e-8) : g);
        s->w -= 0.1 * (rule == TG_UPDATE_NESTEROV ? g + 0.8 * s->first : s->first);
    }
}

static void each_rule_follows_its_formula(void **state) {
    tg_context *ctx = *state;
#define SETTINGS(...) TG_OPTIMIZER(.learning_rate = TG_SET(0.1), .weight_decay = TG_SET(0.2), __VA_ARGS__)
    for (tg_update_rule rule = TG_UPDATE_SGD; rule <= TG_UPDATE_RMSPROP; rule++) {
        tg_tensor w = VECTOR(ctx, TG_F64, 1.5);
        tg_layer *model = holder_of(w);
        tg_optimizer *optimizer =
            rule == TG_UPDATE_ADAM    ? tg_adam(model, SETTINGS(.beta1 = TG_SET(0.8), .beta2 = TG_SET(0.9)))
            : rule == TG_UPDATE_ADAMW ? tg_adamw(model, SETTINGS(.beta1 = TG_SET(0.8), .beta2 = TG_SET(0.9)))
            : rule == TG_UPDATE_RMSPROP
                ? tg_rmsprop(model, SETTINGS(.momentum = TG_SET(0.8), .alpha = TG_SET(0.9)))
                : tg_sgd(model, SETTINGS(.momentum = TG_SET(0.8), .nesterov = rule != TG_UPDATE_SGD));
        scalar_state want = {.w = 1.5};
        for (int t = 1; t <= 20; t++) {
            step_with(optimizer, w, VECTOR(ctx, TG_F64, sin(t)));
            textbook_step(rule, &want, sin(t), t);
            assert_values_near(w, 1e-12, want.w);
        }
        tg_optimizer_destroy(optimizer);
        tg_layer_destroy(model);
    }
}

static void defaults_are_pytorchs(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_mlp(ctx, 1);
    tg_optimizer *optimizers[] = {tg_sgd(model, NULL), tg_adam(model, NULL), tg_adamw(model, NULL),
                                  tg_rmsprop(model, NULL)};
    const double want[][TG_SETTING_COUNT] = {
        {1e-3}, {1e-3, 0.9, 0.999, 1e-8}, {1e-3, 0.9, 0.999, 1e-8, 0.01}, {0.01, 0, 0.99, 1e-8}};
    for (size_t i = 0; i < COUNT_OF(optimizers); i++) {
        for (tg_update_setting setting = 0; setting < TG_SETTING_COUNT; setting++)
            assert_near(tg_optimizer_setting(optimizers[i], 0, setting), want[i][setting], 0);
        tg_optimizer_destroy(optimizers[i]);
    }
    tg_layer_destroy(model);
}

static void a_parameter_moves_to_a_new_group_with_its_state(void **state) {
    tg_context *ctx = *state;
    tg_tensor a = tg_parameter(VECTOR(ctx, TG_F32, 0)), b = tg_parameter(VECTOR(ctx, TG_F32, 0));
    tg_tensor one = VECTOR(ctx, TG_F32, 1);
    tg_optimizer *sgd =
        tg_optimizer_create(ctx, TG_UPDATE_SGD, TG_OPTIMIZER(.learning_rate = TG_SET(1), .momentum = TG_SET(0.5)));
    tg_optimizer_add_group(sgd, TENSORS(a, b), NULL);
    tg_set_grad(a, one);
    step_with(sgd, b, one);
    tg_optimizer_add_group(sgd, TENSORS(b), TG_OPTIMIZER(.learning_rate = TG_SET(4)));
    assert_int_equal(tg_optimizer_group_count(sgd), 2);
    tg_optimizer_step(sgd);
    assert_values(a, -2.5);
    assert_values(b, -7);

    tg_optimizer_zero_grad(sgd);
    step_with(sgd, b, one);
    assert_values(a, -2.5);
    assert_string_equal(names_of(tg_optimizer_state_dict(sgd)), "sgd_groups.0 sgd_groups.1 state.0.step "
                                                                "state.0.momentum_buffer state.1.step "
                                                                "state.1.momentum_buffer");
    tg_optimizer_destroy(sgd);
    assert_int_equal(tg_memory(ctx).tensors, 3);
}

static void momentum_can_start_later(void **state) {
    tg_context *ctx = *state;
    tg_tensor w = VECTOR(ctx, TG_F32, 0), one = VECTOR(ctx, TG_F32, 1);
    tg_layer *model = holder_of(w);
    tg_optimizer *sgd = tg_sgd(model, TG_OPTIMIZER(.learning_rate = TG_SET(1), .momentum = TG_SET(0)));
    step_with(sgd, w, one);
    assert_int_equal(tg_optimizer_set_setting(sgd, 0, TG_SETTING_MOMENTUM, 0.5), TG_OK);
    step_with(sgd, w, one);
    step_with(sgd, w, one);
    assert_values(w, -3.5);
    tg_optimizer_destroy(sgd);
    sgd = tg_sgd(model, NULL);
    assert_fails(ctx, tg_optimizer_set_setting(sgd, 0, TG_SETTING_MOMENTUM, 0.5), TG_ERROR_STATE, "TG_SET(0)");
    tg_optimizer_destroy(sgd);
    tg_layer_destroy(model);
}

typedef struct trainer {
    tg_layer *model;
    tg_optimizer *adam;
} trainer;

static tg_tensor learn(void *user, const tg_tensor *x) {
    const trainer *self = user;
    tg_optimizer_zero_grad(self->adam);
    tg_tensor loss = tg_mean(tg_softplus(tg_forward(self->model, *x)), TG_NO_DIMS, false);
    tg_backward(tg_optimizer_scale_loss(self->adam, loss));
    tg_clip_grad_norm(self->adam, 0.5);
    tg_clip_grad_value(self->adam, 0.1);
    tg_optimizer_step(self->adam);
    return loss;
}

static uint64_t weights_after_training(tg_context *ctx, bool captured) {
    tg_context_set_key_state(ctx, (tg_key_state){0});
    trainer self = {.model = small_cnn(ctx)};
    self.adam = tg_adam(self.model, TG_OPTIMIZER(.loss_scale = 4, .loss_scale_interval = 2));
    tg_schedule *schedule = tg_lr_one_cycle(self.adam, 6, NULL);
    tg_step *step = tg_step_create(ctx, learn, &self);
    for (int i = 0; i < 6; i++) {
        tg_tensor x = test_randn(ctx, TG_F32, CNN_INPUT);
        assert_true(tg_item(captured ? tg_step_run(step, &x, 1) : learn(&self, &x)) > 0);
        tg_schedule_step(schedule);
    }
    uint64_t weights = weights_of(self.model);
    tg_step_destroy(step);
    tg_schedule_destroy(schedule);
    tg_optimizer_destroy(self.adam);
    tg_layer_destroy(self.model);
    return weights;
}

static void a_captured_step_sees_new_rates_and_masks(void **state) {
    uint64_t eager = weights_after_training(*state, false);
    assert_int_equal(weights_after_training(*state, true), eager);
}

static void bad_settings_are_named(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_mlp(ctx, 1);
    assert_not_created(ctx, tg_sgd(model, TG_OPTIMIZER(.learning_rate = TG_SET(-1))), "sgd: learning_rate is -1");
    assert_not_created(ctx, tg_adam(model, TG_OPTIMIZER(.beta2 = TG_SET(1))), "beta2 is 1", "below 1");
    assert_not_created(ctx, tg_adam(model, TG_OPTIMIZER(.momentum = TG_SET(0.9))), "no option momentum");
    assert_not_created(ctx, tg_rmsprop(model, TG_OPTIMIZER(.eps = TG_SET(INFINITY))), "eps is inf");
    assert_not_created(ctx, tg_sgd(model, TG_OPTIMIZER(.nesterov = true)), "momentum above 0");
    assert_not_created(ctx, tg_adamw(model, TG_OPTIMIZER(.nesterov = true)), "nesterov needs SGD");
    assert_not_created(ctx, tg_sgd(model, TG_OPTIMIZER(.loss_scale = -2)), "loss_scale is -2");
    assert_not_created(ctx, tg_sgd(model, TG_OPTIMIZER(.loss_scale = 2, .loss_scale_interval = -1)), "negative");
    assert_not_created(ctx, tg_sgd(model, &(tg_optimizer_options){0}), "size");
    assert_not_created(ctx, tg_sgd(tg_layer_child(model, "1"), NULL), "no parameters");
    assert_not_created(ctx, tg_optimizer_create(ctx, (tg_update_rule)7, NULL), "7 is no update rule");
    tg_layer_to(model, TG_F16);
    assert_not_created(ctx, tg_sgd(model, TG_OPTIMIZER(.loss_scale = 2)), "is f16", "tg_layer_autocast");
    tg_layer_destroy(model);
    assert_int_equal(tg_memory(ctx).tensors, 0);
}

static void a_refused_change_changes_nothing(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_mlp(ctx, 1);
    tg_optimizer *adam = tg_adam(model, NULL);
    uint64_t before = fingerprint(tg_optimizer_state_dict(adam));
    tg_tensor whole = VECTOR(ctx, TG_I64, 1);
    assert_fails(ctx, tg_optimizer_set_setting(adam, 1, TG_SETTING_EPS, 1), TG_ERROR_ARGUMENT, "group is 1");
    assert_fails(ctx, tg_optimizer_set_setting(adam, 0, TG_SETTING_COUNT, 1), TG_ERROR_ARGUMENT, "no setting");
    assert_fails(ctx, tg_optimizer_set_setting(adam, 0, TG_SETTING_MOMENTUM, NAN), TG_ERROR_ARGUMENT, "beta1 is nan");
    assert_fails(ctx, tg_optimizer_add_group(adam, TENSORS(whole), NULL), TG_ERROR_ARGUMENT, "0 is i64");
    assert_fails(ctx, tg_optimizer_add_group(adam, TENSORS(TG_NONE), NULL), TG_ERROR_HANDLE, "not a live tensor");
    assert_fails(ctx, tg_optimizer_add_layer(adam, NULL, NULL), TG_ERROR_HANDLE, "layer is NULL");
    assert_fails(ctx, tg_optimizer_add_layer(adam, model, TG_OPTIMIZER(.loss_scale = 2)), TG_ERROR_ARGUMENT, "whole");
    assert_int_equal(fingerprint(tg_optimizer_state_dict(adam)), before);

    tg_layer_to(model, TG_F64);
    assert_fails(ctx, tg_optimizer_step(adam), TG_ERROR_HANDLE, "stale");
    tg_optimizer_destroy(adam);
    tg_layer_destroy(model);
}

static void a_group_can_set_zeros(void **state) {
    tg_context *ctx = *state;
    tg_tensor plain = tg_parameter(VECTOR(ctx, TG_F32, 0)), resting = tg_parameter(VECTOR(ctx, TG_F32, 0));
    tg_optimizer *sgd =
        tg_optimizer_create(ctx, TG_UPDATE_SGD, TG_OPTIMIZER(.learning_rate = TG_SET(1), .momentum = TG_SET(0.5)));
    tg_optimizer_add_group(sgd, TENSORS(plain), TG_OPTIMIZER(.momentum = TG_SET(0)));
    tg_optimizer_add_group(sgd, TENSORS(resting), TG_OPTIMIZER(.learning_rate = TG_SET(0)));
    tg_set_grad(plain, VECTOR(ctx, TG_F32, 1));
    tg_set_grad(resting, VECTOR(ctx, TG_F32, 1));
    tg_optimizer_step(sgd);
    tg_optimizer_step(sgd);
    assert_values(plain, -2);
    assert_values(resting, 0);
    tg_optimizer_destroy(sgd);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(each_rule_follows_its_formula),
        CONTEXT_TEST(defaults_are_pytorchs),
        CONTEXT_TEST(a_parameter_moves_to_a_new_group_with_its_state),
        CONTEXT_TEST(momentum_can_start_later),
        CONTEXT_TEST(a_captured_step_sees_new_rates_and_masks),
        CONTEXT_TEST(bad_settings_are_named),
        CONTEXT_TEST(a_refused_change_changes_nothing),
        CONTEXT_TEST(a_group_can_set_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
