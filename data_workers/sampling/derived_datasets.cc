// Data sets made of others: zipped together, or split in two.

#include <algorithm>

#include <absl/container/inlined_vector.h>

#include "data_workers/sampling/prefetch.h"
#include "data_workers/sampling/zip.h"
#include "data_workers/workers/call.h"
#include "stoker/dataset.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace {

class ZippedDataset : public Dataset {
 public:
  ZippedDataset(std::vector<DatasetPtr> parts, internal::Zipper zipper)
      : parts_(std::move(parts)), zipper_(std::move(zipper)) {}

  int64_t size() const override { return parts_[0]->size(); }
  std::vector<std::string> blobs() const override { return zipper_.blobs(); }
  uint64_t fingerprint() const override { return zipper_.fingerprint(); }
  uint64_t content_digest() const override { return zipper_.content_digest(); }
  uint64_t identity(int64_t record) const override {
    return parts_[0]->identity(record);
  }
  std::string Describe(int64_t record) const override {
    return parts_[0]->Describe(record);
  }
  Prefetched Prefetch(std::span<const int64_t> records) const override {
    return internal::PrefetchInAll(parts_, records);
  }

  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    auto& kept =
        internal::FetchAccess::CallOf(ctx).Scratch<std::vector<int64_t>>(this);
    return zipper_.Read(
        ctx, std::ssize(records),
        [&](size_t part, std::span<const int64_t> inputs) {
          if (inputs.size() == records.size()) {
            return parts_[part]->Read(ctx, records, out);
          }
          kept.clear();
          for (const int64_t i : inputs) kept.push_back(records[i]);
          return parts_[part]->Read(ctx, kept, out);
        },
        out);
  }

 private:
  const std::vector<DatasetPtr> parts_;
  const internal::Zipper zipper_;
};

class Subset : public Dataset {
 public:
  Subset(DatasetPtr whole, std::vector<int64_t> members)
      : whole_(std::move(whole)),
        members_(std::move(members)),
        fingerprint_(HashBytes({reinterpret_cast<const char*>(members_.data()),
                                members_.size() * sizeof(int64_t)},
                               whole_->fingerprint())) {}

  int64_t size() const override { return std::ssize(members_); }
  std::vector<std::string> blobs() const override { return whole_->blobs(); }
  uint64_t fingerprint() const override { return fingerprint_; }
  uint64_t content_digest() const override { return whole_->content_digest(); }
  uint64_t identity(int64_t record) const override {
    return whole_->identity(members_.at(record));
  }
  std::string Describe(int64_t record) const override {
    return whole_->Describe(members_.at(record));
  }

  Prefetched Prefetch(std::span<const int64_t> records) const override {
    const Numbers mapped = InWhole(records);
    return whole_->Prefetch({mapped.data(), mapped.size()});
  }

  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    const Numbers mapped = InWhole(records);
    return whole_->Read(ctx, {mapped.data(), mapped.size()}, out);
  }

 private:
  // It stays on the stack for batches of ordinary size.
  using Numbers = absl::InlinedVector<int64_t, 1024>;

  Numbers InWhole(std::span<const int64_t> records) const {
    Numbers mapped;
    mapped.reserve(records.size());
    for (const int64_t record : records) mapped.push_back(members_.at(record));
    return mapped;
  }

  const DatasetPtr whole_;
  const std::vector<int64_t> members_;
  const uint64_t fingerprint_;
};

}  // namespace

std::string Dataset::Describe(int64_t record) const {
  return internal::Cat("record ", record);
}

absl::StatusOr<DatasetPtr> ZipDatasets(std::vector<DatasetPtr> parts) {
  using internal::InvalidArgument;
  if (parts.empty() || std::count(parts.begin(), parts.end(), nullptr) > 0) {
    return InvalidArgument("zipping needs data sets, and none of them null");
  }
  internal::Zipper zipper;
  for (const DatasetPtr& part : parts) {
    if (part->size() != parts[0]->size()) {
      return InvalidArgument("cannot zip ", parts[0]->size(), " records of ",
                             internal::QuotedList(parts[0]->blobs()), " with ",
                             part->size(), " of ",
                             internal::QuotedList(part->blobs()));
    }
    STOKER_RETURN_IF_ERROR(zipper.AddPart(part->blobs(), part->fingerprint(),
                                          part->content_digest()));
  }
  return std::make_shared<ZippedDataset>(std::move(parts), std::move(zipper));
}

absl::StatusOr<DatasetSplit> SplitDataset(const DatasetPtr& dataset,
                                          const SplitOptions& options) {
  if (dataset == nullptr) {
    return internal::InvalidArgument("the data set to split is null");
  }
  const double fraction = options.validation_fraction;
  if (!(fraction >= 0 && fraction <= 1)) {
    return internal::InvalidArgument(
        "`validation_fraction` must be from 0 to 1, not ", fraction);
  }
  std::vector<int64_t> train;
  std::vector<int64_t> validation;
  const absl::Status status = internal::CallCatching([&] {
    const int64_t size = dataset->size();
    for (int64_t record = 0; record < size; ++record) {
      const uint64_t key =
          options.key ? options.key(record) : dataset->identity(record);
      // The constant keeps this draw apart from others with the same seed.
      Rng draw(CombineKeys({0x73706c6974, options.seed, key}));
      (draw.Uniform() < fraction ? validation : train).push_back(record);
    }
    return absl::OkStatus();
  });
  STOKER_RETURN_IF_ERROR(internal::Annotate(status, "splitting a data set"));
  return DatasetSplit{std::make_shared<Subset>(dataset, std::move(train)),
                      std::make_shared<Subset>(dataset, std::move(validation))};
}

}  // namespace stoker
