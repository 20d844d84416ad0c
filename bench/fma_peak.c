/* Prints the GFLOP/s of a bare loop of f32 FMAs on OMP_NUM_THREADS threads: the best of several runs. */
#include <omp.h>
#include <stdio.h>

/* Chains enough to hide the latency, and few enough to stay in registers. */
#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#else
enum { LANES = 4, CHAINS = 24 };
#endif
enum { STEPS = 10000000, RUNS = 20 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static void run_chains(void) {
    static const volatile float half = 0.5F;
    vector factor = half - (vector){0}, chain[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        chain[i] = factor * (float)i;
    for (int step = 0; step < STEPS; step++)
        _Pragma("GCC unroll 24") for (int i = 0; i < CHAINS; i++) { chain[i] = chain[i] * factor + factor; }
    volatile vector kept;
    for (int i = 0; i < CHAINS; i++)
        kept = chain[i];
    (void)kept;
}

int main(void) {
    double best = 0;
    for (int run = 0; run < RUNS; run++) {
        double start = omp_get_wtime();
#pragma omp parallel
        run_chains();
        double rate = 2e-9 * LANES * CHAINS * STEPS * omp_get_max_threads() / (omp_get_wtime() - start);
        best = rate > best ? rate : best;
    }
    printf("%.1f\n", best);
    return 0;
}
