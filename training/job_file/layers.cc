#include "training/job_file/layers.h"

#include <algorithm>
#include <string_view>

#include "training/checkpoint/state.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

int64_t ReadRequiredSize(JobTable& table, std::string_view key) {
  int64_t size = 0;
  table.Require(key);
  return table.ReadInteger(key, size, kPositiveInteger) ? size : 1;
}

void ReadLayerName(JobTable& table, std::string& name) {
  if (table.ReadString("name", name) && name.starts_with(kOptimizerPrefix)) {
    table.Reject("name", Cat("cannot start with ", Quoted(kOptimizerPrefix),
                             ", which marks the optimizer's state in "
                             "checkpoints"));
  }
}

JobLayer::Add ReadRescale(JobTable& table) {
  double scale = 1;
  double shift = 0;
  table.ReadNumber("scale", scale);
  table.ReadNumber("shift", shift);
  return [=](NetBuilder& net, const std::string& x) {
    return net.Rescale(x, scale, shift);
  };
}

Tensor AlongChannelsOf(const TensorSpec* x, const std::vector<double>& values) {
  const int64_t count = std::ssize(values);
  if (x == nullptr || x->rank() < 2 || x->shape[1] != Expr(count)) {
    throw Error(InvalidArgument(
        "there are ", count,
        " means or deviations, one for each channel, so the axis after the "
        "batch's must have that size; images need the option layout = "
        "\"chw\""));
  }
  Shape shape = {count};
  for (int axis = 2; axis < x->rank(); ++axis) shape.push_back(1);
  return Tensor::FromValues<float>(shape, {values.begin(), values.end()});
}

JobLayer::Add ReadNormalize(JobTable& table) {
  return [by = Normalization::Read(table)](NetBuilder& net,
                                           const std::string& x) {
    if (by.is_uniform()) return net.Rescale(x, by.scales[0], by.shifts[0]);
    const Tensor scales = by.Scales(net.Spec(x));
    const Tensor shifts = by.Shifts(net.Spec(x));
    const std::string floats = net.Rescale(x, 1, 0);
    const std::string scaled = net.Apply("Mul", {floats, net.Constant(scales)});
    return net.Apply("Add", {scaled, net.Constant(shifts)});
  };
}

// The mean or sum along axis 1 of `vectors`, which are zeros for the padding.
std::string PoolVectors(NetBuilder& net, const std::string& vectors,
                        const std::string& ids, int64_t padding_id,
                        bool averages) {
  const auto sum = [&](const std::string& x, int keepdims) {
    return net.Apply(
        "ReduceSum", {x},
        {{"axes", std::vector<int64_t>{1}}, {"keepdims", keepdims}});
  };
  std::string total = sum(vectors, 0);
  if (!averages) return total;
  const std::string padding =
      net.Constant(Tensor::FromValues<int64_t>({}, {padding_id}));
  const std::string wide = net.Apply("Cast", {ids}, {{"to", "int64"}});
  const std::string is_real =
      net.Apply("Not", {net.Apply("Equal", {wide, padding})});
  const std::string count = sum(net.Rescale(is_real, 1, 0), 1);
  const std::string one = net.Constant(Tensor::FromValues<float>({}, {1}));
  return net.Apply("Div", {total, net.Apply("Max", {count, one})});
}

EmbeddingLayer ReadEmbeddingLayer(JobTable& table) {
  EmbeddingLayer layer = {.rows = ReadRequiredSize(table, "rows"),
                          .units = ReadRequiredSize(table, "units")};
  table.ReadChoice("pool", layer.pool, {"none", "sum", "mean"});
  if (int64_t id = -1;
      table.ReadInteger("padding_id", id, {.max = layer.rows - 1})) {
    layer.options.padding_id = id;
  }
  ReadLayerName(table, layer.options.name);
  return layer;
}

JobLayer::Add ReadEmbedding(JobTable& table) {
  return ReadEmbeddingLayer(table);
}

JobLayer::Add ReadReshape(JobTable& table) {
  Shape shape;
  table.Require("shape");
  table.ReadShape("shape", shape);
  return [=](NetBuilder& net, const std::string& x) {
    return net.Reshape(x, shape);
  };
}

JobLayer::Add ReadFc(JobTable& table) {
  const int64_t units = ReadRequiredSize(table, "units");
  FcOptions options;
  table.ReadBool("bias", options.bias);
  ReadLayerName(table, options.name);
  return [=](NetBuilder& net, const std::string& x) {
    return net.FC(x, units, options);
  };
}

JobLayer::Add ReadConv(JobTable& table) {
  const int64_t filters = ReadRequiredSize(table, "filters");
  const int64_t size = ReadRequiredSize(table, "size");
  ConvOptions options;
  table.ReadInteger("stride", options.stride, kPositiveInteger);
  table.ReadInteger("padding", options.padding, {});
  table.ReadInteger("dilation", options.dilation, kPositiveInteger);
  table.ReadInteger("groups", options.groups, kPositiveInteger);
  table.ReadBool("bias", options.bias);
  ReadLayerName(table, options.name);
  return [=](NetBuilder& net, const std::string& x) {
    return net.Conv(x, filters, size, options);
  };
}

template <auto kMethod>
JobLayer::Add ReadPool(JobTable& table) {
  const int64_t size = ReadRequiredSize(table, "size");
  PoolOptions options = {.stride = size};
  table.ReadInteger("stride", options.stride, kPositiveInteger);
  table.ReadInteger("padding", options.padding, {});
  return [=](NetBuilder& net, const std::string& x) {
    return (net.*kMethod)(x, size, options);
  };
}

JobLayer::Add ReadBatchNorm(JobTable& table) {
  BatchNormOptions options;
  table.ReadNumber("momentum", options.momentum, {.min = 0, .max = 1});
  table.ReadNumber("epsilon", options.epsilon, kPositive);
  ReadLayerName(table, options.name);
  return [=](NetBuilder& net, const std::string& x) {
    return net.BatchNorm(x, options);
  };
}

JobLayer::Add ReadDropout(JobTable& table) {
  double ratio = 0.5;
  table.ReadNumber("ratio", ratio, kBelowOne);
  return [=](NetBuilder& net, const std::string& x) {
    return net.Dropout(x, ratio);
  };
}

template <auto kMethod>
JobLayer::Add ReadPlainLayer(JobTable& /*table*/) {
  return kMethod;
}

struct LayerType {
  const char* name;
  JobLayer::Add (*read)(JobTable&);
};

constexpr LayerType kLayerTypes[] = {
    {"rescale", ReadRescale},
    {"normalize", ReadNormalize},
    {"reshape", ReadReshape},
    {"flatten", ReadPlainLayer<&NetBuilder::Flatten>},
    {"embedding", ReadEmbedding},
    {"fc", ReadFc},
    {"conv", ReadConv},
    {"max_pool", ReadPool<&NetBuilder::MaxPool>},
    {"average_pool", ReadPool<&NetBuilder::AveragePool>},
    {"global_average_pool", ReadPlainLayer<&NetBuilder::GlobalAveragePool>},
    {"batch_norm", ReadBatchNorm},
    {"dropout", ReadDropout},
    {"relu", ReadPlainLayer<&NetBuilder::Relu>},
    {"tanh", ReadPlainLayer<&NetBuilder::Tanh>},
    {"sigmoid", ReadPlainLayer<&NetBuilder::Sigmoid>},
};

JobLayer ReadLayer(JobTable& table) {
  std::vector<std::string> names;
  for (const LayerType& type : kLayerTypes) names.emplace_back(type.name);
  JobLayer layer = {.place = table.Locate()};
  table.Require("type");
  const bool is_known = table.ReadChoice("type", layer.type, names);
  for (const LayerType& type : kLayerTypes) {
    // If the type is missing or unknown, read the keys of every type, so that
    // the error names the type and not an unknown key.
    if (!is_known || layer.type == type.name) layer.add = type.read(table);
  }
  if (layer.type == "normalize")
    layer.normalization = Normalization::Read(table);
  if (layer.type == "embedding") layer.embedding = ReadEmbeddingLayer(table);
  layer.stated = table.WithoutDefaults().CanonicalText();
  return layer;
}

}  // namespace

std::vector<JobLayer> ReadLayers(JobTable& job) {
  std::vector<JobLayer> layers;
  for (JobTable* table : job.Tables("layers")) {
    layers.push_back(ReadLayer(*table));
  }
  if (layers.empty() && job.Has("layers")) job.Reject("layers", "is empty");
  return layers;
}

std::string EmbeddingLayer::operator()(NetBuilder& net,
                                       const std::string& ids) const {
  std::string vectors = net.Embedding(ids, rows, units, options);
  if (pool == "none") return vectors;
  const TensorSpec* spec = net.Spec(ids);
  if (spec == nullptr || spec->rank() != 2) {
    throw Error(InvalidArgument("a pool needs a list of ids for each sample"));
  }
  return PoolVectors(net, vectors, ids, options.padding_id.value_or(-1),
                     pool == "mean");
}

Normalization Normalization::Read(JobTable& table) {
  std::vector<double> means = {0};
  std::vector<double> deviations = {1};
  table.ReadNumbers("mean", means);
  table.ReadNumbers("std", deviations, kPositive);
  const size_t channels = std::max(means.size(), deviations.size());
  if (means.size() != deviations.size() && means.size() > 1 &&
      deviations.size() > 1) {
    table.Reject("std", Cat("has ", deviations.size(), " values, but mean has ",
                            means.size()));
  }
  double divisor = 1;
  Normalization by;
  by.states_divisor = table.ReadNumber("divide_by", divisor, kPositive);
  by.is_stated = by.states_divisor || table.Has("mean") || table.Has("std");
  for (size_t i = 0; i < channels; ++i) {
    const double deviation = deviations[i % deviations.size()];
    by.scales.push_back(1 / (divisor * deviation));
    by.shifts.push_back(-means[i % means.size()] / deviation);
  }
  return by;
}

absl::Status Normalization::CheckFitsPixels(const TensorSpec& x) const {
  if (x.type != DataType::kUint8 || x.rank() < 3 || states_divisor ||
      std::ranges::min(scales) <= 1) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "`std` is below 1, as for pixels from 0 to 1, but the values are uint8. "
      "Set divide_by = 255 if they go up to 255, or divide_by = 1 to take them "
      "as they are");
}

Tensor Normalization::Scales(const TensorSpec* x) const {
  return AlongChannelsOf(x, scales);
}

Tensor Normalization::Shifts(const TensorSpec* x) const {
  return AlongChannelsOf(x, shifts);
}

}  // namespace stoker::internal
