#define TGI_PRECISION 64
#define DEVICE_FUNCTION tgi_device_function_f64
#include "cuda/kernels/device.cuh"
