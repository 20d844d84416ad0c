#include "cuda_support.h"

enum { SKIPPED = 77 };

void require_device(int argc, char **argv) {
    bool wants_emulator = argc > 1 && strcmp(argv[1], "--emulated") == 0;
    if (argc > 1 + wants_emulator)
        cmocka_set_test_filter(argv[argc - 1]);
    tg_context *context = tg_context_create(TG_CONTEXT(.device = "cuda"));
    bool works = tg_error_status(context) == TG_OK;
    bool is_emulator = strstr(tg_context_description(context), "emulated") != NULL;
    printf("%s\n", works ? tg_context_description(context) : tg_error(context));
    tg_context_destroy(context);
    if (!works && !wants_emulator && !test_on_cpu())
        exit(EXIT_FAILURE); /* the run asked for a GPU */
    if (!works || is_emulator != wants_emulator)
        exit(wants_emulator ? EXIT_FAILURE : SKIPPED);
}

uint32_t draw(uint32_t low, uint32_t high) {
    static uint64_t drawn;
    return low + (uint32_t)(tg_derive_key(4, drawn++) % (high - low + 1));
}
