/* load_npy IN.npy OUT.safetensors [HEIGHT WIDTH] saves a loader's first batch, for tests/pytorch/check_data.py. */
#include <stdlib.h>
#include <tapegrad/core.h>
#include <tapegrad/io.h>

int main(int argc, char **argv) {
    if (argc != 3 && argc != 5)
        return EXIT_FAILURE;
    tg_dims resize = argc == 5 ? TG_DIMS(strtol(argv[3], NULL, 10), strtol(argv[4], NULL, 10)) : TG_NO_DIMS;
    tg_context *ctx = tg_context_create(NULL);
    tg_dataset *dataset = tg_dataset_npy(ctx, argv[1], NULL, NULL);
    tg_loader *loader = tg_loader_create(dataset, TG_LOADER(.dtype = TG_F64, .raw_bytes = true, .resize = resize));
    tg_batch batch;
    tg_loader_next(loader, &batch);
    tg_status status = tg_safetensors_save(ctx, &(tg_named_tensor){"inputs", tg_batch_inputs(batch)}, 1, argv[2], NULL);
    if (status != TG_OK)
        fprintf(stderr, "%s\n", tg_error(ctx));
    tg_loader_destroy(loader);
    tg_dataset_destroy(dataset);
    tg_context_destroy(ctx);
    return status != TG_OK;
}
