#include "io/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *tgi_format_list(tg_context *context, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t size = length > 0 ? (size_t)length + 1 : 1;
    char *text = tg_allocate(context, size, 1);
    if (text)
        vsnprintf(text, size, format, arguments);
    return text;
}

char *tgi_format(tg_context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = tgi_format_list(context, format, arguments);
    va_end(arguments);
    return text;
}

void *tgi_reserve(tg_context *context, void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (items && needed <= *capacity)
        return items;
    size_t larger = needed > 2 * *capacity ? needed : 2 * *capacity;
    void *moved = tg_allocate(context, larger, item_size);
    if (!moved)
        return NULL;
    if (items)
        memcpy(moved, items, *capacity * item_size);
    tg_free(items);
    *capacity = larger;
    return moved;
}

void *tgi_scratch_fit(tg_context *context, tgi_scratch *scratch, size_t bytes) {
    if (!scratch->data || bytes > scratch->bytes) {
        tg_free(scratch->data);
        *scratch = (tgi_scratch){tg_allocate(context, bytes, 1), bytes};
    }
    return scratch->data;
}

bool tgi_texts_add(tg_context *context, tgi_texts *texts, char *text) {
    char **at = text ? tgi_reserve(context, texts->at, &texts->capacity, texts->count + 1, sizeof *at) : NULL;
    if (!at) {
        tg_free(text);
        return false;
    }
    texts->at = at;
    texts->at[texts->count++] = text;
    return true;
}

static int compare_texts(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

void tgi_texts_sort(tgi_texts *texts) {
    if (texts->count)
        qsort(texts->at, texts->count, sizeof *texts->at, compare_texts);
}

void tgi_texts_clear(tgi_texts *texts) {
    for (size_t i = 0; i < texts->count; i++)
        tg_free(texts->at[i]);
    tg_free(texts->at);
    *texts = (tgi_texts){0};
}
