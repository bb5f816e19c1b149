# Each NAME.c here defines `const ug_op ug_op_NAME`. Together they are a plugin like anyone's.
file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB common CONFIGURE_DEPENDS common/*.c)

set(ops "")
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  string(APPEND ops " OP(${name})")
endforeach()
file(CONFIGURE OUTPUT generated/op_list.h CONTENT "#define EACH_OP(OP)${ops}\n")

add_library(ug_references OBJECT ${sources} ${common})
target_include_directories(ug_references PRIVATE . ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(ug_references PUBLIC ug_headers m PRIVATE ug_version)
set_target_properties(ug_references PROPERTIES C_VISIBILITY_PRESET hidden)

ulpgate_plugin(references references)
target_link_libraries(references PRIVATE ug_references ulpgate)
