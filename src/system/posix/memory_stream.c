#define _GNU_SOURCE 1
#include "system/memory_stream.h"

#include <sys/types.h>

#ifdef __linux__ /* There open_memstream() drops what it has no room for, and sets no error. */
static ssize_t append(void *user, const char *data, size_t count) {
    tgi_memory_stream_append(user, data, count);
    return (ssize_t)count;
}
#endif

bool tgi_memory_stream_open(tgi_memory_stream *memory) {
    *memory = (tgi_memory_stream){0};
#ifdef __linux__
    memory->stream = fopencookie(memory, "w", (cookie_io_functions_t){.write = append});
#else
    memory->stream = open_memstream(&memory->bytes, &memory->length);
#endif
    return memory->stream != NULL;
}

bool tgi_memory_stream_close(tgi_memory_stream *memory) {
    bool is_whole = !ferror(memory->stream);
    return fclose(memory->stream) == 0 && is_whole && !memory->has_lost;
}
