# These examples have tests here, so they are built even inside another project.
if(NOT whole_project)
  add_subdirectory(../../examples/lstm lstm)
  add_subdirectory(../../examples/news news)
endif()
stoker_add_tests(training stoker::training stoker::readers stoker::onnx lstm_recall news_recommender)
target_link_libraries(training_test PRIVATE stoker_test_servers)

enable_language(C)
stoker_add_plugin(job_waves ../../examples/plugin_c/waves.c)
target_link_libraries(job_waves PRIVATE m)
add_dependencies(training_test job_waves)
target_compile_definitions(training_test PRIVATE
  STOKER_WAVES_PLUGIN="$<TARGET_FILE:job_waves>"
  STOKER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
