# The installed package: a library, headers and a CMake file for each part that
# was built, and the command.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/stoker)
set(staging ${PROJECT_BINARY_DIR}/package)

# Lets a target installed in `folder` find our shared libraries wherever the
# package is moved, unless the packager has chosen otherwise.
function(stoker_set_install_rpath target folder)
  if(BUILD_SHARED_LIBS AND NOT DEFINED CMAKE_INSTALL_RPATH)
    file(RELATIVE_PATH to_libraries ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}")
  endif()
endfunction()

set(stoker_installed_libraries ${stoker_built_components})
list(REMOVE_ITEM stoker_installed_libraries cli)
set(stoker_installed_closures "")
foreach(name IN LISTS stoker_installed_libraries)
  stoker_set_install_rpath(stoker_${name} ${CMAKE_INSTALL_FULL_LIBDIR})
  install(TARGETS stoker_${name} EXPORT stoker-${name}-targets
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY ${stoker_${name}_folder}/include/ TYPE INCLUDE OPTIONAL
          FILES_MATCHING PATTERN "*.h")
  install(EXPORT stoker-${name}-targets NAMESPACE stoker:: DESTINATION ${package_folder})

  # A shared library has already been linked to its private dependencies, but
  # the CUDA runtime is a public one.
  set(searches "")
  if(NOT BUILD_SHARED_LIBS OR name STREQUAL "gpu")
    get_property(searches GLOBAL PROPERTY stoker_${name}_searches)
  endif()
  configure_file(cmake/stoker-component.cmake.in ${staging}/stoker-${name}.cmake @ONLY)
  install(FILES ${staging}/stoker-${name}.cmake DESTINATION ${package_folder})
  list(JOIN stoker_${name}_closure " " closure)
  string(APPEND stoker_installed_closures "set(_stoker_${name}_closure ${closure})\n")
endforeach()

if(TARGET stoker_cuda_module)
  # Where FindModule looks, whatever the folder for libraries is called.
  stoker_set_install_rpath(stoker_cuda_module ${CMAKE_INSTALL_PREFIX}/lib/stoker)
  set_target_properties(stoker_gpu stoker_cuda_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS stoker_cuda_module LIBRARY DESTINATION lib/stoker)
endif()

if(TARGET stoker_arrow_module)
  stoker_set_install_rpath(stoker_arrow_module ${CMAKE_INSTALL_PREFIX}/lib/stoker)
  install(TARGETS stoker_arrow_module LIBRARY DESTINATION lib/stoker)
  if(TARGET stoker_wheel::arrow)
    # The wheel lies in a cache, so the package takes its libraries and licences along.
    set_property(TARGET stoker_arrow_module APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
    install(FILES $<TARGET_FILE:stoker_wheel::arrow> $<TARGET_FILE:stoker_wheel::parquet>
            DESTINATION lib/stoker)
    file(GLOB licences "${STOKER_PYARROW_DIR}-*.dist-info/licenses/*.txt")
    install(FILES ${licences} DESTINATION ${CMAKE_INSTALL_DOCDIR}/arrow)
  else()
    set_target_properties(stoker_arrow_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endif()

if(TARGET stoker_cli)
  stoker_set_install_rpath(stoker_cli ${CMAKE_INSTALL_FULL_BINDIR})
  install(TARGETS stoker_cli)
endif()

file(RELATIVE_PATH stoker_package_to_headers
     ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/stoker ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/stoker-config.cmake.in ${staging}/stoker-config.cmake @ONLY)
write_basic_package_version_file(${staging}/stoker-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${staging}/stoker-config.cmake ${staging}/stoker-config-version.cmake
              cmake/add_plugin.cmake cmake/find_library.cmake
        DESTINATION ${package_folder})
