#include "file_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tg_context *context = small_context();
    write_bytes(INPUT_PATH, data, size);
    use_dataset(context, tg_dataset_idx(context, INPUT_PATH, INPUT_PATH), NULL);
    use_dataset(context, tg_dataset_idx(context, INPUT_PATH, NULL),
                TG_LOADER(.resize = TG_DIMS(3, 5), .padding = 1, .random_crop = true));
    tg_context_destroy(context);
    return 0;
}
