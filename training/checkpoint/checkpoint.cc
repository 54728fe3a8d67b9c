#include "stoker/checkpoint.h"

#include <string_view>

#include <absl/strings/numbers.h>

#include "stoker/random.h"
#include "stoker/safetensors.h"
#include "training/checkpoint/checkpoint_folder.h"
#include "training/checkpoint/state.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"
#include "workspace/tensor/safetensors_header.h"

namespace stoker {
namespace {

using internal::Cat;
using internal::kOptimizerPrefix;
using internal::Quoted;

constexpr char kCheckpointVersion[] = "1";

constexpr char kVersionKey[] = "stoker.checkpoint";
constexpr char kChecksumKey[] = "stoker.checksum";
constexpr char kStepKey[] = "stoker.step";
constexpr char kSamplesKey[] = "stoker.samples";
constexpr char kDataStateKey[] = "stoker.data_state";
constexpr std::string_view kSettingPrefix = "stoker.job.";

// A checksum of all tensors, and of all metadata but the checksum itself.
std::string ChecksumOf(const Safetensors& file) {
  uint64_t checksum =
      internal::DigestOf({file.tensors.begin(), file.tensors.end()});
  for (const auto& [key, value] : file.metadata) {
    if (key != kChecksumKey) {
      checksum = HashBytes(value, HashBytes(key, checksum));
    }
  }
  return Cat(absl::Hex(checksum, absl::kZeroPad16));
}

std::string MetadataOf(const Safetensors& file, std::string_view key) {
  const auto found = file.metadata.find(key);
  return found != file.metadata.end() ? found->second : "";
}

absl::Status ReadCount(const Safetensors& file, const char* key,
                       int64_t& count) {
  // The limit leaves room for a resumed run to add to the count.
  constexpr int64_t kLargestCount = int64_t{1} << 62;
  if (absl::SimpleAtoi(MetadataOf(file, key), &count) && count >= 0 &&
      count <= kLargestCount) {
    return absl::OkStatus();
  }
  return absl::DataLossError(Cat(Quoted(key), " is not a count"));
}

std::map<std::string, std::string> SettingsIn(
    const internal::SafetensorsMetadata& metadata) {
  std::map<std::string, std::string> settings;
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kSettingPrefix)) {
      settings[key.substr(kSettingPrefix.size())] = value;
    }
  }
  return settings;
}

absl::Status Unpack(const Safetensors& file, Checkpoint& checkpoint) {
  const std::string version = MetadataOf(file, kVersionKey);
  if (version.empty()) {
    return internal::InvalidArgument("it is not a checkpoint of Stoker's");
  }
  if (version != kCheckpointVersion) {
    return internal::FailedPrecondition(
        "it has version ", Quoted(version),
        ", but this release of Stoker reads version ", kCheckpointVersion);
  }
  if (MetadataOf(file, kChecksumKey) != ChecksumOf(file)) {
    return absl::DataLossError("it is damaged: its checksum does not match");
  }
  STOKER_RETURN_IF_ERROR(ReadCount(file, kStepKey, checkpoint.step));
  STOKER_RETURN_IF_ERROR(ReadCount(file, kSamplesKey, checkpoint.samples));
  STOKER_ASSIGN_OR_RETURN(checkpoint.data_state,
                          DataState::Parse(MetadataOf(file, kDataStateKey)));
  checkpoint.settings = SettingsIn(file.metadata);
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with(kOptimizerPrefix)) {
      checkpoint.optimizer_state[name.substr(kOptimizerPrefix.size())] = tensor;
    } else {
      checkpoint.weights[name] = tensor;
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Checkpoint> internal::ReadCheckpoint(const ModelStorage& storage,
                                                    const std::string& path,
                                                    MemoryPool* pool) {
  STOKER_ASSIGN_OR_RETURN(const Safetensors file,
                          storage.ReadTensors(path, pool));
  Checkpoint checkpoint;
  STOKER_RETURN_IF_ERROR(Annotate(Unpack(file, checkpoint),
                                  Cat("cannot read ", QuotedPath(path))));
  return checkpoint;
}

absl::StatusOr<std::map<std::string, std::string>>
internal::SettingsOfNewestCheckpoint(const ModelStorage& storage,
                                     const std::string& dir) {
  Safetensors header;
  const absl::Status status = [&] {
    STOKER_ASSIGN_OR_RETURN(const auto paths, ListCheckpoints(storage, dir));
    if (paths.empty()) return absl::OkStatus();
    STOKER_ASSIGN_OR_RETURN(
        header,
        storage.ReadTensors(paths.back(), nullptr, /*with_tensors=*/false));
    return absl::OkStatus();
  }();
  if (absl::IsUnavailable(status) && !OnLocalDisk(dir)) return status;
  return SettingsIn(header.metadata);
}

absl::Status internal::WriteCheckpoint(const ModelStorage& storage,
                                       const std::string& path,
                                       const Checkpoint& checkpoint) {
  Safetensors file;
  file.tensors.insert(checkpoint.weights.begin(), checkpoint.weights.end());
  for (const auto& [name, tensor] : checkpoint.optimizer_state) {
    file.tensors[Cat(kOptimizerPrefix, name)] = tensor;
  }
  const std::string what = Cat("cannot write ", QuotedPath(path));
  for (const auto& weight : checkpoint.weights) {
    STOKER_RETURN_IF_ERROR(Annotate(CheckWeightName(weight.first), what));
  }
  for (const auto& [name, tensor] : file.tensors) {
    if (!tensor.device().is_cpu()) {
      return InvalidArgument(what, ": ", Quoted(name), " is on ",
                             tensor.device().ToString());
    }
  }
  file.metadata = {{kVersionKey, kCheckpointVersion},
                   {kStepKey, Cat(checkpoint.step)},
                   {kSamplesKey, Cat(checkpoint.samples)},
                   {kDataStateKey, checkpoint.data_state.Serialize()}};
  for (const auto& [name, value] : checkpoint.settings) {
    file.metadata[Cat(kSettingPrefix, name)] = value;
  }
  const std::string checksum = ChecksumOf(file);
  file.metadata[kChecksumKey] = checksum;
  return storage.WriteTensors(path, file);
}

absl::StatusOr<Checkpoint> ReadCheckpoint(const std::string& path,
                                          MemoryPool* pool) {
  return internal::ReadCheckpoint(internal::ModelStorage(), path, pool);
}

absl::Status WriteCheckpoint(const std::string& path,
                             const Checkpoint& checkpoint) {
  return internal::WriteCheckpoint(internal::ModelStorage(), path, checkpoint);
}

absl::StatusOr<std::vector<std::string>> ListCheckpoints(
    const std::string& dir) {
  return internal::ListCheckpoints(internal::ModelStorage(), dir);
}

}  // namespace stoker
