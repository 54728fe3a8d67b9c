cmake_minimum_required(VERSION 3.25)
file(STRINGS workspace/include/stoker/version.h stoker_version REGEX "^#define STOKER_VERSION_[MP]")
list(TRANSFORM stoker_version REPLACE ".* " "")
list(JOIN stoker_version "." stoker_version)
project(stoker VERSION ${stoker_version} LANGUAGES CXX
        DESCRIPTION "A C++20 library that keeps nets fed")

set(STOKER_COMPONENTS "" CACHE STRING
    "The parts to build, such as data_workers;readers. Empty means all.")
set(whole_project OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT STOKER_COMPONENTS)
  set(whole_project ON)
endif()
set(tests_by_default ${whole_project})
if(BUILD_SHARED_LIBS)
  set(tests_by_default OFF)  # With them, the libraries would hide nothing.
endif()
option(STOKER_BUILD_TESTS "Build the tests" ${tests_by_default})
option(STOKER_BUILD_BENCH "Build the benchmarks" OFF)
option(STOKER_INSTALL "Add Stoker's files to `cmake --install`" ${PROJECT_IS_TOP_LEVEL})
set(STOKER_WITH_CUDA AUTO CACHE STRING
    "ON, OFF, AUTO: if the CUDA toolkit is found, or SIMULATED: only for the tests")
set(STOKER_WERROR OFF CACHE STRING
    "Warnings are errors: ON, OFF, or AUTO: with the compiler that CI uses")
set(STOKER_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as thread")

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/top_level.cmake)
endif()
include(cmake/components.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
include(cmake/cuda.cmake)

find_package(Threads REQUIRED)
find_package(absl REQUIRED)

stoker_add_components()

if((STOKER_BUILD_TESTS OR STOKER_BUILD_BENCH) AND STOKER_COMPONENTS)
  message(FATAL_ERROR "Tests and benchmarks need all parts: empty STOKER_COMPONENTS, "
                      "or turn STOKER_BUILD_TESTS and STOKER_BUILD_BENCH off.")
endif()
if(STOKER_BUILD_TESTS)
  enable_testing()
  include(cmake/tests.cmake)
  stoker_add_mirror_folders(tests)
endif()
if(STOKER_BUILD_BENCH)
  find_package(benchmark REQUIRED)
  add_custom_target(stoker_benchmarks)
  stoker_add_mirror_folders(bench)
endif()
if(whole_project AND EXISTS ${PROJECT_SOURCE_DIR}/examples/CMakeLists.txt)
  add_subdirectory(examples)
endif()
if(STOKER_INSTALL)
  include(cmake/install.cmake)
endif()
