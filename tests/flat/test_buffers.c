/* Contexts, errors and the life of a buffer. */
#include "core/counting_allocator.h"
#include "flat_support.h"
#include <pthread.h>

static void data_makes_the_round_trip(void **state) {
    tg_context *ctx = *state;
    uint64_t buffer;
    assert_done(tg_flat_from_host(ctx, TG_F32, SHAPE(2, 3), (float[]){1, 2, 3, 4, 5, 6}, 6, &buffer));
    int32_t dtype;
    uint32_t rank, shape[TG_MAX_RANK];
    assert_done(tg_flat_describe(ctx, buffer, &dtype, &rank, shape));
    assert_true(dtype == TG_F32 && rank == 2 && shape[0] == 2 && shape[1] == 3);
    double read[6], expected[] = {1, 2, 3, 4, 5, 6};
    assert_done(tg_flat_read(ctx, buffer, TG_F64, read, 6));
    assert_memory_equal(read, expected, sizeof read);
    assert_done(tg_flat_from_host(ctx, TG_I64, 0, NULL, &(int64_t){7}, 1, &buffer));
    assert_values(as_tensor(ctx, buffer), 7);
    assert_done(tg_flat_from_host(ctx, TG_F32, SHAPE(0, 3), NULL, 0, &buffer));
    assert_done(tg_flat_read(ctx, buffer, TG_F32, NULL, 0));
    assert_done(tg_flat_uniform(ctx, TG_F64, SHAPE(5), 2, 3, 9, &buffer));
    assert_same_bits(as_tensor(ctx, buffer), tg_uniform(ctx, TG_F64, TG_DIMS(5), 2, 3, 9));
}

static void bad_sizes_are_refused(void **state) {
    tg_context *ctx = *state;
    float data[6] = {0};
    uint64_t buffer = random_buffer(ctx, SHAPE(2, 3)), made = 1;
    assert_refuses(tg_flat_from_host(ctx, TG_F32, SHAPE(2, 3), data, 5, &made), "from_host", "length 5", "(2, 3)");
    assert_int_equal(made, TG_FLAT_NONE);
    /* 65536² wraps to 0 in a UInt32. */
    assert_refuses(tg_flat_from_host(ctx, TG_F32, SHAPE(65536, 65536), data, 0, &made), "UInt32");
    assert_refuses(tg_flat_uniform(ctx, TG_F32, SHAPE(65536, 65536), 0, 1, 0, &made), "UInt32");
    assert_refuses(tg_flat_from_host(ctx, TG_F32, 9, (uint32_t[9]){0}, data, 0, &made), "rank 9");
    assert_refuses(tg_flat_from_host(ctx, 5, SHAPE(6), data, 6, &made), "dtype");
    assert_refuses(tg_flat_read(ctx, buffer, TG_F32, data, 5), "read", "length 5");
    assert_refuses(tg_flat_read(ctx, buffer, TG_F32, data, 7), "length 7");
    assert_int_equal(live_buffers(ctx), 1);
}

static void null_pointers_are_refused(void **state) {
    tg_context *ctx = *state;
    uint64_t buffer = random_buffer(ctx, SHAPE(1)), made;
    assert_refuses(tg_flat_from_host(ctx, TG_F32, 1, NULL, &(float){0}, 1, &made), "shape", "NULL");
    assert_refuses(tg_flat_from_host(ctx, TG_F32, SHAPE(1), NULL, 1, &made), "data", "NULL");
    assert_refuses(tg_flat_from_host(ctx, TG_F32, SHAPE(1), &(float){0}, 1, NULL), "NULL");
    assert_refuses(tg_flat_read(ctx, buffer, TG_F32, NULL, 1), "NULL");
    assert_refuses(tg_flat_describe(ctx, buffer, NULL, NULL, NULL), "NULL");
    assert_refuses(tg_flat_live_buffers(ctx, NULL), "NULL");
    assert_int_equal(tg_flat_create(NULL, 0, 0, 0, NULL), TG_ERROR_ARGUMENT);
    assert_int_equal(tg_flat_uniform(NULL, TG_F32, SHAPE(1), 0, 1, 0, &made), TG_ERROR_MEMORY);
    assert_int_equal(tg_flat_release(NULL, buffer), TG_ERROR_HANDLE);
    assert_int_equal(live_buffers(ctx), 1);
}

static void a_failed_create_holds_its_error(void **state) {
    (void)state;
    tg_context *ctx;
    uint64_t made;
    assert_int_equal(tg_flat_create("abacus", 0, 0, 0, &ctx), TG_ERROR_DEVICE);
    assert_fails(tg_flat_uniform(ctx, TG_F32, SHAPE(1), 0, 1, 0, &made), TG_ERROR_DEVICE, "abacus");
    tg_flat_destroy(ctx);
    assert_int_equal(tg_flat_create(NULL, UINT32_MAX, 0, 0, &ctx), TG_ERROR_ARGUMENT);
    assert_contains(tg_error(ctx), "threads");
    tg_flat_destroy(ctx);
}

static void a_second_release_is_reported(void **state) {
    tg_context *ctx = *state;
    uint64_t buffer = random_buffer(ctx, SHAPE(4));
    assert_int_equal(tg_flat_release(ctx, buffer), TG_OK);
    assert_int_equal(tg_flat_release(ctx, buffer), TG_ERROR_HANDLE);
    assert_int_equal(tg_flat_release(ctx, TG_FLAT_NONE), TG_OK);
    for (int i = 0; i < 8; i++) /* one of these takes its slot */
        random_buffer(ctx, SHAPE(4));
    assert_int_equal(tg_flat_release(ctx, buffer), TG_ERROR_HANDLE);
    assert_int_equal(live_buffers(ctx), 8);
}

static void every_use_of_a_released_buffer_is_reported(void **state) {
    tg_context *ctx = *state;
    uint64_t dead = random_buffer(ctx, SHAPE(1)), live, made;
    assert_done(tg_flat_leaf(ctx, dead, 1, &live));
    tg_flat_release(ctx, dead);
    int32_t dtype;
    uint32_t rank, shape[TG_MAX_RANK], neg = op_named("neg");
    tg_tape *tape;
    assert_fails(tg_flat_describe(ctx, dead, &dtype, &rank, shape), TG_ERROR_HANDLE, "released");
    assert_fails(tg_flat_read(ctx, dead, TG_F32, &(float){0}, 1), TG_ERROR_HANDLE, "released");
    assert_fails(tg_flat_forward(ctx, neg, IDS(dead), NO_WORDS, &made), TG_ERROR_HANDLE, "neg", "released");
    assert_fails(tg_flat_apply(ctx, neg, IDS(dead), NO_WORDS, &made), TG_ERROR_HANDLE, "released");
    assert_fails(tg_flat_vjp(ctx, neg, IDS(dead), NO_WORDS, live, NULL, &made), TG_ERROR_HANDLE, "released");
    assert_fails(tg_flat_vjp(ctx, neg, IDS(live), NO_WORDS, dead, NULL, &made), TG_ERROR_HANDLE, "cotangent");
    assert_fails(tg_flat_leaf(ctx, dead, 1, &made), TG_ERROR_HANDLE, "released");
    assert_fails(tg_flat_backward(ctx, dead, TG_FLAT_NONE, 0), TG_ERROR_HANDLE, "released");
    assert_fails(tg_flat_backward(ctx, live, dead, 0), TG_ERROR_HANDLE, "cotangent", "released");
    assert_fails(tg_flat_grad(ctx, dead, &made), TG_ERROR_HANDLE, "released");
    assert_fails(tg_flat_zero_grad(ctx, dead), TG_ERROR_HANDLE, "released");
    assert_done(tg_flat_record_begin(ctx));
    assert_fails(tg_flat_record_end(ctx, dead, &tape, &rank), TG_ERROR_HANDLE, "released");
    assert_null(tape);
    assert_fails(tg_flat_read(ctx, TG_FLAT_NONE, TG_F32, &(float){0}, 1), TG_ERROR_HANDLE, "absent");
    assert_int_equal(live_buffers(ctx), 1);
}

enum { FINALIZED = 2000 };

typedef struct finalizer {
    tg_context *context;
    const uint64_t *buffers;
    int released;
} finalizer;

static void *finalize(void *argument) {
    finalizer *self = argument;
    for (int i = 0; i < FINALIZED; i++)
        self->released += tg_flat_release(self->context, self->buffers[i]) == TG_OK;
    return NULL;
}

/* Two threads race to release the same buffers, while the context's own thread makes the table grow. */
static void other_threads_release_while_the_context_works(void **state) {
    tg_context *ctx = *state;
    uint64_t buffers[FINALIZED], x = random_buffer(ctx, SHAPE(4)), made;
    for (int i = 0; i < FINALIZED; i++)
        buffers[i] = random_buffer(ctx, SHAPE(4));
    finalizer finalizers[2] = {{ctx, buffers, 0}, {ctx, buffers, 0}};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, finalize, &finalizers[i]), 0);
    for (int i = 0; i < 2 * FINALIZED; i++)
        assert_done(tg_flat_forward(ctx, op_named("neg"), IDS(x), NO_WORDS, &made));
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(finalizers[0].released + finalizers[1].released, FINALIZED);
    assert_int_equal(live_buffers(ctx), 1 + 2 * FINALIZED);
}

static void running_out_of_memory_leaks_nothing(void **state) {
    (void)state;
    const uint32_t five[] = {5}, two[] = {2}, one[] = {1};
    int32_t status = TG_ERROR_MEMORY;
    for (size_t spare = 1; status != TG_OK; spare++) {
        ledger accounts = {0};
        tg_context *ctx = tg_context_create(TG_CONTEXT(.allocator = counting_allocator(&accounts)));
        uint64_t x = random_buffer(ctx, SHAPE(10)), w = random_buffer(ctx, SHAPE(12)),
                 g = random_buffer(ctx, SHAPE(18)), dw, db, dx;
        accounts.dry_from = accounts.calls + spare;
        status = tg_flat_conv_backward(ctx, x, w, g, 2, 3, 1, five, two, one, one, &dw, &db, &dx);
        assert_true(status == TG_OK ? dw && db && dx : status == TG_ERROR_MEMORY && !dw && !db && !dx);
        accounts.dry_from = 0;
        assert_int_equal(live_buffers(ctx), status == TG_OK ? 6 : 3);
        tg_flat_destroy(ctx);
        assert_int_equal(accounts.live_blocks, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FLAT_TEST(data_makes_the_round_trip),
        FLAT_TEST(bad_sizes_are_refused),
        FLAT_TEST(null_pointers_are_refused),
        cmocka_unit_test(a_failed_create_holds_its_error),
        FLAT_TEST(a_second_release_is_reported),
        FLAT_TEST(every_use_of_a_released_buffer_is_reported),
        FLAT_TEST(other_threads_release_while_the_context_works),
        cmocka_unit_test(running_out_of_memory_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
