/* Judges one of cuDNN's engines by its notes. */
#ifndef TGI_CUDA_ENGINE_NOTES_H
#define TGI_CUDA_ENGINE_NOTES_H

#include "cuda/descriptors.h"

typedef struct tgi_engine_wishes {
    const tgi_problem *problem;
    bool autotune; /* results need not repeat */
    bool compiles; /* only engines that cuDNN compiles at run time, or else only the others */
} tgi_engine_wishes;

cudnnStatus_t tgi_engine_suits(cudnnBackendDescriptor_t config, const tgi_engine_wishes *wishes, bool *suits);

#endif
