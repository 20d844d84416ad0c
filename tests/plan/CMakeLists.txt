find_package(Threads REQUIRED)

tapegrad_add_test(plan_steps SOURCES test_steps.c trainer.c)
target_compile_definitions(test_plan_steps PRIVATE ON_CPU)
tapegrad_add_test(plan_journals INTERNAL SOURCES test_journals.c)
tapegrad_add_test(plan_tangles SOURCES test_tangles.c)
tapegrad_add_test(cancel INTERNAL SOURCES test_cancel.c trainer.c LIBRARIES Threads::Threads)
tapegrad_add_test(plan_graphs SOURCES test_graphs.c)
