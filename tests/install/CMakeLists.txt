# A user's project, which scripts/check-install copies out of the checkout and builds.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C)

if(TAPEGRAD_URL)
  include(FetchContent)
  FetchContent_Declare(tapegrad GIT_REPOSITORY ${TAPEGRAD_URL} GIT_TAG main)
  FetchContent_MakeAvailable(tapegrad)
else()
  find_package(tapegrad 0.1 REQUIRED)
endif()

add_executable(train train.c)
target_link_libraries(train PRIVATE tapegrad::io)
add_executable(train_static train.c)
target_link_libraries(train_static PRIVATE tapegrad::io_static)

if(TARGET tapegrad::dist)
  add_executable(ranks ranks.c)
  target_link_libraries(ranks PRIVATE tapegrad::dist)
  add_executable(ranks_static ranks.c)
  target_link_libraries(ranks_static PRIVATE tapegrad::dist_static)
endif()
