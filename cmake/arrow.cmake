# How Apache Arrow is found, and made into the module that the readers load.

set(stoker_cache_home "$ENV{XDG_CACHE_HOME}")
if(NOT stoker_cache_home)
  set(stoker_cache_home "$ENV{HOME}/.cache")
endif()
# install_arrow in scripts/common.sh fills the default folder.
set(STOKER_PYARROW_DIR "${stoker_cache_home}/stoker/pyarrow-25.0.0/pyarrow" CACHE PATH
    "The folder of a pyarrow wheel, which is used if there is no CMake package of Arrow")

# Sets `result` to the targets of Arrow and Parquet, or to nothing.
function(stoker_find_arrow result)
  set(${result} "" PARENT_SCOPE)
  find_package(Arrow QUIET)
  find_package(Parquet QUIET)
  if(TARGET Parquet::parquet_shared AND Arrow_VERSION VERSION_GREATER_EQUAL 25)
    set(${result} Arrow::arrow_shared Parquet::parquet_shared PARENT_SCOPE)
    return()
  endif()
  # The wheel has the headers and the libraries, but no CMake package.
  foreach(name arrow parquet)
    file(GLOB library "${STOKER_PYARROW_DIR}/lib${name}.so.[0-9][0-9][0-9][0-9]")
    if(NOT library)
      return()
    endif()
    add_library(stoker_wheel::${name} SHARED IMPORTED GLOBAL)
    set_target_properties(stoker_wheel::${name} PROPERTIES
      IMPORTED_LOCATION "${library}" INTERFACE_INCLUDE_DIRECTORIES "${STOKER_PYARROW_DIR}/include")
  endforeach()
  set(${result} stoker_wheel::arrow stoker_wheel::parquet PARENT_SCOPE)
endfunction()

# Makes the module from the given sources, unless Arrow is off, or is missing
# and optional. It has its own copy of any static library, and exports only its
# entry points.
function(stoker_add_arrow_module)
  if(NOT STOKER_WITH_ARROW)
    return()
  endif()
  stoker_find_arrow(arrow_targets)
  if(NOT arrow_targets)
    set(level FATAL_ERROR)
    if(STOKER_WITH_ARROW STREQUAL "AUTO")
      set(level STATUS)
    endif()
    message(${level} "Stoker: Parquet, Arrow and object storage need Apache Arrow 25 or later, "
                     "which was not found. See docs/building.md.")
    return()
  endif()

  add_library(stoker_arrow_module MODULE ${ARGN})
  stoker_apply_library_settings(stoker_arrow_module)
  set_target_properties(stoker_arrow_module PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_include_directories(stoker_arrow_module PRIVATE include ../include)
  target_link_libraries(stoker_arrow_module PRIVATE stoker::workspace ${arrow_targets})
  target_link_options(stoker_arrow_module PRIVATE LINKER:--exclude-libs,ALL)
  if(NOT STOKER_SANITIZE)  # A sanitizer's runtime may lie in the program.
    target_link_options(stoker_arrow_module PRIVATE LINKER:--no-undefined)
  endif()

  # Whoever links the readers gets the module built, and its folder in the
  # program's RPATH, where FindModule looks. The command lies beside it.
  set(needs_rpath $<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,stoker_cli>>)
  add_dependencies(stoker_readers stoker_arrow_module)
  target_link_directories(stoker_readers INTERFACE
    $<BUILD_INTERFACE:$<${needs_rpath}:${PROJECT_BINARY_DIR}>>
    $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/lib/stoker>)
endfunction()
