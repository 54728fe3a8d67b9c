find_package(Eigen3 REQUIRED NO_MODULE)
stoker_add_tests(workspace stoker::workspace Eigen3::Eigen)
set_source_files_properties(tensor/safetensors_test.cc PROPERTIES
  COMPILE_DEFINITIONS STOKER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
