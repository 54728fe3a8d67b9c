// The builder's layers for sequences: embeddings and recurrent nets.

#include <cmath>
#include <limits>
#include <utility>

#include <absl/strings/ascii.h>

#include "stoker/net_builder.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

// Adds the layers of one RNN, GRU or LSTM, whose options have been checked.
// Parameters have PyTorch's names and order of gates, and are gathered into the
// operator's order on each run.
class RecurrentStack {
 public:
  RecurrentStack(NetBuilder& net, std::string type, std::string name,
                 int64_t units, const RecurrentOptions& options)
      : net_(net),
        type_(std::move(type)),
        name_(std::move(name)),
        units_(units),
        directions_(options.bidirectional ? 2 : 1),
        options_(options) {
    if (options.bidirectional) attributes_["direction"] = "bidirectional";
    if (options.relu) {
      attributes_["activations"] =
          std::vector<std::string>(directions_, "Relu");
    }
    if (type_ == "GRU") {
      attributes_["linear_before_reset"] = 1;
      gates_ = {1, 0, 2};
    } else if (type_ == "LSTM") {
      gates_ = {0, 3, 1, 2};
    }
  }

  RecurrentOutputs Add(const std::string& input, int64_t features) {
    std::string x = options_.batch_first ? Permuted(input, {1, 0, 2}) : input;
    NetBuilder::Names hidden;
    NetBuilder::Names cells;
    for (int64_t layer = 0; layer < options_.layers; ++layer) {
      const OpDef op = Layer(x, layer, layer == 0 ? features : Width());
      net_.Add(op);
      hidden.push_back(op.outputs[1]);
      if (type_ == "LSTM") cells.push_back(op.outputs[2]);
      const bool top = layer + 1 == options_.layers;
      x = op.outputs[0];
      if (top && options_.batch_first) {
        x = Permuted(x, {2, 0, 1, 3});
      } else if (directions_ == 2) {
        x = Permuted(x, {0, 2, 1, 3});
      } else {
        x = net_.Apply("Squeeze", {x, List({1})});
      }
      const std::string joined = top ? name_ : Cat(op.outputs[0], ".joined");
      net_.Add({"Reshape", {x, List({0, 0, Width()})}, {joined}});
      x = top || options_.dropout == 0 ? joined
                                       : net_.Dropout(joined, options_.dropout);
    }
    const std::string last = name_ + ".last";
    net_.Add({"Flatten", {Permuted(hidden.back(), {1, 0, 2})}, {last}});
    return {x, Stacked(hidden), cells.empty() ? "" : Stacked(cells), last};
  }

 private:
  int64_t Width() const { return directions_ * units_; }

  OpDef Layer(const std::string& x, int64_t layer, int64_t features) {
    const int64_t rows = std::ssize(gates_) * units_;
    const double bound = 1 / std::sqrt(static_cast<double>(units_));
    NetBuilder::Names w;
    NetBuilder::Names r;
    NetBuilder::Names biases;
    for (int64_t d = 0; d < directions_; ++d) {
      const auto parameter = [&](std::string_view kind, const Shape& shape) {
        return net_.Parameter(
            Cat(name_, ".", kind, "_l", layer, d == 1 ? "_reverse" : ""), shape,
            -bound, bound);
      };
      w.push_back(parameter("weight_ih", {rows, features}));
      r.push_back(parameter("weight_hh", {rows, units_}));
      if (!options_.bias) continue;
      biases.push_back(parameter("bias_ih", {rows}));
      biases.push_back(parameter("bias_hh", {rows}));
    }
    const std::string prefix = Cat(name_, ".l", layer);
    OpDef op{
        type_,
        {x, Reordered(w), Reordered(r), biases.empty() ? "" : Reordered(biases),
         options_.lengths, InitialState(options_.initial_hidden, layer)},
        {prefix + ".output", prefix + ".hidden"},
        attributes_};
    if (type_ == "LSTM") {
      op.inputs.push_back(InitialState(options_.initial_cell, layer));
      op.outputs.push_back(prefix + ".cell");
    }
    return op;
  }

  // Stacks `parts`, and reorders their rows from PyTorch's order of gates to
  // ONNX's. The first axis of the result is the direction.
  std::string Reordered(const NetBuilder::Names& parts) {
    std::vector<int64_t> rows;
    for (int64_t part = 0; part < std::ssize(parts); ++part) {
      for (const int64_t gate : gates_) {
        const int64_t first = (part * std::ssize(gates_) + gate) * units_;
        for (int64_t i = 0; i < units_; ++i) rows.push_back(first + i);
      }
    }
    const Shape shape = {directions_, std::ssize(rows) / directions_};
    return net_.Apply(
        "Gather",
        {Stacked(parts), net_.Constant(Tensor::FromValues(shape, rows))});
  }

  std::string InitialState(const std::string& all, int64_t layer) {
    if (all.empty() || options_.layers == 1) return all;
    // The last layer takes all remaining rows, so that a state with too many
    // rows fails its shape check.
    const int64_t end = layer + 1 < options_.layers
                            ? (layer + 1) * directions_
                            : std::numeric_limits<int64_t>::max();
    return net_.Apply("Slice", {all, List({layer * directions_}), List({end})});
  }

  std::string List(const std::vector<int64_t>& values) {
    return net_.Constant(Tensor::FromValues({std::ssize(values)}, values));
  }
  std::string Permuted(const std::string& x, std::vector<int64_t> axes) {
    return net_.Apply("Transpose", {x}, {{"perm", std::move(axes)}});
  }
  std::string Stacked(const NetBuilder::Names& parts) {
    return parts.size() == 1 ? parts[0]
                             : net_.Apply("Concat", parts, {{"axis", 0}});
  }

  NetBuilder& net_;
  const std::string type_;
  const std::string name_;
  const int64_t units_;
  const int64_t directions_;
  const RecurrentOptions& options_;
  Attributes attributes_;
  // For each of ONNX's gates, its index in PyTorch's order.
  std::vector<int64_t> gates_ = {0};
};

}  // namespace
}  // namespace internal

std::string NetBuilder::Embedding(const std::string& ids, int64_t count,
                                  int64_t width,
                                  const EmbeddingOptions& options) {
  std::string name = NewName(options.name, "embedding");
  const int64_t padding = options.padding_id.value_or(0);
  if (count < 1 || width < 1) {
    status_.Update(internal::InvalidArgument("layer ", internal::Quoted(name),
                                             " cannot have weights of shape ",
                                             ShapeToString({count, width})));
  } else if (padding < 0 || padding >= count) {
    status_.Update(internal::InvalidArgument(
        "the padding id of layer ", internal::Quoted(name), " is ", padding,
        ", but must be from 0 to ", count - 1));
  }
  const std::string table = name + ".weight";
  AddState({"RandomNormal",
            {},
            {table},
            {{"shape", std::vector{count, width}}, {"seed", BlobSeed(table)}}});
  model_.parameters.push_back(table);
  if (!options.padding_id.has_value()) {
    Add({"Gather", {table, ids}, {name}});
    return name;
  }
  const std::string column =
      Apply("Unsqueeze", {Apply("Cast", {ids}, {{"to", "int64"}}),
                          Constant(Tensor::FromValues<int64_t>({1}, {-1}))});
  Add({"Where",
       {Apply("Equal",
              {column, Constant(Tensor::FromValues<int64_t>({}, {padding}))}),
        Constant(Tensor::FromValues<float>({}, {0})),
        Apply("Gather", {table, ids})},
       {name}});
  return name;
}

RecurrentOutputs NetBuilder::RNN(const std::string& x, int64_t units,
                                 const RecurrentOptions& options) {
  return Recurrent("RNN", x, units, options);
}

RecurrentOutputs NetBuilder::GRU(const std::string& x, int64_t units,
                                 const RecurrentOptions& options) {
  return Recurrent("GRU", x, units, options);
}

RecurrentOutputs NetBuilder::LSTM(const std::string& x, int64_t units,
                                  const RecurrentOptions& options) {
  return Recurrent("LSTM", x, units, options);
}

RecurrentOutputs NetBuilder::Recurrent(const std::string& type,
                                       const std::string& x, int64_t units,
                                       const RecurrentOptions& options) {
  const std::string name = NewName(options.name, absl::AsciiStrToLower(type));
  const auto require = [&](bool holds, std::string_view fault) {
    if (holds) return;
    status_.Update(internal::InvalidArgument("layer ", internal::Quoted(name),
                                             " ", fault));
  };
  const TensorSpec* spec = Spec(x);
  const int64_t features = spec != nullptr && spec->rank() == 3
                               ? spec->shape[2].number().value_or(0)
                               : 0;
  require(features > 0,
          internal::Cat(
              "needs three axes, the last of a known size, but ",
              internal::Quoted(x),
              spec != nullptr
                  ? " is " + spec->Describe()
                  : " has no known shape: declare the blob it comes from"));
  require(units > 0 && options.layers > 0,
          internal::Cat("cannot have ", options.layers, " layers of ", units,
                        " units"));
  require(options.dropout == 0 || options.layers > 1,
          "has dropout, which needs two layers to be between");
  require(!options.relu || type == "RNN", "has `relu`, which is for an RNN");
  require(options.initial_cell.empty() || type == "LSTM",
          "has `initial_cell`, which is for an LSTM");
  if (!status_.ok()) return {name, name, name, name};
  return internal::RecurrentStack(*this, type, name, units, options)
      .Add(x, features);
}

}  // namespace stoker
