#include "support/support.h"

#define FAIL_AT(place, ...) (print_error(__VA_ARGS__), print_error("\n"), _fail((place).file, (place).line))

void check_ok(test_place place, tg_context *context) {
    if (tg_error_status(context) != TG_OK)
        FAIL_AT(place, "error %d is pending: %s", tg_error_status(context), tg_error(context));
}

static void check_live(test_place place, tg_tensor tensor) {
    if (tg_is_none(tensor))
        FAIL_AT(place, "the tensor is TG_NONE");
    check_ok(place, tensor.context);
    if (!tg_is_valid(tensor))
        FAIL_AT(place, "the tensor is poisoned or released");
}

void check_contains(test_place place, const char *text, const char *const *words) {
    for (; *words; words++)
        if (!strstr(text, *words))
            FAIL_AT(place, "\"%s\" is not in: %s", *words, text);
}

void check_error(test_place place, tg_context *context, tg_status status, const char *const *words) {
    if (tg_error_status(context) != status)
        FAIL_AT(place, "expected error %d, got %d: %s", status, tg_error_status(context), tg_error(context));
    check_contains(place, tg_error(context), words);
    tg_clear_error(context);
}

void check_refused(test_place place, tg_tensor tensor, const char *const *words) {
    if (tg_is_valid(tensor) || tg_is_none(tensor))
        FAIL_AT(place, "the call did not return poison");
    check_error(place, tensor.context, TG_ERROR_ARGUMENT, words);
}

void check_shape(test_place place, tg_tensor tensor, tg_dims shape) {
    check_live(place, tensor);
    if (!tg_dims_equal(tg_shape(tensor), shape))
        FAIL_AT(place, "the shape is %s, expected %s", tg_dims_format(tg_shape(tensor)).text,
                tg_dims_format(shape).text);
}

static bool is_near(double got, double want, double tolerance) {
    if (!isfinite(want))
        return isnan(want) ? isnan(got) : got == want;
    return fabs(got - want) <= tolerance * fmax(1, fabs(want));
}

void check_near(test_place place, double got, double want, double tolerance) {
    if (!is_near(got, want, tolerance))
        FAIL_AT(place, "%.17g is not within %g of %.17g", got, tolerance, want);
}

void check_values(test_place place, tg_tensor tensor, double tolerance, const double *want, size_t count) {
    check_live(place, tensor);
    if (tg_numel(tensor) != count)
        FAIL_AT(place, "the shape is %s, expected %zu elements", tg_dims_format(tg_shape(tensor)).text, count);
    double *got = test_values(tensor);
    for (size_t i = 0; i < count; i++)
        if (!is_near(got[i], want[i], tolerance))
            FAIL_AT(place, "element %zu is %.17g, expected %.17g within %g", i, got[i], want[i], tolerance);
    free(got);
}

void check_close(test_place place, tg_tensor got, tg_tensor want, double tolerance) {
    check_live(place, want);
    check_shape(place, got, tg_shape(want));
    double *wanted = test_values(want);
    check_values(place, got, tolerance, wanted, tg_numel(want));
    free(wanted);
}

void check_same_bits(test_place place, tg_tensor got, tg_tensor want) {
    check_close(place, got, want, 0);
    tg_dtype dtype = tg_dtype_of(want);
    if (tg_dtype_of(got) != dtype)
        FAIL_AT(place, "the dtype is %s, expected %s", tg_dtype_name(tg_dtype_of(got)), tg_dtype_name(dtype));
    size_t count = tg_numel(want), size = tg_dtype_size(dtype);
    char *bytes = calloc(2 * count + 1, size), *wanted = bytes + count * size;
    tg_read(got, dtype, bytes, count);
    tg_read(want, dtype, wanted, count);
    for (size_t i = 0; i < count; i++)
        if (memcmp(bytes + i * size, wanted + i * size, size) != 0)
            FAIL_AT(place, "element %zu has the same value in other bits", i);
    free(bytes);
}
