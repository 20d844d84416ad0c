pkg_check_modules(TAPEGRAD_PROTOBUF_C QUIET IMPORTED_TARGET libprotobuf-c)
find_program(TAPEGRAD_PROTOC_C protoc-c)
if(TAPEGRAD_PROTOBUF_C_FOUND AND TAPEGRAD_PROTOC_C)
  set(can_build ON)
else()
  set(can_build OFF)
endif()
option(TAPEGRAD_ONNX "Build the ONNX library, which needs protobuf-c and its compiler" ${can_build})
if(NOT TAPEGRAD_ONNX)
  return()
endif()
pkg_check_modules(TAPEGRAD_PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(TAPEGRAD_PROTOC_C protoc-c REQUIRED)

add_custom_command(OUTPUT schema.pb-c.c schema.pb-c.h
  COMMAND ${TAPEGRAD_PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. schema.proto
  DEPENDS schema.proto VERBATIM)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/schema.pb-c.c PROPERTIES COMPILE_OPTIONS -w)

# The io library exports none of its helpers, so this one has its own copies.
add_library(tapegrad_onnx SHARED ${CMAKE_CURRENT_BINARY_DIR}/schema.pb-c.c
  ../io/file.c ../io/memory.c ../io/stored.c ../io/text_index.c
  arena.c mirrors.c tensors.c types.c
  import/attributes.c import/emit.c import/load.c import/nodes.c import/survey.c import/table.c import/values.c
  import/elementwise.c import/mirrored.c import/networks.c import/sequences.c import/sources.c)
target_sources(tapegrad_onnx PRIVATE export/formula.c export/node.c export/save.c export/steps.c
  export/elementwise.c export/mirrored.c export/movement.c export/networks.c export/windows.c)
add_library(tapegrad::onnx ALIAS tapegrad_onnx)
tapegrad_source_target(tapegrad_onnx)
set_target_properties(tapegrad_onnx PROPERTIES OUTPUT_NAME tapegrad-onnx)
tapegrad_use_system(tapegrad_onnx c_locale files memory_stream)
target_include_directories(tapegrad_onnx SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tapegrad_onnx PUBLIC tapegrad PRIVATE PkgConfig::TAPEGRAD_PROTOBUF_C m)
