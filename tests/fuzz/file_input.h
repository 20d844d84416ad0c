/* What the fuzzers of file readers share. They run in a scratch folder. */
#ifndef TESTS_FUZZ_FILE_INPUT_H
#define TESTS_FUZZ_FILE_INPUT_H

#include "../io/sample_files.h"
#include <stdlib.h>
#include <string.h>
#include <tapegrad/core.h>
#include <tapegrad/io.h>

#define INPUT_PATH "input"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline tg_context *small_context(void) {
    return tg_context_create(TG_CONTEXT(.threads = 1, .memory_limit = 4 << 20));
}

/* A call must fail exactly when it raises an error, and an error must have a message. Clears it. */
static inline void check_outcome(tg_context *context, bool succeeded) {
    if (succeeded != (tg_error_status(context) == TG_OK) || succeeded != !tg_error(context)[0])
        abort();
    tg_clear_error(context);
}

/* Loads the first batch, and destroys the data set. */
static inline void use_dataset(tg_context *context, tg_dataset *dataset, const tg_loader_options *options) {
    tg_loader *loader = tg_loader_create(dataset, options);
    tg_batch batch;
    check_outcome(context, tg_loader_next(loader, &batch) && tg_is_valid(tg_batch_inputs(batch)));
    tg_loader_destroy(loader);
    tg_dataset_destroy(dataset);
}

#endif
