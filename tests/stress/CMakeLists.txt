find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)

add_library(stress_network OBJECT network.c)
target_link_libraries(stress_network PUBLIC test_support)

tapegrad_add_test(out_of_memory INTERNAL SOURCES test_out_of_memory.c ../core/op_cases.c LIBRARIES stress_network)
target_link_options(test_out_of_memory PRIVATE LINKER:--wrap=tgi_cache_take,--wrap=tgi_cache_allocate)

tapegrad_add_test(threads SOURCES test_threads.c
  LIBRARIES stress_network nn_test_support OpenMP::OpenMP_C Threads::Threads)
tapegrad_add_test(limits SOURCES test_limits.c LIBRARIES io_test_support)

# These two are small here, and take --full.
tapegrad_add_test(soak SOURCES test_soak.c LIBRARIES stress_network)
tapegrad_add_test(large SOURCES test_large.c)
