/* How a command tells of a file that it has run. */
#include "commands.h"
#include "common/utf8.h"
#include <stdlib.h>
#include <string.h>

/* A byte that is not UTF-8 becomes a lone surrogate, which is how Python spells it in a file's name. */
void print_json_string(const char *text) {
    putchar('"');
    while (*text) {
        size_t length = tgi_utf8_length(text);
        unsigned char byte = (unsigned char)*text;
        if (length == 0 || byte < ' ')
            printf("\\u%04x", length ? byte : 0xDC00U + byte);
        else
            printf("%s%.*s", byte == '"' || byte == '\\' ? "\\" : "", (int)length, text);
        text += length ? length : 1;
    }
    putchar('"');
}

static void print_quoted_byte(char byte) {
    if (byte == '"' || byte == '\\')
        putchar('\\');
    putchar((unsigned char)byte < ' ' ? '?' : byte);
}

void print_text(const char *text) {
    for (; *text; text++)
        print_quoted_byte(*text);
}

/* Graphviz reads entities such as "&lt;" in every label. */
void print_dot_text(const char *text) {
    for (; *text; text++) {
        if (*text == '&')
            fputs("&amp;", stdout);
        else
            print_quoted_byte(*text);
    }
}

void print_name(const char *text) {
    for (; *text; text++)
        putchar((unsigned char)*text < ' ' ? '?' : *text);
}

const char *without_path(const char *message, const char *path) {
    size_t length = strlen(path);
    return strncmp(message, path, length) == 0 && strncmp(message + length, ": ", 2) == 0 ? message + length + 2
                                                                                          : message;
}

void report_run(const command_line *line, const char *file, const char *error, double milliseconds,
                int64_t peak_bytes) {
    if (line->json) {
        fputs("{\"file\": ", stdout);
        print_json_string(file);
        if (error) {
            fputs(", \"ok\": false, \"error\": ", stdout);
            print_json_string(error);
            puts("}");
        } else {
            printf(", \"ok\": true, \"median_ms\": %.6f", milliseconds);
            if (line->peak_memory)
                printf(", \"peak_bytes\": %lld", (long long)peak_bytes);
            puts("}");
        }
    } else if (error) {
        fprintf(stderr, "tapegrad: %s: %s\n", file, error);
    } else {
        printf("%s: ok, %.3f ms", file, milliseconds);
        if (line->peak_memory)
            printf(", %.1f MiB", (double)peak_bytes / (1 << 20));
        putchar('\n');
    }
    fflush(stdout);
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median_ms(double *seconds, size_t count) {
    if (!seconds)
        return 0;
    qsort(seconds, count, sizeof *seconds, compare_times);
    return 1e3 * (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
}
