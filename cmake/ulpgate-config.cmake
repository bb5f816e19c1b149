# Installed for find_package(ulpgate). It gives these targets:
#   ulpgate::headers   for a plugin of kernels alone, which links to nothing of ulpgate
#   ulpgate::ulpgate   for a plugin that brings ops: the headers, and the library that references and patterns call
#   ulpgate::command   the program, for add_test

if(TARGET ulpgate::headers)
  return()
endif()
get_filename_component(_ulpgate_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(ulpgate::headers INTERFACE IMPORTED)
set_target_properties(ulpgate::headers PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_ulpgate_prefix}/include")

add_library(ulpgate::ulpgate SHARED IMPORTED)
set_target_properties(ulpgate::ulpgate PROPERTIES IMPORTED_LOCATION "${_ulpgate_prefix}/lib/libulpgate.so"
  IMPORTED_SONAME libulpgate.so INTERFACE_LINK_LIBRARIES ulpgate::headers)

add_executable(ulpgate::command IMPORTED)
set_target_properties(ulpgate::command PROPERTIES IMPORTED_LOCATION "${_ulpgate_prefix}/bin/ulpgate")

unset(_ulpgate_prefix)
