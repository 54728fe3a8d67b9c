// Without a GPU, says why, and exits with the status that means "skipped". A
// driver that is there but does not start is a failure.

#include <cuda_runtime_api.h>

#include <cstdio>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess || GTEST_FLAG_GET(list_tests))
    return RUN_ALL_TESTS();
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (error == cudaErrorNoDevice ||
      (error == cudaErrorInsufficientDriver && driver == 0)) {
    std::printf("SKIPPED: there is no GPU (%s).\n", cudaGetErrorString(error));
    return 77;
  }
  std::printf("FAILED: the driver does not start (%s).\n",
              cudaGetErrorString(error));
  return 1;
}
