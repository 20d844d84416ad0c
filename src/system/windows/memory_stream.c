/* Windows has no streams into memory. So the stream is a pipe, and a thread gathers what comes out of it. */
#include "system/memory_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <windows.h>

enum { PIPE_BYTES = 64 << 10 };

/* It reads on when memory is short, and closes its end when it stops. Else the writer would wait for ever. */
static DWORD WINAPI gather(void *user) {
    tgi_memory_stream *memory = user;
    char piece[PIPE_BYTES];
    int count;
    while ((count = _read(memory->outlet, piece, sizeof piece)) > 0)
        tgi_memory_stream_append(memory, piece, (size_t)count);
    memory->has_lost |= count < 0;
    _close(memory->outlet);
    return 0;
}

bool tgi_memory_stream_open(tgi_memory_stream *memory) {
    int ends[2];
    *memory = (tgi_memory_stream){0};
    if (_pipe(ends, PIPE_BYTES, _O_BINARY | _O_NOINHERIT) != 0)
        return false;
    memory->outlet = ends[0];
    FILE *stream = _fdopen(ends[1], "wb");
    if (stream)
        memory->gatherer = CreateThread(NULL, 4 * PIPE_BYTES, gather, memory, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!memory->gatherer) {
        if (stream)
            fclose(stream);
        else
            _close(ends[1]);
        _close(ends[0]);
        errno = ENOMEM;
        return false;
    }
    setvbuf(stream, NULL, _IOFBF, PIPE_BYTES);
    memory->stream = stream;
    return true;
}

bool tgi_memory_stream_close(tgi_memory_stream *memory) {
    bool is_whole = !ferror(memory->stream);
    is_whole = fclose(memory->stream) == 0 && is_whole;
    WaitForSingleObject(memory->gatherer, INFINITE);
    CloseHandle(memory->gatherer);
    return is_whole && !memory->has_lost;
}
