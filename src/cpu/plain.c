/* The reference for every kernel: a loop over its definition in src/math. */
#include "cpu/cpu.h"
#include "math/items.h"

#define PLAIN_KERNEL(name, arguments)                                                                                  \
    static void name##_task(const void *job, uint64_t begin, uint64_t end, uint32_t worker) {                          \
        (void)worker;                                                                                                  \
        for (uint64_t item = begin; item < end; item++)                                                                \
            name##_item(job, item);                                                                                    \
    }                                                                                                                  \
    static tg_status name##_kernel(tgi_cpu *cpu, const void *job) {                                                    \
        tgi_parallel_for(cpu, name##_grid(job), name##_task, job);                                                     \
        return TG_OK;                                                                                                  \
    }
TGI_KERNELS(PLAIN_KERNEL)

tgi_cpu_installer VARIANT(install_plain);

void VARIANT(install_plain)(tgi_cpu_kernels *kernels) {
#define INSTALL(name, arguments) kernels->run[TGI_KERNEL_##name] = name##_kernel;
    TGI_KERNELS(INSTALL)
}
