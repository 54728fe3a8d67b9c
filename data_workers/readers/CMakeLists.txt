stoker_find_library(archive archive.h)
stoker_find_library(isal isa-l.h)
stoker_find_library(utf8proc utf8proc.h)
stoker_find_library(webp webp/decode.h)
stoker_find_library(webpdemux webp/demux.h)
stoker_find_library(zstd zstd.h)
stoker_find_package(CURL HEADER_ONLY 7.66)  # The library is loaded on first use.
stoker_find_package(FastFloat HEADER_ONLY)
stoker_find_package(simdjson)
stoker_find_package(JPEG)
stoker_find_package(PNG)
stoker_find_package(GIF 5.1)
stoker_find_package(TIFF 4.5)
stoker_find_package(hwy)
stoker_add_library(readers
  PUBLIC stoker::data_workers
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::str_format
          stoker_deps::archive stoker_deps::isal stoker_deps::utf8proc stoker_deps::zstd
          FastFloat::fast_float simdjson::simdjson hwy::hwy
          JPEG::JPEG PNG::PNG GIF::GIF TIFF::TIFF stoker_deps::webpdemux stoker_deps::webp)
target_include_directories(stoker_readers SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
target_link_libraries(stoker_readers PRIVATE ${CMAKE_DL_LIBS})

file(GLOB_RECURSE module_sources CONFIGURE_DEPENDS arrow_module/*.cc)
stoker_add_arrow_module(${module_sources})

# Writes a header whose function CollectENTRYs() joins the entries of all files and
# folders in `folder`. One called image_folder defines ImageFolderENTRYs(). Entries
# cannot register themselves, since the linker would drop them from a static library.
# More arguments name the files that are no entries.
function(stoker_collect_entries entry folder header)
  file(GLOB names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${folder}/*)
  list(FILTER names INCLUDE REGEX "^[a-z0-9_]+(\\.cc)?$")
  list(REMOVE_ITEM names ${ARGN})
  set(declarations "")
  set(calls "")
  foreach(name IN LISTS names)
    cmake_path(REMOVE_EXTENSION name)
    string(REPLACE "_" ";" words ${name})
    set(function "")
    foreach(word IN LISTS words)
      string(REGEX MATCH "(.)(.*)" unused ${word})
      string(TOUPPER ${CMAKE_MATCH_1} initial)
      string(APPEND function ${initial}${CMAKE_MATCH_2})
    endforeach()
    string(APPEND declarations "std::vector<${entry}> ${function}${entry}s();\n")
    string(APPEND calls "  for (const auto& one : ${function}${entry}s()) all.push_back(one);\n")
  endforeach()
  configure_file(entries.h.in generated/${header} @ONLY)
endfunction()

stoker_collect_entries(Format formats stoker_all_formats.h format_table.cc)
stoker_collect_entries(Scheme storage/schemes stoker_all_schemes.h)
target_include_directories(stoker_readers PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
