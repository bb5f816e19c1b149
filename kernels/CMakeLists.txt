# Every FAMILY/*.cu is a source of kernels, which register themselves. Those of faulty/ go into the plugins faulty_*, and
# the rest into kernels_*. NAME_sm90.cu and NAME_sm100.cu are built for that family of GPUs alone, if it is among the
# architectures; any other is built for CUDA, HIP and the host.

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)

add_library(simt INTERFACE)
target_include_directories(simt INTERFACE .)
target_link_libraries(simt INTERFACE ug_headers)
target_compile_options(simt INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;-Xfatbin=-compress-all>")

if(ULPGATE_COMPILE_CHECK)
  target_compile_options(simt INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:${ULPGATE_NVCC_UNOPTIMISED}>")
endif()
set(hip_flags -DSIMT_HIP -I${CMAKE_CURRENT_SOURCE_DIR})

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

function(simt_plugin name compiler)
  ulpgate_plugin(${name} ${name} simt/plugin.cpp ${ARGN})
  target_link_libraries(${name} PRIVATE simt ug_version)
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  target_compile_definitions(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:PLUGIN_NAME=\"${name}\">"
    "$<$<COMPILE_LANGUAGE:CXX>:PLUGIN_COMPILER=\"${compiler}\">")
endfunction()

# Adds to PREFIX_cuda.so those of the sources that are named for this GPU.
function(simt_tuned prefix gpu architecture)
  set(tuned ${ARGN})
  list(FILTER tuned INCLUDE REGEX "_${gpu}\\.cu$")
  if(tuned)
    add_library(${prefix}_${gpu} OBJECT ${tuned})
    ulpgate_cuda_from_one_pass(${prefix}_${gpu} ${architecture})
    target_link_libraries(${prefix}_${gpu} PRIVATE simt)
    target_link_libraries(${prefix}_cuda PRIVATE ${prefix}_${gpu})
  endif()
endfunction()

function(simt_host_plugin prefix)
  # CMake gives a file one language, so the host compiles each through a C++ file that includes it.
  set(wrappers)
  foreach(source ${ARGN})
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/host/${source}.cpp)
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"${source}\"\n")
    list(APPEND wrappers ${wrapper})
  endforeach()
  simt_plugin(${prefix}_host "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" ${wrappers})
  target_link_libraries(${prefix}_host PRIVATE simt_emulator simt_blas_host)
endfunction()

function(simt_cuda_plugin prefix)
  set(compiler "${CMAKE_CUDA_COMPILER_ID} ${CMAKE_CUDA_COMPILER_VERSION}")
  if(ULPGATE_COMPILE_CHECK)
    string(APPEND compiler " unoptimised")
  endif()
  simt_plugin(${prefix}_cuda "${compiler}" ${portable_${prefix}})
  target_link_libraries(${prefix}_cuda PRIVATE simt_blas_cuda)
  if(90 IN_LIST ULPGATE_SMS)
    simt_tuned(${prefix} sm90 90a ${all_${prefix}})
  endif()
  # Code for the family 100f runs on sm_100 and sm_103. CUDA 12.9 is the first to have families.
  if((100 IN_LIST ULPGATE_SMS OR 103 IN_LIST ULPGATE_SMS) AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.9)
    simt_tuned(${prefix} sm100 100f ${all_${prefix}})
  endif()
endfunction()

function(simt_hip_plugin prefix)
  simt_plugin(${prefix}_hip "${HIP_COMPILER_NAME}")
  hip_sources(${prefix}_hip "${hip_flags}" ${portable_${prefix}})
  target_link_libraries(${prefix}_hip PRIVATE simt_blas_hip)
endfunction()

file(GLOB all_kernels RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */*.cu)
set(all_faulty ${all_kernels})
list(FILTER all_kernels EXCLUDE REGEX "^faulty/")
list(FILTER all_faulty INCLUDE REGEX "^faulty/")
# These need no more of Hopper than simt/squares.h, so the host builds them too.
set(emulated_kernels gdn/delta_rule_sm90.cu)
foreach(prefix kernels faulty)
  set(portable_${prefix} ${all_${prefix}})
  list(FILTER portable_${prefix} EXCLUDE REGEX "_sm[0-9]+\\.cu$")
  simt_host_plugin(${prefix} ${portable_${prefix}} ${emulated_${prefix}})
  if(ULPGATE_CUDA)
    simt_cuda_plugin(${prefix})
  endif()
endforeach()

# A compile check takes the planted faults to one architecture of each maker.
if(ULPGATE_CUDA AND ULPGATE_COMPILE_CHECK)
  list(GET ULPGATE_SMS 0 lowest)
  ulpgate_cuda_from_one_pass(kernels_cuda ${ULPGATE_SMS})
  ulpgate_cuda_from_one_pass(faulty_cuda ${lowest})
endif()
if(ULPGATE_HIP AND ULPGATE_COMPILE_CHECK)
  set(faults ${portable_faulty})
  foreach(side ${ULPGATE_HIP_ARCHITECTURES} host)
    hip_compile_check(${side} ${CMAKE_CURRENT_SOURCE_DIR}/simt/simt.h "${hip_flags};-Wno-pragma-once-outside-header;-include;string"
      simt/blas_hip.cpp ${portable_kernels} ${faults})
    set(faults "")
  endforeach()
elseif(TARGET hip_runtime)
  add_library(simt_blas_hip STATIC)
  hip_sources(simt_blas_hip "${hip_flags}" simt/blas_hip.cpp)
  simt_hip_plugin(kernels)
  if(NOT ULPGATE_HIP_ON_CUDA)
    simt_hip_plugin(faulty)
  endif()
endif()

ulpgate_python_folder(upstream upstream)

if(ULPGATE_TESTS)
  enable_testing()
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/simt ${PROJECT_BINARY_DIR}/tests/simt)
endif()
