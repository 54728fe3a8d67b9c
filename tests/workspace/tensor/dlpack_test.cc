#include "stoker/dlpack.h"

#include "tests/test_support.h"

namespace stoker::test {
namespace {

// Another framework's float32 [2, 3], which counts the calls of its deleter.
struct ForeignTensor {
  ForeignTensor() {
    managed.dl_tensor = {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1},
                         shape,  strides,     4};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor* self) {
      ++static_cast<ForeignTensor*>(self->manager_ctx)->deletions;
    };
  }

  float values[7] = {0, 1, 2, 3, 4, 5, 6};
  int64_t shape[2] = {2, 3};
  int64_t strides[2] = {3, 1};
  DLManagedTensor managed = {};
  int deletions = 0;
};

TEST(DlpackTest, AnExportHoldsPooledMemoryUntilItIsDeleted) {
  const auto pool = MemoryPool::Create();
  Tensor tensor = Tensor::Zeros(DataType::kInt16, {2, 3, 4}, pool.get());
  DLManagedTensor* managed = Ok(ToDlpack(tensor));
  const DLTensor& out = managed->dl_tensor;
  EXPECT_EQ(out.data, tensor.data());
  EXPECT_EQ(out.device.device_type, kDLCPU);
  EXPECT_EQ(Shape(out.shape, out.shape + out.ndim), (Shape{2, 3, 4}));
  EXPECT_EQ(Shape(out.strides, out.strides + out.ndim), (Shape{12, 4, 1}));
  tensor = Tensor();
  EXPECT_GT(pool->stats().bytes_in_use, 0);
  managed->deleter(managed);
  EXPECT_EQ(pool->stats().bytes_in_use, 0);
  EXPECT_GT(pool->stats().bytes_cached, 0);
}

TEST(DlpackTest, TypesHaveTheStandardsCodes) {
  const std::tuple<DataType, int, int> cases[] = {
      {DataType::kBool, 6, 8},      {DataType::kInt8, 0, 8},
      {DataType::kInt64, 0, 64},    {DataType::kUint8, 1, 8},
      {DataType::kUint64, 1, 64},   {DataType::kFloat16, 2, 16},
      {DataType::kBfloat16, 4, 16}, {DataType::kFloat32, 2, 32},
      {DataType::kFloat64, 2, 64}};
  for (const auto& [type, code, bits] : cases) {
    DLManagedTensor* managed = Ok(ToDlpack(Tensor::Zeros(type, {})));
    EXPECT_EQ(managed->dl_tensor.dtype.code, code);
    EXPECT_EQ(managed->dl_tensor.dtype.bits, bits);
    EXPECT_EQ(Ok(FromDlpack(managed)).type(), type);
  }
  EXPECT_TRUE(FailsWith(ToDlpack(Tensor::FromStrings({"a"})), {"bytes [1]"}));
}

TEST(DlpackTest, AnImportSharesMemoryUntilItsLastHandleGoes) {
  ForeignTensor foreign;
  Tensor copy;
  {
    const Tensor tensor = Ok(FromDlpack(&foreign.managed));
    EXPECT_EQ(tensor.data(), &foreign.values[1]);
    EXPECT_EQ(tensor.shape(), (Shape{2, 3}));
    copy = tensor;
  }
  EXPECT_EQ(foreign.deletions, 0);
  copy = Tensor();
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DlpackTest, ADeviceGoesBothWays) {
  ForeignTensor foreign;
  foreign.managed.dl_tensor.device = {kDLCUDA, 3};
  const Tensor tensor = Ok(FromDlpack(&foreign.managed));
  EXPECT_EQ(tensor.device().ToString(), "cuda:3");
  DLManagedTensor* managed = Ok(ToDlpack(tensor));
  EXPECT_EQ(managed->dl_tensor.device.device_type, kDLCUDA);
  EXPECT_EQ(managed->dl_tensor.device.device_id, 3);
  managed->deleter(managed);
}

TEST(DlpackTest, ARefusedImportIsDeleted) {
  const std::pair<void (*)(DLTensor&), std::string> cases[] = {
      {[](DLTensor& bad) { bad.strides[0] = 1; }, "make it contiguous"},
      {[](DLTensor& bad) { bad.shape[0] = -2; }, "[-2, 3]"},
      {[](DLTensor& bad) { bad.shape[0] = INT64_MAX; }, "has the shape"},
      {[](DLTensor& bad) { bad.dtype.code = kDLComplex; }, "code 5"},
      {[](DLTensor& bad) { bad.dtype.lanes = 4; }, "4 lanes"},
      {[](DLTensor& bad) { bad.device.device_type = kDLROCM; }, "type 10"},
      {[](DLTensor& bad) { bad.byte_offset = 1; }, "align"},
      {[](DLTensor& bad) { bad.data = nullptr; }, "no data"}};
  for (const auto& [spoil, fault] : cases) {
    ForeignTensor foreign;
    spoil(foreign.managed.dl_tensor);
    EXPECT_TRUE(FailsWith(FromDlpack(&foreign.managed), {fault}));
    EXPECT_EQ(foreign.deletions, 1) << fault;
  }
}

}  // namespace
}  // namespace stoker::test
