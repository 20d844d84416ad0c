# Fails unless LIBRARY exports exactly the symbols in the file LIST. With -DUPDATE=ON it writes that file.
execute_process(COMMAND ${NM} --dynamic --defined-only ${LIBRARY} OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [A-Za-z] [A-Za-z][^\n]*" exported "${table}") # names with a leading _ are the toolchain's
list(TRANSFORM exported REPLACE "^ . " "")
list(REMOVE_ITEM exported mangle_path) # gcov's, in a build for coverage
list(SORT exported)
if(UPDATE)
  list(JOIN exported "\n" text)
  file(WRITE ${LIST} "${text}\n")
endif()

file(STRINGS ${LIST} listed)
set(lost ${listed})
set(unlisted ${exported})
list(REMOVE_ITEM lost ${exported})
list(REMOVE_ITEM unlisted ${listed})
if(lost)
  message(SEND_ERROR "${LIBRARY} no longer exports: ${lost}")
endif()
if(unlisted)
  message(SEND_ERROR "Hide these symbols, or add them to ${LIST}: ${unlisted}")
endif()
