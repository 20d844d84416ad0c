# The real module's host code over the emulated libraries. It has the module's name and a folder of its own, so a
# program takes it for the CUDA back end when LD_LIBRARY_PATH names that folder.
add_library(cuda_emulator MODULE cublas.c cudnn.c memory.c operations.c runtime.c)
foreach(precision 32 64)
  add_library(cuda_emulator_f${precision} OBJECT blocks.c)
  tapegrad_source_target(cuda_emulator_f${precision})
  target_compile_options(cuda_emulator_f${precision} PRIVATE -O1)
  target_compile_definitions(cuda_emulator_f${precision} PRIVATE
    TGI_PRECISION=${precision} DEVICE_FUNCTION=tgi_device_function_f${precision})
  target_link_libraries(cuda_emulator PRIVATE cuda_emulator_f${precision})
endforeach()
target_include_directories(cuda_emulator PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(cuda_emulator PRIVATE _DEFAULT_SOURCE)
target_compile_options(cuda_emulator PRIVATE -Wall)
find_package(Threads REQUIRED)
target_link_libraries(cuda_emulator PRIVATE tapegrad_cuda_host tapegrad_backend Threads::Threads m)
set_target_properties(cuda_emulator PROPERTIES
  OUTPUT_NAME tapegrad-cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/emulated)
