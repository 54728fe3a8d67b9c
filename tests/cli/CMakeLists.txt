stoker_add_tests(cli stoker::training stoker::readers stoker_test_plugins)
target_link_libraries(cli_test PRIVATE stoker_test_servers)
add_dependencies(cli_test stoker_cli)
target_compile_definitions(cli_test PRIVATE
  STOKER_BINARY="$<TARGET_FILE:stoker_cli>"
  STOKER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
if(TARGET stoker_arrow_module)
  target_compile_definitions(cli_test PRIVATE STOKER_HAVE_ARROW)
endif()
if(TARGET stoker_simulated_module)
  target_compile_definitions(cli_test PRIVATE
    STOKER_SIM_MODULE="$<TARGET_FILE:stoker_simulated_module>")
endif()
