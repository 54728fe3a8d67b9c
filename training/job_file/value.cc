#include "training/job_file/value.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <toml++/toml.h>

#include "data_workers/readers/storage/encoding.h"
#include "training/checkpoint/model_storage.h"
#include "training/run/settings.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"
#include "workspace/base/json.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

using Kind = JobValue::Kind;

constexpr size_t kMaxJobFileBytes = 1 << 20;
constexpr int kMaxNesting = 16;
constexpr size_t kLongestShownOverride = 100;
// toml++ recurses over the parts of a dotted key without a limit of its own.
constexpr int kMaxDotsInLine = 200;

// Where some TOML comes from.
struct TomlSource {
  std::string name;
  std::string folder;
  bool has_lines = false;

  std::string At(size_t line) const {
    return has_lines ? Cat(name, ":", line) : name;
  }
};

absl::StatusOr<JobValue> FromToml(const toml::node& node,
                                  const TomlSource& source, int depth) {
  JobValue value = {.origin = source.At(node.source().begin.line),
                    .folder = source.folder};
  if (depth > kMaxNesting) {
    return InvalidArgument(value.origin, ": values are nested too deeply");
  }
  if (const auto* table = node.as_table()) {
    for (const auto& entry : *table) {
      STOKER_ASSIGN_OR_RETURN(JobValue child,
                              FromToml(entry.second, source, depth + 1));
      child.key = entry.first.str();
      value.children.push_back(std::move(child));
    }
  } else if (const auto* list = node.as_array()) {
    value.kind = Kind::kList;
    for (const toml::node& element : *list) {
      STOKER_ASSIGN_OR_RETURN(JobValue child,
                              FromToml(element, source, depth + 1));
      value.children.push_back(std::move(child));
    }
  } else if (const auto* text = node.as_string()) {
    value.kind = Kind::kString;
    value.text = text->get();
  } else if (const auto* integer = node.as_integer()) {
    value.kind = Kind::kInteger;
    value.integer = integer->get();
    value.number = static_cast<double>(value.integer);
  } else if (const auto* number = node.as_floating_point()) {
    value.kind = Kind::kFloat;
    value.number = number->get();
  } else if (const auto* flag = node.as_boolean()) {
    value.kind = Kind::kBool;
    value.integer = flag->get() ? 1 : 0;
  } else {
    value.kind = Kind::kDate;
  }
  return value;
}

absl::StatusOr<JobValue> ParseToml(const std::string& text,
                                   const TomlSource& source) {
  size_t line_number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++line_number;
    if (std::count(line.begin(), line.end(), '.') > kMaxDotsInLine) {
      return InvalidArgument(source.At(line_number), ": a line may have up to ",
                             kMaxDotsInLine, " dots");
    }
  }
  try {
    return FromToml(toml::parse(text), source, /*depth=*/0);
  } catch (const toml::parse_error& error) {
    return InvalidArgument(source.At(error.source().begin.line),
                           ": not valid TOML: ", error.description());
  }
}

absl::StatusOr<JobValue> ParseOverrideValue(const std::string& typed,
                                            const std::string& origin) {
  absl::StatusOr<JobValue> parsed =
      ParseToml(Cat("value = ", typed), {.name = origin});
  if (parsed.ok() && parsed->children.size() == 1) {
    JobValue value = std::move(parsed->children[0]);
    if (value.kind < Kind::kList && !value.text) value.text = typed;
    return value;
  }
  if (!parsed.ok() && (typed.starts_with('[') || typed.starts_with('{'))) {
    return parsed;
  }
  return JobValue{.kind = Kind::kString, .text = typed, .origin = origin};
}

// The child of `parent` that `part` of an override's key names.
absl::StatusOr<JobValue*> FindOrAddChild(JobValue& parent,
                                         const std::string& part,
                                         const std::string& origin) {
  if (parent.kind == Kind::kList) {
    size_t index = 0;
    if (absl::SimpleAtoi(part, &index) && index < parent.children.size()) {
      return &parent.children[index];
    }
    return InvalidArgument(origin, ": the list ", Quoted(parent.key), " has ",
                           parent.children.size(),
                           " entries, counted from 0, and none is ",
                           Quoted(part));
  }
  if (parent.kind != Kind::kTable) {
    return InvalidArgument(origin, ": ", parent.Describe(), " has no key ",
                           Quoted(part));
  }
  for (JobValue& child : parent.children) {
    if (child.key == part) return &child;
  }
  return &parent.children.emplace_back(JobValue{.key = part, .origin = origin});
}

}  // namespace

const JobValue* JobValue::Find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &JobValue::key);
  return found == children.end() ? nullptr : &*found;
}

std::string JobValue::Describe() const {
  switch (kind) {
    case Kind::kBool:
      return integer != 0 ? "true" : "false";
    case Kind::kInteger:
      return Cat(integer);
    case Kind::kFloat: {
      const std::string digits = Cat(number);
      const bool looks_whole = digits.find_first_of(".en") == std::string::npos;
      return Cat(digits, looks_whole ? ".0" : "");
    }
    case Kind::kString:
      return Cat("the string ", QuotedPath(text.value_or("")));
    case Kind::kDate:
      return "a date or time";
    case Kind::kList:
      return "a list";
    case Kind::kTable:
      break;
  }
  return "a table";
}

std::string JobValue::CanonicalText() const {
  if (kind == Kind::kString) return JsonString(text.value_or(""));
  if (kind == Kind::kInteger || kind == Kind::kFloat) return ExactText(number);
  if (kind != Kind::kList && kind != Kind::kTable) return Describe();
  std::vector<std::string> items;
  items.reserve(children.size());
  for (const JobValue& child : children) {
    items.push_back((kind == Kind::kTable ? child.key + "=" : "") +
                    child.CanonicalText());
  }
  if (kind == Kind::kList) return Cat("[", absl::StrJoin(items, ", "), "]");
  std::ranges::sort(items);
  return Cat("{", absl::StrJoin(items, ", "), "}");
}

absl::StatusOr<JobValue> ParseJobFile(const std::string& path) {
  if (!OnLocalDisk(path)) {
    return InvalidArgument(QuotedPath(path),
                           " is a URL, but a job file must be local; its data, "
                           "model and checkpoints may be URLs");
  }
  if (path.ends_with(".onnx")) {
    return InvalidArgument(Quoted(path),
                           " is a model, not a job file; write a TOML file "
                           "that names it as `model`, and gives its data");
  }
  STOKER_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path, kMaxJobFileBytes));
  const absl::StatusOr<std::string> text =
      DecodeText(std::move(bytes), "", "save it as UTF-8");
  if (!text.ok()) return Annotate(text.status(), path);
  const TomlSource source = {
      .name = path,
      .folder = std::filesystem::path(path).parent_path(),
      .has_lines = true};
  const std::string lines =
      absl::StrReplaceAll(*text, {{"\r\n", "\n"}, {"\r", "\n"}});
  STOKER_ASSIGN_OR_RETURN(JobValue root, ParseToml(lines, source));
  root.origin = path;
  return root;
}

absl::Status ApplyOverride(const std::string& assignment, JobValue& root) {
  const size_t equals = assignment.find('=');
  // A URL's user and query may hold credentials.
  const bool is_hidden = assignment.size() > kLongestShownOverride ||
                         assignment.find_first_of(
                             "@?", assignment.find("://")) != std::string::npos;
  const std::string origin = Cat(
      "--set ",
      Quoted(is_hidden ? assignment.substr(0, equals) + "=..." : assignment));
  if (equals == std::string::npos) {
    return InvalidArgument(origin, ": the form is KEY=VALUE");
  }
  const std::vector<std::string> parts =
      absl::StrSplit(absl::StrReplaceAll(assignment.substr(0, equals),
                                         {{"[", "."}, {"]", ""}, {" ", ""}}),
                     '.');
  if (std::ssize(parts) > kMaxNesting) {
    return InvalidArgument(origin, ": the key has too many parts");
  }
  STOKER_ASSIGN_OR_RETURN(
      JobValue value,
      ParseOverrideValue(assignment.substr(equals + 1), origin));
  JobValue* place = &root;
  for (const std::string& part : parts) {
    STOKER_ASSIGN_OR_RETURN(place, FindOrAddChild(*place, part, origin));
  }
  value.key = place->key;
  *place = std::move(value);
  return absl::OkStatus();
}

}  // namespace stoker::internal
