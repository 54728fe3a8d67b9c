stoker_find_package(CLI11 HEADER_ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(stoker_cli ${sources})
set_target_properties(stoker_cli PROPERTIES
  OUTPUT_NAME stoker RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
stoker_apply_settings(stoker_cli)
target_link_libraries(stoker_cli
  PRIVATE stoker::training stoker::onnx stoker::readers absl::cleanup absl::str_format CLI11::CLI11)

# Optimising the parser takes longer than all its runs together.
set_source_files_properties(command_line.cc PROPERTIES
  COMPILE_OPTIONS -O0
  SKIP_UNITY_BUILD_INCLUSION ON)
