find_package(MPI REQUIRED COMPONENTS C)
set(mpirun ${PROJECT_SOURCE_DIR}/scripts/mpirun-local)

add_library(dist_training OBJECT training.c)
target_link_libraries(dist_training PUBLIC test_support tapegrad::dist)

add_executable(test_dist_group test_group.c backward_cases.c fixture.c memory_cases.c timeout_cases.c ../release/digest.c)
target_link_libraries(test_dist_group PRIVATE dist_training test_support MPI::MPI_C ${CMAKE_DL_LIBS})
target_link_options(test_dist_group PRIVATE LINKER:--export-dynamic-symbol=clock_gettime)

# A failed assertion aborts its rank, so that mpirun ends the others. Open MPI leaks, so the tests count for themselves.
set(environment CMOCKA_TEST_ABORT=1 LSAN_OPTIONS=detect_leaks=0)
function(add_group_test name ranks)
  add_test(NAME ${name} COMMAND ${mpirun} -n ${ranks} $<TARGET_FILE:test_dist_group> ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()
foreach(ranks 1 2 3)
  add_group_test(dist_${ranks}_ranks ${ranks})
endforeach()

if(TAPEGRAD_BUILD_PROGRAMS)
  add_executable(dist_worker worker.c)
  target_link_libraries(dist_worker PRIVATE dist_training test_support)
  tapegrad_add_test(dist_job SOURCES test_job.c LIBRARIES test_programs tapegrad::dist)
  target_compile_definitions(test_dist_job PRIVATE
    MPIRUN="${mpirun}" PROGRAM_FOLDER="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  set_tests_properties(dist_job PROPERTIES ENVIRONMENT LSAN_OPTIONS=detect_leaks=0)
  add_dependencies(test_dist_job dist_worker fashion_mnist_mpi)
endif()

add_test(NAME tapegrad_dist_symbols
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:tapegrad_dist>
          -DLIST=${PROJECT_SOURCE_DIR}/tests/core/tapegrad_dist_symbols.txt
          -P ${PROJECT_SOURCE_DIR}/tests/core/compare_symbols.cmake)

if(NOT TAPEGRAD_CUDA OR NOT TAPEGRAD_NCCL)
  return()
endif()
# These take a GPU for each rank, or report "skipped".
add_group_test(gpu_nccl_1_rank 1 --nccl)
add_group_test(gpu_nccl_2_ranks 2 --nccl)

add_library(emulated_nccl MODULE emulated_nccl.c)
target_include_directories(emulated_nccl PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(emulated_nccl SYSTEM PRIVATE
  ${NCCL_INCLUDE_DIR} $<TARGET_PROPERTY:tapegrad_cuda_host,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(emulated_nccl PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS} m)
set_target_properties(emulated_nccl PROPERTIES OUTPUT_NAME nccl SUFFIX .so.2 C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/emulated)
add_group_test(emulated_nccl 3 --emulated-nccl)
set_tests_properties(emulated_nccl PROPERTIES
  ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/lib/emulated)
