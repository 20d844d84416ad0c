# Finds NCCL 2 under NCCL_ROOT, beside the CUDA Toolkit or on the system, and sets NCCL_INCLUDE_DIR and NCCL_LIBRARY.
# NCCL_ROOT may be Python's nvidia/nccl package.
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY NAMES libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR})
mark_as_advanced(NCCL_INCLUDE_DIR NCCL_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(NCCL REQUIRED_VARS NCCL_LIBRARY NCCL_INCLUDE_DIR)
