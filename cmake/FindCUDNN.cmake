# Finds cuDNN 9 under CUDNN_ROOT, beside the CUDA Toolkit or on the system, and sets CUDNN_INCLUDE_DIR and
# CUDNN_LIBRARY. CUDNN_ROOT may be Python's nvidia/cudnn package, whose library has only its versioned name.
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY NAMES libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
mark_as_advanced(CUDNN_INCLUDE_DIR CUDNN_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CUDNN REQUIRED_VARS CUDNN_LIBRARY CUDNN_INCLUDE_DIR)
