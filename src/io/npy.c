/* NumPy's .npy files, versions 1 to 3. */
#include "common/options.h"
#include "io/file.h"
#include "io/samples.h"
#include <inttypes.h>
#include <stdlib.h>
#include <tapegrad/tensor.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_LENGTH = 6, LENGTH_AT = 8, LONGEST_PREAMBLE = 12 };

/* The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), } */
typedef struct header {
    const char *next; /* The text not yet parsed. */
    char descr[32];
    bool fortran_order, has_order, has_shape, has_fields;
    tg_dims shape; /* Its count may be beyond TG_MAX_RANK. */
} header;

static bool accept(header *in, const char *token) {
    in->next += strspn(in->next, " \t\r\n");
    if (strncmp(in->next, token, strlen(token)) != 0)
        return false;
    in->next += strlen(token);
    return true;
}

static bool parse_string(header *in, char *text, size_t size) {
    if (!accept(in, "'") && !accept(in, "\""))
        return false;
    const char *end = strchr(in->next, in->next[-1]);
    if (!end || (size_t)(end - in->next) >= size)
        return false;
    snprintf(text, size, "%.*s", (int)(end - in->next), in->next);
    in->next = end + 1;
    return true;
}

static bool parse_shape(header *in) {
    in->shape.count = 0;
    if (!accept(in, "("))
        return false;
    while (!accept(in, ")")) {
        if (*in->next < '0' || *in->next > '9')
            return false;
        char *end;
        in->shape.at[in->shape.count++ % TG_MAX_RANK] = strtoll(in->next, &end, 10);
        in->next = end;
        accept(in, "L"); /* Python 2 wrote long integers so. */
        if (!accept(in, ",") && *in->next != ')')
            return false;
    }
    return true;
}

static bool parse_entry(header *in) {
    char key[16];
    if (!parse_string(in, key, sizeof key) || !accept(in, ":"))
        return false;
    if (strcmp(key, "descr") == 0) {
        in->has_fields = accept(in, "[");
        return !in->has_fields && parse_string(in, in->descr, sizeof in->descr);
    }
    if (strcmp(key, "shape") == 0)
        return in->has_shape = parse_shape(in);
    in->fortran_order = accept(in, "True");
    return in->has_order = strcmp(key, "fortran_order") == 0 && (in->fortran_order || accept(in, "False"));
}

static bool parse_dictionary(header *in) {
    if (!accept(in, "{"))
        return false;
    while (!accept(in, "}")) {
        if (!parse_entry(in) || (!accept(in, ",") && *in->next != '}'))
            return false;
    }
    return in->descr[0] && in->has_order && in->has_shape;
}

static bool read_header(const tgi_input *input, header *parsed, uint64_t *data_offset) {
    unsigned char start[LONGEST_PREAMBLE];
    size_t got = input->length < sizeof start ? (size_t)input->length : sizeof start;
    if (!tgi_input_read(input, 0, start, got))
        return false;
    if (got < MAGIC_LENGTH || memcmp(start, MAGIC, MAGIC_LENGTH) != 0)
        return tgi_wrong_kind(input->context, input->path, "a .npy file", start, got);
    if (got < sizeof start)
        return tgi_bad_file(input->context, input->path, "the file is cut short");
    int version = start[MAGIC_LENGTH];
    if (version < 1 || version > 3)
        return tgi_bad_file(input->context, input->path, "unknown .npy version %d; versions 1 to 3 are read", version);
    uint32_t length = 0;
    size_t length_bytes = version == 1 ? 2 : 4;
    memcpy(&length, start + LENGTH_AT, length_bytes);
    if (length > TG_MAX_NPY_HEADER)
        return tgi_bad_file(input->context, input->path, "the header claims %" PRIu32 " bytes; the limit is %d", length,
                            TG_MAX_NPY_HEADER);
    *data_offset = LENGTH_AT + length_bytes + length;
    char *text = tg_allocate(input->context, length + 1, 1);
    parsed->next = text;
    if (text && tgi_input_read(input, LENGTH_AT + length_bytes, text, length) && !parse_dictionary(parsed))
        tgi_bad_file(input->context, input->path,
                     parsed->has_fields ? "the array has named fields; save each field as an array of its own"
                                        : "the header is damaged");
    tg_free(text);
    return tg_error_status(input->context) == TG_OK;
}

static bool find_type(const tgi_input *input, const char *descr, tg_stored_type *type) {
    static const char *const codes[TGI_STORED_TYPE_COUNT] = {
        [TG_STORED_F32] = "f4", [TG_STORED_F64] = "f8", [TG_STORED_F16] = "f2", [TG_STORED_I64] = "i8",
        [TG_STORED_I32] = "i4", [TG_STORED_I16] = "i2", [TG_STORED_I8] = "i1",  [TG_STORED_U64] = "u8",
        [TG_STORED_U32] = "u4", [TG_STORED_U16] = "u2", [TG_STORED_U8] = "u1",  [TG_STORED_BOOL] = "b1"};
    const char *code = descr + (strchr("<>|=", descr[0]) != NULL);
    for (int i = 0; i < TGI_STORED_TYPE_COUNT; i++) {
        *type = (tg_stored_type)i;
        if (codes[i] && strcmp(code, codes[i]) == 0)
            return true;
    }
    const char *kind = "";
    switch (code[0]) {
    case 'O': kind = " (pickled Python objects)"; break;
    case 'c': kind = " (complex numbers)"; break;
    case 'S':
    case 'U': kind = " (text)"; break;
    default: break;
    }
    return tgi_bad_file(input->context, input->path, "the dtype is '%s'%s; save integers, booleans or real numbers",
                        descr, kind);
}

/* Takes over an array in Fortran order. */
static void *to_row_major(tg_context *context, char *elements, tg_dims shape, size_t bytes, size_t width) {
    char *ordered = tg_allocate(context, bytes, 1);
    size_t step[TG_MAX_RANK] = {0};
    int64_t at[TG_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.count; axis++)
        step[axis] = axis ? step[axis - 1] * (size_t)shape.at[axis - 1] : width;
    for (size_t to = 0, from = 0; ordered && to < bytes; to += width) {
        memcpy(ordered + to, elements + from, width);
        for (int axis = shape.count - 1; axis >= 0; axis--) {
            from += step[axis];
            if (++at[axis] < shape.at[axis])
                break;
            from -= step[axis] * (size_t)shape.at[axis];
            at[axis] = 0;
        }
    }
    tg_free(elements);
    return ordered;
}

static bool read_array(const tgi_input *input, tgi_named_array *named) {
    tg_array *array = &named->array;
    header parsed = {0};
    uint64_t offset = 0;
    if (!read_header(input, &parsed, &offset) || !find_type(input, parsed.descr, &array->type))
        return false;
    if (parsed.shape.count > TG_MAX_RANK)
        return tgi_bad_file(input->context, input->path, "the array has rank %d; the limit is %d", parsed.shape.count,
                            TG_MAX_RANK);
    array->shape = parsed.shape;
    size_t width = tgi_stored_size(array->type);
    size_t bytes;
    if (!tgi_array_bytes(array->shape, width, &bytes) || offset + bytes > input->length)
        return tgi_bad_file(input->context, input->path, "the file is cut short for its shape, %s",
                            tg_dims_format(array->shape).text);
    named->owned = tg_allocate(input->context, bytes, 1);
    if (!named->owned || !tgi_input_read(input, offset, named->owned, bytes))
        return false;
    if (parsed.descr[0] == '>')
        tgi_swap_bytes(named->owned, bytes / width, width);
    if (parsed.fortran_order)
        named->owned = to_row_major(input->context, named->owned, array->shape, bytes, width);
    array->data = named->owned;
    return array->data != NULL;
}

static tgi_named_array read_npy(tg_context *context, const char *path) {
    tgi_named_array named = {.name = path};
    tgi_input input;
    if (path && tg_error_status(context) == TG_OK && tgi_input_open(&input, context, path)) {
        read_array(&input, &named);
        tgi_input_close(&input);
    }
    return named;
}

tg_tensor tg_npy_load(tg_context *context, const char *path) {
    tg_tensor tensor = tg_poison(context);
    if (!tgi_require(context, "npy_load", "path", path))
        return tensor;
    tgi_named_array named = read_npy(context, path);
    if (named.array.data) {
        tensor = tgi_tensor_from_stored(context, named.array.type, named.array.shape, named.array.data);
        if (!tg_is_valid(tensor))
            tgi_prefix_error(context, "%s", path);
    }
    tg_free(named.owned);
    return tensor;
}

tg_dataset *tg_dataset_npy(tg_context *context, const char *inputs_path, const char *targets_path,
                           const tg_dataset_options *options) {
    tg_dataset_options settings;
    if (!tgi_require(context, "dataset_npy", "inputs_path", inputs_path) ||
        !tgi_read_options(context, "dataset_npy", &settings, sizeof settings, options))
        return NULL;
    tgi_named_array inputs = read_npy(context, inputs_path);
    return tgi_dataset_of_arrays(context, inputs, read_npy(context, targets_path), settings.channel_axis);
}
