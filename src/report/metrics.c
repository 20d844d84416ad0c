/* The log of metrics, and its CSV file. */
#include "report/metrics.h"

#include "common/csv_cell.h"
#include "common/shortest.h"
#include "io/file.h"
#include "io/memory.h"
#include "runtime/client/status.h"
#include <inttypes.h>
#include <string.h>

tg_metrics *tg_metrics_create(tg_context *context) {
    tg_metrics *metrics = tg_error_status(context) == TG_OK ? tg_allocate(context, 1, sizeof *metrics) : NULL;
    if (metrics)
        metrics->context = context;
    return metrics;
}

void tg_metrics_destroy(tg_metrics *metrics) {
    if (!metrics)
        return;
    for (size_t i = 0; i < metrics->count; i++) {
        tg_free(metrics->series[i].name);
        tg_free(metrics->series[i].points);
    }
    tg_free(metrics->series);
    tg_free(metrics->by_name.buckets);
    tg_free(metrics->styles.buckets);
    tg_free(metrics->last_in_panel.buckets);
    tg_free(metrics);
}

static void index_series(tg_metrics *metrics, size_t number) {
    tgi_series *series = &metrics->series[number];
    size_t length = strlen(series->name);
    size_t slash = strcspn(series->name, "/");
    tgi_index_add(&metrics->by_name, (tgi_indexed){series->name, length, number});
    tgi_indexed style = {series->name + slash, length - slash, metrics->styles.count};
    series->style = tgi_index_add(&metrics->styles, style)->number;
    tgi_indexed *last = tgi_index_add(&metrics->last_in_panel, (tgi_indexed){series->name, slash, number});
    series->starts_panel = last->number == number;
    metrics->series[last->number].next_in_panel = number;
    series->next_in_panel = SIZE_MAX;
    last->number = number;
}

static tgi_series *find_or_add(tg_metrics *metrics, const char *name) {
    tg_context *context = metrics->context;
    const tgi_indexed *known = tgi_index_find(&metrics->by_name, name, strlen(name));
    if (known)
        return &metrics->series[known->number];
    tgi_series *all = tgi_reserve(context, metrics->series, &metrics->capacity, metrics->count + 1, sizeof *all);
    if (!all)
        return NULL;
    metrics->series = all;
    if (!tgi_index_reserve(context, &metrics->by_name) || !tgi_index_reserve(context, &metrics->styles) ||
        !tgi_index_reserve(context, &metrics->last_in_panel))
        return NULL;
    tgi_series added = {.name = tgi_format(context, "%s", name)};
    added.points = added.name ? tgi_reserve(context, NULL, &added.capacity, 1, sizeof *added.points) : NULL;
    if (!added.points) {
        tg_free(added.name);
        return NULL;
    }
    all[metrics->count] = added;
    index_series(metrics, metrics->count);
    return &all[metrics->count++];
}

tg_status tg_metrics_log(tg_metrics *metrics, const char *name, int64_t step, double value) {
    tg_context *context = metrics ? metrics->context : NULL;
    tgi_series *series =
        metrics && tgi_require(context, "metrics_log", "name", name) ? find_or_add(metrics, name) : NULL;
    if (!series)
        return tgi_object_status(context);
    size_t kept = series->count;
    while (kept > 0 && series->points[kept - 1].step >= step)
        kept--;
    tgi_point *points = tgi_reserve(context, series->points, &series->capacity, kept + 1, sizeof *points);
    if (points) {
        points[kept] = (tgi_point){step, value};
        series->points = points;
        series->count = kept + 1;
    }
    return tgi_object_status(context);
}

typedef struct table {
    const tg_metrics *metrics;
    size_t *written; /* The points of each series that are in the file. */
} table;

static const tgi_point *next_point(const table *file, size_t column) {
    const tgi_series *series = &file->metrics->series[column];
    return file->written[column] < series->count ? &series->points[file->written[column]] : NULL;
}

static const tgi_point *earliest_point(const table *file) {
    const tgi_point *earliest = NULL;
    for (size_t column = 0; column < file->metrics->count; column++) {
        const tgi_point *point = next_point(file, column);
        if (point && (!earliest || point->step < earliest->step))
            earliest = point;
    }
    return earliest;
}

static void write_table(FILE *stream, const void *content) {
    const table *file = content;
    fputs("step", stream);
    for (size_t column = 0; column < file->metrics->count; column++) {
        fputc(',', stream);
        tgi_print_csv_cell(stream, file->metrics->series[column].name);
    }
    for (const tgi_point *row = earliest_point(file); row; row = earliest_point(file)) {
        fprintf(stream, "\n%" PRId64, row->step);
        for (size_t column = 0; column < file->metrics->count; column++) {
            fputc(',', stream);
            const tgi_point *point = next_point(file, column);
            if (point && point->step == row->step) {
                tgi_print_shortest(stream, point->value);
                file->written[column]++;
            }
        }
    }
    fputc('\n', stream);
}

tg_status tg_metrics_save_csv(const tg_metrics *metrics, const char *path) {
    tg_context *context = metrics ? metrics->context : NULL;
    if (!metrics || !tgi_require(context, "metrics_save_csv", "path", path))
        return tgi_object_status(context);
    table file = {metrics, tg_allocate(context, metrics->count, sizeof *file.written)};
    if (file.written)
        tgi_save_file(context, path, write_table, &file);
    tg_free(file.written);
    return tgi_object_status(context);
}
