#include "tests/gpu/parity.h"

#include <algorithm>
#include <cstring>

#include "tests/nets/operator_cases.h"

namespace stoker::test {
namespace {

constexpr int64_t kGuardBytes = 64;
constexpr uint8_t kGuardValue = 0xa5;

Tensor CastOnHost(const Tensor& tensor, DataType type) {
  static const std::shared_ptr<Backend> cpu =
      Ok(CreateCpuBackend(Context::Create(), {.num_threads = 1}));
  Tensor cast = Tensor::Zeros(type, tensor.shape());
  EXPECT_OK(cpu->Cast(tensor, cast));
  return cast;
}

}  // namespace

Tensor RandomOfType(DataType type, const Shape& shape, uint64_t seed,
                    double low, double high) {
  Tensor floats = RandomTensor(shape, seed, low, high);
  if (type == DataType::kBool) {
    for (float& value : floats.MutableSpan<float>()) {
      value = value < (low + high) / 2 ? 0 : 1;
    }
  }
  return CastOnHost(floats, type);
}

::testing::AssertionResult SameValues(const Tensor& actual,
                                      const Tensor& expected,
                                      double tolerance) {
  // It saves time on large tensors.
  if (actual.Describe() == expected.Describe() && actual.num_bytes() > 0 &&
      std::memcmp(actual.data(), expected.data(), actual.num_bytes()) == 0) {
    return ::testing::AssertionSuccess();
  }
  const bool coarse = tolerance > 0 && DataTypeSize(actual.type()) == 2;
  return SameTensor(actual, expected, coarse ? 0x1p-7 : tolerance);
}

NetCase FedTrainingStep(const OptimizerOptions& optimizer) {
  constexpr int64_t kSide = SampleQueue::kSide;
  TrainingNets nets = Ok(MakeTrainingNets(
      SmallModel({.conv = true, .batch_norm = true, .dropout = true}),
      optimizer));
  std::erase_if(nets.train.ops,
                [](const OpDef& op) { return op.type == "Dequeue"; });
  const std::vector<std::string> state = nets.State();
  nets.train.outputs.insert(nets.train.outputs.end(), state.begin(),
                            state.end());
  return {
      nets.train,
      {{"data", RandomOfType(DataType::kUint8, {4, kSide, kSide}, 1, 0, 255)},
       {"label", Tensor::FromValues<int32_t>({4}, {0, 1, 2, 0})}},
      nets.init};
}

std::unique_ptr<Net> CreateNetOf(const NetCase& c, Workspace& workspace,
                                 const NetOptions& options) {
  for (const auto& [blob, values] : c.inputs) {
    EXPECT_OK(workspace.Feed(blob, Ok(CopyToDevice(*options.backend, values))));
  }
  EXPECT_OK(Net::RunOnce(c.init, workspace, options));
  return Ok(Net::Create(c.net, workspace, options));
}

Tensor& Side::In(const Tensor& values) {
  const int64_t offset =
      kGuardBytes + (misaligned_ ? DataTypeSize(values.type()) : 0);
  Tensor bytes = Ok(Tensor::Allocate(
      DataType::kUint8,
      {offset + static_cast<int64_t>(values.num_bytes()) + kGuardBytes}));
  std::memset(bytes.mutable_data(), kGuardValue, bytes.num_bytes());
  std::copy_n(static_cast<const uint8_t*>(values.data()), values.num_bytes(),
              bytes.MutableSpan<uint8_t>().data() + offset);
  guarded_.push_back(Ok(CopyToDevice(backend_, bytes)));
  return tensors_.emplace_back(Ok(Tensor::FromBuffer(
      values.type(), values.shape(), guarded_.back().buffer(), offset)));
}

Tensor& Side::Random(const Shape& shape, double low, double high) {
  return In(RandomTensor(shape, tensors_.size(), low, high));
}

Tensor& Side::Out(const Shape& shape, DataType type) {
  Tensor ones = Tensor::Zeros(type, shape);
  std::fill_n(static_cast<uint8_t*>(ones.mutable_data()), ones.num_bytes(),
              uint8_t(type == DataType::kBool ? 1 : 0xff));
  return In(ones);
}

std::vector<Tensor> Side::Results() {
  std::vector<Tensor> results;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const Tensor whole = Ok(CopyToHost(backend_, guarded_[i]));
    const std::span<const uint8_t> bytes = whole.Span<uint8_t>();
    const size_t offset = bytes.size() - kGuardBytes - tensors_[i].num_bytes();
    const std::vector<uint8_t> guard(offset, kGuardValue);
    EXPECT_EQ(std::memcmp(bytes.data(), guard.data(), offset), 0)
        << "something wrote before tensor " << i;
    EXPECT_EQ(
        std::memcmp(bytes.last(kGuardBytes).data(), guard.data(), kGuardBytes),
        0)
        << "something wrote after tensor " << i;
    results.push_back(Ok(Tensor::FromBuffer(
        tensors_[i].type(), tensors_[i].shape(), whole.buffer(), offset)));
  }
  return results;
}

void GpuParityTest::SetUp() {
  STOKER_NEED_GPUS(1);
  cpu_ = Ok(CreateCpuBackend(context_, {.num_threads = 1}));
  OpenGpu({});
}

void GpuParityTest::OpenGpu(internal::gpu::BackendOptions options) {
  // Not the current device, if there is another.
  options.device = GpuCount() - 1;
  gpu_ = Ok(internal::gpu::CudaBackend::Create(context_, options));
}

void GpuParityTest::ExpectParity(const Case& run, double tolerance,
                                 decltype(&SameValues) compare) {
  Side reference(*cpu_, /*misaligned=*/false);
  ASSERT_OK(run(reference));
  const std::vector<Tensor> expected = reference.Results();
  for (const bool misaligned : {false, true}) {
    Side side(*gpu_, misaligned);
    ASSERT_OK(run(side));
    const std::vector<Tensor> actual = side.Results();
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_TRUE(compare(actual[i], expected[i], tolerance))
          << "tensor " << i << (misaligned ? ", misaligned" : "");
    }
  }
}

}  // namespace stoker::test
