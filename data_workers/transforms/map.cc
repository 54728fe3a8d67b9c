// Transforms that take one sample at a time.

#include <algorithm>
#include <memory>
#include <utility>

#include "data_workers/workers/call.h"
#include "stoker/transform.h"
#include "workspace/base/errors.h"
#include "workspace/base/name_index.h"

namespace stoker {

using internal::Cat;
using internal::InvalidArgument;
using internal::Quoted;

namespace {

int64_t ElementsIn(std::span<const int64_t> dimensions) {
  int64_t elements = 1;
  for (const int64_t dimension : dimensions) elements *= dimension;
  return elements;
}

// The values that row `row` spans: [first, second).
std::pair<int64_t, int64_t> ValuesOfRow(const Tensor& tensor, int64_t row) {
  const int64_t per_row =
      ElementsIn({tensor.shape().data() + 1, tensor.shape().size() - 1});
  if (!tensor.is_ragged()) return {row * per_row, (row + 1) * per_row};
  const std::span<const int64_t> offsets = tensor.list_offsets();
  return {offsets[row * per_row], offsets[(row + 1) * per_row]};
}

std::vector<std::string> NamesOfSpecs(const std::vector<BlobSpec>& specs) {
  std::vector<std::string> names;
  names.reserve(specs.size());
  for (const BlobSpec& spec : specs) names.push_back(spec.name);
  return names;
}

void RequireType(std::string_view blob, DataType has, DataType wanted) {
  if (has == wanted) return;
  throw Error(InvalidArgument("blob ", Quoted(blob), " holds ",
                              DataTypeName(has), ", not ",
                              DataTypeName(wanted)));
}

}  // namespace

namespace internal {

// The samples that a map has written in one call, blob by blob.
class SampleRows {
 public:
  struct Column {
    const BlobSpec* spec;
    int64_t values = 0;
    std::vector<char> bytes;
    std::vector<int64_t> list_offsets = {0};  // Kept for dense blobs too.
    std::vector<int64_t> string_offsets = {0};
  };

  explicit SampleRows(const std::vector<BlobSpec>& specs)
      : names_(NamesOfSpecs(specs)) {
    for (const BlobSpec& spec : specs) columns_.push_back({&spec});
  }

  int64_t size() const { return size_; }
  bool has_open_sample() const { return has_open_sample_; }

  Column& Open(std::string_view blob, DataType type) {
    const size_t index = names_.Find(blob);
    if (index == columns_.size()) {
      throw Error(InvalidArgument(Quoted(blob), " is not among the outputs"));
    }
    RequireType(blob, columns_[index].spec->type, type);
    has_open_sample_ = true;
    return columns_[index];
  }

  void EndSample() {
    for (Column& column : columns_) {
      const BlobSpec& spec = *column.spec;
      const int64_t given = column.values - column.list_offsets.back();
      const int64_t wanted = ElementsIn({spec.shape.data(), spec.shape.size()});
      if (!spec.ragged && given != wanted) {
        throw Error(InvalidArgument("blob ", Quoted(spec.name), " was given ",
                                    given, " values, but a sample has ",
                                    wanted));
      }
      column.list_offsets.push_back(column.values);
    }
    ++size_;
    has_open_sample_ = false;
  }

  void KeepFirst(int64_t samples) {
    for (Column& column : columns_) {
      column.list_offsets.resize(samples + 1);
      column.values = column.list_offsets.back();
      if (column.spec->type == DataType::kBytes) {
        column.string_offsets.resize(column.values + 1);
        column.bytes.resize(column.string_offsets.back());
      } else {
        column.bytes.resize(column.values * DataTypeSize(column.spec->type));
      }
    }
    size_ = samples;
    has_open_sample_ = false;
  }

  absl::Status AddTo(Chunk& out) const {
    for (const Column& column : columns_) {
      const BlobSpec& spec = *column.spec;
      TensorLayout layout{spec.type, spec.shape, spec.ragged, column.values,
                          std::ssize(column.bytes)};
      layout.shape.insert(layout.shape.begin(), size_);
      STOKER_ASSIGN_OR_RETURN(Tensor * tensor,
                              out.TryAllocate(spec.name, layout));
      std::ranges::copy(column.bytes,
                        static_cast<char*>(tensor->mutable_data()));
      if (spec.ragged) {
        std::ranges::copy(column.list_offsets,
                          tensor->mutable_list_offsets().begin());
      }
      if (spec.type == DataType::kBytes) {
        std::ranges::copy(column.string_offsets,
                          tensor->mutable_string_offsets().begin());
      }
    }
    return absl::OkStatus();
  }

 private:
  const NameIndex names_;
  std::vector<Column> columns_;
  int64_t size_ = 0;
  bool has_open_sample_ = false;
};

}  // namespace internal

Sample::Run Sample::Find(std::string_view blob, DataType type,
                         bool single) const {
  const Tensor& tensor = samples_[blob];
  RequireType(blob, tensor.type(), type);
  if (!tensor.device().is_cpu()) {
    throw Error(InvalidArgument("blob ", Quoted(blob), " is not on the host"));
  }
  const auto [begin, end] = ValuesOfRow(tensor, index_);
  if (single && end - begin != 1) {
    throw Error(InvalidArgument("blob ", Quoted(blob), " has ", end - begin,
                                " values, not one"));
  }
  return {static_cast<const char*>(tensor.data()) + begin * DataTypeSize(type),
          static_cast<size_t>(end - begin)};
}

int64_t Sample::Count(std::string_view blob) const {
  const auto [begin, end] = ValuesOfRow(samples_[blob], index_);
  return end - begin;
}

std::string_view Sample::String(std::string_view blob, int64_t index) const {
  const Tensor& tensor = samples_[blob];
  RequireType(blob, tensor.type(), DataType::kBytes);
  const auto [begin, end] = ValuesOfRow(tensor, index_);
  if (index < 0 || index >= end - begin) {
    throw Error(InvalidArgument("blob ", Quoted(blob), " has ", end - begin,
                                " strings, so none has index ", index));
  }
  return tensor.String(begin + index);
}

absl::Status Sample::Reject(std::string_view reason) {
  if (std::exchange(is_rejected_, true)) return absl::OkStatus();
  return ctx_.SkipBadRecord(
      index_,
      absl::DataLossError(Cat(samples_.Describe(index_), ": ", reason)));
}

void* SampleWriter::Grow(std::string_view blob, DataType type, size_t count) {
  internal::SampleRows::Column& column = rows_.Open(blob, type);
  const size_t begin = column.bytes.size();
  column.bytes.resize(begin + count * DataTypeSize(type));
  column.values += static_cast<int64_t>(count);
  return column.bytes.data() + begin;
}

void SampleWriter::AddString(std::string_view blob, std::string_view value) {
  internal::SampleRows::Column& column = rows_.Open(blob, DataType::kBytes);
  column.bytes.insert(column.bytes.end(), value.begin(), value.end());
  column.string_offsets.push_back(std::ssize(column.bytes));
  ++column.values;
}

void SampleWriter::Emit() { rows_.EndSample(); }

struct internal::SampleMap {
  absl::Status Run(FetchContext& ctx, const Samples& in, Chunk& out) const {
    internal::Call& call = internal::FetchAccess::CallOf(ctx);
    auto& rows = call.Scratch<internal::SampleRows>(this, outputs);
    rows.KeepFirst(0);
    SampleWriter writer(rows);
    for (int64_t i = 0; i < in.size(); ++i) {
      const int64_t before = rows.size();
      Sample sample(ctx, in, i);
      const absl::Status status = internal::CallCatching([&] {
        absl::Status result = map(sample, writer);
        if (result.ok() && !sample.is_rejected_ && rows.has_open_sample()) {
          writer.Emit();
        }
        return result;
      });
      if (!sample.is_rejected_) {
        if (!status.ok()) return internal::Annotate(status, in.Describe(i));
        if (rows.size() != before + 1) ctx.SetYield(i, rows.size() - before);
        continue;
      }
      STOKER_RETURN_IF_ERROR(status);
      if (!call.may_skip) {
        return absl::DataLossError(Cat(in.Describe(i), ": it was rejected"));
      }
      rows.KeepFirst(before);
    }
    return rows.AddTo(out);
  }

  std::vector<BlobSpec> outputs;
  MapFunction map;
};

absl::StatusOr<DataSource> Map(DataSource source, MapOptions options,
                               MapFunction map) {
  if (!map) return InvalidArgument(options.name, ": the function is empty");
  Transform transform{.name = std::move(options.name),
                      .fingerprint = options.fingerprint};
  for (const BlobSpec& spec : options.outputs) {
    const auto is_negative = [](int64_t dimension) { return dimension < 0; };
    if ((spec.ragged && !spec.shape.empty()) ||
        std::ranges::any_of(spec.shape, is_negative)) {
      return InvalidArgument(transform.name, ": ", spec.ragged ? "list " : "",
                             "output ", Quoted(spec.name),
                             " cannot have the shape ",
                             ShapeToString(spec.shape));
    }
    transform.outputs.push_back(spec.name);
  }
  if (!options.keep_inputs) transform.drop = source.blobs();
  const auto shared = std::make_shared<const internal::SampleMap>(
      internal::SampleMap{std::move(options.outputs), std::move(map)});
  transform.apply = [shared](FetchContext& ctx, const Samples& in, Chunk& out) {
    return shared->Run(ctx, in, out);
  };
  return Apply(std::move(source), std::move(transform));
}

absl::StatusOr<DataSource> Filter(DataSource source,
                                  std::function<bool(Sample&)> keep) {
  if (!keep) return InvalidArgument("filter: the function is empty");
  return Map(std::move(source), {.name = "filter"},
             [keep = std::move(keep)](Sample& in, SampleWriter& out) {
               if (keep(in)) out.Emit();
               return absl::OkStatus();
             });
}

}  // namespace stoker
