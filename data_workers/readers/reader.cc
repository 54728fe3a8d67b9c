#include "stoker/reader.h"

#include <algorithm>
#include <climits>
#include <optional>
#include <type_traits>
#include <utility>

#include "data_workers/plugins/open_plugin.h"
#include "data_workers/readers/format_choice.h"
#include "data_workers/readers/records/arrays.h"
#include "data_workers/readers/records/dataset_stream.h"
#include "data_workers/readers/records/record_index.h"
#include "data_workers/readers/storage/opening_watch.h"
#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker {
namespace internal {
namespace {

constexpr int64_t kDefaultMaxRecordBytes = int64_t{256} << 20;
constexpr int64_t kDefaultBadRecordBudget = 100;
constexpr const char* kStreamOptions[] = {"interleave", "shuffle_buffer",
                                          "shuffle_bytes"};

// Files of one format, before it is known whether they are indexed. One of
// `records`, `arrays` and `images` is set.
struct ReaderPart {
  KeyValueOptions options;
  ReaderEnvironment environment;
  bool is_zipped = false;
  std::string name;
  std::string format;
  RecordFormatPtr records;
  std::optional<ArrayFiles> arrays;
  std::optional<DataSource> images;
};

absl::StatusOr<RecordFormatPtr> OpenRecordFormat(const std::string& format,
                                                 FileSetPtr files,
                                                 KeyValueOptions& options) {
  if (format == "jsonl") return OpenJsonLines(std::move(files), options);
  if (format == "tfrecord") return OpenTfRecords(std::move(files), options);
  if (format == "tar") return OpenTars(std::move(files), options);
  return OpenDelimited(format, std::move(files), options);
}

absl::Status OpenPart(const std::vector<std::string>& paths,
                      const std::string& format, ReaderPart& part) {
  const std::vector<std::string> formats = ReaderFormats();
  if (!format.empty() && std::ranges::count(formats, format) == 0) {
    return InvalidArgument("there is no format ", Quoted(format),
                           SuggestionOrStop(format, formats),
                           " The formats are ", QuotedList(formats));
  }
  ReaderEnvironment& environment = part.environment;
  KeyValueOptions& options = part.options;
  environment.max_record_bytes = options.Integer("max_record_bytes", 1, INT_MAX)
                                     .value_or(kDefaultMaxRecordBytes);
  STOKER_ASSIGN_OR_RETURN(const std::vector<FoundFile> roots,
                          ExpandPatterns(*environment.file_system, paths));
  STOKER_ASSIGN_OR_RETURN(FormatChoice choice,
                          ChooseFormat(environment, roots, format));
  part.name = paths[0];
  part.format = choice.format;
  // Lines that are zipped belong together by their numbers.
  if (part.is_zipped && part.format == "text")
    options.SetDefault("blank_lines", "keep");
  int64_t passed_over = std::ssize(choice.passed_over);
  if (part.format == "images") {
    STOKER_ASSIGN_OR_RETURN(
        part.images,
        OpenImageFolders(environment, roots, options, passed_over));
  }
  if (passed_over > 0) {
    environment.context->Log(
        LogLevel::kWarning,
        Cat(part.name, ": passed over ", passed_over,
            passed_over == 1 ? " file that is" : " files that are", " not ",
            part.format, choice.passed_over.empty() ? "" : ": ",
            choice.passed_over.empty() ? "" : QuotedList(choice.passed_over)));
  }
  if (part.images) return absl::OkStatus();

  const int64_t max_open = options.Integer("max_open_files", 1, 1 << 20)
                               .value_or(DefaultMaxOpenFiles());
  auto files = std::make_shared<const FileSet>(
      environment, std::move(choice.files), static_cast<int>(max_open));
  if (const ArrayHeaderReader read_header = ArrayReaderOf(part.format)) {
    STOKER_ASSIGN_OR_RETURN(part.arrays,
                            OpenArrays(read_header, std::move(files), options));
  } else {
    STOKER_ASSIGN_OR_RETURN(
        part.records, OpenRecordFormat(part.format, std::move(files), options));
  }
  return absl::OkStatus();
}

// The source's own files, and those that are zipped to them.
absl::StatusOr<std::vector<ReaderPart>> OpenParts(
    const ReaderOptions& reader, const ReaderEnvironment& environment) {
  std::vector<ReaderPart> parts;
  parts.push_back({KeyValueOptions(reader.options), environment,
                   reader.options.contains("zip")});
  STOKER_RETURN_IF_ERROR(OpenPart(reader.paths, reader.format, parts[0]));
  while (const auto path = parts.back().options.Text("zip")) {
    ReaderPart part{parts.back().options.TakeGroup("zip"), environment,
                    /*is_zipped=*/true};
    const std::string format = part.options.Text("format").value_or("");
    STOKER_RETURN_IF_ERROR(OpenPart({*path}, format, part));
    parts.push_back(std::move(part));
  }
  return parts;
}

int CountShards(const ReaderPart& part) {
  return part.records != nullptr ? part.records->files().count() : 0;
}

absl::StatusOr<bool> ChoosesIndex(std::vector<ReaderPart>& parts,
                                  bool prefer_index) {
  KeyValueOptions& options = parts[0].options;
  const std::optional<bool> stated = options.Flag("index");
  STOKER_RETURN_IF_ERROR(options.status());
  const auto is_set = [&](const char* key) { return options.Has(key); };
  if (!stated.value_or(std::ranges::none_of(kStreamOptions, is_set))) {
    return false;
  }
  bool wanted = prefer_index;
  bool needed = stated.has_value();
  for (const ReaderPart& part : parts) {
    // Streams are zipped shard by shard.
    wanted = wanted || part.records == nullptr ||
             CountShards(part) != CountShards(parts[0]);
    needed = needed || part.options.Has("index_cache") ||
             part.options.Has("in_memory");
  }
  if (!wanted && !needed) return false;
  for (ReaderPart& part : parts) {
    if (part.records == nullptr ||
        part.options.Flag("in_memory").value_or(false)) {
      continue;
    }
    const FileSet& files = part.records->files();
    STOKER_ASSIGN_OR_RETURN(const int compressed, FindCompressedFile(files));
    if (compressed < 0) continue;
    if (!stated && !part.options.Has("index_cache")) return false;
    return InvalidArgument(files.path(compressed),
                           ": a compressed file cannot be indexed; decompress "
                           "it, set ",
                           part.options.prefix(),
                           "in_memory=true, or stream it");
  }
  return true;
}

absl::StatusOr<DatasetPtr> IndexPart(ReaderPart& part) {
  if (part.images) return part.images->dataset;
  KeyValueOptions& options = part.options;
  const bool in_memory = options.Flag("in_memory").value_or(false);
  if (part.arrays) {
    const bool maps = options.Flag("mmap").value_or(true);
    return IndexArrays(*part.arrays, in_memory ? ArrayAccess::kHold
                                     : maps    ? ArrayAccess::kMap
                                               : ArrayAccess::kRead);
  }
  return IndexRecords(part.records,
                      {options.Text("index_cache").value_or(""), in_memory});
}

absl::StatusOr<StreamPtr> StreamPart(ReaderPart& part) {
  for (const char* key : {"index_cache", "in_memory", "mmap"}) {
    part.options.Inapplicable(key, "is for files that are indexed");
  }
  if (part.records != nullptr) return StreamRecords(part.records);
  if (part.arrays) {
    STOKER_ASSIGN_OR_RETURN(StreamPtr stream, StreamArrays(*part.arrays));
    if (stream != nullptr) return stream;
  }
  STOKER_ASSIGN_OR_RETURN(DatasetPtr dataset, IndexPart(part));
  return StreamDataset(std::move(dataset), part.name);
}

// `open` is IndexPart or StreamPart, and `zip` what joins their results.
template <typename Pointer>
absl::StatusOr<DataSource> OpenAll(
    std::vector<ReaderPart>& parts,
    absl::StatusOr<Pointer> (*open)(ReaderPart&),
    absl::StatusOr<Pointer> (*zip)(std::vector<Pointer>)) {
  std::vector<Pointer> opened;
  std::vector<std::string> blobs;
  for (ReaderPart& part : parts) {
    STOKER_ASSIGN_OR_RETURN(opened.emplace_back(), open(part));
    for (const std::string& blob : opened.back()->blobs()) {
      if (parts.size() > 1 && std::ranges::count(blobs, blob) > 0) {
        return InvalidArgument(part.name,
                               ": the files that it is zipped to have "
                               "a blob ",
                               Quoted(blob),
                               " too; rename one, as in "
                               "zip.columns=label=",
                               blob);
      }
      blobs.push_back(blob);
    }
  }
  if (opened.size() == 1) return DataSource(opened[0]);
  absl::StatusOr<Pointer> zipped = zip(std::move(opened));
  if (zipped.ok()) return DataSource(*std::move(zipped));
  const bool has_lines =
      std::ranges::count(parts, "text", &ReaderPart::format) > 0;
  return InvalidArgument(
      parts[0].name, " and ", parts[1].name,
      parts.size() > 2 ? " and more: " : ": ", zipped.status().message(),
      std::is_same_v<Pointer, StreamPtr>
          ? "; streams are zipped file by file, so index them: set index=true, "
            "and in_memory=true or zip.in_memory=true for compressed files"
      : has_lines ? "; blank lines of text count, unless blank_lines=skip or "
                    "zip.blank_lines=skip"
                  : "");
}

void ReadSourceOptions(KeyValueOptions& options, DataSource& source) {
  constexpr int64_t kMost = int64_t{1} << 48;
  if (options.Choice("on_error", {"fail", "skip"}) == "skip") {
    source.max_bad_records = options.Integer("max_bad_records", 0, kMost)
                                 .value_or(kDefaultBadRecordBudget);
  }
  options.Inapplicable("max_bad_records", "needs on_error=skip");
  if (source.stream == nullptr) {
    for (const char* key : kStreamOptions) {
      options.Inapplicable(key, "is for files that are streamed");
    }
    return;
  }
  source.interleave =
      static_cast<int>(options.Integer("interleave", 1, 1024).value_or(0));
  source.shuffle_buffer = options.Integer("shuffle_buffer", 1, 1 << 30)
                              .value_or(source.shuffle_buffer);
  source.shuffle_bytes =
      options.Integer("shuffle_bytes", 1, kMost).value_or(source.shuffle_bytes);
}

// Adds what the options ask for, whoever reads the records.
absl::Status AddOptionalStages(std::string_view format, ReaderPart& part,
                               DataSource& source) {
  ReadSourceOptions(part.options, source);
  STOKER_RETURN_IF_ERROR(
      AddImageTransforms(part.environment, format, part.options, source));
  return AddSequenceTransforms(part.environment, part.options, source);
}

absl::StatusOr<DataSource> OpenPluginSource(
    const ReaderOptions& reader, const ReaderEnvironment& environment) {
  if (!reader.format.empty()) {
    return InvalidArgument("a source has a format or a plugin, not both");
  }
  ReaderPart part{KeyValueOptions(reader.options), environment};
  STOKER_ASSIGN_OR_RETURN(
      DataSource source,
      OpenPlugin(reader.plugin, reader.paths, [&](const std::string& key) {
        return part.options.Take(key);
      }));
  STOKER_RETURN_IF_ERROR(AddOptionalStages("plugin", part, source));
  STOKER_RETURN_IF_ERROR(part.options.Finish("plugin"));
  return source;
}

absl::StatusOr<DataSource> OpenSource(const ReaderOptions& reader,
                                      const ReaderEnvironment& environment) {
  if (!reader.plugin.empty()) return OpenPluginSource(reader, environment);
  STOKER_ASSIGN_OR_RETURN(std::vector<ReaderPart> parts,
                          OpenParts(reader, environment));
  STOKER_ASSIGN_OR_RETURN(const bool indexes,
                          ChoosesIndex(parts, reader.prefer_index));
  STOKER_ASSIGN_OR_RETURN(DataSource source,
                          indexes ? OpenAll(parts, IndexPart, ZipDatasets)
                                  : OpenAll(parts, StreamPart, ZipStreams));
  const auto folders = std::ranges::find_if(
      parts, [](const ReaderPart& part) { return part.images.has_value(); });
  if (folders != parts.end()) source.classes = folders->images->classes;
  STOKER_RETURN_IF_ERROR(AddOptionalStages(
      (folders != parts.end() ? *folders : parts[0]).format, parts[0], source));
  for (const ReaderPart& part : parts) {
    STOKER_RETURN_IF_ERROR(part.options.Finish(part.format));
  }
  return source;
}

}  // namespace
}  // namespace internal

absl::StatusOr<DataSource> OpenReader(const ReaderOptions& options) {
  const std::shared_ptr<Context> context =
      options.context != nullptr
          ? options.context
          : Context::Create({.timeline_from_environment = false});
  const auto opening =
      std::make_shared<internal::OpeningWatch>(options, context);
  const internal::ReaderEnvironment environment{
      .file_system = internal::WatchedStorage(options.file_system != nullptr
                                                  ? options.file_system
                                                  : LocalFileSystem(),
                                              opening),
      .context = context,
      .ragged_images = options.ragged_images,
      .is_local = options.file_system == nullptr,
      .opening = opening};
  absl::StatusOr<DataSource> source;
  try {
    source = internal::OpenSource(options, environment);
  } catch (...) {
    source = internal::CurrentExceptionStatus();
  }
  STOKER_RETURN_IF_ERROR(opening->End());
  return source;
}

std::vector<std::string> ReaderFormats() {
  return {"csv", "tsv", "text", "jsonl",       "tfrecord",
          "tar", "npy", "idx",  "safetensors", "images"};
}

}  // namespace stoker
