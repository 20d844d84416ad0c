/*
 * Paths and atomic saves, where systems differ. On Windows this program keeps the machine's code page, as most hosts
 * do, so the library alone must read its paths as UTF-8.
 */
#include "support/support.h"
#include "system/files.h"
#include <errno.h>
#include <sys/stat.h>
#include <tapegrad/io.h>
#include <unistd.h>
#ifdef _WIN32
#include <windows.h>
#endif

#define NAME "größe 猫 🐈" /* Letters of two, three and four bytes, which no code page has together. */

static tg_status save(tg_context *ctx, const char *path, double value) {
    return tg_safetensors_save(ctx, &(tg_named_tensor){"x", VECTOR(ctx, TG_F32, value)}, 1, path, NULL);
}

static void assert_holds(tg_context *ctx, const char *path, double value) {
    tg_safetensors *file = tg_safetensors_open(ctx, path);
    assert_values(tg_safetensors_read(file, "x"), value);
    tg_safetensors_close(file);
}

static const char *new_folder(const char *path) {
    assert_true(tgi_make_folder(path));
    return path;
}

static void assert_only_entry(const char *folder, const char *want) {
    tgi_listing *listing = tgi_listing_open(folder);
    assert_non_null(listing);
    int count = 0;
    for (const char *name; (name = tgi_listing_next(listing));) {
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            assert_string_equal(name, want);
            count++;
        }
    }
    assert_int_equal(errno, 0);
    tgi_listing_close(listing);
    assert_int_equal(count, 1);
}

static void a_file_has_its_utf8_name(void **state) {
    const char *folder = new_folder(test_path(NAME)), *path = test_path(NAME "/" NAME);
    for (int value = 1; value <= 2; value++) {
        save(*state, path, value);
        assert_holds(*state, path, value);
    }
    assert_only_entry(folder, NAME);
    assert_null(tg_safetensors_open(*state, test_path(NAME "/ü")));
    assert_error(*state, TG_ERROR_IO, NAME "/ü", "No such file");
#ifdef _WIN32
    assert_int_equal(chdir(test_path(".")), 0);
    assert_int_not_equal(GetFileAttributesW(L"" NAME "\\" NAME), INVALID_FILE_ATTRIBUTES);
    save(*state, test_path("gr\xf6\xdf"), 1);
    assert_error(*state, TG_ERROR_IO, "not UTF-8");
    assert_holds(*state, ".\\" NAME "\\" NAME, 2);
    assert_int_equal(chdir(".."), 0);
#else
    assert_int_equal(access(path, F_OK), 0);
#endif
}

static void classes_are_named_in_utf8(void **state) {
    tg_context *ctx = *state;
    const char *folder = new_folder(test_path("é"));
    new_folder(test_path("é/" NAME));
    tg_image_grid_save(tg_ones(ctx, TG_F32, TG_DIMS(1, 3, 2, 2)), test_path("é/" NAME "/" NAME ".png"), NULL);
    tg_dataset *images = tg_dataset_image_folder(ctx, folder, NULL);
    assert_ok(ctx);
    assert_string_equal(tg_dataset_class_names(images)[0], NAME);
    assert_string_equal(tg_dataset_path(images, 0), test_path("é/" NAME "/" NAME ".png"));
    assert_int_equal(tg_shape(tg_image_load(ctx, tg_dataset_path(images, 0), NULL)).at[0], 3);
    tg_dataset_destroy(images);
}

/* Windows stops at 259 characters unless it is asked otherwise. */
static void a_long_path_works_and_an_endless_one_is_refused(void **state) {
    const char *folder = new_folder(test_path("%0200d", 1));
    folder = new_folder(test_path("%0200d/%0200d", 1, 2));
    const char *path = test_path("%0200d/%0200d/../%0200d/weights", 1, 2, 2);
    save(*state, path, 3);
    assert_holds(*state, path, 3);
    assert_only_entry(folder, "weights");
    static char endless[2 * TGI_PATH_SIZE];
    memset(endless, 'a', sizeof endless - 1);
    assert_int_equal(save(*state, endless, 1), TG_ERROR_IO);
    tg_clear_error(*state);
}

static void bytes_are_not_taken_for_text(void **state) {
    static const char bytes[8] = "\r\n\n\x1a\r\0\x1a\n";
    tg_tensor x = tg_zeros(*state, TG_I64, TG_DIMS(1));
    tg_write(x, TG_I64, bytes, 1);
    const char *path = test_path("bytes");
    tg_safetensors_save(*state, &(tg_named_tensor){"x", x}, 1, path, NULL);
    tg_safetensors *file = tg_safetensors_open(*state, path);
    assert_same_bits(tg_safetensors_read(file, "x"), x);
    tg_safetensors_close(file);
    size_t size;
    char *content = test_read_file(path, &size);
    assert_memory_equal(content + size - sizeof bytes, bytes, sizeof bytes);
    free(content);
}

static void the_target_changes_only_when_a_draft_is_published(void **state) {
    const char *folder = new_folder(test_path("drafts")), *path = test_path("drafts/file");
    save(*state, path, 1);
    tgi_draft drafts[2];
    for (int i = 0; i < 2; i++) {
        assert_true(tgi_draft_open(&drafts[i], path));
        fprintf(drafts[i].stream, "draft %d", i);
        assert_true(tgi_draft_close(&drafts[i]));
        assert_holds(*state, path, 1);
    }
    assert_true(tgi_draft_publish(&drafts[0]));
    tgi_draft_discard(&drafts[1]);
    char *content = test_read_file(path, NULL);
    assert_string_equal(content, "draft 0");
    free(content);
    assert_only_entry(folder, "file");
    save(*state, folder, 1);
    assert_error(*state, TG_ERROR_IO, folder, "directory");
}

#ifndef _WIN32
static mode_t at_creation;

int __real_fchmod(int descriptor, mode_t permissions);
/* With musl, the linker also matches the shared library's call to it, and refuses a hidden name. */
__attribute__((visibility("default"))) int __wrap_fchmod(int descriptor, mode_t permissions);

int __wrap_fchmod(int descriptor, mode_t permissions) {
    struct stat status;
    assert_int_equal(fstat(descriptor, &status), 0);
    at_creation = status.st_mode & 0777;
    return __real_fchmod(descriptor, permissions);
}

static void the_draft_of_a_private_file_is_never_open_to_others(void **state) {
    const char *path = test_path("private");
    save(*state, path, 1);
    assert_int_equal(chmod(path, 0600), 0);
    mode_t mask = umask(0);
    tgi_draft draft;
    assert_true(tgi_draft_open(&draft, path));
    umask(mask);
    assert_true(tgi_draft_close(&draft));
    tgi_draft_discard(&draft);
    assert_int_equal(at_creation, 0600);
}
#endif

/* Windows can replace an open file only on NTFS, and never one that another program holds for itself. */
static void a_reader_keeps_its_content_while_the_file_is_saved(void **state) {
    const char *folder = new_folder(test_path("open")), *path = test_path("open/file");
    save(*state, path, 1);
    tg_safetensors *reader = tg_safetensors_open(*state, path);
    double now = 2;
    save(*state, path, now);
#ifdef _WIN32
    if (tg_error_status(*state) != TG_OK) {
        assert_error(*state, TG_ERROR_IO, path, "cannot replace");
        now = 1;
    }
    FILE *other = fopen(path, "rb");
    save(*state, path, 3);
    assert_error(*state, TG_ERROR_IO, path, "cannot replace");
    fclose(other);
#endif
    assert_values(tg_safetensors_read(reader, "x"), 1);
    tg_safetensors_close(reader);
    assert_holds(*state, path, now);
    assert_only_entry(folder, "file");
}

static void a_device_is_written_to_and_is_no_terminal(void **state) {
#ifdef _WIN32
    const char *device = "NUL";
#else
    const char *device = "/dev/null";
#endif
    assert_int_equal(save(*state, device, 1), TG_OK);
    assert_null(tg_safetensors_open(*state, device));
    assert_error(*state, TG_ERROR_IO, "a pipe or a device");
    FILE *stream = fopen(device, "w");
    assert_int_equal(tgi_terminal_columns(stream), -1);
    fclose(stream);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_file_has_its_utf8_name),
        CONTEXT_TEST(classes_are_named_in_utf8),
        CONTEXT_TEST(a_long_path_works_and_an_endless_one_is_refused),
        CONTEXT_TEST(bytes_are_not_taken_for_text),
        CONTEXT_TEST(the_target_changes_only_when_a_draft_is_published),
        CONTEXT_TEST(a_reader_keeps_its_content_while_the_file_is_saved),
        CONTEXT_TEST(a_device_is_written_to_and_is_no_terminal),
#ifndef _WIN32
        CONTEXT_TEST(the_draft_of_a_private_file_is_never_open_to_others),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
