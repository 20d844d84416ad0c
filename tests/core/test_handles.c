/* Scopes, and the life of handles. */
#include "counting_allocator.h"

#include <pthread.h>

static tg_tensor one(tg_context *ctx) { return tg_scalar(ctx, TG_F32, 1); }

static void a_scope_releases_its_own_handles_only(void **state) {
    tg_context *ctx = *state;
    tg_tensor outside = one(ctx);
    tg_scope scope = tg_scope_begin(ctx);
    tg_tensor inside = one(ctx);
    tg_scope_end(scope);
    assert_true(tg_is_valid(outside));
    assert_false(tg_is_valid(inside));
    assert_int_equal(tg_memory(ctx).tensors, 1);
}

static void ending_a_scope_ends_those_inside_it(void **state) {
    tg_context *ctx = *state;
    tg_scope scopes[100];
    for (size_t i = 0; i < COUNT_OF(scopes); i++) {
        scopes[i] = tg_no_grad_begin(ctx);
        one(ctx);
    }
    tg_scope_end(scopes[0]);
    assert_int_equal(tg_memory(ctx).tensors, 0);
    assert_true(tg_grad_enabled(ctx));

    tg_scope_begin(ctx);
    tg_tensor later = one(ctx);
    tg_scope_end(scopes[0]);
    tg_scope_end(scopes[1]);
    assert_true(tg_is_valid(later));
}

static void a_scope_ends_with_an_error_pending(void **state) {
    tg_context *ctx = *state;
    tg_scope scope = tg_scope_begin(ctx);
    tg_tensor early = one(ctx);
    tg_softmax(one(ctx), 3);
    assert_int_equal(tg_release(early), TG_OK);
    tg_scope_end(scope);
    assert_int_equal(tg_memory(ctx).tensors, 0);
    assert_error(ctx, TG_ERROR_ARGUMENT, "softmax");
}

static void keep_moves_a_handle_one_scope_out(void **state) {
    tg_context *ctx = *state;
    tg_scope outer = tg_scope_begin(ctx);
    tg_tensor of_outer = one(ctx);
    tg_scope inner = tg_scope_begin(ctx);
    tg_tensor kept = tg_keep(tg_keep(one(ctx))), lasting = tg_persist(one(ctx)), parameter = tg_parameter(one(ctx));
    tg_keep(of_outer);
    tg_scope_end(inner);
    assert_values(kept, 1);
    tg_scope_end(outer);
    assert_false(tg_is_valid(kept) || tg_is_valid(of_outer));
    assert_values(tg_add(lasting, parameter), 2);
}

static void the_graph_outlives_the_handles_of_its_intermediates(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_parameter(VECTOR(ctx, TG_F64, 3));
    tg_scope scope = tg_scope_begin(ctx);
    tg_tensor cube = tg_keep(tg_mul(tg_mul(x, x), x));
    tg_scope_end(scope);
    tg_backward(cube);
    assert_values(tg_grad(x), 27);
}

static void a_stale_handle_never_names_a_newer_tensor(void **state) {
    tg_context *ctx = *state;
    tg_tensor stale = one(ctx);
    assert_int_equal(tg_release(stale), TG_OK);
    for (int i = 0; i < 1000; i++) {
        tg_tensor newer = one(ctx);
        assert_int_equal(tg_release(stale), TG_ERROR_HANDLE);
        assert_int_equal(tg_release(newer), TG_OK);
    }
    assert_ok(ctx);
    assert_false(tg_is_valid(tg_keep(tg_persist(tg_retain(stale)))));
    assert_false(tg_is_valid(tg_add(one(ctx), stale)));
    assert_error(ctx, TG_ERROR_HANDLE, "add", "stale");
}

#define assert_reports_stale(ctx, call)                                                                                \
    do {                                                                                                               \
        (void)(call);                                                                                                  \
        assert_error(ctx, TG_ERROR_HANDLE, "stale");                                                                   \
    } while (0)

static void every_kind_of_call_reports_a_stale_handle(void **state) {
    tg_context *ctx = *state;
    tg_tensor live = tg_parameter(one(ctx)), stale = one(ctx), gradient;
    double value = 0;
    tg_release(stale);
    assert_reports_stale(ctx, tg_shape(stale));
    assert_reports_stale(ctx, tg_rank(stale));
    assert_reports_stale(ctx, tg_size(stale, 0));
    assert_reports_stale(ctx, tg_numel(stale));
    assert_reports_stale(ctx, tg_dtype_of(stale));
    assert_reports_stale(ctx, tg_item(stale));
    assert_reports_stale(ctx, tg_read(stale, TG_F64, &value, 1));
    assert_reports_stale(ctx, tg_write(stale, TG_F64, &value, 1));
    assert_reports_stale(ctx, tg_print(stale, stdout));
    assert_reports_stale(ctx, tg_fill(stale, 0));
    assert_reports_stale(ctx, tg_assign(live, stale));
    assert_reports_stale(ctx, tg_blend(live, 1, stale, 1));
    assert_reports_stale(ctx, tg_increment(stale, 1));
    assert_reports_stale(ctx, tg_full_like(stale, 0));
    assert_reports_stale(ctx, tg_copy_to(ctx, stale));
    assert_reports_stale(ctx, tg_flatten(stale, 0));
    assert_reports_stale(ctx, tg_unsqueeze(stale, 0));
    assert_reports_stale(ctx, tg_squeeze(stale, 0));
    assert_reports_stale(ctx, tg_transpose(stale, 0, 0));
    assert_reports_stale(ctx, tg_parameter(stale));
    assert_reports_stale(ctx, tg_grad(stale));
    assert_reports_stale(ctx, tg_set_grad(live, stale));
    assert_reports_stale(ctx, tg_zero_grad(stale));
    assert_reports_stale(ctx, tg_backward(stale));
    assert_reports_stale(ctx, tg_backward_with(live, TG_BACKWARD(.cotangent = stale)));
    assert_reports_stale(ctx, tg_gradients(live, &stale, &gradient, 1, NULL));
    assert_reports_stale(ctx, tg_print_dot(stale, stdout));
    assert_false(tg_requires_grad(stale) || tg_has_grad(stale));
}

static void a_foreign_handle_is_refused_until_it_is_copied(void **state) {
    tg_context *ctx = *state, *other = test_context(TG_CONTEXT(.device = "cpu"));
    tg_tensor ours = one(ctx), theirs = tg_parameter(tg_scalar(other, TG_F32, 2));
    assert_false(tg_is_valid(tg_add(ours, theirs)));
    assert_error(ctx, TG_ERROR_HANDLE, "add", "another context");
    assert_ok(other);
    assert_false(tg_is_valid((tg_tensor){ctx, theirs.id}));

    tg_tensor copy = tg_copy_to(ctx, theirs);
    tg_context_destroy(other);
    assert_false(tg_requires_grad(copy));
    assert_values(tg_add(ours, copy), 3);
}

static void made_up_ids_are_not_live(void **state) {
    tg_context *ctx = *state;
    tg_tensor real = one(ctx);
    for (int bit = 0; bit < 64; bit++)
        assert_false(tg_is_valid((tg_tensor){ctx, real.id ^ (uint64_t)1 << bit}));
    assert_false(tg_is_valid((tg_tensor){ctx, 0}));
}

static void poison_is_not_an_absent_input(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_ones(ctx, TG_F32, TG_DIMS(1, 1));
    assert_values(tg_linear(x, x, TG_NONE, NULL), 1);
    assert_false(tg_is_valid(tg_linear(x, x, tg_poison(ctx), NULL)));
    assert_error(ctx, TG_ERROR_HANDLE, "linear", "bias", "poisoned");
    assert_false(tg_is_valid(tg_linear(TG_NONE, x, TG_NONE, NULL)));
    assert_error(ctx, TG_ERROR_HANDLE, "linear", "absent");
    assert_int_equal(tg_backward(TG_NONE), TG_ERROR_HANDLE);
    assert_int_equal(tg_release(TG_NONE), TG_OK);
    assert_int_equal(tg_release(tg_poison(ctx)), TG_ERROR_HANDLE);
    assert_true(tg_is_none(tg_retain(TG_NONE)));
}

static void references_are_counted(void **state) {
    tg_context *ctx = *state;
    tg_scope scope = tg_scope_begin(ctx);
    tg_tensor twice = tg_retain(tg_retain(one(ctx))), given_back = tg_retain(one(ctx));
    tg_release(given_back);
    assert_true(tg_is_valid(given_back));
    tg_scope_end(scope);
    assert_false(tg_is_valid(given_back));
    tg_release(twice);
    assert_true(tg_is_valid(twice));
    tg_release(twice);
    assert_int_equal(tg_memory(ctx).tensors, 0);
}

static void a_retained_handle_keeps_its_context_alive(void **state) {
    (void)state;
    ledger accounts = {0};
    tg_context *ctx = test_context(TG_CONTEXT(.allocator = counting_allocator(&accounts)));
    tg_tensor late = tg_retain(tg_exp(tg_parameter(one(ctx))));
    tg_context_destroy(ctx);
    assert_true(tg_is_valid(late));
    assert_int_equal(tg_release(late), TG_OK);
    assert_int_equal(accounts.live_blocks, 0);
}

enum { FINALIZED = 2000 };

static void *finalize(void *tensors) {
    for (int i = 0; i < FINALIZED; i++)
        if (tg_release(((tg_tensor *)tensors)[i]) != TG_OK)
            return NULL;
    return tensors;
}

static void another_thread_releases_while_ops_run(void **state) {
    tg_context *ctx = *state;
    tg_tensor retained[FINALIZED], sum;
    tg_scope scope = tg_scope_begin(ctx);
    for (int i = 0; i < FINALIZED; i++)
        retained[i] = tg_retain(one(ctx));
    tg_scope_end(scope);

    pthread_t finalizer;
    void *outcome;
    assert_int_equal(pthread_create(&finalizer, NULL, finalize, retained), 0);
    scope = tg_scope_begin(ctx);
    sum = one(ctx);
    for (int i = 0; i < FINALIZED; i++)
        sum = tg_add(sum, one(ctx));
    pthread_join(finalizer, &outcome);
    assert_non_null(outcome);
    assert_values(sum, FINALIZED + 1);
    tg_scope_end(scope);
    assert_int_equal(tg_memory(ctx).tensors, 0);
}

static void *descend(void *loss) {
    tg_context *ctx = tg_context_create(TG_CONTEXT(.device = test_device()));
    tg_tensor w = tg_parameter(tg_randn(ctx, TG_F32, TG_DIMS(16, 16), 1));
    for (int i = 0; i < 100; i++) {
        tg_scope scope = tg_scope_begin(ctx);
        tg_tensor value = tg_mean(tg_pow(tg_matmul(w, w), 2), TG_NO_DIMS, false);
        tg_zero_grad(w);
        tg_backward(value);
        tg_blend(w, 1, tg_grad(w), -0.1);
        *(double *)loss = tg_item(value);
        tg_scope_end(scope);
    }
    tg_context_destroy(ctx);
    return NULL;
}

static void separate_contexts_work_on_separate_threads(void **state) {
    (void)state;
    pthread_t threads[3];
    double alone, losses[COUNT_OF(threads)];
    descend(&alone);
    assert_true(alone < 4);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, descend, &losses[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        assert_near(losses[i], alone, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_scope_releases_its_own_handles_only),
        CONTEXT_TEST(ending_a_scope_ends_those_inside_it),
        CONTEXT_TEST(a_scope_ends_with_an_error_pending),
        CONTEXT_TEST(keep_moves_a_handle_one_scope_out),
        CONTEXT_TEST(the_graph_outlives_the_handles_of_its_intermediates),
        CONTEXT_TEST(a_stale_handle_never_names_a_newer_tensor),
        CONTEXT_TEST(every_kind_of_call_reports_a_stale_handle),
        CONTEXT_TEST(a_foreign_handle_is_refused_until_it_is_copied),
        CONTEXT_TEST(made_up_ids_are_not_live),
        CONTEXT_TEST(poison_is_not_an_absent_input),
        CONTEXT_TEST(references_are_counted),
        cmocka_unit_test(a_retained_handle_keeps_its_context_alive),
        CONTEXT_TEST(another_thread_releases_while_ops_run),
        cmocka_unit_test(separate_contexts_work_on_separate_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
