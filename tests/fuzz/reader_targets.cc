// The readers. An input is a line of options, and then files with @@@ between
// them, named d/0 and on. Those that no option names are the source's paths.
// These options are not passed on:
//
//   format=F   replaces the target's format; without F, the content tells it
//   mend       adds the lengths and checksums that the format needs
//   pack=gzip  or zstd: the files are also read compressed
//   read=N     a read gives at most N bytes
//   map, hold  the index maps the files, or holds them in memory
//
// Streamed, indexed and compressed files must give the same samples, and the
// same bad records with the same places.

#include <zstd.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <zlib.h>

#include "stoker/random.h"
#include "tests/fuzz/reading.h"
#include "tests/fuzz/support.h"
#include "tests/fuzz/targets.h"
#include "workspace/base/files.h"

namespace stoker::fuzz {
namespace {

uint32_t MaskedCrc(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78U;
  }
  return (~crc >> 15 | ~crc << 17) + 0xa282ead8U;
}

// Messages, with @@ between them.
std::string MendTfRecords(std::string_view text) {
  std::string file;
  for (const std::string& message : Split(text, "@@")) {
    std::string length;
    AppendLittleEndian(message.size(), 8, length);
    for (const std::string& part : {length, message}) {
      AppendLittleEndian(MaskedCrc(part), 4, file += part);
    }
  }
  return file;
}

// Members, with @@ between them. Each is the options `name`, `type` and `size`,
// and its data.
std::string MendTar(std::string_view text) {
  constexpr size_t kBlock = 512;
  std::string file;
  for (const std::string& part : Split(text, "@@")) {
    Input member(part);
    std::string header(kBlock, '\0');
    member.TakeText("name").copy(header.data(), 100);
    member.TakeText("size", absl::StrFormat("%011o", member.body.size()))
        .copy(&header[124], 12);
    member.TakeText("type", "0").copy(&header[156], 101);  // And a link's name.
    header
        .replace(257, 8,
                 "ustar\0"
                 "00",
                 8)
        .replace(148, 8, 8, ' ');
    int sum = 0;
    for (const char byte : header) sum += static_cast<uint8_t>(byte);
    file +=
        Cat(header.replace(148, 7, absl::StrFormat("%06o ", sum)), member.body);
    file.append(-file.size() % kBlock, '\0');
  }
  return file.append(2 * kBlock, '\0');
}

// HEADER@@DATA, for npy or safetensors.
std::string MendArrays(std::string_view text) {
  std::string file = WithHeaderLength(text);
  if (!text.starts_with("{'")) return file;
  return Cat(std::string_view("\x93NUMPY\x02\x00", 8), file.erase(4, 4));
}

std::string Packed(const std::string& bytes, bool with_zstd) {
  std::string packed(2 * bytes.size() + 256, '\0');
  if (with_zstd) {
    packed.resize(ZSTD_compress(packed.data(), packed.size(), bytes.data(),
                                bytes.size(), 1));
    return packed;
  }
  z_stream stream = {};
  deflateInit2(&stream, 1, Z_DEFLATED, /*gzip, a small window=*/25, 1, 0);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

// What lies beyond the records that were read is known to an index alone.
void RequireSameReading(std::string_view ways, const Reading& streamed,
                        const Reading& other) {
  if (!streamed.is_whole && !other.status.ok()) return;
  Require(streamed.status.ok() == other.status.ok(), ways, " files differ:\n  ",
          streamed.status.ToString(), "\n  ", other.status.ToString());
  if (!streamed.status.ok()) return;
  RequireSame(Cat("samples of ", ways, " files"), streamed.samples,
              other.samples);
  RequireSame(Cat("bad records of ", ways, " files"), streamed.bad_records,
              other.bad_records);
}

struct ReaderKind {
  std::string format;
  std::string (*mend)(std::string_view) = nullptr;
  std::string extension;
};

Files TakeFiles(Input& input, const ReaderKind& kind) {
  constexpr size_t kMostFiles = 3;
  const bool mends = input.TakeFlag("mend") && kind.mend != nullptr;
  Files files;
  for (const std::string& bytes : Split(input.body, "@@@")) {
    files.emplace(Cat("d/", files.size(), kind.extension),
                  mends ? kind.mend(bytes) : bytes);
    if (files.size() == kMostFiles) break;
  }
  return files;
}

bool FuzzReader(std::string_view text, const ReaderKind& kind) {
  Input input(text);
  Files files = TakeFiles(input, kind);
  ReaderOptions reader{
      .format = input.TakeText("format", kind.format),
      .file_system =
          InMemory(files, input.TakeNumber("read", 64), input.TakeFlag("map"))};
  const std::string pack = input.TakeText("pack");
  const bool holds = input.TakeFlag("hold");
  // These choose between an index and a stream, and one writes to a folder.
  std::erase_if(input.options, [](const auto& option) {
    return std::ranges::any_of(
        std::array{"index", "in_memory", "mmap", "interleave", "shuffle_"},
        [&](const char* key) { return absl::StrContains(option.first, key); });
  });
  // A large shape, filled for each gap, takes as long as the user has asked.
  if (const auto columns = input.options.find("columns");
      columns != input.options.end() &&
      columns->second.find('[') != std::string::npos &&
      std::ranges::count_if(columns->second, absl::ascii_isdigit) > 12) {
    input.options.erase("missing");
  }
  reader.options = input.options;
  if (kind.format == "images") reader.options["max_pixels"] = "20000";
  for (const auto& file : files) {
    if (std::ranges::none_of(input.options, [&](const auto& option) {
          return option.second == file.first;
        })) {
      reader.paths.push_back(file.first);
    }
  }

  reader.options["index"] = "false";
  const Reading streamed = ReadRecords(reader);
  RequireJsonLines(streamed.samples);
  ReaderOptions indexing = reader;
  indexing.options["index"] = "true";
  if (holds && kind.format != "images") indexing.options["in_memory"] = "true";
  const Reading indexed = ReadRecords(indexing);
  Accepted(indexed.status, text);
  RequireClearError(streamed.bad_records, text);
  const bool is_packed =
      absl::StrContains(indexed.status.message(), "cannot be indexed");
  // Streams are zipped file by file, and an index record by record.
  if (!is_packed && !(input.options.contains("zip") && files.size() > 2)) {
    RequireSameReading("streamed and indexed", streamed, indexed);
  }
  if (!pack.empty() && indexed.status.ok() && !holds &&
      kind.format != "images") {
    for (auto& file : files) file.second = Packed(file.second, pack == "zstd");
    reader.file_system = InMemory(files);
    RequireSameReading("plain and compressed", streamed, ReadRecords(reader));
  }
  return Accepted(streamed.status, text) && streamed.bad_records.empty();
}

// With three records and two.
ReaderOptions TwoSmallFiles(const std::string& format) {
  const auto files = [&](const std::string& first, const std::string& second,
                         const std::string& known_format) {
    return ReaderOptions{
        .paths = {"d"},
        .format = known_format,
        .options = {{"columns", "n:int8"}},
        .file_system = InMemory({{"d/0", first}, {"d/1", second}})};
  };
  if (format == "jsonl") {
    return files("{\"n\":1}\n{}\n\n{\"n\":2}\n", "{\"n\":3}\n[]\n", format);
  }
  if (format == "tar") {
    return files(MendTar("name=a.n\n1@@name=b.n\nx@@name=c.n\n2"),
                 MendTar("name=d.n\n3@@name=e.n\n4"), format);
  }
  if (format == "tfrecord") {
    return files(MendTfRecords("a@@b@@"), MendTfRecords("@@c"), format);
  }
  return files("n,s\n1,a\n2,\"b\nc\"\nx,d\n", "n,s\n4,e\n\ny,f", "csv");
}

}  // namespace

bool FuzzTable(std::string_view input) { return FuzzReader(input, {"csv"}); }
bool FuzzJsonLines(std::string_view input) {
  return FuzzReader(input, {"jsonl"});
}
bool FuzzTfRecord(std::string_view input) {
  return FuzzReader(input, {"tfrecord", MendTfRecords});
}
bool FuzzTar(std::string_view input) {
  return FuzzReader(input, {"tar", MendTar});
}
bool FuzzArrays(std::string_view input) {
  return FuzzReader(input, {"npy", MendArrays});
}
bool FuzzImages(std::string_view input) {
  return FuzzReader(input, {"images", nullptr, ".jpg"});
}
bool FuzzSequences(std::string_view input) {
  return FuzzReader(input, {"tsv"});
}

// An input is options that choose two small files, and then the words of their
// cached index that follow the header, in decimal. It counts as accepted if the
// index is not built again.
bool FuzzIndexCache(std::string_view text) {
  constexpr size_t kHeaderBytes = 32;
  constexpr size_t kFiles = 2;
  Input input(text);
  const std::string folder = ScratchPath("index");
  std::filesystem::remove_all(folder);
  ReaderOptions reader = TwoSmallFiles(input.TakeText("format"));
  reader.options["index_cache"] = folder;
  if (input.TakeFlag("hold")) reader.options["in_memory"] = "true";
  if (input.TakeFlag("convert") && reader.format == "csv")
    reader.options["encoding"] = "latin1";
  const Reading built = ReadRecords(reader);
  RequireOk(built.status);
  std::filesystem::path path;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".lock") path = entry.path();
  }

  std::vector<int64_t> words;
  std::string bytes = ValueOrThrow(internal::ReadFile(path));
  // The files' digests, their one copy with its count, and a checksum.
  const std::string trailer = bytes.substr(bytes.size() - 8 * (kFiles + 3));
  bytes.resize(kHeaderBytes);
  for (const std::string& word : Split(input.body, " ")) {
    if (int64_t number = 0; absl::SimpleAtoi(word, &number)) {
      AppendLittleEndian(words.emplace_back(number), 8, bytes);
    }
  }
  words.resize(kFiles);
  std::vector<uint64_t> parts = {kHeaderBytes / 8, kFiles};
  for (const uint64_t count : words) {
    parts.insert(parts.end(), {count, (count + 255) / 256});
  }
  uint64_t checksum = 0;
  std::string_view rest = bytes;
  for (const uint64_t count : parts) {
    const std::string_view part = rest.substr(0, 8 * count);
    checksum = HashBytes(part, checksum);
    rest.remove_prefix(part.size());
  }
  AppendLittleEndian(checksum, 8, bytes);
  bytes += trailer;
  WriteScratch(Cat("index/", path.filename().string()), bytes);

  const Reading cached = ReadRecords(reader);
  if (ValueOrThrow(internal::ReadFile(path)) == bytes) {
    return Accepted(cached.status, text);
  }
  RequireSameReading("first and rebuilt", built, cached);
  return false;
}

}  // namespace stoker::fuzz
