cmake_minimum_required(VERSION 3.22)
project(softcap C)

find_package(ulpgate 0.1 REQUIRED)

add_library(softcap MODULE op.c host.c plugin.c)
set_target_properties(softcap PROPERTIES PREFIX "")
target_link_libraries(softcap PRIVATE ulpgate::ulpgate m)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  set_target_properties(softcap PROPERTIES CUDA_ARCHITECTURES 80)
  target_sources(softcap PRIVATE cuda.cu)
  target_compile_definitions(softcap PRIVATE WITH_CUDA)
endif()

enable_testing()
add_test(NAME softcap
  COMMAND ulpgate::command run ${PROJECT_SOURCE_DIR}/suite.lua --plugin $<TARGET_FILE:softcap> --no-timing)
