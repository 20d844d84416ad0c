/* NumPy's .npz files: ZIP archives of .npy files, read through libzip. */
#include "formats/npy.h"
#include "io/cursor.h"
#include "runtime/client/options.h"
#include <errno.h>
#include <limits.h>
#include <tapegrad/tensor.h>
#include <zip.h>

#define SUFFIX ".npy"
enum { MOST_INFLATION = 1032 };

static zip_int64_t serve(void *user, void *data, zip_uint64_t bytes, zip_source_cmd_t command) {
    tgi_cursor *cursor = user;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_OPEN: return tgi_cursor_seek(cursor, 0, SEEK_SET) ? 0 : -1;
    case ZIP_SOURCE_READ: return (zip_int64_t)tgi_cursor_read(cursor, data, (size_t)bytes);
    case ZIP_SOURCE_TELL: return (zip_int64_t)cursor->position;
    case ZIP_SOURCE_SEEK: {
        const zip_source_args_seek_t *place = data;
        return tgi_cursor_seek(cursor, place->offset, place->whence) ? 0 : -1;
    }
    case ZIP_SOURCE_STAT:
        ((zip_stat_t *)data)->size = cursor->input.length;
        ((zip_stat_t *)data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR: /* Only a seek fails. */
        memcpy(data, (int[]){ZIP_ER_INCONS, 0}, sizeof(int[2]));
        return sizeof(int[2]);
    default: return 0;
    }
}

static bool report(tg_context *context, const char *name, zip_error_t *error) {
    int code = zip_error_code_zip(error);
    if (errno == ENOMEM) /* libzip reports some refusals of memory as damage. */
        tg_fail(context, TG_ERROR_MEMORY, "%s: out of memory in libzip", name);
    return tgi_bad_file(context, name, "the archive is cut short or damaged: %s",
                        code == ZIP_ER_CRC     ? "a checksum is wrong"
                        : code == ZIP_ER_NOZIP ? "it does not end in a directory"
                                               : zip_error_strerror(error));
}

static zip_t *open_archive(tgi_cursor *cursor) {
    const tgi_input *input = &cursor->input;
    char start[16];
    size_t got = tgi_cursor_read(cursor, start, sizeof start);
    if (got < 2 || memcmp(start, "PK", 2) != 0) {
        tgi_wrong_kind(input->context, input->path, "a .npz file", start, got);
        return NULL;
    }
    zip_error_t error;
    zip_error_init(&error);
    errno = 0;
    zip_source_t *source = zip_source_function_create(serve, cursor, &error);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
    if (!archive) {
        zip_source_free(source);
        report(input->context, input->path, &error);
    }
    zip_error_fini(&error);
    return archive;
}

/* The length of an array's name, or -1 for an entry of another kind. */
static int array_name_length(const char *entry) {
    int length = entry ? (int)strlen(entry) - (int)strlen(SUFFIX) : -1;
    return length >= 0 && strcmp(entry + length, SUFFIX) == 0 ? length : -1;
}

/* The entry of the array of that name or, for NULL, of the only one. Of namesakes NumPy reads the last. */
static bool find_array(const tgi_input *input, zip_t *archive, const char *wanted, zip_uint64_t *found) {
    char listed[1024] = "";
    size_t used = 0;
    size_t count = 0;
    bool is_found = false;
    for (zip_uint64_t entry = 0; entry < (zip_uint64_t)zip_get_num_entries(archive, 0); entry++) {
        const char *name = zip_get_name(archive, entry, ZIP_FL_ENC_RAW);
        int length = array_name_length(name);
        if (length < 0)
            continue;
        if (!wanted || (strlen(wanted) == (size_t)length && memcmp(name, wanted, (size_t)length) == 0)) {
            *found = entry;
            is_found = true;
        }
        if (used < sizeof listed)
            used += (size_t)snprintf(listed + used, sizeof listed - used, "%s'%.*s'", count ? ", " : "", length, name);
        count++;
    }
    if (count == 0)
        return tgi_bad_file(input->context, input->path, "not a .npz file: it is a ZIP archive without .npy files");
    if (!is_found)
        return tgi_bad_file(input->context, input->path, "no array is named '%s'; there are %zu: %s", wanted, count,
                            listed);
    return wanted || count == 1 ||
           tgi_bad_file(input->context, input->path, "name one of its %zu arrays: %s", count, listed);
}

static bool read_entry(const tgi_npy_source *source, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        zip_int64_t got =
            zip_fread(source->stream, (char *)data + done, bytes - done < INT_MAX ? bytes - done : INT_MAX);
        if (got <= 0)
            return got ? report(source->context, source->name, zip_file_get_error(source->stream))
                       : tgi_bad_file(source->context, source->name, "the file is cut short");
        done += (size_t)got;
    }
    return true;
}

/* The checksum is only compared by a read that finds the entry's end. */
static void check_end(const tgi_npy_source *source) {
    char extra;
    zip_int64_t got = zip_fread(source->stream, &extra, 1);
    if (got < 0)
        report(source->context, source->name, zip_file_get_error(source->stream));
    else if (got > 0)
        tgi_bad_file(source->context, source->name, "the archive is damaged: there are more bytes than the shape has");
}

static bool check_entry(const tgi_input *input, const char *name, const zip_stat_t *entry) {
    bool deflated = entry->comp_method == ZIP_CM_DEFLATE;
    if (entry->encryption_method != ZIP_EM_NONE)
        return tgi_bad_file(input->context, name, "it is encrypted");
    if (entry->comp_method != ZIP_CM_STORE && !deflated)
        return tgi_bad_file(input->context, name, "its compression is ZIP's method %d; NumPy's deflate is read",
                            entry->comp_method);
    if (entry->comp_size > input->length || entry->size / (deflated ? MOST_INFLATION : 1) > entry->comp_size)
        return tgi_bad_file(input->context, name, "the archive is damaged: it claims more bytes than it can hold");
    return true;
}

static void read_array(const tgi_input *input, zip_t *archive, zip_uint64_t index, bool as_tensor,
                       tgi_named_array *named) {
    zip_stat_t entry;
    bool described = zip_stat_index(archive, index, 0, &entry) == 0;
    if (described && !check_entry(input, named->name, &entry))
        return;
    zip_file_t *file = described ? zip_fopen_index(archive, index, 0) : NULL;
    if (!file) {
        report(input->context, named->name, zip_get_error(archive));
        return;
    }
    tgi_npy_source source = {input->context, named->name, entry.size, read_entry, file};
    if (tgi_read_npy(&source, as_tensor, named))
        check_end(&source);
    zip_fclose(file);
}

/* `*label` is the array's name in messages, for tg_free(). */
static tgi_named_array read_npz(tg_context *context, const char *path, const char *name, bool as_tensor, char **label) {
    *label = name ? tgi_format(context, "%s: %s", path, name) : tgi_format(context, "%s", path);
    tgi_named_array named = {.name = *label};
    tgi_cursor cursor = {0};
    if (tg_error_status(context) != TG_OK || !tgi_input_open(&cursor.input, context, path))
        return named;
    zip_t *archive = open_archive(&cursor);
    zip_uint64_t index = 0;
    if (archive && find_array(&cursor.input, archive, name, &index))
        read_array(&cursor.input, archive, index, as_tensor, &named);
    if (archive)
        zip_discard(archive);
    tgi_input_close(&cursor.input);
    return named;
}

tg_tensor tg_npz_load(tg_context *context, const char *path, const char *name) {
    if (!tgi_require(context, "npz_load", "path", path))
        return tg_poison(context);
    char *label;
    tg_tensor tensor = tgi_tensor_of_array(context, read_npz(context, path, name, true, &label));
    tg_free(label);
    return tensor;
}

tg_dataset *tg_dataset_npz(tg_context *context, const char *path, const char *inputs_name, const char *targets_name,
                           const tg_dataset_options *options) {
    tg_dataset_options settings;
    if (!tgi_require(context, "dataset_npz", "path", path) ||
        !tgi_read_options(context, "dataset_npz", &settings, sizeof settings, options))
        return NULL;
    char *labels[2] = {NULL, NULL};
    tgi_named_array inputs = read_npz(context, path, inputs_name, false, &labels[0]);
    tgi_named_array targets = {0};
    if (targets_name)
        targets = read_npz(context, path, targets_name, false, &labels[1]);
    tg_dataset *dataset = tgi_dataset_of_arrays(context, inputs, targets, settings.channel_axis);
    tg_free(labels[0]);
    tg_free(labels[1]);
    return dataset;
}
