/* The reference for every kernel: a loop over its definition in src/math. */
#include "cpu/cpu.h"
#include "math/items.h"

#define DEFINE(name, arguments) TGI_ITEM_KERNEL(name)
#define INSTALL(name, arguments) TGI_INSTALL_ITEM_KERNEL(name)

TGI_KERNELS(DEFINE)

tgi_cpu_installer VARIANT(install_plain);

void VARIANT(install_plain)(tgi_cpu_kernels *kernels) { TGI_KERNELS(INSTALL) }
