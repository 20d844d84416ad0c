/*
 * The old msvcrt.dll has one locale for all threads. So it is changed only for a host that has another decimal sign,
 * and then the threads take turns: a second one would mistake the first one's point for the host's, and lose it
 * halfway.
 */
#include "system/c_locale.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

/* The mutex has a name because each of our DLLs has its own copy of this file. A sandbox may refuse it. */
static HANDLE take_turn(void) {
    char name[32];
    snprintf(name, sizeof name, "tapegrad-locale-%lu", GetCurrentProcessId());
    HANDLE turn = CreateMutexA(NULL, FALSE, name);
    if (turn)
        WaitForSingleObject(turn, INFINITE);
    return turn;
}

static void end_turn(HANDLE turn) {
    if (!turn)
        return;
    ReleaseMutex(turn);
    CloseHandle(turn);
}

bool tgi_enter_c_locale(tgi_locale *before) {
    HANDLE turn = take_turn();
    bool has_point = strcmp(localeconv()->decimal_point, ".") == 0;
    *before = (tgi_locale){has_point ? NULL : _strdup(setlocale(LC_NUMERIC, NULL)), turn, 0};
    if (!before->callers) {
        end_turn(turn);
        return has_point;
    }
    before->sharing = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    setlocale(LC_NUMERIC, "C");
    return true;
}

void tgi_leave_c_locale(const tgi_locale *before) {
    if (!before->callers)
        return;
    setlocale(LC_NUMERIC, before->callers);
    if (before->sharing == _DISABLE_PER_THREAD_LOCALE)
        _configthreadlocale(before->sharing);
    free(before->callers);
    end_turn(before->turn);
}
