# Run by scripts/soak, not by CTest.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(stoker_soak ${sources})
stoker_apply_settings(stoker_soak)
target_link_libraries(stoker_soak PRIVATE stoker::readers)
