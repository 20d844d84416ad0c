#include "file_input.h"

static void *allocate_capped(void *user, size_t bytes) {
    (void)user;
    return bytes <= 1 << 20 ? aligned_alloc(64, bytes) : NULL;
}

static void release(void *user, void *block, size_t bytes) {
    (void)user, (void)bytes;
    free(block);
}

/* A small file may rightly hold a large image, so the allocator stops those that would only be slow. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tg_context *context = tg_context_create(TG_CONTEXT(.threads = 1, .allocator = {allocate_capped, release, NULL}));
    const char *path = write_bytes(INPUT_PATH, data, size);
    use_dataset(context, tg_dataset_image_files(context, &path, 1, TG_IMAGE(.grey = size % 2)),
                TG_LOADER(.resize = TG_DIMS(3), .crop = TG_DIMS(4), .random_flip = true));
    tg_context_destroy(context);
    return 0;
}
