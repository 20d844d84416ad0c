/* A cache of freed blocks over an allocator, for host or device memory. It never touches the blocks themselves. */
#ifndef TGI_BACKEND_CACHE_H
#define TGI_BACKEND_CACHE_H

#include <tapegrad/context.h>

/* Four sizes per power of two, so a new block is at most a quarter larger than was asked. */
#define TGI_SIZE_CLASSES 168

typedef struct tgi_block {
    void *data;
    struct tgi_block *next;
    uint32_t size_class;
} tgi_block;

typedef struct tgi_cache {
    tg_allocator source;
    /* Where the tgi_block records come from. If it is unset, the source gives host memory and holds them too. */
    tg_allocator records;
    uint64_t limit; /* on live and cached bytes together; 0 is none */
    uint64_t live_bytes, peak_bytes, cached_bytes, allocations;
    uint64_t highest_live_bytes; /* the peak, which users cannot reset */
    tgi_block *free_blocks[TGI_SIZE_CLASSES];
} tgi_cache;

/* A block of at least `bytes`, with arbitrary content, or NULL if there is no memory even with the cache emptied. */
tgi_block *tgi_cache_take(tgi_cache *cache, uint64_t bytes);
void tgi_cache_give(tgi_cache *cache, tgi_block *block);
void tgi_cache_empty(tgi_cache *cache);
uint64_t tgi_block_size(const tgi_block *block);

/* The same by address, for a cache of host memory. */
void *tgi_cache_allocate(tgi_cache *cache, uint64_t bytes);
void tgi_cache_free(tgi_cache *cache, void *data);

#endif
