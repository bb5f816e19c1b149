# Finds a HIP compiler, and gives the functions that call it. CMake's own HIP language is not used: it knows neither
# Debian's layout nor nvcc before 3.28.

find_path(ULPGATE_ROCM include/hip/hip_runtime.h HINTS ENV ROCM_PATH PATHS /opt/rocm /usr NO_DEFAULT_PATH
  DOC "The root of ROCm, or /usr for a distribution's")
find_program(ULPGATE_HIP_COMPILER NAMES amdclang++ clang++ NO_DEFAULT_PATH
  HINTS ${ULPGATE_ROCM}/lib/llvm/bin ${ULPGATE_ROCM}/llvm/bin DOC "The clang++ that compiles HIP")

# Only AMD's own ROCm, which has its compiler within it, is taken unasked.
if(ULPGATE_ROCM AND ULPGATE_HIP_COMPILER AND NOT ULPGATE_HIP_ON_CUDA)
  option(ULPGATE_HIP "Build the HIP backend and kernels" ON)
else()
  option(ULPGATE_HIP "Build the HIP backend and kernels" OFF)
endif()

# These two set HIP_COMMAND, HIP_TARGETS (its flags for the architectures), HIP_COMPILER_NAME and HIP_BUILT_FOR, and
# fill in the target hip_runtime.
macro(use_amd_compiler)
  find_program(ULPGATE_HIP_COMPILER NAMES clang++-22 clang++-21 clang++-20 clang++)
  find_library(ULPGATE_HIP_LIBRARY amdhip64 HINTS ${ULPGATE_ROCM}/lib)
  find_path(ULPGATE_HIP_BITCODE ocml.bc NO_DEFAULT_PATH DOC "The device library, if the compiler has none of its own"
    HINTS ${ULPGATE_ROCM}/amdgcn/bitcode ${PROJECT_SOURCE_DIR}/.rocm/lib/amdgcn/bitcode)
  if(NOT ULPGATE_ROCM OR NOT ULPGATE_HIP_COMPILER OR NOT ULPGATE_HIP_LIBRARY)
    message(FATAL_ERROR "ULPGATE_HIP needs ROCm. Set ROCM_PATH to it, or on Debian 12 run scripts/setup --hip")
  endif()
  if(NOT ULPGATE_HIP_ARCHITECTURES)
    present_hip_architectures(architectures /sys/class/kfd/kfd/topology)
    set(ULPGATE_HIP_ARCHITECTURES "${architectures}" CACHE STRING "AMD architectures to build for" FORCE)
  endif()

  # Bit-exact kernels need subnormals, correctly rounded quotients, and a way to forbid fusing.
  set(HIP_COMMAND ${ULPGATE_HIP_COMPILER} -x hip -std=c++20 --rocm-path=${ULPGATE_ROCM} -fPIC -fvisibility=hidden
    -fno-gpu-flush-denormals-to-zero -fhip-fp32-correctly-rounded-divide-sqrt -ffp-contract=fast-honor-pragmas
    -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-pass-failed)
  if(ULPGATE_WERROR)
    list(APPEND HIP_COMMAND -Werror)
  endif()
  if(NOT ULPGATE_ROCM MATCHES "^/usr/?$") # clang would look there only after /usr/include, which may have another HIP
    list(APPEND HIP_COMMAND -isystem ${ULPGATE_ROCM}/include)
  endif()
  if(ULPGATE_HIP_BITCODE)
    list(APPEND HIP_COMMAND --rocm-device-lib-path=${ULPGATE_HIP_BITCODE})
  endif()
  if(ULPGATE_COMPILE_CHECK)
    list(APPEND HIP_COMMAND -O0 -DSIMT_UNOPTIMISED)
  else()
    list(APPEND HIP_COMMAND -O3)
  endif()

  file(STRINGS ${ULPGATE_ROCM}/include/hip/hip_version.h release REGEX "define HIP_VERSION_M(AJ|IN)OR ")
  string(REGEX MATCHALL "[0-9]+" release "${release}")
  list(JOIN release "." release)
  set(HIP_PRELUDE "")
  set(pattern "^gfx[0-9]+[0-9a-f]$")
  if(release VERSION_LESS 5.3)
    set(HIP_PRELUDE -include ${PROJECT_SOURCE_DIR}/cmake/hip/headers_5.h)
    set(pattern "^gfx9[0-9][0-9a-f]$")
  endif()
  foreach(architecture ${ULPGATE_HIP_ARCHITECTURES})
    if(NOT architecture MATCHES "${pattern}")
      message(FATAL_ERROR "ULPGATE_HIP_ARCHITECTURES takes names such as gfx942, and with HIP 5.2 only those of gfx9, "
        "not '${architecture}'")
    endif()
  endforeach()

  execute_process(COMMAND ${ULPGATE_HIP_COMPILER} -dumpversion OUTPUT_VARIABLE version OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(HIP_COMPILER_NAME "Clang ${version} with HIP ${release}")
  list(TRANSFORM ULPGATE_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE HIP_TARGETS)
  list(JOIN ULPGATE_HIP_ARCHITECTURES " " HIP_BUILT_FOR)
  get_filename_component(HIP_LIBRARY_DIR ${ULPGATE_HIP_LIBRARY} DIRECTORY)
  if(NOT HIP_LIBRARY_DIR IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
    set(ROCM_LIBRARY_DIR ${HIP_LIBRARY_DIR})
  endif()
  target_link_libraries(hip_runtime INTERFACE ${ULPGATE_HIP_LIBRARY})
endmacro()

# This build tests the backend's logic, so it is unoptimised, to be quick.
macro(use_nvcc_for_hip)
  if(ULPGATE_HIP OR NOT ULPGATE_CUDA)
    message(FATAL_ERROR "ULPGATE_HIP_ON_CUDA needs ULPGATE_CUDA, and takes the place of ULPGATE_HIP")
  endif()
  set(HIP_COMMAND ${CMAKE_CUDA_COMPILER} -x cu -std=c++20 --extended-lambda --expt-relaxed-constexpr
    -Xcompiler=-fPIC,-fvisibility=hidden ${ULPGATE_NVCC_UNOPTIMISED} -I${PROJECT_SOURCE_DIR}/cmake/hip/on_cuda)
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND HIP_COMMAND -ccbin=${CMAKE_CUDA_HOST_COMPILER})
  endif()
  list(TRANSFORM ULPGATE_SMS REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0" OUTPUT_VARIABLE HIP_TARGETS)
  set(HIP_COMPILER_NAME "NVIDIA ${CMAKE_CUDA_COMPILER_VERSION} with HIP renamed to CUDA and unoptimised")
  set(HIP_BUILT_FOR ${ULPGATE_CUDA_BUILT_FOR})
  set(HIP_LIBRARY_DIR ${ULPGATE_PLUGIN_DIR}/deps)
  target_link_libraries(hip_runtime INTERFACE CUDA::cudart_static)
  add_stand_in(hipblas hipblas 3 CUDA::cublas)
  add_stand_in(roctracer roctracer64 4 CUDA::cupti)
endmacro()

function(add_stand_in source file major library)
  add_library(stand_in_${source} MODULE cmake/hip/on_cuda/${source}.cpp)
  set_target_properties(stand_in_${source} PROPERTIES OUTPUT_NAME ${file} SUFFIX .so.${major}
    LIBRARY_OUTPUT_DIRECTORY ${HIP_LIBRARY_DIR} CXX_VISIBILITY_PRESET hidden)
  target_include_directories(stand_in_${source} PRIVATE harness)
  target_link_libraries(stand_in_${source} PRIVATE ${library})
  install(TARGETS stand_in_${source} LIBRARY DESTINATION lib/ulpgate/deps)
endfunction()

# Adds the rule for one output. `flags` is a list, and anything after it is another file that the output needs.
function(hip_rule output source flags)
  get_filename_component(folder ${output} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(RELATIVE_PATH shown ${PROJECT_BINARY_DIR} ${output})
  set(dlpack "")
  if(NOT DLPACK_INCLUDE_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    set(dlpack -isystem ${DLPACK_INCLUDE_DIR})
  endif()
  set(depfile -MD -MF ${output}.d -MT ${output})
  if(--cuda-device-only IN_LIST flags) # clang's driver asks only the host's side for one
    set(depfile -Xclang -dependency-file -Xclang ${output}.d -Xclang -MT -Xclang ${output})
  endif()
  add_custom_command(OUTPUT ${output} DEPENDS ${source} ${ARGN} DEPFILE ${output}.d COMMENT "Building HIP ${shown}"
    COMMAND ${HIP_COMMAND} ${flags} -I${PROJECT_SOURCE_DIR}/harness/include ${dlpack} ${depfile} ${source} -o ${output}
    VERBATIM)
endfunction()

# Compiles sources into a target, for every architecture.
function(hip_sources target flags)
  foreach(source ${ARGN})
    get_filename_component(source ${source} ABSOLUTE)
    string(REGEX REPLACE ".*/([^/]+)/([^/]+)$" "${CMAKE_CURRENT_BINARY_DIR}/hip/\\1/\\2.o" object ${source})
    hip_rule(${object} ${source} "${HIP_PRELUDE};${HIP_TARGETS};${flags};-c")
    target_sources(${target} PRIVATE ${object})
  endforeach()
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX BUILD_RPATH ${HIP_LIBRARY_DIR})
  target_link_libraries(${target} PRIVATE hip_runtime ${CMAKE_DL_LIBS})
endfunction()

# Adds a target that compiles sources for one side, `host` or an architecture, and links no plugin. Parsing the
# headers is most of what a file costs, and clang takes a precompiled header only for one side at a time.
function(hip_compile_check side header flags)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/hip/${side})
  if(side STREQUAL "host")
    list(APPEND flags ${HIP_TARGETS} --cuda-host-only -Wno-unused-command-line-argument)
  else()
    list(APPEND flags --offload-arch=${side} --cuda-device-only --no-gpu-bundle-output)
  endif()
  hip_rule(${folder}/headers.pch ${header} "${HIP_PRELUDE};${flags};-S;-Xclang;-emit-pch;-fpch-instantiate-templates")
  set(outputs "")
  foreach(source ${ARGN})
    hip_rule(${folder}/${source}.o ${CMAKE_CURRENT_SOURCE_DIR}/${source}
      "${flags};-Xclang;-include-pch;-Xclang;${folder}/headers.pch;-c" ${folder}/headers.pch)
    list(APPEND outputs ${folder}/${source}.o)
  endforeach()
  add_custom_target(hip_check_${side} ALL DEPENDS ${outputs})
endfunction()

if(ULPGATE_HIP OR ULPGATE_HIP_ON_CUDA)
  add_library(hip_runtime INTERFACE)
  if(ULPGATE_HIP_ON_CUDA)
    use_nvcc_for_hip()
  else()
    use_amd_compiler()
  endif()
  message(STATUS "HIP: ${HIP_BUILT_FOR}, by ${HIP_COMPILER_NAME}")
endif()
