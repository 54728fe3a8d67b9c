#include "training/job_file/reader_plan.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include "data_workers/readers/option_table.h"
#include "data_workers/readers/options/option_errors.h"
#include "data_workers/readers/unaugmented.h"
#include "training/run/settings.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

bool IsPathOption(std::string_view key) {
  const Option* option = FindOption(key);
  return option != nullptr && option->type == OptionType::kPath;
}

// A value as it would be typed after `--option KEY=`, with commas in a list.
std::optional<std::string> OptionText(const JobValue& value) {
  if (value.text) return value.text;
  switch (value.kind) {
    case JobValue::Kind::kBool:
    case JobValue::Kind::kInteger:
      return value.Describe();
    case JobValue::Kind::kFloat:
      return ExactText(value.number);
    case JobValue::Kind::kList:
      break;
    default:
      return std::nullopt;
  }
  std::vector<std::string> items;
  for (const JobValue& item : value.children) {
    const std::optional<std::string> text = OptionText(item);
    if (!text || text->find(',') != std::string::npos) return std::nullopt;
    items.push_back(*text);
  }
  return absl::StrJoin(items, ",");
}

void SetOption(const std::string& option, std::string value, std::string place,
               ReaderPlan& plan) {
  plan.reader.options[option] = std::move(value);
  plan.option_places[option] = std::move(place);
}

// TOML makes a table of a key with dots, such as text.vocab.
void ReadOptionTable(JobTable& table, const std::string& prefix,
                     ReaderPlan& plan) {
  for (const std::string& key : table.Keys()) {
    const std::string option = prefix + key;
    const JobValue& value = *table.Take(key);
    if (value.kind == JobValue::Kind::kTable) {
      ReadOptionTable(table.Table(key), option + ".", plan);
      continue;
    }
    std::optional<std::string> text = OptionText(value);
    if (IsPathOption(option)) {
      table.ReadPath(key, text.emplace());
    } else if (!text) {
      table.Reject(key,
                   "must be a string, a number, true or false, or a list of "
                   "those without commas in them");
    }
    SetOption(option, text.value_or(""), table.Locate(key), plan);
  }
}

void ReadZip(JobTable& owner, const std::string& prefix, ReaderPlan& plan) {
  JobTable& table = owner.Table("zip");
  if (!owner.Has("zip")) return;
  const std::string option = prefix + "zip";
  table.Require("path");
  if (std::string path; table.ReadPath("path", path)) {
    SetOption(option, path, table.Locate("path"), plan);
  }
  if (std::string format; table.ReadChoice("format", format, ReaderFormats())) {
    SetOption(option + ".format", format, table.Locate("format"), plan);
  }
  ReadOptionTable(table.Table("options"), option + ".", plan);
  ReadZip(table, option + ".", plan);
}

const std::string& PlaceAtFault(const ReaderPlan& plan,
                                const absl::Status& error) {
  const std::optional<OptionFault> fault = OptionAtFault(error);
  const bool is_stated = fault && plan.option_places.contains(fault->key);
  return is_stated ? plan.option_places.at(fault->key) : plan.place;
}

// A plugin's fingerprint may hold its paths as text, and a job must resume from
// any working folder.
void MakePathsAbsolute(ReaderOptions& reader) {
  const auto make_absolute = [](std::string& path) {
    if (path.find("://") != std::string::npos) return;
    std::error_code error;
    const std::filesystem::path whole = std::filesystem::absolute(path, error);
    if (error) return;
    // A link keeps its name, whose extension may tell the format.
    const std::filesystem::path folder =
        std::filesystem::weakly_canonical(whole.parent_path(), error);
    if (!error) path = (folder / whole.filename()).lexically_normal().string();
  };
  for (std::string& path : reader.paths) make_absolute(path);
  for (auto& [option, value] : reader.options) {
    if (IsPathOption(option)) make_absolute(value);
  }
}

// Whether the name would change in the reader's list `classes`.
bool IsLostInAList(const std::string& name) {
  return name.find(',') != std::string::npos ||
         absl::StripAsciiWhitespace(name) != name;
}

bool StartsWithClasses(const std::vector<std::string>& all,
                       const std::vector<std::string>& first) {
  return std::ranges::mismatch(first, all).in1 == first.end();
}

// Whether `all` has the classes in `some`, and in the same order.
bool KeepsOrder(const std::vector<std::string>& all,
                const std::vector<std::string>& some) {
  auto next = some.begin();
  for (const std::string& name : all) {
    if (next != some.end() && *next == name) ++next;
  }
  return next == some.end();
}

// The value of the option `classes` that comes closest to giving these.
std::string ClassesOption(const std::vector<std::string>& classes) {
  if (std::ranges::none_of(classes, IsLostInAList)) {
    return absl::StrJoin(classes, ",");
  }
  return std::ranges::is_sorted(classes) ? "sorted" : "natural";
}

bool ListsClasses(const ReaderOptions& reader, const std::string& key) {
  const auto stated = reader.options.find(key);
  return stated != reader.options.end() && stated->second != "natural" &&
         stated->second != "sorted";
}

// Opens the reader. If it cannot tell its classes by itself, `classes` do.
absl::StatusOr<DataSource> OpenWithClasses(
    const ReaderPlan& plan, ReaderOptions options,
    const std::vector<std::string>& classes, DataSource* unaugmented) {
  absl::StatusOr<DataSource> source = OpenWithUnaugmented(options, unaugmented);
  const std::optional<std::string> key = AsksForClasses(source.status());
  if (!key || ListsClasses(options, *key)) return source;
  if (!classes.empty()) {
    options.options[*key] = ClassesOption(classes);
    source = OpenWithUnaugmented(options, unaugmented);
    if (source.ok()) return source;
    return Annotate(source.status(),
                    Cat("with the job's classes ", QuotedList(classes)));
  }
  // Nobody sees the labels, and no zipped file depends on the images' order.
  if (!plan.uses_classes && !options.options.contains("zip") &&
      options.options.emplace(*key, "natural").second) {
    return OpenWithUnaugmented(options, unaugmented);
  }
  return source;
}

}  // namespace

std::optional<std::string> AsksForClasses(const absl::Status& error) {
  const std::optional<OptionFault> fault = OptionAtFault(error);
  if (!fault || !Cat(".", fault->key).ends_with(".classes"))
    return std::nullopt;
  return fault->key;
}

void ReaderPlan::ReadOptions(JobTable& table) {
  ReadOptionTable(table.Table("options"), "", *this);
}

void ReaderPlan::Read(JobTable& table) {
  place = table.Locate(table.Has("plugin") ? "plugin" : "path");
  table.ReadPaths("path", reader.paths);
  table.ReadChoice("format", reader.format, ReaderFormats());
  // A bare name would be looked for among the system's libraries.
  if (table.ReadPath("plugin", reader.plugin) &&
      reader.plugin.find('/') == std::string::npos) {
    reader.plugin.insert(0, "./");
  }
  if (!table.Has("plugin")) {
    table.Require("path");
  } else if (table.Has("format")) {
    table.Reject("format", "cannot be combined with a plugin");
  }
  ReadOptions(table);
  ReadZip(table, "", *this);
  table.ReadStrings("may_differ", may_differ);
  if (!reader.plugin.empty()) MakePathsAbsolute(reader);
}

void ReaderPlan::ReadIdxPair(JobTable& table) {
  std::string labels;
  table.Require("data");
  table.Require("labels");
  table.ReadPath("data", reader.paths.emplace_back());
  table.ReadPath("labels", labels);
  table.ReadStrings("may_differ", may_differ);
  place = table.Locate("data");
  reader.format = "idx";
  reader.options = {{"mmap", "false"},
                    {"zip.format", "idx"},
                    {"zip.columns", "label=data"},
                    {"zip.mmap", "false"}};
  SetOption("zip", labels, table.Locate("labels"), *this);
}

absl::StatusOr<DataSource> ReaderPlan::Open(
    const std::vector<std::string>& classes, std::shared_ptr<Context> context,
    DataSource* unaugmented) const {
  ReaderOptions options = reader;
  options.context = std::move(context);
  absl::StatusOr<DataSource> source =
      OpenWithClasses(*this, options, classes, unaugmented);
  if (!source.ok()) {
    return Annotate(source.status(), PlaceAtFault(*this, source.status()));
  }
  if (!uses_classes) source->classes.clear();
  const std::vector<std::string> own = source->classes;
  if (classes.empty() || StartsWithClasses(classes, own)) return source;
  const auto unknown = std::ranges::find_if(own, [&](const std::string& name) {
    return std::ranges::find(classes, name) == classes.end();
  });
  const auto refuse = [&](const std::string& fault,
                          std::string_view advice = "") {
    return InvalidArgument(place, ": ", fault,
                           " those of the job's first data, ",
                           QuotedList(classes), advice);
  };
  if (unknown != own.end())
    return refuse(Cat("its class ", Quoted(*unknown), " is not among"));
  const std::string unlike =
      Cat("its classes, ", QuotedList(own), ", are not numbered like");
  if (std::ranges::any_of(classes, IsLostInAList)) {
    return refuse(unlike,
                  "; a name has a comma or outer spaces, so give it an empty "
                  "folder for each class that it lacks");
  }
  if (ListsClasses(options, "classes") ||
      (options.options.contains("classes") && !KeepsOrder(classes, own))) {
    return refuse(unlike);
  }
  options.options["classes"] = ClassesOption(classes);
  source = OpenWithUnaugmented(options, unaugmented);
  if (!source.ok()) return Annotate(source.status(), place);
  if (source->classes != classes) return refuse(unlike);
  return source;
}

}  // namespace stoker::internal
