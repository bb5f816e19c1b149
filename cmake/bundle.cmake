# Run by `cmake --install`: copies to lib/ulpgate/deps what ULPGATE_BINARIES load, directly or not.

# These must be the target machine's own: they go with its loader, its other C++ libraries and its GPU driver.
set(glibc "^ld-linux" "^lib(c|m|mvec|dl|rt|pthread|resolv|util|anl)\\.so")
set(compiler "^lib(stdc\\+\\+|gcc_s)\\.so")
set(cuda "^lib(cuda|cublas|cupti|cufft|curand|cusolver|cusparse|cudnn|nccl|nv)")
set(rocm "^lib(amdhip|amd_|hsa|hip|roc)")

file(GET_RUNTIME_DEPENDENCIES MODULES ${ULPGATE_BINARIES} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES ${glibc} ${compiler} ${cuda} ${rocm})

# Each is a plain file under the name that the loader asks for: links do not survive every way of copying a folder.
foreach(library ${libraries})
  get_filename_component(name ${library} NAME)
  if(NOT name MATCHES "^libulpgate")
    file(REAL_PATH ${library} file)
    file(INSTALL ${file} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/ulpgate/deps RENAME ${name})
  endif()
endforeach()
