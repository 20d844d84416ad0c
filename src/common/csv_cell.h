#ifndef TGI_COMMON_CSV_CELL_H
#define TGI_COMMON_CSV_CELL_H

#include <stdio.h>
#include <string.h>

/* Prints a text as one cell. An apostrophe keeps a spreadsheet from taking it for a formula. */
static inline void tgi_print_csv_cell(FILE *stream, const char *text) {
    const char *quote = strpbrk(text, ",;\"\r\n") ? "\"" : "";
    fprintf(stream, "%s%s", quote, *text && strchr("=+-@\t\r", *text) ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', stream);
        fputc(*text, stream);
    }
    fputs(quote, stream);
}

#endif
