cmake_minimum_required(VERSION 3.22)
project(ulpgate VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/hip.cmake)
include(cmake/version.cmake)

add_subdirectory(harness)
add_subdirectory(references)
add_subdirectory(kernels)

include(cmake/install.cmake)

if(ULPGATE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
