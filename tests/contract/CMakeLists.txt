tapegrad_add_test(float_state SOURCES test_float_state.c ../core/op_cases.c)

add_executable(ulp_sweep ulp_sweep.c)
target_link_libraries(ulp_sweep PRIVATE tapegrad m)
# The last two let the reference's loops be vectorised, and change no result.
target_compile_options(ulp_sweep PRIVATE -Wall -Wextra -ffp-contract=off -fno-math-errno -fno-trapping-math)
