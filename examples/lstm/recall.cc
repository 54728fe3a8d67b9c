#include "examples/lstm/recall.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stoker/data_workers.h"
#include "stoker/net.h"
#include "stoker/net_builder.h"
#include "stoker/random.h"

namespace recall {
namespace {

using stoker::DataType;
using stoker::Tensor;
using stoker::ValueOrThrow;

constexpr int64_t kDigits = 10;
constexpr int64_t kMarker = kDigits;
constexpr int64_t kShortest = 4;
constexpr int64_t kLongest = 20;
constexpr int64_t kBatchSize = 32;
constexpr int64_t kTestSamples = 512;

void Check(absl::Status status) {
  if (!status.ok()) throw stoker::Error(std::move(status));
}

// Runs a net to the end of its queue's epoch. Returns the mean loss and the
// accuracy.
std::pair<double, double> RunEpoch(stoker::Net& net,
                                   const stoker::Workspace& ws) {
  const auto loss_sum = ValueOrThrow(ws.Get<Tensor>(stoker::kLossSumBlob));
  const auto correct = ValueOrThrow(ws.Get<Tensor>(stoker::kCorrectBlob));
  double samples = 0;
  double loss = 0;
  double right = 0;
  for (absl::Status status = net.Run(); !stoker::IsEndOfEpoch(status);
       status = net.Run()) {
    Check(status);
    samples += static_cast<double>(net.last_batch().size());
    loss += loss_sum->Span<float>()[0];
    right += static_cast<double>(correct->Span<int64_t>()[0]);
  }
  return {loss / samples, right / samples};
}

}  // namespace

stoker::DataSource MakeData(int64_t samples, uint64_t seed) {
  stoker::Rng rng(seed);
  const auto below = [&](int64_t n) {
    return static_cast<int64_t>(rng.Below(n));
  };
  std::vector<int64_t> tokens;
  std::vector<int64_t> lengths;
  std::vector<int64_t> labels;
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t length = kShortest + below(kLongest - kShortest + 1);
    const int64_t marked = std::ssize(tokens) + below(length - 1);
    for (int64_t t = 0; t < length; ++t) tokens.push_back(below(kDigits));
    tokens[marked] = kMarker;
    lengths.push_back(length);
    labels.push_back(tokens[marked + 1]);
  }
  stoker::DataSource data = ValueOrThrow(stoker::DatasetFromTensors(
      {{"tokens",
        ValueOrThrow(Tensor::FromLists(
            Tensor::FromValues({std::ssize(tokens)}, tokens), lengths))},
       {"label", Tensor::FromValues({samples}, labels)}}));
  data.buckets = {.blob = "tokens", .window = 256};
  // 0 is a digit too, but the LSTM stops at the lengths.
  data.padding = {
      {.blob = "tokens", .lengths = "lengths", .value = 0, .time_major = true}};
  return data;
}

stoker::Model MakeModel() {
  stoker::NetBuilder net({.name = "recall", .seed = 1});
  net.Declare("tokens",
              {DataType::kInt64,
               {stoker::Expr::Symbol("steps"), stoker::Expr::Symbol("batch")}});
  net.Declare("lengths", stoker::BatchOf(DataType::kInt64, {}));
  net.Declare("label", stoker::BatchOf(DataType::kInt64, {}));
  net.Dequeue("train", {"tokens", "lengths", "label"}, {.in_epoch = true});
  const std::string x = net.Embedding("tokens", kDigits + 1, 16);
  const stoker::RecurrentOutputs lstm = net.LSTM(x, 48, {.lengths = "lengths"});
  const std::string scores = net.FC(lstm.last, kDigits);
  net.SoftmaxCrossEntropy(scores, "label");
  net.Accuracy(scores, "label");
  return ValueOrThrow(net.Build());
}

double Train(const Options& options) {
  stoker::Workspace ws;
  stoker::DataWorkers workers(ws);
  const auto add = [&](std::string name, int64_t samples, uint64_t seed) {
    ValueOrThrow(workers.AddSource({.name = std::move(name),
                                    .batch_size = kBatchSize,
                                    .num_threads = 2,
                                    .epochs = stoker::kEndlessEpochs},
                                   MakeData(samples, seed), {.shuffle = true}));
  };
  add("train", options.samples, 1);
  add("test", kTestSamples, 2);
  Check(workers.Start());

  const stoker::Model model = MakeModel();
  const stoker::TrainingNets nets = ValueOrThrow(stoker::MakeTrainingNets(
      model, {.kind = stoker::OptimizerKind::kAdamW, .schedule = {0.02}}));
  const stoker::NetOptions shared{
      ValueOrThrow(stoker::CreateCpuBackend(ws.context()))};
  Check(stoker::Net::RunOnce(nets.init, ws, shared));
  const stoker::Workspace test_ws = ws.Child();
  const auto test = ValueOrThrow(stoker::Net::Create(
      stoker::MakeEvaluationNet(model, "test"), test_ws, shared));
  const auto train = ValueOrThrow(stoker::Net::Create(nets.train, ws, shared));

  double accuracy = 0;
  for (int64_t epoch = 1; epoch <= options.epochs; ++epoch) {
    const double loss = RunEpoch(*train, ws).first;
    accuracy = RunEpoch(*test, test_ws).second;
    if (options.report) options.report(epoch, loss, accuracy);
  }
  Check(workers.Stop());
  return accuracy;
}

}  // namespace recall
