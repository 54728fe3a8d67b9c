stoker_find_library(gloo gloo/allreduce.h)
stoker_find_library(sodium sodium.h)

stoker_add_library(collectives
  PUBLIC stoker::workspace
  PRIVATE absl::flat_hash_map stoker_deps::gloo stoker_deps::sodium)

# At -O2, g++ vectorises only loops whose length it knows.
set_source_files_properties(transport/reduce.cc PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
set_source_files_properties(gloo/gloo_context.cc PROPERTIES
  COMPILE_OPTIONS -idirafter${CMAKE_CURRENT_SOURCE_DIR}/gloo/stand_in)
