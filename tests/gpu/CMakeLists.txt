# The tests here and in the folders that mirror gpu/ are compiled once and linked twice:
# gpu_test to NVIDIA's libraries, and gpu_sim_test, with those in simulated/, to the simulation.
# Those in real_size/ are too slow for the sanitizers. They are in gpu_test, and in
# its twin gpu_test_simulated, which scripts/gpu-check packs.

# The simulation switches stacks in assembly.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_subdirectory(sim)
endif()

stoker_find_sources(suite_sources gpu *_test.cc)
add_library(gpu_suite OBJECT ${suite_sources} ../nets/support.cc ../nets/operator_cases.cc
  ../nets/recurrent_cases.cc)
stoker_apply_test_settings(gpu_suite)
target_precompile_headers(gpu_suite REUSE_FROM stoker_test_headers)
target_link_libraries(gpu_suite PUBLIC stoker::training stoker_cuda_headers)

file(GLOB real_size_sources CONFIGURE_DEPENDS real_size/*.cc)
add_library(gpu_real_size OBJECT EXCLUDE_FROM_ALL ${real_size_sources})
stoker_apply_test_settings(gpu_real_size)
target_precompile_headers(gpu_real_size REUSE_FROM stoker_test_headers)
target_link_libraries(gpu_real_size PUBLIC stoker::training stoker_cuda_headers)

if(TARGET stoker_cuda_simulation)
  get_target_property(kernel_sources stoker_gpu_host STOKER_KERNEL_SOURCES)
  add_library(stoker_gpu_simulated STATIC $<TARGET_OBJECTS:stoker_gpu_host>)
  stoker_apply_settings(stoker_gpu_simulated)
  stoker_add_simulated_kernels(stoker_gpu_simulated ${kernel_sources})
  set_target_properties(stoker_gpu_simulated PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(stoker_gpu_simulated
    PUBLIC stoker::nets stoker_cuda_simulation PRIVATE absl::str_format ${CMAKE_DL_LIBS})

  stoker_add_cuda_module(stoker_simulated_module stoker_gpu_simulated)
  add_dependencies(stoker_tests stoker_simulated_module)

  file(GLOB simulated_sources CONFIGURE_DEPENDS simulated/*.cc)
  find_package(JPEG REQUIRED)
  stoker_add_simulated_tests(gpu_sim ${simulated_sources}
    ../../bench/gpu/job_speed.cc ../../bench/gpu/jpeg_files.cc ../../bench/gpu/measurements.cc)
  target_link_libraries(gpu_sim_test PRIVATE gpu_suite stoker_gpu_simulated stoker::readers JPEG::JPEG)

  add_executable(gpu_test_simulated)
  stoker_apply_test_settings(gpu_test_simulated)
  target_link_libraries(gpu_test_simulated
    PRIVATE gpu_suite gpu_real_size stoker_simulated_main stoker_gpu_simulated)
endif()

if(TARGET stoker_gpu)
  add_executable(gpu_test mains/real.cc)
  add_dependencies(stoker_tests gpu_test)
  stoker_apply_test_settings(gpu_test)
  target_precompile_headers(gpu_test REUSE_FROM stoker_test_headers)
  target_link_libraries(gpu_test PRIVATE gpu_suite gpu_real_size stoker::gpu)
  # One process for all, since loading the libraries is slow.
  add_test(NAME GpuSuiteOnHardware COMMAND gpu_test)
  set_tests_properties(GpuSuiteOnHardware PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 LABELS gpu)
endif()
