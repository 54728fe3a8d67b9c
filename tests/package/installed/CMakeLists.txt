# A user's project that finds the installed package. See .ci/check_package.
cmake_minimum_required(VERSION 3.25)
project(installed_user LANGUAGES CXX)

find_package(stoker 1.0 REQUIRED COMPONENTS ${COMPONENTS})

add_executable(program ${PROGRAM})
target_link_libraries(program PRIVATE stoker::data_workers)

if("readers" IN_LIST COMPONENTS)
  add_executable(read_parquet read_parquet.cc)
  target_link_libraries(read_parquet PRIVATE stoker::readers)
endif()

# Putting all of a part into a shared library shows that its code is position
# independent, and that the package names everything that it must be linked to.
file(WRITE ${PROJECT_BINARY_DIR}/empty.cc "")
foreach(component IN LISTS COMPONENTS)
  add_library(whole_${component} SHARED ${PROJECT_BINARY_DIR}/empty.cc)
  target_link_libraries(whole_${component} PRIVATE
    $<LINK_LIBRARY:WHOLE_ARCHIVE,stoker::${component}>)
  target_link_options(whole_${component} PRIVATE LINKER:--no-undefined)
endforeach()
