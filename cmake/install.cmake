# What `cmake --install` puts beside the targets: headers, suites, and in lib/ulpgate/deps the shared libraries that the
# targets need. Every path between them is relative, so the folder can be copied to a machine that has only glibc (no
# older than the build's), libstdc++, and CUDA or ROCm.

install(DIRECTORY harness/include/ulpgate DESTINATION include)
install(DIRECTORY ${DLPACK_INCLUDE_DIR}/dlpack DESTINATION include) # kernel.h includes it
install(DIRECTORY suites DESTINATION share/ulpgate)

# What a plugin's build finds: find_package(ulpgate), or `pkg-config ulpgate`.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/generated/ulpgate-config-version.cmake
  COMPATIBILITY SameMajorVersion)
configure_file(cmake/ulpgate.pc.in generated/ulpgate.pc @ONLY)
install(FILES cmake/ulpgate-config.cmake ${PROJECT_BINARY_DIR}/generated/ulpgate-config-version.cmake
  DESTINATION lib/cmake/ulpgate)
install(FILES ${PROJECT_BINARY_DIR}/generated/ulpgate.pc DESTINATION lib/pkgconfig)

# Sets `result` to the targets of `folder` and its subfolders.
function(collect_targets result folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder ${subfolders})
    collect_targets(below ${subfolder})
    list(APPEND targets ${below})
  endforeach()
  set(${result} "${targets}" PARENT_SCOPE)
endfunction()

# DT_RPATH, unlike DT_RUNPATH, is also searched for the libraries' own libraries, so those are copied unchanged.
function(search_own_folder target folder)
  file(RELATIVE_PATH to_root ${folder} ${PROJECT_BINARY_DIR})
  string(REGEX REPLACE "/$" "" to_root ${to_root})
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH
    "$ORIGIN/${to_root}/lib" "$ORIGIN/${to_root}/lib/ulpgate/deps" ${CUDAToolkit_LIBRARY_DIR} ${ROCM_LIBRARY_DIR})
  set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS LINKER:--disable-new-dtags)
endfunction()

# The build folder mirrors an installation, so the installed binaries are those that are built in its bin and lib.
function(bundle_libraries)
  collect_targets(all_targets ${PROJECT_SOURCE_DIR})
  foreach(target ${all_targets})
    get_target_property(type ${target} TYPE)
    if(type STREQUAL EXECUTABLE)
      get_target_property(folder ${target} RUNTIME_OUTPUT_DIRECTORY)
    elseif(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
      get_target_property(folder ${target} LIBRARY_OUTPUT_DIRECTORY)
    else()
      continue()
    endif()
    string(REPLACE "${PROJECT_BINARY_DIR}/" "" place "${folder}")
    if(place MATCHES "^(bin|lib)(/|$)")
      search_own_folder(${target} ${folder})
      list(APPEND binaries $<TARGET_FILE:${target}>)
    endif()
  endforeach()
  install(CODE "set(ULPGATE_BINARIES \"${binaries}\")")
  install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/bundle.cmake)
endfunction()

bundle_libraries()
