#include "tests/nets/support.h"

#include <algorithm>

namespace stoker::test {

Tensor RandomTensor(const Shape& shape, uint64_t seed, double low,
                    double high) {
  Tensor tensor = Ok(Tensor::Allocate(DataType::kFloat32, shape));
  Rng rng(MixBits(seed));
  for (float& value : tensor.MutableSpan<float>()) {
    value = static_cast<float>(low + (high - low) * rng.Uniform());
  }
  return tensor;
}

Values ValuesOf(const Tensor& tensor) {
  const auto widen = [](auto span) { return Values(span.begin(), span.end()); };
  if (tensor.type() == DataType::kInt64) return widen(tensor.Span<int64_t>());
  if (tensor.type() == DataType::kBool) return widen(tensor.Span<bool>());
  return widen(tensor.Span<float>());
}

Values ValuesOf(const Workspace& workspace, const std::string& blob) {
  return ValuesOf(Ok(workspace.Fetch(blob)));
}

::testing::AssertionResult Near(const Values& actual, const Values& expected,
                                double tolerance) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure()
           << actual.size() << " values, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const double allowed = tolerance * (1 + std::abs(expected[i]));
    if (!(std::abs(actual[i] - expected[i]) <= allowed)) {
      return ::testing::AssertionFailure()
             << "value " << i << " is " << actual[i] << ", not " << expected[i];
    }
  }
  return ::testing::AssertionSuccess();
}

absl::StatusOr<Workspace> RunOps(const std::vector<OpDef>& ops,
                                 const Blobs& inputs, CpuOptions options) {
  static const auto* const kRegistry =
      new OperatorRegistry(OperatorRegistry::Standard());
  Workspace workspace;
  for (const auto& [name, tensor] : inputs) {
    EXPECT_OK(workspace.Feed(name, tensor));
  }
  const absl::Status status = Net::RunOnce(
      {.name = "test", .ops = ops}, workspace,
      {Ok(CreateCpuBackend(workspace.context(), options)), kRegistry});
  if (!status.ok()) return status;
  return workspace;
}

Tensor RunOp(const OpDef& op, const Blobs& inputs, CpuOptions options) {
  return Ok(Ok(RunOps({op}, inputs, options)).Fetch(op.outputs[0]));
}

SampleQueue::SampleQueue(Workspace& workspace, const std::string& name) {
  const QueueOptions options{
      .name = name, .blobs = {"data", "label"}, .max_batches = 256};
  ring_ =
      std::make_shared<internal::BatchRing>(workspace.context(), options, name);
  batch_pool_ = std::make_shared<internal::BatchPool>(
      options.blobs, workspace.context()->pool().shared_from_this());
  EXPECT_OK(workspace.Add(name, internal::BatchRing::MakeQueue(ring_)));
}

void SampleQueue::Push(int64_t first, int64_t size, int64_t padding) {
  Tensor data = Tensor::Zeros(DataType::kUint8, {size + padding, kSide, kSide});
  Tensor label = Tensor::Zeros(DataType::kUint8, {size + padding});
  for (int64_t i = 0; i < size; ++i) {
    Rng rng(MixBits(first + i));
    const auto kind = static_cast<int64_t>(rng.Below(3));
    label.MutableSpan<uint8_t>()[i] = kind;
    // Noise, with every third row a little brighter.
    for (int64_t pixel = 0; pixel < kSide * kSide; ++pixel) {
      data.MutableSpan<uint8_t>()[i * kSide * kSide + pixel] =
          rng.Below(200) + (pixel / kSide % 3 == kind ? 55 : 0);
    }
  }
  data.MakeReadOnly();
  label.MakeReadOnly();
  internal::OwnedBatch batch = batch_pool_->Take();
  batch->tensors = {data, label};
  batch->size = size;
  batch->padding = padding;
  batch->info = {{.position = first}};
  ring_->Refresh();
  const internal::BatchRing::Ticket ticket =
      ring_->Reserve(batch->CountBytes());
  ring_->Fill(ticket, std::move(batch));
}

Model SmallModel(const ModelParts& parts) {
  NetBuilder net({.name = "small", .seed = parts.seed});
  net.Declare("data", BatchOf(DataType::kUint8,
                              {SampleQueue::kSide, SampleQueue::kSide}));
  net.Dequeue("train", {"data", "label"});
  std::string x = net.Rescale("data", 1 / 64.0, -2);
  if (parts.conv) {
    x = net.Reshape(x, {1, -1, SampleQueue::kSide});
    x = net.MaxPool(net.Relu(net.Conv(x, 4, 3, {.padding = 1})), 2);
    x = net.Conv(x, 6, 3, {.padding = 1, .bias = !parts.batch_norm});
    if (parts.batch_norm) x = net.BatchNorm(x);
    x = net.Tanh(x);
  }
  x = net.FC(x, parts.width, {.bias = !parts.batch_norm});
  if (parts.batch_norm) x = net.BatchNorm(x);
  x = net.Relu(x);
  if (parts.dropout) x = net.Dropout(x, 0.25);
  x = net.FC(x, 3, {.name = "scores"});
  net.SoftmaxCrossEntropy(x, "label");
  net.Accuracy(x, "label");
  return Ok(net.Build());
}

Values StateOf(const Workspace& workspace,
               const std::vector<std::string>& blobs) {
  Values all;
  for (const std::string& blob : blobs) {
    const Values values = ValuesOf(workspace, blob);
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

}  // namespace stoker::test
