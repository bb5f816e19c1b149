# Build options, the flags that all targets share, and the layout of the build folder.
#
# The build folder mirrors an installation (bin, lib, lib/ulpgate, share/ulpgate), so the harness finds its worker,
# plugins and suites in one way: relative to libulpgate.so.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

option(ULPGATE_TESTS "Build the tests" OFF)
option(ULPGATE_WERROR "Treat warnings as errors" OFF)
option(ULPGATE_SANITIZE "Build host code under ASan and UBSan" OFF)
option(ULPGATE_HIP_ON_CUDA "Build the HIP backend and kernels with nvcc, to test them on an NVIDIA GPU" OFF)
option(ULPGATE_COMPILE_CHECK "Compile GPU code as cheaply as shows that it compiles; not for timing" OFF)

include(cmake/cards.cmake)
include(cmake/cuda.cmake)

set(CMAKE_C_STANDARD 17)
set(CMAKE_CXX_STANDARD 20)
if(CMAKE_VERSION VERSION_LESS 3.25.2) # these do not know that nvcc has C++20
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>")
else()
  set(CMAKE_CUDA_STANDARD 20)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Assertions guard verdicts, so they stay on.
set(CMAKE_C_FLAGS_RELEASE "-O3")

set(host "$<COMPILE_LANGUAGE:C,CXX>")
add_compile_options("$<${host}:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
add_compile_definitions("$<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>")

# Inputs and budgets must have the same bits everywhere, so nothing is contracted. The rest lets loops vectorise.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C>:-ffp-contract=off;-fno-math-errno;-fno-trapping-math;-fopenmp-simd;-fno-semantic-interposition>")

if(ULPGATE_WERROR)
  add_compile_options("$<${host}:-Werror>" "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
endif()
if(ULPGATE_SANITIZE)
  add_compile_options("$<${host}:-fsanitize=address,undefined;-fno-sanitize-recover=all;-fno-omit-frame-pointer;-g1>")
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-O1> $<$<COMPILE_LANGUAGE:CXX>:-O0>) # kernels take 4 times as long at -O1
  add_link_options(-fsanitize=address,undefined)
endif()

set(ULPGATE_PLUGIN_DIR ${PROJECT_BINARY_DIR}/lib/ulpgate)

# ulpgate_plugin(TARGET FILE SOURCE...) builds lib/ulpgate/FILE.so and installs it.
function(ulpgate_plugin target file)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${file} LIBRARY_OUTPUT_DIRECTORY ${ULPGATE_PLUGIN_DIR} INSTALL_RPATH "$ORIGIN/.."
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  target_link_libraries(${target} PRIVATE ug_headers)
  install(TARGETS ${target} LIBRARY DESTINATION lib/ulpgate)
endfunction()

# ulpgate_python_folder(SOURCE PATH) puts a folder of Python at lib/ulpgate/PATH: a link in the build, a copy installed.
function(ulpgate_python_folder source path)
  get_filename_component(parent ${ULPGATE_PLUGIN_DIR}/${path} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${ULPGATE_PLUGIN_DIR}/${path} SYMBOLIC)
  install(DIRECTORY ${source}/ DESTINATION lib/ulpgate/${path} PATTERN __pycache__ EXCLUDE)
endfunction()
