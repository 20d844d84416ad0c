#define TGI_PRECISION 32
#define DEVICE_FUNCTION tgi_device_function_f32
#include "cuda/kernels/device.cuh"
