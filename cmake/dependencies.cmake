# The libraries that scripts/setup installs.

find_package(Threads REQUIRED)
find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(MPFR IMPORTED_TARGET mpfr>=4)
  pkg_check_modules(SLEEF IMPORTED_TARGET sleef)
  pkg_check_modules(JANSSON IMPORTED_TARGET jansson)
  pkg_check_modules(XXHASH IMPORTED_TARGET libxxhash)
  pkg_check_modules(ZLIB IMPORTED_TARGET zlib)
  pkg_search_module(LUA IMPORTED_TARGET lua5.4 lua-5.4 lua>=5.4)
  pkg_search_module(HDF5 IMPORTED_TARGET hdf5-serial hdf5)
endif()
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
find_path(BOOST_CONTEXT_INCLUDE_DIR boost/context/detail/fcontext.hpp)
find_library(BOOST_CONTEXT_LIBRARY NAMES libboost_context.a boost_context)

# All that are missing go in one message: under pip, it is the only guide that a user gets.
set(variables PKG_CONFIG_FOUND MPFR_FOUND SLEEF_FOUND JANSSON_FOUND XXHASH_FOUND LUA_FOUND HDF5_FOUND
  ZLIB_FOUND DLPACK_INCLUDE_DIR BOOST_CONTEXT_INCLUDE_DIR BOOST_CONTEXT_LIBRARY)
set(packages pkg-config libmpfr-dev libsleef-dev libjansson-dev libxxhash-dev liblua5.4-dev libhdf5-dev
  zlib1g-dev libdlpack-dev libboost-context-dev libboost-context-dev)
set(missing "")
foreach(variable package IN ZIP_LISTS variables packages)
  if(NOT ${variable})
    list(APPEND missing ${package})
  endif()
endforeach()
if(missing)
  list(REMOVE_DUPLICATES missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "ulpgate needs libraries that were not found. On Debian or Ubuntu, run this and try again:\n"
    "  sudo apt-get install ${missing}\n")
endif()

# The public headers: all that a kernel or a reference sees of the harness.
add_library(ug_headers INTERFACE)
target_include_directories(ug_headers INTERFACE ${PROJECT_SOURCE_DIR}/harness/include)
target_include_directories(ug_headers SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})
