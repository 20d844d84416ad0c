#ifndef TGI_COMMON_SHORTEST_H
#define TGI_COMMON_SHORTEST_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Prints a number without needless digits, so that it reads back as the same one. */
static inline void tgi_print_shortest(FILE *stream, double value) {
    char text[32] = "nan";
    for (int digits = 15; digits <= 17 && !isnan(value); digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    fputs(text, stream);
}

#endif
