stoker_find_package(Eigen3 HEADER_ONLY NO_MODULE)
stoker_find_package(hwy)
stoker_find_library(dnnl oneapi/dnnl/dnnl.h)
stoker_find_library(tommath tommath.h)

stoker_add_library(nets
  PUBLIC stoker::collectives stoker::workspace
  PRIVATE absl::str_format Eigen3::Eigen hwy::hwy stoker_deps::dnnl stoker_deps::tommath
          ${CMAKE_DL_LIBS})

# The tests train real nets, which takes too long if these are not optimised.
if(STOKER_SANITIZE MATCHES "address")
  file(GLOB arithmetic cpu/conv.cc cpu/map.cc cpu/matmul.cc cpu/pool.cc cpu/simd/*.cc)
  set_property(SOURCE ${arithmetic} APPEND PROPERTY COMPILE_OPTIONS -O1)
endif()
