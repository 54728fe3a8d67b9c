// Building a model from layers.
//
//   NetBuilder net({.name = "mlp", .seed = 1});
//   net.Declare("data", BatchOf(DataType::kUint8, {28, 28}));
//   net.Dequeue("train", {"data", "label"});
//   std::string x = net.Rescale("data", 1 / 255.0, 0);
//   x = net.Relu(net.FC(x, 256));
//   x = net.FC(x, 10);
//   net.SoftmaxCrossEntropy(x, "label");
//   absl::StatusOr<Model> model = net.Build();

#ifndef STOKER_NET_BUILDER_H_
#define STOKER_NET_BUILDER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/model.h"
#include "stoker/net_def.h"
#include "stoker/operator.h"

namespace stoker {
#pragma GCC visibility push(default)

// The scalars that SoftmaxCrossEntropy and Accuracy write. They count a batch's
// real samples, so the sums add up over batches of any sizes.
inline constexpr char kLossBlob[] = "loss";          // float32, the mean.
inline constexpr char kLossSumBlob[] = "loss_sum";   // float32.
inline constexpr char kAccuracyBlob[] = "accuracy";  // float32, from 0 to 1.
inline constexpr char kCorrectBlob[] = "correct";    // int64.

// The spec [batch, sample...], where `batch` is a symbol.
TensorSpec BatchOf(DataType type, const Shape& sample);

struct BuilderOptions {
  std::string name = "net";
  // A parameter's initial values depend only on the seed and on its name.
  uint64_t seed = 0;
  std::optional<OperatorRegistry> registry;  // Empty: the standard operators.
};

struct DequeueOptions {
  // Whether the end of an epoch ends a run, with IsEndOfEpoch. If not, the run
  // takes the next epoch's first batch.
  bool in_epoch = false;
};

// A layer's `name` is that of its output, and starts those of its parameters,
// as in "fc1.weight". If it is empty, layers are numbered: "fc1", "conv2".
struct FcOptions {
  std::string name;
  bool bias = true;
};

struct ConvOptions {
  std::string name;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

struct PoolOptions {
  int64_t stride = 0;   // 0: the window's size.
  int64_t padding = 0;  // At most half of that size.
};

struct BatchNormOptions {
  std::string name;
  double momentum = 0.1;  // The weight of a new batch, as in PyTorch.
  double epsilon = 1e-5;
};

struct EmbeddingOptions {
  std::string name;
  // This id gives zeros, whatever its row holds, and the row gets no gradient.
  std::optional<int64_t> padding_id;
};

struct RecurrentOptions {
  std::string name;
  int64_t layers = 1;
  bool bidirectional = false;
  bool bias = true;
  bool batch_first = false;  // The input and `output` are [batch, steps, ...].
  double dropout = 0;        // Between layers.
  bool relu = false;         // For RNN only: Relu in place of Tanh.
  // The rest name blobs, and may be empty. `lengths` holds integers, [batch]:
  // each sequence ends there, as a packed one does, and has zeros after it.
  std::string lengths;
  std::string initial_hidden;  // Shaped as RecurrentOutputs::hidden.
  std::string initial_cell;    // For LSTM only.
};

struct RecurrentOutputs {
  std::string output;  // [steps, batch, directions * units], of the top layer.
  std::string hidden;  // [layers * directions, batch, units], the final states.
  // An LSTM's final cell states, shaped as `hidden`; else empty.
  std::string cell;
  std::string
      last;  // The top layer's part of `hidden`: [batch, directions * units].
};

struct WhileOptions {
  std::string name;  // Its results are "NAME.0", "NAME.1" and so on.
  std::optional<int64_t> max_iterations;
};

// Each layer takes the name of its input blob and returns that of its output.
// Layers have PyTorch's meaning, parameter layout and initialisation. Those
// with parameters need their input's shape, so declare what it comes from.
//
// The first error is kept, and later calls do nothing. For one thread.
class NetBuilder {
 public:
  explicit NetBuilder(BuilderOptions options = {});

  // States the type and shape of a blob that is fed, or dequeued later on.
  std::string Declare(const std::string& blob, TensorSpec spec);
  // Takes these blobs of a batch from the BlobsQueue called `queue`.
  void Dequeue(const std::string& queue, const std::vector<std::string>& blobs,
               const DequeueOptions& options = {});

  // x * scale + shift as float32, from any type, in one pass.
  std::string Rescale(const std::string& x, double scale, double shift);
  // Gives each sample another shape, in which one size may be -1.
  std::string Reshape(const std::string& x, const Shape& sample);
  std::string Flatten(const std::string& x);

  // Flattens each sample first, if need be.
  std::string FC(const std::string& x, int64_t units,
                 const FcOptions& options = {});
  // These take [N, C, H, W] or [N, C, W], and have square windows.
  std::string Conv(const std::string& x, int64_t filters, int64_t size,
                   const ConvOptions& options = {});
  std::string MaxPool(const std::string& x, int64_t size,
                      const PoolOptions& options = {});
  std::string AveragePool(const std::string& x, int64_t size,
                          const PoolOptions& options = {});
  std::string GlobalAveragePool(const std::string& x);
  std::string BatchNorm(const std::string& x,
                        const BatchNormOptions& options = {});
  // `ratio` is the share that is dropped.
  std::string Dropout(const std::string& x, double ratio);

  // A row of a [count, width] table for each id, of any integer type and shape.
  std::string Embedding(const std::string& ids, int64_t count, int64_t width,
                        const EmbeddingOptions& options = {});
  // These take [steps, batch, features].
  RecurrentOutputs RNN(const std::string& x, int64_t units,
                       const RecurrentOptions& options = {});
  RecurrentOutputs GRU(const std::string& x, int64_t units,
                       const RecurrentOptions& options = {});
  RecurrentOutputs LSTM(const std::string& x, int64_t units,
                        const RecurrentOptions& options = {});

  std::string Relu(const std::string& x) { return Apply("Relu", {x}); }
  std::string Tanh(const std::string& x) { return Apply("Tanh", {x}); }
  std::string Sigmoid(const std::string& x) { return Apply("Sigmoid", {x}); }
  std::string Softmax(const std::string& x) { return Apply("Softmax", {x}); }

  // Makes kLossBlob the model's loss, and writes kLossSumBlob too. Labels are
  // class numbers of any integer type.
  std::string SoftmaxCrossEntropy(const std::string& scores,
                                  const std::string& labels);
  // Writes kAccuracyBlob and kCorrectBlob.
  std::string Accuracy(const std::string& scores, const std::string& labels);

  using Names = std::vector<std::string>;
  // while (condition(values)) values = body(values), from `initial` on. Returns
  // the last values. If `body` returns more blobs than it gets, each of those
  // is stacked along a new first axis, and returned too.
  //
  // The two functions add operators to this builder, which may read any earlier
  // blob. `condition` is called twice, so it must create no parameter.
  Names While(const Names& initial,
              const std::function<std::string(const Names&)>& condition,
              const std::function<Names(const Names&)>& body,
              const WhileOptions& options = {});
  // Returns the blobs of one branch or of the other, chosen by a bool that the
  // net computes.
  Names If(const std::string& condition,
           const std::function<Names()>& then_branch,
           const std::function<Names()>& else_branch);

  // The calls below are the building blocks of layers.
  void Add(OpDef op);
  std::string Apply(const std::string& type, std::vector<std::string> inputs,
                    Attributes attributes = {});
  std::string Constant(Tensor value);
  // A trainable float32 tensor, uniform between `low` and `high` at first.
  std::string Parameter(const std::string& name, const Shape& shape, double low,
                        double high);
  void SetLoss(const std::string& blob);
  // Promises that the blob can be read after a run, and is not fused away.
  void Keep(const std::string& blob);

  // Returns a blob's type and shape, or null if they are not known.
  const TensorSpec* Spec(const std::string& blob) const;
  const absl::Status& status() const { return status_; }
  absl::StatusOr<Model> Build() const;

 private:
  std::string NewName(const std::string& wanted, const std::string& kind);
  size_t SpatialAxes(const std::string& x) const;
  std::optional<int64_t> Channels(const std::string& layer,
                                  const std::string& x);
  void AddState(OpDef fill);
  void AddWeightedLayer(OpDef op, const Shape& weights, bool bias);
  std::string Pool(const std::string& type, const std::string& x, int64_t size,
                   const PoolOptions& options, Attributes attributes);
  RecurrentOutputs Recurrent(const std::string& type, const std::string& x,
                             int64_t units, const RecurrentOptions& options);
  int64_t BlobSeed(const std::string& blob) const;
  bool Check(const OpDef& op);
  bool IsVisible(const std::string& blob) const;
  Subgraph BuildSubgraph(const std::string& name, Names parameters,
                         const std::function<Names()>& build);
  Names AddWithSubgraphs(OpDef op, size_t outputs);

  uint64_t seed_;
  OperatorRegistry registry_;
  Model model_;
  TensorSpecs specs_;
  std::set<std::string> written_;
  std::set<std::string> kept_;
  std::set<std::string> enclosed_;  // The blobs of finished subgraphs.
  // The number of layers of each kind so far.
  std::map<std::string, int> counts_;
  absl::Status status_;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_NET_BUILDER_H_
