# Checks that includes follow the tables in cmake/components.cmake: the order of
# the parts, the order of the folders within a part, and the private headers that
# a part shares. Public headers include only public ones, Abseil and the system's.
#
#   cmake -P scripts/check_layers.cmake FILE...    from the root

cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/../cmake/components.cmake)

# Messages start with a space, which keeps CMake from wrapping them.

# Public headers that exist to adapt another library, and so include it.
set(adapters "/stoker/(eigen|dlpack|cuda)\\.h$")

# Sets `result` to the part that holds `path`, or to nothing. A part in a
# subfolder comes after its parent in the table.
function(part_of path result)
  set(${result} "" PARENT_SCOPE)
  foreach(name IN LISTS stoker_all_components)
    if(path MATCHES "^${stoker_${name}_folder}/")
      set(${result} ${name} PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

# Sets `result` to the file of ours that `file` means by `header`, or to nothing.
function(resolve file header result)
  cmake_path(REPLACE_FILENAME file ${header} OUTPUT_VARIABLE beside)
  set(candidates ${beside} ${header})
  foreach(name IN LISTS stoker_all_components)
    list(APPEND candidates ${stoker_${name}_folder}/include/${header})
  endforeach()
  set(${result} "" PARENT_SCOPE)
  foreach(candidate IN LISTS candidates)
    cmake_path(NORMAL_PATH candidate)
    set(path ${CMAKE_CURRENT_SOURCE_DIR}/${candidate})
    if(EXISTS ${path} AND NOT IS_DIRECTORY ${path})
      set(${result} ${candidate} PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# Sets `result` to the folder of `part` that holds `path`, or to nothing at its top.
function(subfolder_of path part result)
  set(${result} "" PARENT_SCOPE)
  if(path MATCHES "^${stoker_${part}_folder}/([^/]+)/")
    set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
  endif()
endfunction()

function(check_within_part file part included)
  subfolder_of(${file} ${part} from)
  subfolder_of(${included} ${part} to)
  list(FIND stoker_${part}_subfolders "${from}" from_place)
  list(FIND stoker_${part}_subfolders "${to}" to_place)
  if(to_place LESS from_place)
    list(SUBLIST stoker_${part}_subfolders ${from_place} -1 allowed)
    list(JOIN allowed "/, " allowed)
    message(SEND_ERROR " ${file} includes ${included}, but ${from}/ may use only ${allowed}/.")
  endif()
endfunction()

function(check_between_parts file part included)
  foreach(shared IN LISTS stoker_all_may_include stoker_${part}_may_include)
    cmake_path(IS_PREFIX shared ${included} is_shared)
    if(is_shared)
      return()
    endif()
  endforeach()
  message(SEND_ERROR " ${file} includes ${included}, which is not shared with ${part}.")
endfunction()

function(check_include file part header)
  resolve(${file} ${header} included)
  part_of("${included}" included_part)
  if(included AND NOT included_part IN_LIST stoker_${part}_closure)
    list(JOIN stoker_${part}_closure ", " allowed)
    message(SEND_ERROR " ${file} includes ${included}, but ${part} may use only ${allowed}.")
  elseif(NOT file MATCHES "/include/stoker/")
    if(NOT included OR included MATCHES "/include/stoker/")
      return()
    elseif(included_part STREQUAL part)
      check_within_part(${file} ${part} ${included})
    else()
      check_between_parts(${file} ${part} ${included})
    endif()
  elseif(included AND NOT included MATCHES "/include/stoker/")
    message(SEND_ERROR " The public header ${file} includes the private ${included}.")
  elseif(NOT included AND NOT file MATCHES "${adapters}"
         AND NOT header MATCHES "^(absl/.*|sys/.*|[a-z_]+|(std[a-z]+|signal|unistd)\\.h)$")
    message(SEND_ERROR " The public header ${file} includes ${header}, which users may not have.")
  endif()
endfunction()

math(EXPR last "${CMAKE_ARGC} - 1")
foreach(index RANGE 3 ${last})
  set(file ${CMAKE_ARGV${index}})
  part_of(${file} part)
  if(NOT part)
    continue()
  endif()
  subfolder_of(${file} ${part} folder)
  if(NOT folder MATCHES "^(include)?$" AND NOT folder IN_LIST stoker_${part}_subfolders)
    message(SEND_ERROR " ${file} lies in ${folder}/, which is not among the folders of ${part}.")
  endif()
  file(STRINGS ${file} lines REGEX "^ *# *include *[<\"]")
  foreach(line IN LISTS lines)
    if(line MATCHES "include *[<\"]([^>\"]+)")
      check_include(${file} ${part} ${CMAKE_MATCH_1})
    endif()
  endforeach()
endforeach()
