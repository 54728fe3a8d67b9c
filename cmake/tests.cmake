# How test programs are declared: one for each folder under tests/.

find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)

function(stoker_apply_test_settings target)
  stoker_apply_settings(${target})
  # Optimising GoogleTest's macros costs far more time than it saves. A test
  # whose flags do not fit the precompiled header reads the plain one.
  target_compile_options(${target} PRIVATE -O0 -Wno-error=invalid-pch)
  target_link_libraries(${target} PRIVATE GTest::gmock absl::statusor nlohmann_json::nlohmann_json)
endfunction()

# One precompiled header serves all test programs. It is named without its
# absolute path, so that ccache can share it between checkouts.
file(CONFIGURE OUTPUT precompiled.cc CONTENT "")
add_library(stoker_test_headers OBJECT ${PROJECT_BINARY_DIR}/precompiled.cc)
stoker_apply_test_settings(stoker_test_headers)
target_precompile_headers(stoker_test_headers PRIVATE <tests/precompiled.h>)

# The sanitizers of g++ 12 crash at start where the kernel randomises addresses
# with more than 28 bits, so tests run without randomisation where that is allowed.
set(stoker_test_launcher "")
if(STOKER_SANITIZE)
  set(launcher setarch ${CMAKE_HOST_SYSTEM_PROCESSOR} --addr-no-randomize)
  execute_process(COMMAND ${launcher} true RESULT_VARIABLE status ERROR_QUIET)
  if(status EQUAL 0)
    set(stoker_test_launcher ${launcher})
  endif()
endif()

add_custom_target(stoker_tests)  # All test programs.

# Makes the program NAME_test one of the tests. More arguments are properties
# for each test in it.
function(stoker_register_tests name)
  add_dependencies(stoker_tests ${name}_test)
  stoker_apply_test_settings(${name}_test)
  target_precompile_headers(${name}_test REUSE_FROM stoker_test_headers)
  if(stoker_test_launcher)
    set_target_properties(${name}_test PROPERTIES CROSSCOMPILING_EMULATOR "${stoker_test_launcher}")
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES TIMEOUT 300 LABELS ${name} ${ARGN})
endfunction()

# stoker_add_tests(NAME dep...) makes NAME_test from the current folder, and
# from the tests in its subfolders, which mirror those of the part.
function(stoker_add_tests name)
  stoker_find_sources(sources ${name} *_test.cc)
  add_executable(${name}_test ${sources})
  stoker_register_tests(${name})
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock_main)
endfunction()
