/* Threads that write numbers at once, where the C library has one locale for them all. */
#include "support/support.h"
#include "system/c_locale.h"
#include <locale.h>
#include <windows.h>

typedef struct second_writer {
    HANDLE has_entered, first_has_left;
    char text[8];
} second_writer;

static DWORD WINAPI write_a_number(void *user) {
    second_writer *writer = user;
    tgi_locale before;
    if (!tgi_enter_c_locale(&before))
        return 1;
    SetEvent(writer->has_entered);
    WaitForSingleObject(writer->first_has_left, INFINITE);
    snprintf(writer->text, sizeof writer->text, "%.1f", 0.5);
    tgi_leave_c_locale(&before);
    return 0;
}

static void a_thread_keeps_the_point_when_another_has_finished(void **state) {
    (void)state;
    assert_non_null(setlocale(LC_NUMERIC, "German_Germany"));
    second_writer writer = {CreateEventW(NULL, TRUE, FALSE, NULL), CreateEventW(NULL, TRUE, FALSE, NULL), ""};
    tgi_locale before;
    assert_true(tgi_enter_c_locale(&before));
    HANDLE thread = CreateThread(NULL, 0, write_a_number, &writer, 0, NULL);
    WaitForSingleObject(writer.has_entered, 200); /* It need not get in. */
    tgi_leave_c_locale(&before);
    SetEvent(writer.first_has_left);
    WaitForSingleObject(thread, INFINITE);
    assert_string_equal(writer.text, "0.5");
    assert_string_equal(localeconv()->decimal_point, ",");
    CloseHandle(thread);
    CloseHandle(writer.has_entered);
    CloseHandle(writer.first_has_left);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_thread_keeps_the_point_when_another_has_finished)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
