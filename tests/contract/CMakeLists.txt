tapegrad_add_test(float_state SOURCES test_float_state.c ../core/op_cases.c)
