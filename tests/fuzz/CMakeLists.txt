find_package(JPEG REQUIRED)
find_package(ZLIB REQUIRED)
stoker_import_library(zstd zstd.h)
set(libraries stoker::training stoker::onnx stoker::readers stoker_deps::zstd ZLIB::ZLIB JPEG::JPEG)

add_compile_definitions(STOKER_RELEASED_FILES="${PROJECT_SOURCE_DIR}/tests/released/1.0.0")

stoker_add_tests(fuzz ${libraries})
target_compile_definitions(fuzz_test PRIVATE STOKER_FUZZ_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")

# Other builds declare these only for the lint.
add_library(stoker_fuzzer_main OBJECT EXCLUDE_FROM_ALL fuzzer/main.cc fuzzer/mutate.cc)
stoker_apply_settings(stoker_fuzzer_main)
target_link_libraries(stoker_fuzzer_main PRIVATE stoker::nets)
if(NOT STOKER_SANITIZE MATCHES "fuzzer-no-link")
  return()
endif()

file(GLOB targets CONFIGURE_DEPENDS *.cc)
list(FILTER targets EXCLUDE REGEX "_test\\.cc$")
add_executable(stoker_fuzzer ${targets})
stoker_apply_settings(stoker_fuzzer)
target_link_libraries(stoker_fuzzer PRIVATE stoker_fuzzer_main ${libraries})
target_link_options(stoker_fuzzer PRIVATE -fsanitize=fuzzer
  LINKER:--wrap=__sanitizer_cov_trace_cmp8,--wrap=__sanitizer_cov_trace_const_cmp8)
# Only the product's coverage should guide the search.
target_compile_options(stoker_fuzzer PRIVATE -O0 -fno-sanitize=fuzzer-no-link,undefined)
target_compile_options(stoker_fuzzer_main PRIVATE -fno-sanitize=all)

# Optimising these with the sanitizers takes longer than it saves.
foreach(part data_workers collectives nets onnx training)
  target_compile_options(stoker_${part} PRIVATE -O0)
endforeach()
target_compile_definitions(stoker_nets PRIVATE HWY_COMPILE_ONLY_STATIC)
