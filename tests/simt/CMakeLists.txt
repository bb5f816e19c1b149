# test_X.cpp is a cmocka program, named simt_X, that runs on the host's emulator.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB tests CONFIGURE_DEPENDS test_*.cpp)
foreach(source ${tests})
  string(REGEX REPLACE ".*/test_(.+)\\.cpp$" "simt_\\1" name ${source})
  add_executable(test_${name} ${source})
  target_include_directories(test_${name} PRIVATE ../unit)
  target_link_libraries(test_${name} PRIVATE simt_emulator PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()
