#include "collectives/engine/request.h"

#include <algorithm>

#include "workspace/base/text.h"
#include "workspace/base/varint.h"

namespace stoker::internal {
namespace {

// No memory is this large. The limit keeps the sum of fused sizes from
// overflowing.
constexpr size_t kMostRequestBytes = size_t{1} << 48;

std::string DescribePart(const CollectiveRequest& request, size_t index,
                         int64_t rows) {
  const CollectiveRequest::Part& part = request.parts[index];
  Shape shape = part.shape;
  if (request.kind == CollectiveKind::kAllgather) {
    shape.insert(shape.begin(), rows);
  }
  return Cat(DataTypeName(part.type), " ", ShapeToString(shape),
             request.device == DeviceType::kCpu ? "" : " on a GPU");
}

}  // namespace

const CollectiveWords& WordsFor(CollectiveKind kind) {
  static constexpr CollectiveWords kWords[] = {
      {"allreduce", "ALLREDUCE", "NEGOTIATE_ALLREDUCE"},
      {"broadcast", "BROADCAST", "NEGOTIATE_BROADCAST"},
      {"allgather", "ALLGATHER", "NEGOTIATE_ALLGATHER"},
      {"barrier", "BARRIER", "NEGOTIATE_BARRIER"},
      {"join", "JOIN", "NEGOTIATE_JOIN"}};
  return kWords[static_cast<size_t>(kind)];
}

std::string FindRefusal(const CollectiveCall& call, const RankPlace& place,
                        absl::FunctionRef<bool(Device)> reaches) {
  if (call.root < 0 || call.root >= place.size) {
    return Cat("the root is ", call.root, ", but the ranks are 0 to ",
               place.size - 1);
  }
  if (call.op > ReduceOp::kMax) return "the reduction is not one of ReduceOp";
  const bool reduces = call.kind == CollectiveKind::kAllreduce;
  const bool writes = reduces || (call.kind == CollectiveKind::kBroadcast &&
                                  call.root != place.rank);
  for (size_t i = 0; i < call.tensors.size(); ++i) {
    const Tensor& tensor = call.tensors[i];
    std::string fault;
    if (tensor.is_ragged() || tensor.type() == DataType::kBytes ||
        (reduces && tensor.type() == DataType::kBool)) {
      fault = "does not hold dense numbers";
    } else if (writes && tensor.is_read_only()) {
      fault = "is read-only, and the result is written in place";
    } else if (!reaches(tensor.device())) {
      fault = Cat("is on ", tensor.device().ToString(),
                  ", which this communicator does not reach");
    } else if (tensor.device() != call.tensors[0].device()) {
      fault = "is not on the same device as the first";
    } else {
      continue;
    }
    return Cat(call.tensors.size() > 1 ? Cat("tensor ", i) : "the tensor", " (",
               tensor.Describe(), ") ", fault);
  }
  return {};
}

void EncodeRequest(const CollectiveCall& call, std::string_view refusal,
                   std::string& out) {
  out.clear();
  VarintWriter writer(out);
  writer.Text(call.name).Number(static_cast<uint64_t>(call.kind)).Text(refusal);
  if (!refusal.empty()) return;
  const Device device =
      call.tensors.empty() ? Device() : call.tensors[0].device();
  writer.Number(static_cast<uint64_t>(call.op))
      .Number(call.root)
      .Number(static_cast<uint64_t>(device.type))
      .Number(call.tensors.size());
  for (const Tensor& tensor : call.tensors) {
    const int first =
        call.kind == CollectiveKind::kAllgather && tensor.rank() > 0 ? 1 : 0;
    writer.Number(static_cast<uint64_t>(tensor.type()))
        .Number(tensor.rank() - first);
    for (int axis = first; axis < tensor.rank(); ++axis) {
      writer.Number(tensor.dim(axis));
    }
  }
}

int64_t RowsOf(const CollectiveCall& call) {
  if (call.kind != CollectiveKind::kAllgather) return 0;
  return call.tensors[0].rank() == 0 ? 1 : call.tensors[0].dim(0);
}

std::shared_ptr<const CollectiveRequest> CollectiveRequest::Decode(
    std::string_view encoded) {
  auto request = std::make_shared<CollectiveRequest>();
  VarintReader reader(encoded);
  request->encoded = encoded;
  request->name = reader.Text();
  request->kind = reader.Choice(CollectiveKind::kBarrier);
  request->row = Cat(WordsFor(request->kind).plain, ".", request->name);
  request->refusal = reader.Text();
  if (!request->refusal.empty()) return reader.finished() ? request : nullptr;

  request->op = reader.Choice(ReduceOp::kMax);
  request->root = reader.Int();
  request->device = reader.Choice(DeviceType::kCuda);
  for (size_t left = reader.Count(); left > 0 && reader.ok(); --left) {
    Part part = {reader.Choice(DataType::kFloat64), {}, 1};
    part.shape.resize(reader.Count());
    for (int64_t& dim : part.shape) {
      dim = reader.Int64();
      if (__builtin_mul_overflow(part.count, dim, &part.count)) return nullptr;
    }
    size_t bytes = 0;
    if (__builtin_mul_overflow(part.count, DataTypeSize(part.type), &bytes) ||
        __builtin_add_overflow(request->bytes, bytes, &request->bytes) ||
        request->bytes > kMostRequestBytes) {
      return nullptr;
    }
    request->parts.push_back(std::move(part));
  }
  const bool takes_one_tensor = request->kind == CollectiveKind::kBroadcast ||
                                request->kind == CollectiveKind::kAllgather;
  if (takes_one_tensor && request->parts.size() != 1) return nullptr;
  return reader.finished() ? request : nullptr;
}

std::string CollectiveRequest::Title() const {
  return Cat(WordsFor(kind).plain, " ", Quoted(name));
}

std::string CollectiveRequest::Describe(int64_t rows,
                                        const CollectiveRequest& other) const {
  static constexpr const char* kOps[] = {"sum", "average", "min", "max"};
  std::string text(WordsFor(kind).plain);
  if (kind == CollectiveKind::kBarrier) return text;
  if (kind == CollectiveKind::kAllreduce) {
    text += Cat(" (", kOps[static_cast<size_t>(op)], ")");
  } else if (kind == CollectiveKind::kBroadcast) {
    text += Cat(" (root ", root, ")");
  }
  if (parts.size() == 1) return Cat(text, " of ", DescribePart(*this, 0, rows));

  text += Cat(" of ", parts.size(), " tensors");
  for (size_t i = 0; i < std::min(parts.size(), other.parts.size()); ++i) {
    if (parts[i].type != other.parts[i].type ||
        parts[i].shape != other.parts[i].shape) {
      return Cat(text, " with ", DescribePart(*this, i, rows), " at index ", i);
    }
  }
  return text;
}

std::string DescribeRanks(std::span<const int> ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t i = 0; i < ranks.size(); ++i) {
    text += Cat(i == 0 ? "" : ", ", ranks[i]);
    size_t last = i;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) {
      ++last;
    }
    if (last - i >= 3) {
      text += Cat("-", ranks[last]);
      i = last;
    }
  }
  return text;
}

}  // namespace stoker::internal
