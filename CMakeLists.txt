cmake_minimum_required(VERSION 3.22)
project(tapegrad VERSION 0.1.0 DESCRIPTION "A reverse-mode autograd tape runtime in C" LANGUAGES C)

option(TAPEGRAD_BUILD_PROGRAMS "Build the tool, the examples and the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TAPEGRAD_BUILD_TESTS "Build the tests where CMocka is found" ${PROJECT_IS_TOP_LEVEL})
option(TAPEGRAD_WERROR "Treat warnings in the source as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Sources.cmake)
add_subdirectory(src)

if(TAPEGRAD_BUILD_PROGRAMS)
  # tools, examples and bench
endif()
