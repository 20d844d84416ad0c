/* The cache of freed blocks, over host memory and over memory that it must not touch. */
#include "backend/cache.h"
#include "counting_allocator.h"

static void a_block_is_aligned_and_at_most_a_quarter_too_large(void **state) {
    (void)state;
    ledger accounts = {0};
    tgi_cache cache = {.source = counting_allocator(&accounts)};
    for (uint64_t bytes = 0; bytes < 1 << 20; bytes += 1 + bytes / 50) {
        tgi_block *block = tgi_cache_take(&cache, bytes);
        assert_in_range(tgi_block_size(block), bytes, bytes + bytes / 4 + 64);
        assert_int_equal((uintptr_t)block->data % 64, 0);
        tgi_cache_give(&cache, block);
        assert_ptr_equal(tgi_cache_take(&cache, bytes), block);
        tgi_cache_give(&cache, block);
    }
    assert_null(tgi_cache_take(&cache, UINT64_MAX));
    tgi_cache_empty(&cache);
    assert_int_equal(accounts.live_bytes, 0);
}

/* As in a deep network without gradients: each layer's result replaces the last, and all sizes differ. */
static void a_cycle_of_many_sizes_settles(void **state) {
    (void)state;
    ledger accounts = {0};
    tgi_cache cache = {.source = counting_allocator(&accounts)};
    uint64_t settled = 0;
    for (int cycle = 0; cycle < 6; cycle++) {
        settled = cycle == 3 ? cache.allocations : settled;
        tgi_block *held = tgi_cache_take(&cache, 1);
        for (uint64_t bytes = 4 << 20; bytes > 1 << 16; bytes -= bytes / 12) {
            tgi_block *next = tgi_cache_take(&cache, bytes);
            assert_in_range(tgi_block_size(next), bytes, bytes * 5 / 2);
            tgi_cache_give(&cache, held);
            held = next;
        }
        tgi_cache_give(&cache, held);
    }
    assert_int_equal(cache.allocations, settled);
    tgi_cache_empty(&cache);
}

static void device_memory_has_its_records_on_the_host(void **state) {
    (void)state;
    ledger device = {0}, host = {0};
    tgi_cache cache = {.source = counting_allocator(&device), .records = counting_allocator(&host)};
    tgi_block *block = tgi_cache_take(&cache, 1024);
    assert_int_equal(device.live_bytes, 1024);
    assert_int_equal(host.live_blocks, 1);
    tgi_cache_give(&cache, block);

    device.dry_from = 1;
    assert_null(tgi_cache_take(&cache, 4096));
    assert_int_equal(cache.cached_bytes + cache.live_bytes, 0);
    assert_int_equal(device.live_blocks + host.live_blocks, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_is_aligned_and_at_most_a_quarter_too_large),
        cmocka_unit_test(a_cycle_of_many_sizes_settles),
        cmocka_unit_test(device_memory_has_its_records_on_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
