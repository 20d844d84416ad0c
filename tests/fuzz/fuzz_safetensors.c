#include "file_input.h"

static void read_everything(tg_context *context) {
    tg_safetensors *file = tg_safetensors_open(context, INPUT_PATH);
    check_outcome(context, file);
    for (size_t i = 0; i < tg_safetensors_count(file); i++)
        check_outcome(context, tg_is_valid(tg_safetensors_read(file, tg_safetensors_at(file, i)->name)));
    tg_safetensors_close(file);
}

/* Few mutations keep the header's length right, so the input is also tried as a header, a zero byte and the data. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tg_context *context = small_context();
    write_bytes(INPUT_PATH, data, size);
    read_everything(context);
    const uint8_t *end = memchr(data, 0, size);
    if (end) {
        write_safetensors(INPUT_PATH, (const char *)data, end + 1, size - (size_t)(end + 1 - data));
        read_everything(context);
    }
    tg_context_destroy(context);
    return 0;
}
