#include "tests/fuzz/support.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <utility>

#include <absl/strings/numbers.h>

#include "stoker/random.h"
#include "workspace/base/json.h"
#include "workspace/tensor/host_memory.h"

namespace stoker::fuzz {
namespace {

class SilentLog : public LogSink {
 public:
  void Write(LogLevel /*level*/, std::string_view /*message*/) override {}
};

class SmallAllocator : public Allocator {
 public:
  Device device() const override { return {}; }
  void* Allocate(size_t bytes) override {
    return bytes <= (16 << 20) ? internal::AllocateOnHost(bytes) : nullptr;
  }
  void Free(void* data, size_t /*bytes*/) override { std::free(data); }
};

struct ScratchFolder {
  ScratchFolder() {
    Require(mkdtemp(path.data()) != nullptr, "cannot create ", path);
  }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path = std::filesystem::absolute(
      std::filesystem::temp_directory_path() / "stoker-fuzz-XXXXXX");
};

}  // namespace

void RequireOk(const absl::Status& status) {
  Require(status.ok(), "unexpected error: ", status.ToString());
}

void RequireSame(std::string_view what, std::string_view left,
                 std::string_view right) {
  if (left == right) return;
  const size_t same = std::ranges::mismatch(left, right).in1 - left.begin();
  const size_t from = same - std::min<size_t>(same, 200);
  Require(false, what, " differ:\n  ", internal::Quoted(left.substr(from, 600)),
          "\n  ", internal::Quoted(right.substr(from, 600)));
}

void RequireJsonLines(std::string_view text) {
  for (const std::string& line : Split(text, "\n")) {
    Require(line.empty() || internal::JsonView::Parse(line).ok(),
            "it wrote what is not JSON: ", line);
  }
}

void RequireClearError(std::string_view message, std::string_view input) {
  // Messages quote the input, and libFuzzer learns the word from this search.
  Require(message.find("threw: ") == std::string_view::npos ||
              input.find("threw") != std::string_view::npos,
          "an error from the standard library: ", message);
}

bool Accepted(const absl::Status& status, std::string_view input) {
  Require(!absl::IsInternal(status), status.ToString());
  RequireClearError(internal::FromAbsl(status.message()), input);
  return status.ok();
}

std::vector<std::string> Split(std::string_view text, std::string_view mark) {
  std::vector<std::string> parts;
  for (size_t at = text.find(mark); at != std::string_view::npos;
       at = text.find(mark)) {
    parts.emplace_back(text.substr(0, at));
    text.remove_prefix(at + mark.size());
  }
  parts.emplace_back(text);
  return parts;
}

Input::Input(std::string_view text) {
  const size_t end = std::min(text.find('\n'), text.size());
  body = text.substr(std::min(end + 1, text.size()));
  for (const std::string& option : Split(text.substr(0, end), "&")) {
    const size_t equals = option.find('=');
    if (option.empty()) continue;
    options[option.substr(0, equals)] =
        equals == std::string::npos ? "" : option.substr(equals + 1);
  }
}

std::string Input::TakeText(const std::string& key, std::string fallback) {
  auto option = options.extract(key);
  return std::move(option ? option.mapped() : fallback);
}

int Input::TakeNumber(const std::string& key, int most) {
  uint64_t number = 0;
  if (!absl::SimpleAtoi(TakeText(key), &number)) return 0;
  return static_cast<int>(number % (most + 1));
}

void AppendLittleEndian(uint64_t number, int bytes, std::string& out) {
  for (int i = 0; i < bytes; ++i) out += static_cast<char>(number >> (8 * i));
}

std::string WithStateCheck(std::string_view state) {
  return Cat(state, " check=", HashBytes(state));
}

std::string WithHeaderLength(std::string_view text) {
  const size_t length = std::min(text.find("@@"), text.size());
  std::string file;
  AppendLittleEndian(length, 8, file);
  return Cat(file, text.substr(0, length),
             text.substr(std::min(length + 2, text.size())));
}

const std::shared_ptr<Context>& QuietContext() {
  static const std::shared_ptr<Context> context = Context::Create(
      {.log_sink = std::make_shared<SilentLog>(),
       .pool = MemoryPool::Create(
           {std::make_shared<SmallAllocator>(), /*max_cached_bytes=*/0}),
       .timeline_from_environment = false});
  return context;
}

std::string ScratchPath(std::string_view name) {
  static const ScratchFolder folder;
  return Cat(folder.path, "/", name);
}

std::string WriteScratch(std::string_view name, std::string_view bytes) {
  std::string path = ScratchPath(name);
  // Some file systems write a file out at once if it was truncated.
  std::filesystem::remove(path);
  std::ofstream file(path, std::ios::binary);
  Require(!(file << bytes).flush().fail(), "cannot write ", path);
  return path;
}

}  // namespace stoker::fuzz
