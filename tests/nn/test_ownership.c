/* Tensors and layers that several parties hold. */
#include "core/counting_allocator.h"
#include "models.h"

static void a_retained_tensor_outlives_its_owner_and_the_context(void **state) {
    (void)state;
    ledger memory = {0};
    tg_context *ctx = test_context(TG_CONTEXT(.allocator = counting_allocator(&memory)));
    tg_layer *model = holder_of(VECTOR(ctx, TG_F32, 3));
    tg_optimizer *adam = tg_adam(model, NULL);
    tg_state_dict *moments = tg_optimizer_state_dict(adam);
    tg_tensor weight = tg_retain(tg_layer_tensor(model, "w")), steps = tg_retain(moments->entries[1].tensor);
    for (int i = 0; i < 3; i++)
        tg_layer_add_parameter(model, "tied", weight);
    tg_free(moments);
    tg_optimizer_destroy(adam);
    tg_layer_destroy(model);
    tg_context_destroy(ctx);
    assert_values(weight, 3);
    assert_values(steps, 0);
    assert_int_equal(tg_release(weight) + tg_release(steps), TG_OK);
    assert_int_equal(memory.live_blocks, 0);
}

typedef struct tap {
    tg_tensor (*hold)(tg_tensor tensor);
    tg_tensor seen;
} tap;

static tg_tensor tap_forward(tg_layer *self, tg_tensor x) {
    tap *held = tg_layer_user(self);
    held->seen = held->hold(x);
    return x;
}

static void a_container_leaves_what_a_layer_holds(void **state) {
    tg_context *ctx = *state;
    for (int i = 0; i < 4; i++) {
        tap held = {.hold = i % 2 ? tg_retain : tg_persist};
        tg_layer *model = TG_SEQUENTIAL(
            ctx, tg_nn_relu(ctx), tg_layer_create(ctx, TG_LAYER_DEFINITION(.forward = tap_forward, .user = &held)),
            tg_nn_softmax(ctx, 0));
        tg_scope scope = tg_scope_begin(ctx);
        tg_forward(model, tg_set_requires_grad(VECTOR(ctx, TG_F32, -1, 2), i / 2));
        tg_scope_end(scope);
        assert_values(held.seen, 0, 2);
        tg_release(held.seen);
        tg_layer_destroy(model);
        assert_int_equal(tg_memory(ctx).tensors, 0);
    }
}

static void an_optimizer_goes_on_after_a_layer_is_replaced(void **state) {
    tg_context *ctx = *state;
    tg_tensor kept = VECTOR(ctx, TG_F32, 0), added = VECTOR(ctx, TG_F32, 0), one = VECTOR(ctx, TG_F32, 1);
    tg_layer *model = TG_SEQUENTIAL(ctx, holder_of(VECTOR(ctx, TG_F32, 0)), holder_of(kept));
    tg_optimizer *sgd = tg_sgd(model, TG_OPTIMIZER(.learning_rate = TG_SET(1), .momentum = TG_SET(0.5)));
    step_with(sgd, kept, one);
    tg_optimizer_add_layer(sgd, tg_layer_add(model, "0", holder_of(added)), NULL);
    tg_set_grad(added, one);
    assert_int_equal(step_with(sgd, kept, one), TG_OK);
    assert_values(kept, -2.5);
    assert_values(added, -1);
    tg_optimizer_add_layer(sgd, tg_layer_add(model, "0", tg_nn_identity(ctx)), NULL);
    assert_int_equal(step_with(sgd, kept, one), TG_OK);
    assert_int_equal(tg_optimizer_group_count(sgd), 2);
    tg_optimizer_destroy(sgd);
    tg_layer_destroy(model);
    assert_int_equal(tg_memory(ctx).tensors, 1);
}

static void a_part_can_be_taken_out_and_wrapped(void **state) {
    tg_context *ctx = *state;
    tg_layer *model = small_mlp(ctx, 2);
    tg_tensor x = test_randn(ctx, TG_F32, TG_DIMS(5, 3)), before = tg_forward(model, x);
    tg_layer *first = tg_layer_take(model, "0");
    assert_string_equal(tg_layer_name(first), "");
    assert_string_equal(tg_layer_type(tg_layer_child(model, "0")), "Identity");
    tg_layer_add(model, "0", TG_SEQUENTIAL(ctx, tg_nn_identity(ctx), first));
    assert_names(model, "0.1.weight 0.1.bias 2.weight 2.bias");
    assert_same_bits(tg_forward(model, x), before);
    assert_not_created(ctx, tg_layer_take(model, "3"), "\"3\"");
    tg_layer_destroy(model);
}

static void a_tie_is_not_undone_by_converting_one_side(void **state) {
    tg_context *ctx = *state;
    tg_tensor w = VECTOR(ctx, TG_F32, 1);
    tg_layer *model = TG_SEQUENTIAL(ctx, holder_of(w), holder_of(w));
    assert_fails(ctx, tg_layer_to(tg_layer_child(model, "1"), TG_F16), TG_ERROR_ARGUMENT, "shared", "whole model");
    assert_int_equal(tg_layer_to(model, TG_F16), TG_OK);
    assert_int_equal(tg_layer_parameter_count(model), 1);
    tg_layer_destroy(model);
}

static void a_handle_that_is_only_retained_can_be_persisted(void **state) {
    tg_context *ctx = *state;
    tg_scope scope = tg_scope_begin(ctx);
    tg_tensor disowned = tg_retain(VECTOR(ctx, TG_F32, 1)), outlived = tg_retain(VECTOR(ctx, TG_F32, 2));
    tg_disown(disowned);
    assert_true(tg_is_local(outlived) && !tg_is_local(disowned));
    tg_release(tg_persist(disowned));
    tg_scope_end(scope);
    tg_release(tg_persist(outlived));
    assert_values(tg_add(disowned, outlived), 3);
}

static tg_tensor doubled_weight(void *model, const tg_tensor *inputs) {
    (void)inputs;
    return tg_scale(tg_layer_tensor(model, "w"), 2);
}

static void a_step_follows_a_conversion_while_the_old_weight_is_retained(void **state) {
    tg_context *ctx = *state;
    tg_tensor old = tg_retain(VECTOR(ctx, TG_F32, 1));
    tg_layer *model = holder_of(old);
    tg_step *step = tg_step_create(ctx, doubled_weight, model);
    for (int run = 0; run < 3; run++)
        assert_values(tg_step_run(step, NULL, 0), 2);
    tg_layer_to(model, TG_F64);
    assert_int_equal(tg_dtype_of(tg_step_run(step, NULL, 0)), TG_F64);
    tg_step_destroy(step);
    tg_layer_destroy(model);
    tg_release(old);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_retained_tensor_outlives_its_owner_and_the_context),
        CONTEXT_TEST(a_container_leaves_what_a_layer_holds),
        CONTEXT_TEST(an_optimizer_goes_on_after_a_layer_is_replaced),
        CONTEXT_TEST(a_part_can_be_taken_out_and_wrapped),
        CONTEXT_TEST(a_tie_is_not_undone_by_converting_one_side),
        CONTEXT_TEST(a_handle_that_is_only_retained_can_be_persisted),
        CONTEXT_TEST(a_step_follows_a_conversion_while_the_old_weight_is_retained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
