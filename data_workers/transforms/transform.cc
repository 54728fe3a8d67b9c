// Puts a Transform on each kind of source.

#include "stoker/transform.h"

#include <memory>
#include <utility>

#include "data_workers/sampling/source_kind.h"
#include "data_workers/transforms/transform_step.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace {

using internal::TransformStep;

// A Dataset or a Stream, with a step after it.
template <typename Data>
class Transformed : public Data {
 public:
  Transformed(std::shared_ptr<const Data> inner, TransformStep step)
      : inner_(std::move(inner)), step_(std::move(step)) {}

  std::vector<std::string> blobs() const override { return step_.blobs(); }
  uint64_t fingerprint() const override {
    return step_.FingerprintAfter(inner_->fingerprint());
  }
  uint64_t content_digest() const override { return inner_->content_digest(); }
  const TransformStep& step() const { return step_; }

 protected:
  const Data& inner() const { return *inner_; }

 private:
  const std::shared_ptr<const Data> inner_;
  const TransformStep step_;
};

class TransformedDataset : public Transformed<Dataset> {
 public:
  using Transformed::Transformed;

  int64_t size() const override { return inner().size(); }
  uint64_t identity(int64_t record) const override {
    return inner().identity(record);
  }
  std::string Describe(int64_t record) const override {
    return inner().Describe(record);
  }
  Prefetched Prefetch(std::span<const int64_t> records) const override {
    return inner().Prefetch(records);
  }
  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    return step().Run(
        ctx,
        {std::ssize(records),
         [&](Chunk& chunk) { return inner().Read(ctx, records, chunk); },
         [&](int64_t i) { return records[i]; },
         [&](int64_t i) { return Describe(records[i]); }},
        out);
  }
};

class TransformedStream : public Transformed<Stream> {
 public:
  using Transformed::Transformed;

  std::vector<ShardInfo> shards() const override { return inner().shards(); }
  Prefetched Prefetch(int shard) const override {
    return inner().Prefetch(shard);
  }
  absl::StatusOr<std::unique_ptr<ShardReader>> Open(
      FetchContext& ctx, int shard,
      std::optional<ShardPosition> from) const override {
    return inner().Open(ctx, shard, from);
  }
  std::string Describe(const RawRecord& record) const override {
    return inner().Describe(record);
  }
  absl::Status Parse(FetchContext& ctx, std::span<const RawRecord> records,
                     Chunk& out) const override {
    return step().Run(
        ctx,
        {std::ssize(records),
         [&](Chunk& chunk) { return inner().Parse(ctx, records, chunk); },
         [&](int64_t i) { return records[i].id; },
         [&](int64_t i) { return Describe(records[i]); }},
        out);
  }
};

struct TransformedFetch {
  absl::Status operator()(FetchContext& ctx, Chunk& out) const {
    const uint64_t call_key = CombineKeys({static_cast<uint64_t>(ctx.rank()),
                                           static_cast<uint64_t>(ctx.index())});
    return step->Run(
        ctx,
        {std::nullopt, [&](Chunk& chunk) { return inner(ctx, chunk); },
         [&](int64_t i) { return static_cast<int64_t>(call_key + i); },
         [](int64_t i) { return internal::Cat("sample ", i); }},
        out);
  }

  FetchFunction inner;
  std::shared_ptr<const TransformStep> step;
};

template <typename Wrapper, typename Data>
absl::Status WrapData(std::shared_ptr<const Data>& data,
                      const Transform& transform) {
  const auto* earlier = dynamic_cast<const Wrapper*>(data.get());
  STOKER_ASSIGN_OR_RETURN(
      TransformStep step,
      TransformStep::Create(transform, data->blobs(),
                            earlier ? earlier->step().depth() + 1 : 0));
  data = std::make_shared<Wrapper>(data, std::move(step));
  return absl::OkStatus();
}

absl::Status WrapFetcher(Fetcher& fetcher, const Transform& transform) {
  if (!fetcher.fetch) {
    return internal::InvalidArgument("the fetch function is empty");
  }
  const auto* earlier = fetcher.fetch.target<TransformedFetch>();
  STOKER_ASSIGN_OR_RETURN(
      TransformStep step,
      TransformStep::Create(transform, fetcher.blobs,
                            earlier ? earlier->step->depth() + 1 : 0));
  fetcher.blobs = step.blobs();
  fetcher.fingerprint = step.FingerprintAfter(fetcher.fingerprint);
  fetcher.fetch =
      TransformedFetch{std::move(fetcher.fetch),
                       std::make_shared<TransformStep>(std::move(step))};
  return absl::OkStatus();
}

class TransformWrapper : public internal::DataWrapper {
 public:
  explicit TransformWrapper(const Transform& transform)
      : transform_(transform) {}

  absl::Status Wrap(DatasetPtr& dataset) const override {
    return WrapData<TransformedDataset>(dataset, transform_);
  }
  absl::Status Wrap(StreamPtr& stream) const override {
    return WrapData<TransformedStream>(stream, transform_);
  }
  absl::Status Wrap(Fetcher& fetcher) const override {
    return WrapFetcher(fetcher, transform_);
  }

 private:
  const Transform& transform_;
};

}  // namespace

absl::StatusOr<DataSource> Apply(DataSource source, Transform transform) {
  // The parts of a mix share the one function, and not copies of it.
  if (transform.apply) {
    transform.apply =
        [shared = std::make_shared<decltype(transform.apply)>(transform.apply)](
            FetchContext& ctx, const Samples& in, Chunk& out) {
          return (*shared)(ctx, in, out);
        };
  }
  STOKER_RETURN_IF_ERROR(internal::Annotate(
      internal::KindOf(source).Wrap(source, TransformWrapper(transform)),
      transform.name));
  return source;
}

}  // namespace stoker
