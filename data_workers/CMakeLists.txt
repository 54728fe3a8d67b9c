stoker_add_library(data_workers
  PUBLIC stoker::workspace
  PRIVATE absl::str_format ${CMAKE_DL_LIBS})

include(${PROJECT_SOURCE_DIR}/cmake/add_plugin.cmake)
set_property(GLOBAL PROPERTY stoker_plugin_headers ${CMAKE_CURRENT_SOURCE_DIR}/include)
