# Which parts get built, and how each finds the libraries that it alone needs.
#
# A part that was asked for must find them. Inside another project that names
# no parts, one that cannot is left out, so nobody installs what they never use.

include(${CMAKE_CURRENT_LIST_DIR}/find_library.cmake)

# stoker_find_package(NAME [HEADER_ONLY] [find_package's arguments...])
#
# For a part's CMakeLists.txt, before its targets. The installed package repeats
# the search, except for a HEADER_ONLY dependency, which its users do not need.
macro(stoker_find_package name)
  cmake_parse_arguments(stoker_find "HEADER_ONLY" "" "" ${ARGN})
  find_package(${name} ${stoker_find_quietly} ${stoker_find_UNPARSED_ARGUMENTS})
  stoker_leave_unless_found(${name})
  if(NOT stoker_find_HEADER_ONLY)
    stoker_record_search(find_dependency ${name} ${stoker_find_UNPARSED_ARGUMENTS})
  endif()
endmacro()

# The same for a plain library and one of its headers. Makes stoker_deps::NAME.
macro(stoker_find_library name header)
  stoker_import_library(${name} ${header})
  stoker_leave_unless_found(${name})
  stoker_record_search(stoker_find_dependency_library ${name} ${header})
endmacro()

# A macro, so that return() leaves the part's CMakeLists.txt.
macro(stoker_leave_unless_found name)
  if(NOT ${name}_FOUND)
    if(NOT stoker_parts_are_optional)
      message(FATAL_ERROR
        "Stoker's part '${stoker_current_component}' needs ${name}, which was not found. "
        "scripts/packages.txt lists the Debian packages; STOKER_COMPONENTS picks fewer parts.")
    endif()
    message(STATUS "Stoker: leaving out ${stoker_current_component}, which needs ${name}")
    return()
  endif()
endmacro()

function(stoker_record_search command)
  list(JOIN ARGN " " arguments)
  set_property(GLOBAL APPEND_STRING PROPERTY stoker_${stoker_current_component}_searches
               "${command}(${arguments})\n")
endfunction()

# Sets `result` to the parts in STOKER_COMPONENTS and those below them.
function(stoker_wanted_components result)
  set(wanted "")
  foreach(name IN LISTS STOKER_COMPONENTS)
    if(NOT name IN_LIST stoker_all_components)
      list(JOIN stoker_all_components ", " known)
      message(FATAL_ERROR "STOKER_COMPONENTS: there is no part '${name}'. There are: ${known}.")
    endif()
    list(APPEND wanted ${stoker_${name}_closure})
  endforeach()
  if(NOT wanted)
    set(wanted ${stoker_all_components})
  endif()
  set(${result} ${wanted} PARENT_SCOPE)
endfunction()

# Adds the folders of the wanted parts, and sets stoker_built_components.
function(stoker_add_components)
  stoker_wanted_components(wanted)
  set(stoker_parts_are_optional OFF)
  set(stoker_find_quietly "")
  set(exclude "")
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT STOKER_COMPONENTS)
    set(stoker_parts_are_optional ON)
    set(stoker_find_quietly QUIET)
    if(NOT STOKER_INSTALL)
      set(exclude EXCLUDE_FROM_ALL)  # Built only if the parent links it.
    endif()
  endif()

  set(built "")
  foreach(stoker_current_component IN LISTS stoker_all_components)
    set(name ${stoker_current_component})
    if(NOT name IN_LIST wanted)
      continue()
    endif()
    set(missing ${stoker_${name}_closure})
    list(REMOVE_ITEM missing ${name} ${built})
    if(missing AND stoker_parts_are_optional)
      list(JOIN missing ", " missing)
      message(STATUS "Stoker: leaving out ${name}, which needs ${missing}")
      continue()
    endif()
    add_subdirectory(${stoker_${name}_folder} ${exclude})
    if(TARGET stoker_${name})
      list(APPEND built ${name})
    endif()
  endforeach()
  set(stoker_built_components ${built} PARENT_SCOPE)
endfunction()

# Adds ROOT/NAME for each part that has one, `root` being tests or bench.
function(stoker_add_mirror_folders root)
  foreach(name IN LISTS stoker_all_components)
    # A build for the simulation alone has gpu's objects, but not its library.
    if(NOT TARGET stoker_${name} AND NOT TARGET stoker_${name}_host)
      continue()
    endif()
    if(EXISTS ${PROJECT_SOURCE_DIR}/${root}/${name}/CMakeLists.txt)
      add_subdirectory(${root}/${name})
    endif()
  endforeach()
endfunction()
