# The target ug_version gives "version.h", with UG_VERSION and UG_COMMIT. Each build runs this file as a script, which
# rewrites the header only if the commit or the dirty state has changed.

if(CMAKE_SCRIPT_MODE_FILE)
  execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=* WORKING_DIRECTORY ${source}
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  file(CONFIGURE OUTPUT ${header} CONTENT "#define UG_VERSION \"${version}\"\n#define UG_COMMIT \"${commit}\"\n")
  return()
endif()

set(header ${PROJECT_BINARY_DIR}/generated/version.h)
add_custom_target(ug_version_header BYPRODUCTS ${header}
  COMMAND ${CMAKE_COMMAND} -Dsource=${PROJECT_SOURCE_DIR} -Dversion=${PROJECT_VERSION} -Dheader=${header}
          -P ${CMAKE_CURRENT_LIST_FILE} VERBATIM)
add_library(ug_version INTERFACE)
target_include_directories(ug_version INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(ug_version INTERFACE "UG_COMPILER=\"${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}\"")
add_dependencies(ug_version ug_version_header)
