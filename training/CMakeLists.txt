stoker_find_package(tomlplusplus)

stoker_add_library(training
  PUBLIC stoker::data_workers stoker::nets
  PRIVATE stoker::onnx stoker::readers tomlplusplus::tomlplusplus absl::str_format)
