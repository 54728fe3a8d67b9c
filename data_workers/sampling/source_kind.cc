#include "data_workers/sampling/source_kind.h"

#include <bit>
#include <initializer_list>
#include <utility>

#include "data_workers/sampling/record_source.h"
#include "data_workers/sampling/zip.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

uint64_t ExtendDigest(uint64_t digest, std::initializer_list<uint64_t> values) {
  for (const uint64_t value : values) digest = CombineKeys({digest, value});
  return digest;
}

template <typename SharedFetcher>
ChunkFunction FetchWith(SharedFetcher fetcher) {
  return [fetcher](Call& call, ChunkDraft& draft) {
    return fetcher->Fetch(call, draft);
  };
}

class DatasetKind : public SourceKind {
  std::vector<std::string> Blobs(const DataSource& source) const override {
    return source.dataset->blobs();
  }
  std::string Describe(const DataSource& source) const override {
    return Cat(source.dataset->size(), " records");
  }
  uint64_t Fingerprint(const DataSource& source) const override {
    return source.dataset->fingerprint();
  }
  uint64_t ContentDigest(const DataSource& source) const override {
    return source.dataset->content_digest();
  }
  absl::Status Check(const DataSource& source) const override {
    if (source.dataset->size() >= 0) return absl::OkStatus();
    return InvalidArgument("the data set says that its size is ",
                           source.dataset->size());
  }
  absl::Status Wrap(DataSource& source,
                    const DataWrapper& wrapper) const override {
    return wrapper.Wrap(source.dataset);
  }
  std::vector<Mixer::Part> Parts(const DataSource& source) const override {
    return {{RecordsOfDataset(source.dataset), source.max_bad_records > 0}};
  }
};

class StreamKind : public SourceKind {
  std::vector<std::string> Blobs(const DataSource& source) const override {
    return source.stream->blobs();
  }
  std::string Describe(const DataSource& /*source*/) const override {
    return "a stream";
  }
  uint64_t Fingerprint(const DataSource& source) const override {
    return source.stream->fingerprint();
  }
  uint64_t ContentDigest(const DataSource& source) const override {
    return source.stream->content_digest();
  }
  absl::Status Wrap(DataSource& source,
                    const DataWrapper& wrapper) const override {
    return wrapper.Wrap(source.stream);
  }
  uint64_t DigestOrder(const DataSource& source, bool shuffle) const override {
    const uint64_t digest =
        ExtendDigest(0, {static_cast<uint64_t>(InterleaveOf(source, shuffle))});
    if (!shuffle) return digest;
    return ExtendDigest(digest, {static_cast<uint64_t>(source.shuffle_buffer),
                                 static_cast<uint64_t>(source.shuffle_bytes)});
  }
  std::vector<Mixer::Part> Parts(const DataSource& source) const override {
    return {{RecordsOfStream(source), source.max_bad_records > 0}};
  }
};

class FetcherKind : public SourceKind {
  std::vector<std::string> Blobs(const DataSource& source) const override {
    return source.fetcher->blobs;
  }
  std::string Describe(const DataSource& /*source*/) const override {
    return "a fetcher";
  }
  uint64_t Fingerprint(const DataSource& source) const override {
    return source.fetcher->fingerprint;
  }
  absl::Status Check(const DataSource& source) const override {
    const Fetcher& fetcher = *source.fetcher;
    if (!fetcher.fetch) return InvalidArgument("the fetch function is empty");
    if (!fetcher.save == !fetcher.restore) return absl::OkStatus();
    return InvalidArgument("a fetcher needs `save` and `restore`, or neither");
  }
  absl::Status Wrap(DataSource& source,
                    const DataWrapper& wrapper) const override {
    return wrapper.Wrap(*source.fetcher);
  }
  bool is_mixable() const override { return false; }
  bool makes_own_chunks() const override { return true; }
  ChunkFunction MakeFetch(const DataSource& source, const FlowOrder& /*order*/,
                          StreamStart start,
                          std::shared_ptr<ReadTurns> turns) const override {
    return FetchWith(std::make_shared<SavingFetcher>(source, std::move(start),
                                                     std::move(turns)));
  }
};

class MixKind : public SourceKind {
  std::vector<std::string> Blobs(const DataSource& source) const override {
    return source.mix[0].source.blobs();
  }
  std::string Describe(const DataSource& source) const override {
    return Cat("a mix of ", source.mix.size());
  }
  uint64_t Fingerprint(const DataSource& source) const override {
    uint64_t digest = 0;
    for (const MixPart& part : source.mix) {
      digest = ExtendDigest(digest, {part.source.fingerprint()});
    }
    return digest;
  }
  uint64_t ContentDigest(const DataSource& source) const override {
    uint64_t digest = 0;
    for (const MixPart& part : source.mix) {
      digest = ExtendContentDigest(
          digest, KindOf(part.source).ContentDigest(part.source));
    }
    return digest;
  }
  absl::Status Wrap(DataSource& source,
                    const DataWrapper& wrapper) const override {
    for (MixPart& part : source.mix) {
      STOKER_RETURN_IF_ERROR(KindOf(part.source).Wrap(part.source, wrapper));
    }
    return absl::OkStatus();
  }
  bool is_mixable() const override { return false; }
  uint64_t DigestOrder(const DataSource& source, bool shuffle) const override {
    uint64_t digest = 0;
    for (const MixPart& part : source.mix) {
      digest = ExtendDigest(
          digest, {KindOf(part.source).DigestOrder(part.source, shuffle),
                   std::bit_cast<uint64_t>(part.weight),
                   static_cast<uint64_t>(source.run_out)});
    }
    return digest;
  }
  std::vector<Mixer::Part> Parts(const DataSource& source) const override {
    std::vector<Mixer::Part> parts;
    for (const MixPart& part : source.mix) {
      // A data set or a stream is its own only part.
      Mixer::Part& added =
          parts.emplace_back(KindOf(part.source).Parts(part.source).at(0));
      added.weight = part.weight;
      // The mix's own budget of bad records serves all its parts.
      if (source.max_bad_records > 0) added.may_skip = true;
    }
    return parts;
  }
};

class EmptyKind : public SourceKind {
  std::vector<std::string> Blobs(const DataSource& /*source*/) const override {
    return {};
  }
  std::string Describe(const DataSource& /*source*/) const override {
    return "none";
  }
  uint64_t Fingerprint(const DataSource& /*source*/) const override {
    return 0;
  }
  absl::Status Check(const DataSource& /*source*/) const override {
    return InvalidArgument("the data set or stream is null");
  }
  absl::Status Wrap(DataSource& /*source*/,
                    const DataWrapper& /*wrapper*/) const override {
    return InvalidArgument("the source is empty");
  }
};

// The object is never destroyed, so it can be used while the program exits.
template <typename Kind>
const SourceKind& SharedKind() {
  static const Kind* const kind = new Kind;
  return *kind;
}

}  // namespace

ChunkFunction SourceKind::MakeFetch(const DataSource& source,
                                    const FlowOrder& order, StreamStart start,
                                    std::shared_ptr<ReadTurns> turns) const {
  return FetchWith(std::make_shared<StreamFetcher>(
      source, Parts(source), order, std::move(start), std::move(turns)));
}

const SourceKind& KindOf(const DataSource& source) {
  if (source.dataset) return SharedKind<DatasetKind>();
  if (source.stream) return SharedKind<StreamKind>();
  if (source.fetcher) return SharedKind<FetcherKind>();
  if (!source.mix.empty()) return SharedKind<MixKind>();
  return SharedKind<EmptyKind>();
}

absl::Status CheckData(const DataSource& source) {
  const int kinds = (source.dataset != nullptr) + (source.stream != nullptr) +
                    source.fetcher.has_value() + !source.mix.empty();
  if (kinds <= 1) return KindOf(source).Check(source);
  return InvalidArgument(
      "only one of `dataset`, `stream`, `fetcher` and `mix` may be set");
}

}  // namespace stoker::internal
