#include "stoker/data_source.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "data_workers/coordinator/source_checks.h"
#include "data_workers/sampling/source_kind.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace {

// The parts share a blob of labels, so each label must be of one class.
absl::StatusOr<std::vector<std::string>> ClassesOfMix(
    const std::vector<MixPart>& parts) {
  std::vector<std::string> all;
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::vector<std::string>& own = parts[i].source.classes;
    const auto differ = std::ranges::mismatch(all, own);
    if (differ.in1 != all.end() && differ.in2 != own.end()) {
      return internal::InvalidArgument(
          "label ", differ.in1 - all.begin(), " is the class ",
          internal::Quoted(*differ.in2), " in part ", i, " of the mix, but ",
          internal::Quoted(*differ.in1),
          " in an earlier part. Open all with one list in the option "
          "`classes`, or clear DataSource::classes if the labels are not used "
          "as they are");
    }
    all.insert(all.end(), differ.in2, own.end());
  }
  return all;
}

}  // namespace

std::string Stream::Describe(const RawRecord& record) const {
  const std::string name = internal::Quoted(shards().at(record.shard).name);
  return record.position.line > 0
             ? internal::Cat(name, ", line ", record.position.line)
             : internal::Cat(name, ", offset ", record.position.offset);
}

bool DataSource::empty() const {
  return dataset == nullptr && stream == nullptr && !fetcher && mix.empty();
}

std::vector<std::string> DataSource::blobs() const {
  return internal::KindOf(*this).Blobs(*this);
}

uint64_t DataSource::fingerprint() const {
  uint64_t all = internal::KindOf(*this).Fingerprint(*this);
  for (const PadOptions& pad : padding) {
    all = CombineKeys({HashBytes(pad.blob, all),
                       std::bit_cast<uint64_t>(pad.value.value_or(0)),
                       pad.side == Side::kFront ? 1U : 0U});
  }
  return all;
}

absl::StatusOr<DataSource> Mix(std::vector<MixPart> parts, RunOut run_out) {
  if (parts.empty()) return internal::InvalidArgument("a mix needs parts");
  DataSource source;
  STOKER_ASSIGN_OR_RETURN(source.classes, ClassesOfMix(parts));
  source.mix = std::move(parts);
  source.run_out = run_out;
  STOKER_RETURN_IF_ERROR(internal::CheckDataSource(source));
  return source;
}

}  // namespace stoker
