// OpenReader: finds the files and their format, indexes or streams them, zips
// the parts together, and adds the transforms that the options ask for.

#include "stoker/reader.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <type_traits>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>

#include "data_workers/plugins/open_plugin.h"
#include "data_workers/readers/common_options.h"
#include "data_workers/readers/data_files.h"
#include "data_workers/readers/formats/format_table.h"
#include "data_workers/readers/images/folders/image_paths.h"
#include "data_workers/readers/images/image_options.h"
#include "data_workers/readers/option_table.h"
#include "data_workers/readers/records/dataset_stream.h"
#include "data_workers/readers/records/text_file.h"
#include "data_workers/readers/sequences/sequence_options.h"
#include "data_workers/readers/storage/opening_watch.h"
#include "data_workers/readers/storage/paths.h"
#include "data_workers/readers/storage/remote/remote_storage.h"
#include "data_workers/readers/unaugmented.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

constexpr const Option* kStreamOptions[] = {
    &kInterleaveOption, &kShuffleBufferOption, &kShuffleBytesOption};

// The source's own files, or files that are zipped to them.
struct ReaderPart {
  std::vector<std::string> paths;
  KeyValueOptions options;
  std::string named_by;  // The option that names a zipped part, or else empty.
  const Format* format = nullptr;
  OpenedFilesPtr files;
  bool is_local = true;
  std::set<std::string> folders;  // Those of its files.

  const std::string& name() const { return paths[0]; }
  // Lets a job file blame the line that names a zipped part.
  absl::Status Blame(const absl::Status& error) const {
    return named_by.empty() ? error
                            : BlameOption(error, {named_by, /*in_file=*/true});
  }
};

// The options that a part takes besides those of its format.
OptionList SharedOptionsOf(const ReaderPart& part) {
  if (!part.named_by.empty()) {
    return {&kZipFormatOption, &kZipOption, &kMaxRecordBytesOption};
  }
  OptionList shared;
  for (const OptionGroup& group : SharedOptionGroups()) {
    shared.insert(shared.end(), group.options.begin(), group.options.end());
  }
  std::erase(shared, &kZipFormatOption);
  return shared;
}

// Gives each zipped part its path and its options.
std::vector<ReaderPart> SplitIntoParts(const ReaderOptions& reader) {
  std::vector<ReaderPart> parts;
  parts.push_back({reader.paths, KeyValueOptions(reader.options)});
  while (const auto path = parts.back().options.TextIfSet(kZipOption)) {
    KeyValueOptions& owner = parts.back().options;
    parts.push_back(
        {{*path}, owner.TakeGroup(kZipOption), owner.FullKey(kZipOption)});
  }
  return parts;
}

void WarnOfPassedOver(Context& context, const ReaderPart& part, int64_t count,
                      const std::vector<std::string>& paths) {
  if (count == 0) return;
  context.Log(
      LogLevel::kWarning,
      Cat(part.name(), ": passed over ", count,
          count == 1 ? " file that is" : " files that are", " not ",
          part.format->name, paths.empty() ? "" : ": " + QuotedList(paths)));
}

absl::Status OpenPart(const ReaderOptions& reader, FormatInput input,
                      ReaderPart& part) {
  KeyValueOptions& options = part.options;
  const std::string stated =
      part.named_by.empty() ? reader.format : options.Text(kZipFormatOption);
  if (!stated.empty()) {
    const absl::StatusOr<const Format*> format = FindFormat(stated);
    STOKER_RETURN_IF_ERROR(
        part.named_by.empty()
            ? format.status()
            : BlameOption(format.status(),
                          {options.FullKey(kZipFormatOption)}));
    part.format = *format;
  }
  ReaderEnvironment& environment = input.environment;
  environment.max_record_bytes = options.Integer(kMaxRecordBytesOption);
  environment.is_local = part.is_local;
  STOKER_ASSIGN_OR_RETURN(const std::vector<NamedPath> named,
                          ExpandPatterns(*environment.file_system, part.paths));
  STOKER_ASSIGN_OR_RETURN(DataFiles choice,
                          FindDataFiles(environment, named, part.format,
                                        options.Text(kEncodingOption)));
  part.format = choice.format;
  STOKER_RETURN_IF_ERROR(options.CheckKeys(
      part.format->name, part.format->options, SharedOptionsOf(part)));
  Context& context = *environment.context;
  WarnOfPassedOver(context, part, std::ssize(choice.passed_over),
                   choice.passed_over);
  for (const FoundFile& file : choice.files) {
    part.folders.emplace(FolderOf(file.path));
  }
  input.files = std::move(choice.files);
  STOKER_ASSIGN_OR_RETURN(part.files,
                          part.format->open(std::move(input), options));
  WarnOfPassedOver(context, part, part.files->passed_over, {});
  return absl::OkStatus();
}

absl::StatusOr<bool> ChoosesIndex(std::vector<ReaderPart>& parts,
                                  bool prefer_index) {
  KeyValueOptions& options = parts[0].options;
  const bool is_stated = options.Has(kIndexOption);
  const bool may_index =
      is_stated
          ? options.Flag(kIndexOption)
          : std::ranges::none_of(kStreamOptions, [&](const Option* option) {
              return options.Has(*option);
            });
  STOKER_RETURN_IF_ERROR(options.status());
  if (!may_index) return false;
  const bool indexes =
      prefer_index || is_stated ||
      std::ranges::any_of(parts, [&](const ReaderPart& part) {
        // Streams are zipped shard by shard, so they need equally many.
        const std::optional<int> shards = part.files->files_to_scan();
        return !shards || shards != parts[0].files->files_to_scan() ||
               part.options.Has(kIndexCacheOption) ||
               part.options.Has(kInMemoryOption);
      });
  if (!indexes) return false;
  for (ReaderPart& part : parts) {
    const absl::StatusOr<std::string> compressed =
        part.files->FindUnindexable(part.options);
    STOKER_RETURN_IF_ERROR(part.Blame(compressed.status()));
    if (compressed->empty()) continue;
    if (!is_stated && !part.options.Has(kIndexCacheOption)) return false;
    return part.Blame(InvalidArgument(
        *compressed, ": ", part.format->why_unindexable, " set ",
        part.options.FullKey(kInMemoryOption), "=true, or stream it"));
  }
  return true;
}

absl::StatusOr<DatasetPtr> IndexPart(ReaderPart& part) {
  return part.files->Index(part.options);
}

absl::StatusOr<StreamPtr> StreamPart(ReaderPart& part) {
  for (const Option* option : {&kIndexCacheOption, &kInMemoryOption}) {
    part.options.Inapplicable(*option, "is for files that are indexed");
  }
  STOKER_ASSIGN_OR_RETURN(StreamPtr stream, part.files->Stream(part.options));
  if (stream != nullptr) return stream;
  STOKER_ASSIGN_OR_RETURN(DatasetPtr dataset, IndexPart(part));
  return StreamDataset(std::move(dataset), part.name());
}

absl::Status CannotZip(const std::vector<ReaderPart>& parts,
                       const absl::Status& cause, bool streams) {
  std::string_view advice;
  for (const ReaderPart& part : parts) {
    if (advice.empty()) advice = part.format->zip_advice;
  }
  if (streams) {
    advice =
        "; streams are zipped file by file, so index them: set index=true, and "
        "in_memory=true or zip.in_memory=true for compressed files";
  }
  return parts[1].Blame(InvalidArgument(
      parts[0].name(), " and ", parts[1].name(),
      parts.size() > 2 ? " and more: " : ": ", cause.message(), advice));
}

// `open` is IndexPart or StreamPart, and `zip` joins their results.
template <typename Pointer>
absl::StatusOr<DataSource> OpenAll(
    std::vector<ReaderPart>& parts,
    absl::StatusOr<Pointer> (*open)(ReaderPart&),
    absl::StatusOr<Pointer> (*zip)(std::vector<Pointer>)) {
  std::vector<Pointer> opened;
  absl::flat_hash_set<std::string> blobs;
  for (ReaderPart& part : parts) {
    const absl::StatusOr<Pointer> one = open(part);
    STOKER_RETURN_IF_ERROR(part.Blame(one.status()));
    opened.push_back(*one);
    for (const std::string& blob : opened.back()->blobs()) {
      if (parts.size() > 1 && !blobs.insert(blob).second) {
        return part.Blame(InvalidArgument(
            part.name(), ": the files that it is zipped to have a blob ",
            Quoted(blob), " too; rename one, as in zip.columns=label=", blob));
      }
    }
  }
  if (opened.size() == 1) return DataSource(opened[0]);
  absl::StatusOr<Pointer> zipped = zip(std::move(opened));
  if (zipped.ok()) return DataSource(*std::move(zipped));
  return CannotZip(parts, zipped.status(), std::is_same_v<Pointer, StreamPtr>);
}

void ReadSourceOptions(KeyValueOptions& options, DataSource& source) {
  if (options.Choice(kOnErrorOption) == "skip") {
    source.max_bad_records = options.Integer(kMaxBadRecordsOption);
  }
  options.Inapplicable(kMaxBadRecordsOption, "needs on_error=skip");
  if (source.stream == nullptr) {
    for (const Option* option : kStreamOptions) {
      options.Inapplicable(*option, "is for files that are streamed");
    }
    return;
  }
  source.interleave = static_cast<int>(options.Integer(kInterleaveOption));
  source.shuffle_buffer = options.Integer(kShuffleBufferOption);
  source.shuffle_bytes = options.Integer(kShuffleBytesOption);
}

// The options that the format has left unread, with a central crop for a random
// one and without flips. There are none if nothing is random.
std::optional<KeyValueOptions> WithoutAugmentation(
    const ReaderOptions& reader, const KeyValueOptions& options) {
  std::map<std::string, std::string> rest;
  bool is_random = false;
  for (const auto& [key, value] : reader.options) {
    const Option* option = FindOption(key);
    if (option == nullptr) continue;
    OptionKey name(*option);
    name.key = key;
    if (!options.IsUnclaimed(name)) continue;
    rest[key] = value;
    if (option->key == "flip") {
      rest[key] = "false";
    } else if (option->key == "crop" &&
               absl::AsciiStrToLower(absl::StripAsciiWhitespace(value)) ==
                   "random") {
      rest[key] = "center";
    }
    is_random = is_random || rest[key] != value;
  }
  if (!is_random) return std::nullopt;
  return KeyValueOptions(std::move(rest));
}

// A plugin's part has no format.
ImageHints HintsOfImages(const ReaderOptions& reader,
                         const ReaderEnvironment& environment,
                         std::span<const ReaderPart> parts) {
  ImageHints hints = {
      .ragged = reader.ragged_images,
      .holds_only_text = parts[0].format != nullptr,
      .folders = {parts[0].folders.begin(), parts[0].folders.end()},
      .environment = environment};
  KeyValueOptions options = parts[0].options;
  hints.environment.max_record_bytes = options.Integer(kMaxRecordBytesOption);
  for (const ReaderPart& part : parts) {
    if (part.format == nullptr) continue;
    hints.holds_images |= part.files->holds_images;
    hints.holds_only_text &= part.format->holds_only_text;
    const std::vector<std::string>& blobs = part.files->image_blobs;
    hints.image_blobs.insert(hints.image_blobs.end(), blobs.begin(),
                             blobs.end());
  }
  return hints;
}

// Adds what the options ask for, whether a format or a plugin reads the
// records. `unaugmented` may be null.
absl::Status AddOptionalStages(const ReaderOptions& reader,
                               const ReaderEnvironment& environment,
                               std::span<ReaderPart> parts, DataSource& source,
                               DataSource* unaugmented) {
  KeyValueOptions& options = parts[0].options;
  const ImageHints hints = HintsOfImages(reader, environment, parts);
  const auto add = [&](KeyValueOptions& asked, DataSource& to) {
    ReadSourceOptions(asked, to);
    STOKER_RETURN_IF_ERROR(AddImageTransforms(asked, hints, to));
    return AddSequenceTransforms(asked, environment.file_system, to);
  };
  if (unaugmented == nullptr) return add(options, source);
  std::optional<KeyValueOptions> plain = WithoutAugmentation(reader, options);
  *unaugmented = source;
  STOKER_RETURN_IF_ERROR(add(options, source));
  if (plain) return add(*plain, *unaugmented);
  *unaugmented = source;
  return absl::OkStatus();
}

absl::StatusOr<DataSource> OpenPluginSource(
    const ReaderOptions& reader, const ReaderEnvironment& environment,
    DataSource* unaugmented) {
  if (!reader.format.empty()) {
    return InvalidArgument("a source has a format or a plugin, not both");
  }
  ReaderPart part{reader.paths, KeyValueOptions(reader.options)};
  KeyValueOptions& options = part.options;
  STOKER_ASSIGN_OR_RETURN(
      DataSource source,
      OpenPlugin(reader.plugin, reader.paths, [&](const std::string& key) {
        return options.TakeForPlugin(key);
      }));
  STOKER_RETURN_IF_ERROR(
      options.CheckKeys("plugin", {}, SharedOptionsOf(part)));
  STOKER_RETURN_IF_ERROR(
      AddOptionalStages(reader, environment, {&part, 1}, source, unaugmented));
  STOKER_RETURN_IF_ERROR(options.Finish(source.blobs()));
  return source;
}

absl::StatusOr<DataSource> OpenFileSource(const ReaderOptions& reader,
                                          const ReaderEnvironment& environment,
                                          RemoteStorage& remote,
                                          DataSource* unaugmented) {
  std::vector<ReaderPart> parts = SplitIntoParts(reader);
  for (ReaderPart& part : parts) {
    STOKER_ASSIGN_OR_RETURN(part.paths, remote.HideSecrets(part.paths));
    part.is_local = std::ranges::all_of(
        part.paths,
        [&](const std::string& path) { return remote.IsLocal(path); });
  }
  const bool is_local = std::ranges::all_of(parts, &ReaderPart::is_local);
  STOKER_RETURN_IF_ERROR(remote.ReadOptions(
      parts[0].options, !is_local || parts[0].options.Has(kImagePathsOption) ||
                            parts[0].options.Has(kImageRootOption)));
  for (ReaderPart& part : parts) {
    STOKER_RETURN_IF_ERROR(part.Blame(OpenPart(
        reader, {.environment = environment, .is_zipped = parts.size() > 1},
        part)));
  }
  STOKER_ASSIGN_OR_RETURN(const bool indexes,
                          ChoosesIndex(parts, reader.prefer_index && is_local));
  STOKER_ASSIGN_OR_RETURN(DataSource source,
                          indexes ? OpenAll(parts, IndexPart, ZipDatasets)
                                  : OpenAll(parts, StreamPart, ZipStreams));
  for (const ReaderPart& part : parts) {
    if (source.classes.empty()) source.classes = part.files->classes;
  }
  STOKER_RETURN_IF_ERROR(
      AddOptionalStages(reader, environment, parts, source, unaugmented));
  for (const ReaderPart& part : parts) {
    STOKER_RETURN_IF_ERROR(part.options.Finish(source.blobs()));
  }
  return source;
}

}  // namespace

absl::StatusOr<DataSource> OpenWithUnaugmented(const ReaderOptions& options,
                                               DataSource* unaugmented) {
  const std::shared_ptr<Context> context =
      options.context != nullptr
          ? options.context
          : Context::Create({.timeline_from_environment = false});
  const auto opening = std::make_shared<OpeningWatch>(options, context);
  const auto remote = RemoteStorage::Create(options.file_system != nullptr
                                                ? options.file_system
                                                : FileSystemByScheme(),
                                            context, opening);
  const ReaderEnvironment environment{
      .file_system = WatchedStorage(remote, opening),
      .context = context,
      .opening = opening,
      .is_uncompressed = StartsWithLengthOfFormat,
      .remote = remote};
  absl::StatusOr<DataSource> source;
  try {
    source = options.plugin.empty()
                 ? OpenFileSource(options, environment, *remote, unaugmented)
                 : OpenPluginSource(options, environment, unaugmented);
  } catch (...) {
    source = CurrentExceptionStatus();
  }
  remote->EndOpening();
  STOKER_RETURN_IF_ERROR(opening->End());
  return source;
}

}  // namespace internal

absl::StatusOr<DataSource> OpenReader(const ReaderOptions& options) {
  return internal::OpenWithUnaugmented(options, nullptr);
}

}  // namespace stoker
