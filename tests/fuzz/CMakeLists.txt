# Each fuzz_NAME.c here is a libFuzzer target. scripts/fuzz builds and runs them.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz_*.c)
add_executable(write_seeds write_seeds.c ../onnx/messages.c)
target_compile_definitions(write_seeds PRIVATE _XOPEN_SOURCE=700)
target_link_libraries(write_seeds PRIVATE sample_files tapegrad::onnx)
add_custom_target(fuzzers DEPENDS write_seeds)

foreach(source IN LISTS fuzz_sources)
  cmake_path(GET source STEM target)
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE tapegrad::io sample_files m)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${target})
endforeach()
target_link_libraries(fuzz_dist PRIVATE tapegrad::dist)
target_link_libraries(fuzz_onnx PRIVATE tapegrad::onnx)
target_link_libraries(fuzz_api PRIVATE tapegrad::onnx)
file(GLOB api_sources CONFIGURE_DEPENDS api/*.c)
target_sources(fuzz_api PRIVATE ${api_sources})

# Unrolled and instrumented, the tuned kernels take minutes to compile for each instruction set. Tracing their
# comparisons would make a large convolution look like a hang.
get_property(tuned_sources GLOBAL PROPERTY TAPEGRAD_TUNED_SOURCES)
set_source_files_properties(${tuned_sources} TARGET_DIRECTORY tapegrad_cpu PROPERTIES
  COMPILE_OPTIONS "-O0;-fno-sanitize-coverage=trace-cmp")
