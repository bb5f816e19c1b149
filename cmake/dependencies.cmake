# The libraries that scripts/setup installs.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(MPFR REQUIRED IMPORTED_TARGET mpfr>=4)
pkg_check_modules(SLEEF REQUIRED IMPORTED_TARGET sleef)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_search_module(LUA REQUIRED IMPORTED_TARGET lua5.4 lua-5.4 lua>=5.4)
pkg_search_module(HDF5 REQUIRED IMPORTED_TARGET hdf5-serial hdf5)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

# The public headers: all that a kernel or a reference sees of the harness.
add_library(ug_headers INTERFACE)
target_include_directories(ug_headers INTERFACE ${PROJECT_SOURCE_DIR}/harness/include)
target_include_directories(ug_headers SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})
