add_executable(bench_train bench_train.c workloads.c)
tapegrad_source_target(bench_train)
target_link_libraries(bench_train PRIVATE example_support)

if(TARGET tapegrad::dist)
  add_executable(bench_dist bench_dist.c workloads.c)
  tapegrad_source_target(bench_dist)
  target_link_libraries(bench_dist PRIVATE example_support tapegrad::dist)
endif()
