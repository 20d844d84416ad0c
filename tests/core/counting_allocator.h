/* An allocator that keeps accounts and can run dry. */
#ifndef TESTS_CORE_COUNTING_ALLOCATOR_H
#define TESTS_CORE_COUNTING_ALLOCATOR_H

#include "support/support.h"

typedef struct ledger {
    size_t calls, live_blocks, live_bytes;
    size_t dry_from; /* the number of the first call that fails, counted from 1; 0 for never */
} ledger;

static inline void *ledger_allocate(void *user, size_t bytes) {
    ledger *accounts = user;
    assert_int_equal(bytes % 64, 0);
    if (++accounts->calls >= accounts->dry_from && accounts->dry_from)
        return NULL;
    accounts->live_blocks++;
    accounts->live_bytes += bytes;
    return memset(aligned_alloc(64, bytes), 0xFF, bytes); /* NaN in every dtype, so that unwritten elements show */
}

static inline void ledger_release(void *user, void *block, size_t bytes) {
    ledger *accounts = user;
    accounts->live_blocks--;
    accounts->live_bytes -= bytes;
    free(block);
}

static inline tg_allocator counting_allocator(ledger *accounts) {
    return (tg_allocator){ledger_allocate, ledger_release, accounts};
}

#endif
