# unit/LAYER/test_X.c is a cmocka program, named LAYER_X, that links that layer of the harness and the other C files of
# its folder; the oracle's also link the references. The end-to-end tests in cli/ are run by pytest.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB tests CONFIGURE_DEPENDS unit/*/test_*.c)
foreach(source ${tests})
  string(REGEX MATCH "unit/([^/]+)/test_([^/]+)\\.c$" _ ${source})
  set(layer ${CMAKE_MATCH_1})
  set(name ${CMAKE_MATCH_1}_${CMAKE_MATCH_2})
  file(GLOB support CONFIGURE_DEPENDS unit/${layer}/*.c)
  list(FILTER support EXCLUDE REGEX "/test_[^/]*$")
  add_executable(test_${name} ${source} ${support})
  target_include_directories(test_${name} PRIVATE unit)
  target_compile_definitions(test_${name} PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(test_${name} PRIVATE ug_${layer} PkgConfig::CMOCKA PkgConfig::MPFR)
  if(layer STREQUAL oracle)
    target_link_libraries(test_${name} PRIVATE ug_references)
  endif()
  add_test(NAME ${name} COMMAND test_${name})
endforeach()

# Plugins for the end-to-end tests, in tests/plugins of the build folder.
file(GLOB plugins CONFIGURE_DEPENDS plugins/*.c)
foreach(source ${plugins})
  get_filename_component(name ${source} NAME_WE)
  add_library(plugin_${name} MODULE ${source})
  set_target_properties(plugin_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY plugins)
  target_link_libraries(plugin_${name} PRIVATE ulpgate m)
endforeach()
