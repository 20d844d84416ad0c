/* Shorthand for the tests of the flat ABI. */
#ifndef TESTS_FLAT_FLAT_SUPPORT_H
#define TESTS_FLAT_FLAT_SUPPORT_H

#include "support/support.h"
#include <tapegrad/flat.h>

/* These expand to two arguments, in the order that the calls take them. */
#define SHAPE(...)                                                                                                     \
    TG_COUNT_ARGUMENTS(__VA_ARGS__), (const uint32_t[]) { __VA_ARGS__ }
#define IDS(...) (const uint64_t[]){__VA_ARGS__}, TG_COUNT_ARGUMENTS(__VA_ARGS__)
#define WORDS(...) (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__}))
#define NO_WORDS NULL, 0

static inline void check_status(test_place place, tg_context *ctx, int32_t got, int32_t want,
                                const char *const *words) {
    const char *message;
    int32_t last = tg_flat_error(ctx, &message);
    if (got != want)
        print_error("the message is \"%s\"\n", message);
    _assert_int_equal((unsigned)got, (unsigned)want, place.file, place.line);
    _assert_int_equal((unsigned)last, (unsigned)want, place.file, place.line);
    check_contains(place, message, words);
}

/* Both use `ctx`, and leave the error where it is: the next call must not mind it. */
#define assert_done(call) check_status(TEST_PLACE, ctx, call, TG_OK, TEST_WORDS(""))
#define assert_fails(call, status, ...) check_status(TEST_PLACE, ctx, call, status, TEST_WORDS(__VA_ARGS__))
#define assert_refuses(call, ...) assert_fails(call, TG_ERROR_ARGUMENT, __VA_ARGS__)

/* A test whose `*state` is a fresh context, and that may end on a failed call. */
#define FLAT_TEST(test) cmocka_unit_test_setup_teardown(test, create_flat_context, destroy_flat_context)

static inline int create_flat_context(void **state) {
    return tg_flat_create(test_device(), 0, 1, 0, (tg_context **)state);
}

static inline int destroy_flat_context(void **state) { return tg_flat_destroy(*state); }

static inline uint32_t op_named(const char *name) {
    uint32_t op = 0;
    assert_int_equal(tg_flat_op_id(name, &op), TG_OK);
    return op;
}

static inline tg_tensor as_tensor(tg_context *ctx, uint64_t buffer) { return (tg_tensor){ctx, buffer}; }

static inline uint64_t random_buffer(tg_context *ctx, uint32_t rank, const uint32_t *shape) {
    uint64_t buffer;
    assert_done(tg_flat_uniform(ctx, TG_F32, rank, shape, -1, 1, tg_next_key(ctx), &buffer));
    return buffer;
}

static inline uint64_t live_buffers(tg_context *ctx) {
    uint64_t count = 0;
    assert_done(tg_flat_live_buffers(ctx, &count));
    return count;
}

#endif
