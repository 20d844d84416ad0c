#ifndef TGI_IO_METRICS_H
#define TGI_IO_METRICS_H

#include <tapegrad/report.h>

typedef struct tgi_point {
    int64_t step;
    double value;
} tgi_point;

/* It has at least one point, and the steps rise. */
typedef struct tgi_series {
    char *name;
    size_t style; /* Names that agree after the slash have one style in all panels. */
    tgi_point *points;
    size_t count, capacity;
} tgi_series;

struct tg_metrics {
    tg_context *context;
    tgi_series *series;
    size_t count, capacity;
    size_t style_count;
};

#endif
