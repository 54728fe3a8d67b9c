// JSON, and the files that the workspace reads with it.

#include "stoker/safetensors.h"
#include "stoker/timeline.h"
#include "tests/fuzz/support.h"
#include "tests/fuzz/targets.h"
#include "workspace/base/files.h"
#include "workspace/base/json.h"
#include "workspace/base/utf8.h"

namespace stoker::fuzz {
namespace {

using internal::JsonString;
using internal::JsonView;

// Without blanks, and with our own escapes.
std::string Rewritten(JsonView value) {
  if (const auto text = value.AsString()) return JsonString(*text);
  if (const auto count = value.AsCount()) {
    Require(value.AsNumber() == static_cast<double>(*count), "the count ",
            value.text(), " is another number");
  }
  if (!value.is_object() && !value.is_array()) return std::string(value.text());
  std::string text(1, value.text().front());
  RequireOk(value.ForEach([&](const std::string& key, JsonView member) {
    if (text.size() > 1) text += ',';
    if (value.is_object()) text += JsonString(key) + ":";
    text += Rewritten(member);
    return absl::OkStatus();
  }));
  return text + value.text().back();
}

std::string Summary(const Safetensors& file) {
  std::string text;
  for (const auto& [key, value] : file.metadata) text += Cat(key, "=", value);
  for (const auto& [name, tensor] : file.tensors) {
    text += Cat(name, tensor.Describe(),
                std::string_view(static_cast<const char*>(tensor.data()),
                                 tensor.num_bytes()));
  }
  return text;
}

}  // namespace

// Any bytes can be written as a string, and a value survives being rewritten.
bool FuzzJson(std::string_view input) {
  const std::string quoted = JsonString(input);
  const auto unquoted = ValueOrThrow(JsonView::Parse(quoted)).AsString();
  Require((unquoted == input) == internal::IsValidUtf8(input),
          "only UTF-8, and all of it, must come back from ", quoted);
  const absl::StatusOr<JsonView> value = JsonView::Parse(input);
  if (!value.ok()) return false;
  const std::string once = Rewritten(*value);
  RequireSame("rewritten values", once,
              Rewritten(ValueOrThrow(JsonView::Parse(once))));
  return true;
}

// An input is a file, or HEADER@@DATA. What is read can be written again.
bool FuzzSafetensors(std::string_view input) {
  const std::string path = WriteScratch(
      "file.safetensors",
      input.starts_with('{') ? WithHeaderLength(input) : std::string(input));
  const absl::StatusOr<Safetensors> file = ReadSafetensors(path);
  if (!Accepted(file.status(), input)) return false;
  RequireOk(WriteSafetensors(path, *file));
  RequireSame("contents", Summary(*file),
              Summary(ValueOrThrow(ReadSafetensors(path))));
  return true;
}

// An input is timelines with @@@ between them. Each merged event is JSON.
bool FuzzTimeline(std::string_view input) {
  std::vector<std::string> paths;
  for (const std::string& file : Split(input, "@@@")) {
    paths.push_back(WriteScratch(Cat("timeline", paths.size()), file));
    if (paths.size() == 3) break;
  }
  const std::string output = ScratchPath("merged");
  if (!Accepted(MergeTimelines(paths, output).status(), input)) return false;
  const std::string merged = ValueOrThrow(internal::ReadFile(output));
  Require(merged.starts_with("[\n") && merged.ends_with("\n]\n"),
          "the merged timeline is no array");
  for (const std::string& event :
       Split(merged.substr(2, merged.size() - 5), ",\n")) {
    RequireJsonLines(event);
  }
  return true;
}

}  // namespace stoker::fuzz
