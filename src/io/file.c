#include "io/file.h"

#include "io/memory.h"
#include "runtime/client/status.h"
#include "system/c_locale.h"
#include "system/memory_stream.h"
#include <errno.h>
#include <stdlib.h>

bool tgi_bad_file(tg_context *context, const char *path, const char *format, ...) {
    char cause[TGI_ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    tg_fail(context, TG_ERROR_FORMAT, "%s: %s", path, cause);
    return false;
}

bool tgi_system_error(tg_context *context, const char *path, const char *action) {
    int code = errno ? errno : EIO;
    char cause[256];
    tgi_describe_errno(code, cause, sizeof cause);
    tg_fail(context, code == ENOMEM ? TG_ERROR_MEMORY : TG_ERROR_IO, "%s: cannot %s: %s", path, action, cause);
    return false;
}

/* A question mark in `magic` stands for any byte. */
static bool starts_like(const char *start, size_t length, const char *magic) {
    size_t same = 0;
    while (same < length && magic[same] && (magic[same] == '?' || magic[same] == start[same]))
        same++;
    return !magic[same];
}

bool tgi_wrong_kind(tg_context *context, const char *path, const char *expected, const void *start, size_t length) {
    static const struct {
        const char *magic, *kind;
    } kinds[] = {
        {"PK\3\4", "a ZIP archive, as torch.save and numpy.savez write"},
        {"\x1f\x8b", "compressed with gzip"},
        {"BZh", "compressed with bzip2"},
        {"\3757zXZ", "compressed with xz"},
        {"(\xb5/\xfd", "compressed with zstd"},
        {"\x89HDF", "an HDF5 file, as Keras writes"},
        {"GGUF", "a GGUF file"},
        {"{\n", "a JSON file"},
        {"\x80\2", "a Python pickle"},
        {"\x80\3", "a Python pickle"},
        {"\x80\4", "a Python pickle"},
        {"\x80\5", "a Python pickle"},
        {"\x93NUMPY", "a .npy file"},
        {"version ", "a Git LFS pointer; fetch the file that it stands for"},
        {"<!", "a web page"},
        {"<html", "a web page"},
        {"\x89PNG", "a PNG image"},
        {"\xff\xd8\xff", "a JPEG image"},
        {"GIF8", "a GIF image"},
        {"RIFF", "a WebP image or another RIFF file"},
        {"BM", "a BMP image"},
        {"II*", "a TIFF image"},
        {"MM?*", "a TIFF image"},
        {"????ftyp", "a HEIC or AVIF image, or a video"},
    };
    if (length == 0)
        return tgi_bad_file(context, path, "not %s: the file is empty", expected);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (starts_like(start, length, kinds[i].magic))
            return tgi_bad_file(context, path, "not %s: it is %s", expected, kinds[i].kind);
    }
    return tgi_bad_file(context, path, "not %s", expected);
}

void tgi_prefix_error(tg_context *context, const char *format, ...) {
    char prefix[TGI_ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    tgi_error error = tgi_take_error(context);
    tg_fail(context, error.status, "%s: %s", prefix, error.message);
}

bool tgi_is_file(const char *path) { return tgi_entry_at(path).kind == TGI_FILE; }

bool tgi_is_absent(const tg_context *context, const char *path) {
    const tg_memory_file *file = tg_memory_file_find(context, path);
    return file ? !tg_memory_file_content(file).data : tgi_entry_at(path).kind == TGI_NO_ENTRY && errno == ENOENT;
}

tgi_listing *tgi_open_folder(tg_context *context, const char *path) {
    tgi_listing *listing = tgi_listing_open(path);
    if (!listing)
        tgi_system_error(context, path, "open the folder");
    return listing;
}

bool tgi_input_open(tgi_input *input, tg_context *context, const char *path) {
    tg_memory_content content = tg_memory_file_content(tg_memory_file_find(context, path));
    *input = (tgi_input){context, path, -1, content.size, content.version};
    if (content.version && !content.data)
        tg_fail(context, TG_ERROR_IO, "%s: cannot open: nothing has been saved to this file in memory", path);
    if (content.version)
        return content.data != NULL;
    tgi_entry entry;
    input->descriptor = tgi_open_to_read(path, &entry);
    if (input->descriptor < 0)
        return tgi_system_error(context, path, "open");
    if (entry.kind != TGI_FILE) {
        tg_fail(context, TG_ERROR_IO, "%s: is %s, not a regular file", path,
                entry.kind == TGI_FOLDER ? "a folder" : "a pipe or a device");
        tgi_input_close(input);
        return false;
    }
    input->length = entry.length;
    return true;
}

/* The file is found anew each time, since the host may have destroyed it. */
static bool read_memory(const tgi_input *input, uint64_t offset, void *data, size_t bytes) {
    tg_memory_content content = tg_memory_file_content(tg_memory_file_find(input->context, input->path));
    if (content.version != input->version) {
        tg_fail(input->context, TG_ERROR_IO, "%s: cannot read: the file in memory was %s after it was opened",
                input->path, content.version ? "replaced" : "destroyed");
        return false;
    }
    if (offset > content.size || bytes > content.size - offset)
        return tgi_bad_file(input->context, input->path, "the file is cut short");
    memcpy(data, (const char *)content.data + offset, bytes);
    return true;
}

bool tgi_input_read(const tgi_input *input, uint64_t offset, void *data, size_t bytes) {
    if (input->version && bytes)
        return read_memory(input, offset, data, bytes);
    for (size_t done = 0; done < bytes;) {
        int64_t got = tgi_read_at(input->descriptor, offset + done, (char *)data + done, bytes - done);
        if (got == 0)
            return tgi_bad_file(input->context, input->path, "the file is cut short");
        if (got < 0)
            return tgi_system_error(input->context, input->path, "read");
        done += (size_t)got;
    }
    return true;
}

void tgi_input_close(tgi_input *input) {
    if (input->descriptor >= 0)
        tgi_close(input->descriptor);
    input->descriptor = -1;
}

void *tgi_read_file(tg_context *context, const char *path, size_t limit, size_t *length) {
    tgi_input input;
    if (!tgi_input_open(&input, context, path))
        return NULL;
    void *data = NULL;
    *length = (size_t)input.length;
    if (input.length > limit)
        tgi_bad_file(context, path, "the file has %zu bytes; the limit is %zu", *length, limit);
    else
        data = tg_allocate(context, *length + 1, 1);
    if (data && !tgi_input_read(&input, 0, data, *length)) {
        tg_free(data);
        data = NULL;
    }
    tgi_input_close(&input);
    return data;
}

static void write_in_c_locale(tg_context *context, const char *path, tgi_writer write, const void *content,
                              FILE *stream) {
    tgi_locale callers;
    if (!tgi_enter_c_locale(&callers)) {
        tgi_system_error(context, path, "write");
        return;
    }
    errno = 0;
    write(stream, content);
    tgi_leave_c_locale(&callers);
}

static tg_status save_to_memory(tg_context *context, const char *path, tgi_writer write, const void *content) {
    tgi_memory_stream draft;
    if (!tgi_memory_stream_open(&draft)) {
        tgi_system_error(context, path, "create");
        return tg_error_status(context);
    }
    write_in_c_locale(context, path, write, content, draft.stream);
    if (!tgi_memory_stream_close(&draft))
        tg_fail(context, TG_ERROR_MEMORY, "%s: out of memory for the new content", path);
    tg_memory_file_write(tg_memory_file_find(context, path), draft.bytes, draft.length);
    free(draft.bytes);
    return tg_error_status(context);
}

tg_status tgi_save_file(tg_context *context, const char *path, tgi_writer write, const void *content) {
    if (tg_memory_file_find(context, path))
        return save_to_memory(context, path, write, content);
    tgi_draft draft;
    if (!tgi_draft_open(&draft, path)) {
        tgi_system_error(context, path, "create");
        return tg_error_status(context);
    }
    write_in_c_locale(context, path, write, content, draft.stream);
    if (!tgi_draft_close(&draft))
        tgi_system_error(context, path, "write");
    if (tg_error_status(context) == TG_OK && !tgi_draft_publish(&draft))
        tgi_system_error(context, path, "replace");
    if (tg_error_status(context) != TG_OK)
        tgi_draft_discard(&draft);
    return tg_error_status(context);
}
