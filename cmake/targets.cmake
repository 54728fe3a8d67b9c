# How Stoker's own libraries and programs are declared.

# Another compiler has other warnings, which should not stop a user's build.
if(NOT STOKER_WERROR STREQUAL "AUTO")
  set(stoker_werror ${STOKER_WERROR})
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\."
       AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(stoker_werror ON)
else()
  set(stoker_werror OFF)
endif()

# Several sources in one compilation take a third of the time, and are what CI builds.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
endif()

if(STOKER_SANITIZE)
  add_library(stoker_sanitizer_defaults OBJECT ${PROJECT_SOURCE_DIR}/tests/sanitizers/defaults.cc)
endif()

# Gives `target` the project's warnings, sanitizers and private include root.
function(stoker_apply_settings target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers
    $<$<BOOL:${stoker_werror}>:-Werror>)
  if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # g++ takes the sources that a unity build includes for headers.
    target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
  endif()
  if(STOKER_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${STOKER_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${STOKER_SANITIZE})
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "EXECUTABLE")
      target_link_libraries(${target} PRIVATE stoker_sanitizer_defaults)
    endif()
  endif()
endfunction()

# Links private dependencies, keeping header-only ones out of the installed
# package, where CMake would otherwise ask the users of a static library for them.
function(stoker_link_privately target)
  foreach(dependency IN LISTS ARGN)
    if(TARGET ${dependency})
      get_target_property(type ${dependency} TYPE)
      get_target_property(links ${dependency} INTERFACE_LINK_LIBRARIES)
      if(type STREQUAL "INTERFACE_LIBRARY" AND NOT links)
        set(dependency $<BUILD_INTERFACE:${dependency}>)
      endif()
    endif()
    target_link_libraries(${target} PRIVATE ${dependency})
  endforeach()
endfunction()

# Highway includes each of these files once for every instruction set. Those of
# variable width are left out, since a matrix tile is an array of vectors.
function(stoker_apply_simd_settings)
  set_source_files_properties(${ARGN} PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON
    COMPILE_DEFINITIONS
      "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
  # g++ 12 misaligns 64-byte vectors in the frames that AddressSanitizer moves to
  # the heap, so these files keep theirs on the stack.
  if(STOKER_SANITIZE MATCHES "address" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set_source_files_properties(${ARGN} PROPERTIES
      COMPILE_OPTIONS --param=asan-use-after-return=0)
  endif()
endfunction()

# Tests and benchmarks call private functions, which shared libraries must then export.
set(stoker_hides_symbols ON)
if(BUILD_SHARED_LIBS AND (STOKER_BUILD_TESTS OR STOKER_BUILD_BENCH))
  set(stoker_hides_symbols OFF)
endif()

# For code that goes into a library. It exports what headers declare under
# `#pragma GCC visibility push(default)`.
function(stoker_apply_library_settings target)
  stoker_apply_settings(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  # Or position-independent code would not inline its own functions.
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  if(stoker_hides_symbols)
    set_target_properties(${target} PROPERTIES
      CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  endif()
endfunction()

# Sets `result` to the .cc files in the current folder, and to the files that
# match `pattern` below the folders that components.cmake lists for `part`.
function(stoker_find_sources result part pattern)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  foreach(folder IN LISTS stoker_${part}_subfolders)
    file(GLOB_RECURSE more CONFIGURE_DEPENDS ${folder}/${pattern})
    list(APPEND sources ${more})
  endforeach()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# stoker_add_library(NAME [PUBLIC dep...] [PRIVATE dep...])
#
# Makes stoker::NAME from the .cc files of that part, but for those of a module.
# Its public headers are those under include/.
function(stoker_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PUBLIC;PRIVATE")
  stoker_find_sources(sources ${name} *.cc)
  list(FILTER sources EXCLUDE REGEX "/readers/arrow_module/")
  set(simd_sources ${sources})
  list(FILTER simd_sources INCLUDE REGEX "/simd/[^/]*$")
  if(simd_sources)
    stoker_apply_simd_settings(${simd_sources})
  endif()
  add_library(stoker_${name} ${sources})
  add_library(stoker::${name} ALIAS stoker_${name})
  stoker_apply_library_settings(stoker_${name})
  # Without DEFINE_SYMBOL, static and shared builds compile the same objects.
  set_target_properties(stoker_${name} PROPERTIES
    DEFINE_SYMBOL ""
    EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  if(BUILD_SHARED_LIBS AND stoker_hides_symbols)
    set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
    target_link_options(stoker_${name} PRIVATE LINKER:--version-script=${exports})
    set_target_properties(stoker_${name} PROPERTIES LINK_DEPENDS ${exports})
  endif()
  target_include_directories(stoker_${name} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(stoker_${name} PUBLIC ${arg_PUBLIC})
  stoker_link_privately(stoker_${name} ${arg_PRIVATE})
endfunction()

# stoker_add_benchmark(NAME dep...) makes NAME_bench from the current folder.
function(stoker_add_benchmark name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_bench ${sources})
  add_dependencies(stoker_benchmarks ${name}_bench)
  stoker_apply_settings(${name}_bench)
  target_link_libraries(${name}_bench PRIVATE ${ARGN} benchmark::benchmark_main)
endfunction()
