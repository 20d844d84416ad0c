/* Plain values, creating a context, its sticky error, its keys and its memory. */
#include "counting_allocator.h"

static void lists_compare_and_print(void **state) {
    (void)state;
    const int64_t entries[] = {2, -3, INT64_MIN, 4, 5, 6, 7, 8, 9};
    assert_true(tg_dims_equal(tg_dims_of(entries, 2), TG_DIMS(2, -3)));
    assert_true(tg_dims_equal(tg_dims_of(NULL, 0), TG_NO_DIMS));
    assert_false(tg_dims_equal(TG_DIMS(2, 3), TG_DIMS(2, 4)));
    assert_false(tg_dims_equal(TG_DIMS(2), TG_DIMS(2, 0)));
    assert_string_equal(tg_dims_format(TG_NO_DIMS).text, "()");
    assert_string_equal(tg_dims_format(tg_dims_of(entries, 9)).text,
                        "(2, -3, -9223372036854775808, 4, 5, 6, 7, 8, ...)");
    const int64_t low = INT64_MIN;
    assert_int_equal(strlen(tg_dims_format(TG_DIMS(low, low, low, low, low, low, low, low)).text), 8 * 22);
}

static void every_macro_has_a_function(void **state) {
    (void)state;
    assert_true(tg_is_none(tg_none()));
    assert_true(tg_optional_of(0).set);
    assert_near(tg_optional_of(2.5).value, 2.5, 0);
    assert_string_equal(tg_version(), EXPECTED_VERSION);
}

static void dtypes_have_names_and_sizes(void **state) {
    (void)state;
    const char *names[] = {"f32", "f64", "f16", "bf16", "i64", "invalid"};
    const size_t sizes[] = {4, 8, 2, 2, 8, 0};
    for (size_t dtype = 0; dtype < COUNT_OF(names); dtype++) {
        assert_string_equal(tg_dtype_name((tg_dtype)dtype), names[dtype]);
        assert_int_equal(tg_dtype_size((tg_dtype)dtype), sizes[dtype]);
    }
}

static void the_default_context_is_the_cpu(void **state) {
    (void)state;
    tg_context *ctx = tg_context_create(NULL);
    assert_ok(ctx);
    assert_string_equal(tg_error(ctx), "");
    assert_string_equal(tg_context_device(ctx), "cpu");
    tg_context_destroy(ctx);
    ctx = tg_context_create(TG_CONTEXT(.threads = 3, .isa = "portable"));
    assert_contains(tg_context_description(ctx), "cpu", "portable", "3 threads");
    tg_context_destroy(ctx);
}

static void assert_creation_fails(const tg_context_options *options, const char *word) {
    tg_context *ctx = tg_context_create(options);
    tg_status status = tg_error_status(ctx);
    assert_int_not_equal(status, TG_OK);
    tg_clear_error(ctx);
    tg_scope scope = tg_scope_begin(ctx);
    assert_false(tg_is_valid(tg_ones(ctx, TG_F32, TG_DIMS(2))));
    tg_scope_end(scope);
    tg_empty_cache(ctx);
    tg_reset_peak_memory(ctx);
    assert_int_equal(tg_memory(ctx).live_bytes, 0);
    assert_string_equal(tg_context_description(ctx), "no device");
    assert_error(ctx, status, "context_create", word);
    tg_context_destroy(ctx);
}

static void a_failed_context_holds_its_error_for_good(void **state) {
    (void)state;
    assert_creation_fails(TG_CONTEXT(.device = "abacus"), "abacus");
    assert_creation_fails(TG_CONTEXT(.isa = "mmx"), "mmx");
    assert_creation_fails(TG_CONTEXT(.threads = -1), "threads");
    assert_creation_fails(TG_CONTEXT(.allocator.allocate = ledger_allocate), "allocator");
    assert_creation_fails(&(tg_context_options){.seed = 1}, "size");
}

static void null_is_a_context_without_memory(void **state) {
    (void)state;
    assert_null(tg_context_create(TG_CONTEXT(.allocator = counting_allocator(&(ledger){.dry_from = 1}))));
    tg_scope scope = tg_no_grad_begin(NULL);
    tg_tensor x = tg_relu(tg_randn(NULL, TG_F32, TG_DIMS(2), tg_next_key(NULL)));
    assert_false(tg_is_valid(x) || tg_is_none(x));
    assert_int_equal(tg_backward(x), TG_ERROR_HANDLE);
    assert_true(isnan(tg_item(x)));
    assert_null(tg_allocate(NULL, 1, 1));
    assert_null(tg_record_end(NULL, x));
    assert_int_equal(tg_record_begin(NULL), TG_ERROR_MEMORY);
    assert_int_equal(tg_profile_begin(NULL), TG_ERROR_MEMORY);
    assert_int_equal(tg_profile_end(NULL, NULL), TG_ERROR_MEMORY);
    assert_int_equal(tg_synchronize(NULL), TG_ERROR_MEMORY);
    tg_set_anomaly_mode(NULL, true);
    tg_scope_end(scope);
    assert_error(NULL, TG_ERROR_MEMORY, "out of memory");
    tg_context_destroy(NULL);
}

static void options_of_an_older_program_take_defaults_for_newer_fields(void **state) {
    tg_context *ctx = *state;
    tg_tensor x = tg_ones(ctx, TG_F32, TG_DIMS(1, 5)), weight = tg_ones(ctx, TG_F32, TG_DIMS(1, 1, 1));
    tg_conv_options older = {.size = offsetof(tg_conv_options, padding), .stride = TG_DIMS(2), .padding = TG_DIMS(9)};
    assert_shape(tg_conv(x, weight, TG_NONE, &older), TG_DIMS(1, 3));
}

static void options_of_a_newer_program_work_until_they_use_a_newer_field(void **state) {
    tg_context *ctx = *state;
    struct {
        tg_linear_options known;
        int64_t unknown;
    } newer = {{sizeof newer, TG_RELU}, 0};
    tg_tensor x = VECTOR(ctx, TG_F32, -1), weight = tg_ones(ctx, TG_F32, TG_DIMS(1, 1));
    assert_values(tg_linear(x, weight, TG_NONE, &newer.known), 0);
    newer.unknown = 1;
    assert_refused(tg_linear(x, weight, TG_NONE, &newer.known), "linear", "option");
}

static void the_first_error_sticks_until_it_is_cleared(void **state) {
    tg_context *ctx = *state;
    tg_tensor a = tg_parameter(tg_ones(ctx, TG_F32, TG_DIMS(2, 3))), b = tg_ones(ctx, TG_F32, TG_DIMS(4, 3));
    tg_tensor good = tg_sum(a, TG_NO_DIMS, false);
    tg_tensor bad = tg_sum(tg_softmax(tg_add(a, b), 7), TG_NO_DIMS, false);
    float value = 42;
    assert_false(tg_is_valid(tg_relu(a)));
    assert_int_equal(tg_backward(good), TG_ERROR_ARGUMENT);
    assert_int_equal(tg_read(good, TG_F32, &value, 1), TG_ERROR_ARGUMENT);
    assert_int_equal(tg_fill(b, 7), TG_ERROR_ARGUMENT);
    assert_int_equal(tg_fail(ctx, TG_ERROR_IO, "later"), TG_ERROR_ARGUMENT);
    assert_near(value, 42, 0);
    assert_refused(bad, "add: ", "(2, 3)", "(4, 3)");

    assert_false(tg_has_grad(a));
    assert_int_equal(tg_backward(good), TG_OK);
    assert_values(tg_sum(b, TG_NO_DIMS, false), 12);
    assert_false(tg_is_valid(tg_relu(bad)));
    assert_error(ctx, TG_ERROR_HANDLE, "relu", "poisoned");
}

static void users_raise_errors_of_their_own(void **state) {
    tg_context *ctx = *state;
    assert_int_equal(tg_fail(ctx, TG_ERROR_IO, "row %d is %s", 7, "cut"), TG_ERROR_IO);
    assert_string_equal(tg_error(ctx), "row 7 is cut");
    tg_clear_error(ctx);
    assert_int_not_equal(tg_fail(ctx, TG_OK, "%9000s", "long"), TG_OK);
    assert_in_range(strlen(tg_error(ctx)), 1000, 8999);
    tg_clear_error(ctx);
}

static void keys_follow_the_seed(void **state) {
    (void)state;
    tg_context *ctx = test_context(TG_CONTEXT(.seed = 5));
    for (uint64_t i = 0; i < 3; i++)
        assert_int_equal(tg_next_key(ctx), tg_derive_key(5, i));
    assert_int_not_equal(tg_derive_key(5, 0), tg_derive_key(5, 1));
    assert_int_not_equal(tg_derive_key(5, 1), tg_derive_key(6, 0));
    assert_int_not_equal(tg_derive_key(0, 0), 0);
    tg_context_destroy(ctx);
}

static void the_counters_follow_a_tensor(void **state) {
    tg_context *ctx = *state;
    const uint64_t bytes = 1 << 20;
    tg_memory_usage before = tg_memory(ctx);
    tg_tensor x = tg_zeros(ctx, TG_F32, TG_DIMS(bytes / 4));
    tg_memory_usage during = tg_memory(ctx);
    assert_in_range(during.live_bytes - before.live_bytes, bytes, bytes + bytes / 4);
    assert_int_equal(during.tensors, 1);
    assert_true(during.allocations > before.allocations);

    tg_release(x);
    tg_memory_usage after = tg_memory(ctx);
    assert_true(after.live_bytes < bytes && after.peak_bytes >= bytes && after.cached_bytes >= bytes);
    assert_int_equal(after.tensors, 0);
    tg_reset_peak_memory(ctx);
    assert_int_equal(tg_memory(ctx).peak_bytes, after.live_bytes);
    tg_empty_cache(ctx);
    assert_int_equal(tg_memory(ctx).cached_bytes, 0);
}

static void the_limit_refuses_and_the_cache_gives_way(void **state) {
    (void)state;
    tg_context *ctx = test_context(TG_CONTEXT(.memory_limit = 4 << 20));
    assert_false(tg_is_valid(tg_zeros(ctx, TG_F32, TG_DIMS(2 << 20))));
    assert_error(ctx, TG_ERROR_MEMORY, "zeros", "memory");
    tg_release(tg_zeros(ctx, TG_F32, TG_DIMS(3 << 18)));
    assert_values(tg_sum(tg_ones(ctx, TG_F32, TG_DIMS(1 << 19)), TG_NO_DIMS, false), 1 << 19);
    tg_context_destroy(ctx);
}

static void changing_sizes_do_not_pile_up_in_the_cache(void **state) {
    tg_context *ctx = *state;
    for (int64_t count = 1 << 16; count < 1 << 21; count += count / 8)
        tg_release(tg_zeros(ctx, TG_F32, TG_DIMS(count)));
    tg_memory_usage usage = tg_memory(ctx);
    assert_true(usage.cached_bytes <= 3 * usage.peak_bytes + (4 << 20));
}

static void all_memory_returns_to_the_allocator(void **state) {
    (void)state;
    ledger accounts = {0};
    tg_context *ctx = test_context(TG_CONTEXT(.allocator = counting_allocator(&accounts)));
    tg_tensor w = tg_parameter(tg_ones(ctx, TG_F32, TG_DIMS(8, 8)));
    tg_scope_begin(ctx);
    tg_profile_begin(ctx);
    tg_record_begin(ctx);
    tg_backward_with(tg_sum(tg_matmul(w, w), TG_NO_DIMS, false), TG_BACKWARD(.keep_graph = true));
    int *block = tg_allocate(ctx, 100, sizeof *block);
    assert_ok(ctx);
    assert_int_equal(block[99], 0);
    tg_context_destroy(ctx);
    assert_true(accounts.live_blocks > 0);
    tg_free(block);
    tg_free(NULL);
    assert_int_equal(accounts.live_blocks, 0);
    assert_int_equal(accounts.live_bytes, 0);
}

static void a_context_that_runs_out_while_starting_leaks_nothing(void **state) {
    (void)state;
    for (ledger accounts = {.dry_from = 1};; accounts = (ledger){.dry_from = accounts.dry_from + 1}) {
        tg_context *ctx = tg_context_create(TG_CONTEXT(.allocator = counting_allocator(&accounts)));
        tg_status status = tg_error_status(ctx);
        tg_context_destroy(ctx);
        assert_int_equal(accounts.live_blocks, 0);
        if (status == TG_OK)
            break;
        assert_int_equal(status, TG_ERROR_MEMORY);
    }
}

static void an_overflowing_block_size_is_out_of_memory(void **state) {
    assert_null(tg_allocate(*state, SIZE_MAX / 2 + 2, 2));
    assert_error(*state, TG_ERROR_MEMORY, "out of memory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_compare_and_print),
        cmocka_unit_test(every_macro_has_a_function),
        cmocka_unit_test(dtypes_have_names_and_sizes),
        cmocka_unit_test(the_default_context_is_the_cpu),
        cmocka_unit_test(a_failed_context_holds_its_error_for_good),
        cmocka_unit_test(null_is_a_context_without_memory),
        CONTEXT_TEST(options_of_an_older_program_take_defaults_for_newer_fields),
        CONTEXT_TEST(options_of_a_newer_program_work_until_they_use_a_newer_field),
        CONTEXT_TEST(the_first_error_sticks_until_it_is_cleared),
        CONTEXT_TEST(users_raise_errors_of_their_own),
        cmocka_unit_test(keys_follow_the_seed),
        CONTEXT_TEST(the_counters_follow_a_tensor),
        cmocka_unit_test(the_limit_refuses_and_the_cache_gives_way),
        CONTEXT_TEST(changing_sizes_do_not_pile_up_in_the_cache),
        cmocka_unit_test(all_memory_returns_to_the_allocator),
        cmocka_unit_test(a_context_that_runs_out_while_starting_leaks_nothing),
        CONTEXT_TEST(an_overflowing_block_size_is_out_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
