#include "file_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tg_context *context = small_context();
    check_outcome(context, tg_is_valid(tg_npy_load(context, write_bytes(INPUT_PATH, data, size))));
    for (tg_channel_axis axis = TG_CHANNELS_FIRST; axis <= TG_CHANNELS_ABSENT; axis++)
        use_dataset(context, tg_dataset_npy(context, INPUT_PATH, INPUT_PATH, TG_DATASET(.channel_axis = axis)),
                    TG_LOADER(.dtype = size % 5, .random_flip = size % 2));
    tg_context_destroy(context);
    return 0;
}
