/* A stream whose bytes go to memory. */
#ifndef TGI_SYSTEM_MEMORY_STREAM_H
#define TGI_SYSTEM_MEMORY_STREAM_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* It points into itself, so it is not copied. */
typedef struct tgi_memory_stream {
    FILE *stream;
    char *bytes; /* For free(), once the stream is closed, also after a failure. */
    size_t length, capacity;
    bool has_lost; /* Some bytes, for lack of memory. */
    int outlet;    /* On Windows: the end of a pipe, and the thread that reads it. */
    void *gatherer;
} tgi_memory_stream;

/* A failure leaves the cause in errno, and nothing to close. */
bool tgi_memory_stream_open(tgi_memory_stream *memory);

/* True if `bytes` holds all that was written. */
bool tgi_memory_stream_close(tgi_memory_stream *memory);

/* For the systems whose streams into memory are our own. */
static inline void tgi_memory_stream_append(tgi_memory_stream *memory, const char *data, size_t count) {
    if (!memory->has_lost && count > memory->capacity - memory->length) {
        size_t capacity = memory->length + count + memory->length / 2;
        char *grown = realloc(memory->bytes, capacity);
        memory->has_lost = !grown;
        memory->bytes = grown ? grown : memory->bytes;
        memory->capacity = capacity;
    }
    if (!memory->has_lost && count) {
        memcpy(memory->bytes + memory->length, data, count);
        memory->length += count;
    }
}

#endif
