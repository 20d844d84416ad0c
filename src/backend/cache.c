#include "backend/cache.h"

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define ADDRESS_SANITIZER
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, bytes) ((void)(data), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(data, bytes) ((void)(data), (void)(bytes))
#endif

enum { ALIGNMENT = 64, RECORD_BYTES = ALIGNMENT };

#define LARGEST_BLOCK ((uint64_t)1 << 46)
/* Changing sizes would fill every class, so the cache is emptied once all blocks exceed twice the peak plus this. */
#define SPARE_BYTES ((uint64_t)4 << 20)

static uint32_t size_class_of(uint64_t bytes) {
    uint64_t last_unit = bytes ? (bytes - 1) / ALIGNMENT : 0;
    if (last_unit < 8)
        return (uint32_t)last_unit;
    uint32_t shift = 61 - (uint32_t)__builtin_clzll(last_unit);
    return 4 * shift + (uint32_t)(last_unit >> shift);
}

static uint64_t class_size(uint32_t size_class) {
    uint64_t units = size_class < 8 ? size_class + 1 : (uint64_t)(size_class % 4 + 5) << (size_class / 4 - 1);
    return units * ALIGNMENT;
}

uint64_t tgi_block_size(const tgi_block *block) { return class_size(block->size_class); }

static bool holds_host_memory(const tgi_cache *cache) { return !cache->records.allocate; }

static tgi_block *new_block(tgi_cache *cache, uint32_t size_class) {
    uint64_t size = class_size(size_class);
    if (cache->limit && cache->live_bytes + cache->cached_bytes + size > cache->limit)
        return NULL;
    bool host = holds_host_memory(cache);
    tgi_block *block = host ? cache->source.allocate(cache->source.user, RECORD_BYTES + size)
                            : cache->records.allocate(cache->records.user, RECORD_BYTES);
    if (!block)
        return NULL;
    void *data = host ? (char *)block + RECORD_BYTES : cache->source.allocate(cache->source.user, size);
    if (!data) {
        cache->records.release(cache->records.user, block, RECORD_BYTES);
        return NULL;
    }
    *block = (tgi_block){.data = data, .size_class = size_class};
    cache->allocations++;
    if (host)
        ASAN_POISON_MEMORY_REGION(data, size);
    return block;
}

void tgi_cache_empty(tgi_cache *cache) {
    for (uint32_t size_class = 0; size_class < TGI_SIZE_CLASSES; size_class++) {
        while (cache->free_blocks[size_class]) {
            tgi_block *block = cache->free_blocks[size_class];
            cache->free_blocks[size_class] = block->next;
            if (holds_host_memory(cache)) {
                ASAN_UNPOISON_MEMORY_REGION(block->data, class_size(size_class));
                cache->source.release(cache->source.user, block, RECORD_BYTES + class_size(size_class));
            } else {
                cache->source.release(cache->source.user, block->data, class_size(size_class));
                cache->records.release(cache->records.user, block, RECORD_BYTES);
            }
        }
    }
    cache->cached_bytes = 0;
}

static tgi_block *grow(tgi_cache *cache, uint32_t size_class) {
    if (cache->live_bytes + cache->cached_bytes > 2 * cache->highest_live_bytes + SPARE_BYTES)
        tgi_cache_empty(cache);
    tgi_block *block = new_block(cache, size_class);
    if (block || !cache->cached_bytes)
        return block;
    tgi_cache_empty(cache);
    return new_block(cache, size_class);
}

/*
 * Once the cache holds more than was ever in use, a block of up to twice the size will do. Else a deep network's many
 * sizes could outgrow the cache's bound in every step.
 */
static uint32_t class_to_reuse(const tgi_cache *cache, uint32_t size_class) {
    if (cache->free_blocks[size_class] ||
        cache->live_bytes + cache->cached_bytes <= cache->highest_live_bytes + SPARE_BYTES)
        return size_class;
    for (uint32_t larger = size_class + 1; larger <= size_class + 4 && larger < TGI_SIZE_CLASSES; larger++)
        if (cache->free_blocks[larger])
            return larger;
    return size_class;
}

tgi_block *tgi_cache_take(tgi_cache *cache, uint64_t bytes) {
    if (bytes > LARGEST_BLOCK)
        return NULL;
    uint32_t size_class = class_to_reuse(cache, size_class_of(bytes));
    tgi_block *block = cache->free_blocks[size_class];
    if (block) {
        cache->free_blocks[size_class] = block->next;
        cache->cached_bytes -= class_size(size_class);
    } else {
        block = grow(cache, size_class);
        if (!block)
            return NULL;
    }
    cache->live_bytes += class_size(size_class);
    if (cache->live_bytes > cache->peak_bytes)
        cache->peak_bytes = cache->live_bytes;
    if (cache->live_bytes > cache->highest_live_bytes)
        cache->highest_live_bytes = cache->live_bytes;
    if (holds_host_memory(cache))
        ASAN_UNPOISON_MEMORY_REGION(block->data, bytes);
    return block;
}

void tgi_cache_give(tgi_cache *cache, tgi_block *block) {
    uint64_t size = class_size(block->size_class);
    if (holds_host_memory(cache))
        ASAN_POISON_MEMORY_REGION(block->data, size);
    block->next = cache->free_blocks[block->size_class];
    cache->free_blocks[block->size_class] = block;
    cache->live_bytes -= size;
    cache->cached_bytes += size;
}

void *tgi_cache_allocate(tgi_cache *cache, uint64_t bytes) {
    tgi_block *block = tgi_cache_take(cache, bytes);
    return block ? block->data : NULL;
}

void tgi_cache_free(tgi_cache *cache, void *data) {
    if (data)
        tgi_cache_give(cache, (tgi_block *)((char *)data - RECORD_BYTES));
}
