stoker_add_library(workspace
  PUBLIC absl::inlined_vector absl::status absl::statusor absl::strings absl::time
         Threads::Threads
  PRIVATE absl::str_format ${CMAKE_DL_LIBS})
