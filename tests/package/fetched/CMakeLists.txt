# A user's project that fetches Stoker's source. See .ci/check_package.
cmake_minimum_required(VERSION 3.25)
project(fetching_user LANGUAGES CXX)
enable_testing()

function(describe_settings result)
  set(settings "")
  foreach(name CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD CMAKE_CXX_COMPILER_LAUNCHER
               CMAKE_EXE_LINKER_FLAGS CMAKE_MODULE_PATH CMAKE_POSITION_INDEPENDENT_CODE
               BUILD_SHARED_LIBS BUILD_TESTING CMAKE_UNITY_BUILD)
    string(APPEND settings "${name}=${${name}}\n")
  endforeach()
  set(${result} "${settings}" PARENT_SCOPE)
endfunction()

describe_settings(before)
include(FetchContent)
FetchContent_Declare(stoker GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
FetchContent_MakeAvailable(stoker)
describe_settings(after)
if(NOT before STREQUAL after)
  message(FATAL_ERROR "Stoker changed our settings from\n${before}to\n${after}")
endif()

add_executable(program ${PROGRAM})
target_link_libraries(program PRIVATE stoker::data_workers)
