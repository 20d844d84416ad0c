/* The kernels' bodies as host functions. The build defines TGI_PRECISION and names the look-up in DEVICE_FUNCTION. */
#include "emulator.h"

/* A phase's threads run forwards in one block and backwards in the next, so that a missing barrier shows. */
static uint32_t thread_order;

#define BLOCK_INLINE static inline
#define KEEP_ROLLED
#define TGI_WITH_LIBM /* like CUDA's, the C library's exp and log have other last bits than the CPU back end's */
#define FOR_EACH_THREAD(s, b)                                                                                          \
    for (uint32_t turn = 0; turn < TGI_BLOCK_THREADS; turn++)                                                          \
        for (seat s = seat_of(b, turn ^ thread_order); s.thread < TGI_BLOCK_THREADS; s.thread = TGI_BLOCK_THREADS)

static inline unsigned exponent_of(unsigned power) { return (unsigned)__builtin_ctz(power); }

#include "cuda/kernels/bodies.h"

#define DEFINE_KERNEL(name, arguments)                                                                                 \
    static void run_##name(const void *a, uint32_t index, tgi_teams teams) {                                           \
        block_memory shared;                                                                                           \
        memset(&shared, 0xff, sizeof shared);                                                                          \
        thread_order = (index + teams.items) % 2 ? TGI_BLOCK_THREADS - 1 : 0;                                          \
        name##_block(a, (block){index, teams, &shared});                                                               \
    }
TGI_KERNELS(DEFINE_KERNEL)
TGI_TUNED_KERNELS(DEFINE_KERNEL)

const void *DEVICE_FUNCTION(tgi_device_kernel kernel) {
#define ENTRY(name, arguments) {run_##name, sizeof(arguments)},
    static const emulated_kernel kernels[] = {TGI_KERNELS(ENTRY) TGI_TUNED_KERNELS(ENTRY)};
    return &kernels[kernel];
}
