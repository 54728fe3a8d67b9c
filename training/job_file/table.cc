#include "training/job_file/table.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

bool Lists(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// Names from other tools, which no count of edits would lead to ours.
constexpr std::pair<const char*, const char*> kKeysElsewhere[] = {
    {"lr", "learning_rate"},      {"eps", "epsilon"},
    {"num_workers", "threads"},   {"num_threads", "threads"},
    {"out_features", "units"},    {"out_channels", "filters"},
    {"kernel_size", "size"},      {"p", "ratio"},
    {"validation", "evaluation"}, {"val", "evaluation"},
    {"eval", "evaluation"},       {"test", "evaluation"}};

bool IsInRange(double number, const NumberRange& range) {
  return (range.excludes_min ? number > range.min : number >= range.min) &&
         (range.excludes_max ? number < range.max : number <= range.max);
}

std::string DescribeRange(const NumberRange& range) {
  std::string text = "a finite number";
  if (range.min > -NumberRange::kLargest) {
    text += Cat(range.excludes_min ? " above " : " of at least ", range.min);
  }
  if (range.max < NumberRange::kLargest) {
    text +=
        Cat(range.excludes_max ? " and below " : " and at most ", range.max);
  }
  return text;
}

}  // namespace

JobTable::JobTable(const JobValue& value, std::string path)
    : value_(value), path_(std::move(path)) {
  for (const JobValue& entry : value.children) entries_[entry.key] = &entry;
}

const JobValue* JobTable::Find(std::string_view key) const {
  const auto found = entries_.find(key);
  return found != entries_.end() ? found->second : nullptr;
}

template <typename Value>
bool JobTable::Accept(std::string_view key, const Value& read, Value& value) {
  if (read == value) keys_at_default_.emplace(key);
  value = read;
  return true;
}

bool JobTable::ReadBool(std::string_view key, bool& value) {
  const JobValue* found = Take(key);
  if (found == nullptr) return false;
  if (found->kind != JobValue::Kind::kBool) {
    return RejectValue(*found, "true or false");
  }
  return Accept(key, found->integer != 0, value);
}

bool JobTable::ReadInteger(std::string_view key, int64_t& value,
                           IntegerRange range) {
  const JobValue* found = Take(key);
  if (found == nullptr) return false;
  if (found->kind != JobValue::Kind::kInteger) {
    return RejectValue(*found, "a whole number");
  }
  if (found->integer < range.min) {
    return RejectValue(*found, Cat("at least ", range.min));
  }
  if (found->integer > range.max) {
    return RejectValue(*found, Cat("at most ", range.max));
  }
  return Accept(key, found->integer, value);
}

bool JobTable::ReadInteger(std::string_view key, int& value,
                           IntegerRange range) {
  int64_t wide = value;
  if (!ReadInteger(key, wide, range)) return false;
  value = static_cast<int>(wide);
  return true;
}

bool JobTable::ReadNumber(std::string_view key, double& value,
                          NumberRange range) {
  const JobValue* found = Take(key);
  double number = 0;
  return found != nullptr && ToNumber(key, *found, range, number) &&
         Accept(key, number, value);
}

bool JobTable::ReadString(std::string_view key, std::string& value) {
  const JobValue* found = Take(key);
  if (found == nullptr) return false;
  if (!found->text) return RejectValue(*found, "a string");
  return Accept(key, *found->text, value);
}

bool JobTable::ReadPath(std::string_view key, std::string& value) {
  const JobValue* found = Take(key);
  return found != nullptr && ToPath(key, *found, value);
}

bool JobTable::ReadStrings(std::string_view key,
                           std::vector<std::string>& values) {
  std::vector<std::string> all;
  for (const JobValue& found : TakeOneOrMore(key)) {
    if (!found.text) return RejectValue(key, found, "a string");
    all.push_back(*found.text);
  }
  if (!all.empty()) values = all;
  return !all.empty();
}

bool JobTable::ReadPaths(std::string_view key,
                         std::vector<std::string>& values) {
  std::vector<std::string> all;
  for (const JobValue& found : TakeOneOrMore(key)) {
    if (!ToPath(key, found, all.emplace_back())) return false;
  }
  if (!all.empty()) values = all;
  return !all.empty();
}

bool JobTable::ReadNumbers(std::string_view key, std::vector<double>& values,
                           NumberRange range) {
  std::vector<double> all;
  for (const JobValue& found : TakeOneOrMore(key)) {
    if (!ToNumber(key, found, range, all.emplace_back())) return false;
  }
  return !all.empty() && Accept(key, all, values);
}

bool JobTable::ReadChoice(std::string_view key, std::string& value,
                          const std::vector<std::string>& choices) {
  std::string choice = value;
  if (!ReadString(key, choice)) return false;
  if (!Lists(choices, choice)) {
    Reject(key,
           Cat("cannot be ", Quoted(choice), SuggestionOrStop(choice, choices),
               " The choices are ", QuotedList(choices)));
    return false;
  }
  value = choice;
  return true;
}

bool JobTable::ReadShape(std::string_view key, Shape& value) {
  const JobValue* found = Take(key);
  if (found == nullptr) return false;
  if (found->kind != JobValue::Kind::kList) {
    return RejectValue(*found, "a list of sizes");
  }
  Shape shape;
  for (const JobValue& size : found->children) {
    if (size.kind != JobValue::Kind::kInteger ||
        (size.integer < 1 && size.integer != -1)) {
      Reject(key, Cat("must hold whole numbers that are positive or -1, not ",
                      size.Describe()));
      return false;
    }
    shape.push_back(size.integer);
  }
  value = shape;
  return true;
}

JobTable& JobTable::Table(std::string_view key) {
  const JobValue* found = Take(key);
  if (found == nullptr || found->kind != JobValue::Kind::kTable) {
    if (found != nullptr) RejectValue(*found, "a table");
    found = &absent_tables_.emplace_back(JobValue{.origin = value_.origin});
  }
  return children_.emplace_back(*found, PathOf(key));
}

std::vector<JobTable*> JobTable::Tables(std::string_view key) {
  const JobValue* found = Take(key);
  if (found == nullptr) return {};
  if (found->kind != JobValue::Kind::kList) {
    RejectValue(*found, "a list of tables");
    return {};
  }
  std::vector<JobTable*> tables;
  for (size_t i = 0; i < found->children.size(); ++i) {
    const JobValue& element = found->children[i];
    const std::string path = Cat(PathOf(key), "[", i, "]");
    if (element.kind == JobValue::Kind::kTable) {
      tables.push_back(&children_.emplace_back(element, path));
    } else {
      status_.Update(InvalidArgument(element.origin, ": ", path,
                                     " must be a table, not ",
                                     element.Describe()));
    }
  }
  return tables;
}

JobValue JobTable::WithoutDefaults() const {
  JobValue rest = value_;
  std::erase_if(rest.children, [&](const JobValue& entry) {
    return keys_at_default_.contains(entry.key);
  });
  return rest;
}

void JobTable::Require(std::string_view key) {
  if (Take(key) == nullptr) Reject(key, "is missing");
}

void JobTable::Reject(std::string_view key, std::string_view complaint) {
  status_.Update(InvalidArgument(Locate(key), " ", complaint));
}

std::string JobTable::Locate(std::string_view key) const {
  if (key.empty()) return Cat(value_.origin, ": ", path_);
  const JobValue* found = Find(key);
  return Cat((found != nullptr ? *found : value_).origin, ": ", PathOf(key));
}

absl::Status JobTable::Finish() const {
  std::vector<const JobTable*> all;
  Collect(all);
  absl::Status first_error;
  for (const JobTable* table : all) {
    for (const JobValue& entry : table->value_.children) {
      if (!table->taken_keys_.contains(entry.key)) {
        return table->UnknownKey(entry, all);
      }
    }
    first_error.Update(table->status_);
  }
  return first_error;
}

const JobValue* JobTable::Take(std::string_view key) {
  if (taken_keys_.emplace(key).second) valid_keys_.emplace_back(key);
  return Find(key);
}

std::vector<std::string> JobTable::Keys() const {
  std::vector<std::string> keys;
  keys.reserve(value_.children.size());
  for (const JobValue& entry : value_.children) keys.push_back(entry.key);
  return keys;
}

bool JobTable::RejectValue(const JobValue& found, std::string_view wanted) {
  return RejectValue(found.key, found, wanted);
}

bool JobTable::RejectValue(std::string_view key, const JobValue& found,
                           std::string_view wanted) {
  Reject(key, Cat("must be ", wanted, ", not ", found.Describe()));
  return false;
}

bool JobTable::ToNumber(std::string_view key, const JobValue& found,
                        NumberRange range, double& value) {
  const bool is_number = found.kind == JobValue::Kind::kFloat ||
                         found.kind == JobValue::Kind::kInteger;
  if (!is_number || !IsInRange(found.number, range)) {
    return RejectValue(key, found, DescribeRange(range));
  }
  value = found.number;
  return true;
}

bool JobTable::ToPath(std::string_view key, const JobValue& found,
                      std::string& value) {
  if (!found.text) return RejectValue(key, found, "a string");
  std::string path = *found.text;
  // In double quotes, TOML turns "data\train" into a tab.
  if (std::ranges::any_of(path, [](char c) { return c >= 0 && c < ' '; })) {
    return RejectValue(key, found, "a path without control characters");
  }
  if (path.empty()) return RejectValue(key, found, "a path");
  if (const char* home = std::getenv("HOME");
      home != nullptr && path.starts_with("~/")) {
    path.replace(0, 1, home);
  }
  // A path with a scheme, such as s3://bucket/name, is not relative.
  const bool is_address = path.find("://") != std::string::npos;
  value = std::filesystem::path(is_address ? "" : found.folder) / path;
  return true;
}

std::span<const JobValue> JobTable::TakeOneOrMore(std::string_view key) {
  const JobValue* found = Take(key);
  if (found == nullptr) return {};
  if (found->kind != JobValue::Kind::kList) return {found, 1};
  if (found->children.empty()) Reject(key, "is empty");
  return found->children;
}

std::string JobTable::PathOf(std::string_view key) const {
  return Cat(path_, path_.empty() ? "" : ".", key);
}

void JobTable::Collect(std::vector<const JobTable*>& tables) const {
  tables.push_back(this);
  for (const JobTable& child : children_) child.Collect(tables);
}

absl::Status JobTable::UnknownKey(
    const JobValue& entry, const std::vector<const JobTable*>& all) const {
  const std::string problem =
      Cat(entry.origin, ": unknown key ", Quoted(PathOf(entry.key)));
  std::string meant = entry.key;
  for (const auto& [theirs, ours] : kKeysElsewhere) {
    if (entry.key == theirs) meant = ours;
  }
  // A key that is spelt right may stand in the wrong table.
  for (const JobTable* table : all) {
    if (taken_keys_.contains(meant) || !table->taken_keys_.contains(meant))
      continue;
    if (table->path_.empty()) {
      return InvalidArgument(problem, "; ", Quoted(meant),
                             " is a top-level key, and belongs before the "
                             "first [table]");
    }
    if (path_.empty()) {
      return InvalidArgument(problem, "; did you mean ",
                             Quoted(table->PathOf(meant)), "?");
    }
  }
  return InvalidArgument(problem, SuggestionOrStop(meant, valid_keys_),
                         " The keys here are ", QuotedList(valid_keys_));
}

}  // namespace stoker::internal
