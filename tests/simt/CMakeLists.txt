# test_X.cpp is a cmocka program, named simt_X, that runs on the host's emulator.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

function(simt_test name source)
  add_executable(test_${name} ${source})
  target_include_directories(test_${name} PRIVATE ../unit)
  target_link_libraries(test_${name} PRIVATE simt_emulator PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

file(GLOB tests CONFIGURE_DEPENDS test_*.cpp)
foreach(source ${tests})
  string(REGEX REPLACE ".*/test_(.+)\\.cpp$" "simt_\\1" name ${source})
  simt_test(${name} ${source})
endforeach()

if(ULPGATE_SANITIZE)
  simt_test(simt_overrun_shared overrun_shared.cpp)
  set_tests_properties(simt_overrun_shared PROPERTIES PASS_REGULAR_EXPRESSION "heap-buffer-overflow.*128-byte region")
endif()

if(ULPGATE_HIP)
  set(listings "")
  foreach(architecture ${ULPGATE_HIP_ARCHITECTURES})
    set(listing ${CMAKE_CURRENT_BINARY_DIR}/rounding_${architecture}.s)
    hip_rule(${listing} ${CMAKE_CURRENT_SOURCE_DIR}/rounding_hip.cpp
      "${HIP_PRELUDE};${hip_flags};-O3;--offload-arch=${architecture};--cuda-device-only;-S")
    list(APPEND listings ${listing})
  endforeach()
  add_custom_target(rounding_hip ALL DEPENDS ${listings})
endif()
