stoker_find_library(archive archive.h)
stoker_find_library(isal isa-l.h)
stoker_find_library(zstd zstd.h)
stoker_find_package(FastFloat HEADER_ONLY)
stoker_find_package(simdjson)
stoker_find_package(JPEG)
stoker_find_package(PNG)
stoker_find_package(hwy)
stoker_add_library(readers
  PUBLIC stoker::data_workers
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::str_format
          stoker_deps::archive stoker_deps::isal stoker_deps::zstd
          FastFloat::fast_float simdjson::simdjson hwy::hwy JPEG::JPEG PNG::PNG)
