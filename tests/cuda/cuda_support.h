/* What the tests of the CUDA back end share. */
#ifndef TESTS_CUDA_CUDA_SUPPORT_H
#define TESTS_CUDA_CUDA_SUPPORT_H

#include "support/support.h"

/* Takes the arguments [--emulated] [PATTERN of tests]. Exits as skipped unless "cuda" is that kind of device. */
void require_device(int argc, char **argv);

/* A seeded whole number from `low` to `high`, both included. */
uint32_t draw(uint32_t low, uint32_t high);

#endif
