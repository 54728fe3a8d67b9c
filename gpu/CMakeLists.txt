stoker_find_cuda()

file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS *.cc)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS *.cu)
file(GLOB entry_sources CONFIGURE_DEPENDS module/*.cc)
list(REMOVE_ITEM host_sources ${entry_sources})

# Compiled once, and linked to NVIDIA's libraries here and to the simulation in
# tests/gpu/. The target's properties tell that folder the rest.
add_library(stoker_gpu_host OBJECT EXCLUDE_FROM_ALL ${host_sources})
add_library(stoker_gpu_entry OBJECT EXCLUDE_FROM_ALL ${entry_sources})
set_target_properties(stoker_gpu_host PROPERTIES STOKER_KERNEL_SOURCES "${kernel_sources}")

add_library(stoker_cuda_headers INTERFACE)
target_include_directories(stoker_cuda_headers INTERFACE include)
target_include_directories(stoker_cuda_headers SYSTEM INTERFACE
  ${CUDAToolkit_INCLUDE_DIRS} ${STOKER_cudnn_INCLUDE_DIR} ${STOKER_nccl_INCLUDE_DIR})
foreach(target stoker_gpu_host stoker_gpu_entry)
  stoker_apply_library_settings(${target})
  target_link_libraries(${target} PRIVATE stoker::nets stoker_cuda_headers)
endforeach()

if(NOT stoker_real_cuda)
  return()
endif()

stoker_compile_with_nvcc(kernel_objects ${kernel_sources})
stoker_add_library(gpu
  PUBLIC stoker::nets CUDA::cudart
  PRIVATE absl::str_format CUDA::cublas stoker_deps::cudnn stoker_deps::nccl ${CMAKE_DL_LIBS})
set_property(TARGET stoker_gpu PROPERTY SOURCES $<TARGET_OBJECTS:stoker_gpu_host> ${kernel_objects})

stoker_add_cuda_module(stoker_cuda_module stoker::gpu)
set_target_properties(stoker_cuda_module PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
