/* Numbers with a decimal point, whatever locale the host has set. */
#ifndef TGI_SYSTEM_C_LOCALE_H
#define TGI_SYSTEM_C_LOCALE_H

#include <stdbool.h>

/* What the thread had before. */
typedef struct tgi_locale {
    void *callers;
    void *turn; /* This and the next are for Windows. */
    int sharing;
} tgi_locale;

/* False, with errno set, if memory is short. Then nothing has changed, and there is nothing to leave. */
bool tgi_enter_c_locale(tgi_locale *before);
void tgi_leave_c_locale(const tgi_locale *before);

#endif
