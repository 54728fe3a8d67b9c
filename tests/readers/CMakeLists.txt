add_subdirectory(servers)

# zlib writes what the readers inflate with another library.
find_package(ZLIB REQUIRED)
find_package(hwy REQUIRED)
find_package(JPEG REQUIRED)
stoker_import_library(zstd zstd.h)
stoker_add_tests(readers stoker::readers hwy::hwy stoker_deps::zstd ZLIB::ZLIB JPEG::JPEG)
target_link_libraries(readers_test PRIVATE stoker_test_servers)
target_compile_definitions(readers_test PRIVATE
  STOKER_READERS_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
if(TARGET stoker_arrow_module)
  target_compile_definitions(readers_test PRIVATE STOKER_HAVE_ARROW)
  # The module exports none of its decoders. Google's Snappy is their oracle.
  stoker_import_library(snappy snappy.h)
  target_link_libraries(readers_test PRIVATE stoker_deps::snappy)
  set(decoders ${PROJECT_SOURCE_DIR}/data_workers/readers/arrow_module/parquet)
  target_sources(readers_test PRIVATE ${decoders}/number_runs.cc ${decoders}/snappy.cc)
endif()
target_sources(readers_test PRIVATE ../heap_counter.cc)
