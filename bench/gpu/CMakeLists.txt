# gpu_check makes the measurements for the rows in check/. Like the tests, it is
# compiled once and linked twice.
find_package(JPEG REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(gpu_check_objects OBJECT EXCLUDE_FROM_ALL ${sources})
stoker_apply_settings(gpu_check_objects)
target_link_libraries(gpu_check_objects
  PUBLIC stoker::training stoker::readers stoker_cuda_headers absl::str_format JPEG::JPEG)

function(stoker_add_gpu_check name library)
  if(TARGET ${library})
    add_executable(${name})
    stoker_apply_settings(${name})
    target_link_libraries(${name} PRIVATE gpu_check_objects ${library})
  endif()
endfunction()

stoker_add_gpu_check(gpu_check stoker_gpu)
stoker_add_gpu_check(gpu_check_simulated stoker_gpu_simulated)
