# Every FAMILY/*.cu is a source of kernels, which register themselves. Those of faulty/ go into the plugins faulty_*, and
# the rest into kernels_*. NAME_sm90.cu and NAME_sm100.cu are built for that GPU alone; any other is built for CUDA and
# for the host.

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)

add_library(simt INTERFACE)
target_include_directories(simt INTERFACE .)
target_link_libraries(simt INTERFACE ug_headers)
target_compile_options(simt INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;-Xfatbin=-compress-all>")

add_library(simt_emulator STATIC simt/emulator.cpp simt/fiber.cpp)
target_include_directories(simt_emulator SYSTEM PRIVATE ${BOOST_CONTEXT_INCLUDE_DIR})
target_link_libraries(simt_emulator PUBLIC simt PRIVATE ${BOOST_CONTEXT_LIBRARY})

# These load their matrix library at run time, so a plugin loads without it.
add_library(simt_blas_host STATIC simt/blas_host.cpp)
target_link_libraries(simt_blas_host PRIVATE simt ${CMAKE_DL_LIBS})
if(ULPGATE_CUDA)
  add_library(simt_blas_cuda STATIC simt/blas_cuda.cpp)
  target_link_libraries(simt_blas_cuda PRIVATE simt CUDA::cudart_static ${CMAKE_DL_LIBS})
endif()

function(simt_plugin name language)
  ulpgate_plugin(${name} ${name} simt/plugin.cpp ${ARGN})
  target_link_libraries(${name} PRIVATE simt ug_version)
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  target_compile_definitions(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:PLUGIN_NAME=\"${name}\">"
    "$<$<COMPILE_LANGUAGE:CXX>:PLUGIN_COMPILER=\"${CMAKE_${language}_COMPILER_ID} ${CMAKE_${language}_COMPILER_VERSION}\">")
endfunction()

# Adds to PREFIX_cuda.so those of the sources that are named for this GPU.
function(simt_tuned prefix gpu architecture)
  set(tuned ${ARGN})
  list(FILTER tuned INCLUDE REGEX "_${gpu}\\.cu$")
  if(tuned)
    add_library(${prefix}_${gpu} OBJECT ${tuned})
    set_target_properties(${prefix}_${gpu} PROPERTIES CUDA_ARCHITECTURES ${architecture})
    target_link_libraries(${prefix}_${gpu} PRIVATE simt)
    target_link_libraries(${prefix}_cuda PRIVATE ${prefix}_${gpu})
  endif()
endfunction()

# Builds PREFIX_host.so and PREFIX_cuda.so.
function(simt_plugins prefix)
  set(portable ${ARGN})
  list(FILTER portable EXCLUDE REGEX "_sm[0-9]+\\.cu$")

  # CMake gives a file one language, so the host compiles each through a C++ file that includes it.
  set(wrappers)
  foreach(source ${portable})
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/host/${source}.cpp)
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"${source}\"\n")
    list(APPEND wrappers ${wrapper})
  endforeach()
  simt_plugin(${prefix}_host CXX ${wrappers})
  target_link_libraries(${prefix}_host PRIVATE simt_emulator simt_blas_host)

  if(NOT ULPGATE_CUDA)
    return()
  endif()
  simt_plugin(${prefix}_cuda CUDA ${portable})
  target_link_libraries(${prefix}_cuda PRIVATE simt_blas_cuda)
  simt_tuned(${prefix} sm90 90a-real ${ARGN})
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8) # the first to know Blackwell
    simt_tuned(${prefix} sm100 100a-real ${ARGN})
  endif()
endfunction()

file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */*.cu)
set(faulty ${sources})
list(FILTER sources EXCLUDE REGEX "^faulty/")
list(FILTER faulty INCLUDE REGEX "^faulty/")
simt_plugins(kernels ${sources})
simt_plugins(faulty ${faulty})
ulpgate_python_folder(upstream upstream)

if(ULPGATE_TESTS)
  enable_testing()
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/simt ${PROJECT_BINARY_DIR}/tests/simt)
endif()
