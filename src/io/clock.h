#ifndef TGI_IO_CLOCK_H
#define TGI_IO_CLOCK_H

#include <time.h>

/* Seconds on a clock that never steps back. */
static inline double tgi_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
