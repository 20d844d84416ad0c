/* In strict mode, every tuned kernel of every instruction set gives the bits of its plain loop. */
#include "cpu/trial.h"
#include "support/support.h"
#include <stdlib.h>

tgi_cpu_installer tgi_wide_f32_install_tuned;

/* Fresh scratch memory is full of NaNs, so a kernel that reads what it did not write fails. */
static void *allocate_dirty(void *user, size_t bytes) {
    (void)user;
    void *block = aligned_alloc(64, bytes);
    return block ? memset(block, 0xff, bytes) : NULL;
}

static void release(void *user, void *block, size_t bytes) {
    (void)user, (void)bytes;
    free(block);
}

typedef struct family {
    trial_case *try_one;
    uint64_t trials;
} family;

static void run_trials(const family *f, tgi_cpu *cpu, const char *isa) {
    static const tg_dtype DTYPES[] = {TG_F32, TG_F32, TG_F32, TG_F32, TG_F64, TG_F16, TG_BF16};
    const char *scale = getenv("TAPEGRAD_TEST_TRIALS_PERCENT");
    for (uint64_t seed = 0; seed < f->trials * (scale ? strtoull(scale, NULL, 10) : 100) / 100; seed++) {
        trial t = {.cpu = cpu, .isa = isa, .seed = seed};
        t.dtype = DTYPES[draw(&t, 0, 6)];
        t.wide = t.dtype == TG_F64 ? TG_F64 : TG_F32;
        t.has_specials = draw(&t, 0, 4) == 0;
        cpu->threads = draw(&t, 0, 3) ? 1 : 3;
        f->try_one(&t);
        release_arrays(&t);
    }
}

static void test_family(void **state) {
    static const char *const ISAS[] = {"avx512", "avx2", "neon", "portable", "wide"};
    int tested = 0;
    for (size_t i = 0; i < sizeof ISAS / sizeof *ISAS; i++) {
        bool wide = strcmp(ISAS[i], "wide") == 0;
        tgi_cache memory = {.source = {allocate_dirty, release, NULL}};
        tg_context_options options = {.isa = wide ? "portable" : ISAS[i], .strict = true};
        tgi_backend *backend;
        char message[TGI_MESSAGE_SIZE];
        if (tgi_cpu_create(&options, &memory, &backend, message) == TG_OK) {
            tgi_cpu *cpu = (tgi_cpu *)backend;
            if (wide)
                tgi_wide_f32_install_tuned(&cpu->best[0]);
            run_trials(*state, cpu, ISAS[i]);
            backend->destroy(backend);
            tested++;
        }
        assert_int_equal(memory.live_bytes, 0);
        tgi_cache_empty(&memory);
    }
    assert_true(tested >= 2);
}

#define FAMILY(name, trials)                                                                                           \
    {                                                                                                                  \
#name, test_family, NULL, NULL, &(family) { try_##name, trials }                                               \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        FAMILY(map, (uint64_t)4 * TGI_MAP_COUNT),
        FAMILY(copy, 300),
        FAMILY(fill, 30),
        FAMILY(sum, 100),
        FAMILY(topk_mask, 100),
        FAMILY(rows, 60),
        FAMILY(class_loss, 40),
        FAMILY(channels, 150),
        FAMILY(update, 40),
        FAMILY(matmul, 120),
        FAMILY(conv, 400),
        FAMILY(large_conv, 60),
        FAMILY(spread_conv, 100),
        FAMILY(pool, 300),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
