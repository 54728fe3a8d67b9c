// The options' declarations: that they are sound, that errors blame the right
// one, and that the manual's reference page is made from them.

#include "data_workers/readers/option_table.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <string>
#include <vector>

#include <absl/strings/str_join.h>

#include "data_workers/readers/formats/format_table.h"
#include "stoker/images.h"
#include "tests/readers/reading.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

using internal::Cat;
using internal::Format;
using internal::Option;
using internal::OptionList;
using internal::OptionType;

TEST(OptionTable, DeclarationsAreSound) {
  for (const Option* option : internal::AllOptions()) {
    SCOPED_TRACE(option->key);
    EXPECT_TRUE(option->help.ends_with('.'));
    EXPECT_EQ(option->type == OptionType::kChoice, !option->choices.empty());
    const Option& first = *internal::FindOption(Cat("zip.", option->key));
    EXPECT_EQ(first.type == OptionType::kPath,
              option->type == OptionType::kPath);
    EXPECT_EQ(first.effect, option->effect);
    EXPECT_EQ(first.gives_meaning, option->gives_meaning);
    if (option->default_value.empty()) continue;
    internal::KeyValueOptions options(KeyValues{
        {std::string(option->key), std::string(option->default_value)}});
    if (option->type == OptionType::kFlag) options.Flag(*option);
    if (option->type == OptionType::kInteger) options.Integer(*option);
    if (option->type == OptionType::kNumber) options.Number(*option);
    if (option->type == OptionType::kChoice) options.Choice(*option);
    EXPECT_OK(options.status());
  }
}

TEST(OptionTable, DefaultsAreThoseOfTheStructs) {
  const auto declared = [](std::string_view key) {
    return internal::FindOption(key)->default_value;
  };
  const ImageOptions image;
  EXPECT_EQ(declared("shuffle_buffer"), Cat(DataSource().shuffle_buffer));
  EXPECT_EQ(declared("shuffle_bytes"), Cat(DataSource().shuffle_bytes));
  EXPECT_EQ(declared("bucket_window"), Cat(BucketOptions().window));
  EXPECT_EQ(declared("max_pixels"), Cat(image.max_pixels));
  EXPECT_EQ(declared("crop_area"), absl::StrJoin(image.crop_area, ","));
}

TEST(OptionTable, NoTwoFormatsShareANameOrAnExtension) {
  std::set<std::string_view> names;
  std::set<std::string_view> extensions;
  for (const Format& format : internal::AllFormats()) {
    EXPECT_TRUE(names.insert(format.name).second) << format.name;
    for (const std::string_view extension : format.extensions) {
      EXPECT_TRUE(extensions.insert(extension).second) << extension;
    }
  }
}

TEST(OptionTable, AnUnknownKeyIsRefusedBeforeTheFilesAreRead) {
  const TempDir folder;
  const std::string damaged = folder.Write("a.npy", "\x93NUMPY");
  const absl::Status status =
      OpenReader({{damaged}, "", {{"clip_norm", "1"}}}).status();
  EXPECT_TRUE(FailsWith(status, {"unknown for format npy", "mmap"}));
  EXPECT_FALSE(FailsWith(status, {"did you mean"}));

  const std::string table = folder.Write("a.csv", NumberedCsv(0, 1));
  const auto open = [&](const std::string& key) {
    return OpenReader({{table}, "", {{key, "3"}}});
  };
  EXPECT_TRUE(FailsWith(open("name.max_lenght"), {"mean \"name.max_length\""}));
  EXPECT_TRUE(FailsWith(open("nmae.max_length"),
                        {"no blob", "mean \"name.max_length\""}));
  EXPECT_TRUE(FailsWith(open("szie"), {"mean \"size\""}));
}

TEST(OptionTable, AnErrorKnowsItsOptionWhateverItsText) {
  const TempDir folder;
  const std::string table = folder.Write("a.csv", NumberedCsv(0, 1));
  const std::string other = folder.Write("b.txt", "x\n");
  const std::string absent = folder.Path("option header=1");
  const auto fault = [](const std::string& path, const KeyValues& options) {
    const absl::Status status = OpenReader({{path}, "", options}).status();
    EXPECT_FALSE(status.ok());
    const auto found = internal::OptionAtFault(status);
    return found ? Cat(found->key, found->in_file ? ", its file" : "") : "none";
  };
  EXPECT_EQ(fault(absent, {{"header", "1"}}), "none");
  EXPECT_EQ(fault(table, {{"header", "7"}}), "header");
  EXPECT_EQ(fault(table, {{"mean", "0"}}), "decode");
  EXPECT_EQ(
      fault(DataPath("images/420.jpg"),
            {{"size", "4"}, {"channels", "1"}, {"normalize", "imagenet"}}),
      "channels");
  EXPECT_EQ(fault(table, {{"name.tokens", "a,a"}}), "name.tokens");
  EXPECT_EQ(fault(table, {{"name.vocab", absent}}), "name.vocab, its file");
  EXPECT_EQ(fault(table, {{"index_cache", other}}), "index_cache, its file");
  EXPECT_EQ(fault(table, {{"zip", absent}}), "zip, its file");
  EXPECT_EQ(fault(table, {{"zip", other}, {"zip.zip", absent}}),
            "zip.zip, its file");
  EXPECT_EQ(fault(table, {{"zip", other}, {"zip.header", "7"}}), "zip.header");
  EXPECT_EQ(fault(table, {{"zip", other}, {"zip.format", "txet"}}),
            "zip.format");
}

std::string InBackticks(const std::vector<std::string_view>& words,
                        std::string_view prefix = "") {
  std::string text;
  for (const std::string_view word : words) {
    text += Cat(text.empty() ? "`" : ", `", prefix, word, "`");
  }
  return text;
}

// Of the formats' own options, each row also says which formats take it.
std::string OptionsInMarkdown(std::string_view title, const OptionList& options,
                              bool with_formats) {
  std::string text =
      Cat("\n## ", title, "\n\n| Option | ", with_formats ? "Formats | " : "",
          "Type | Default | Meaning | On resuming |\n|",
          with_formats ? " --- |" : "", " --- | --- | --- | --- | --- |\n");
  for (const Option* option : options) {
    std::vector<std::string_view> formats;
    for (const Format& format : internal::AllFormats()) {
      if (std::ranges::count(format.options, option) > 0)
        formats.push_back(format.name);
    }
    if (with_formats == formats.empty()) continue;
    text +=
        Cat("| `", internal::DescribeKey(*option), "` | ",
            with_formats ? InBackticks(formats) + " | " : "",
            internal::DescribeType(*option), " | ",
            option->default_value.empty()
                ? ""
                : InBackticks({option->default_value}) + " ",
            "| ", option->help, " | ",
            option->effect == internal::OptionEffect::kChangesStream ? "Fixed"
                                                                     : "Free",
            " |\n");
  }
  return text;
}

std::string ReferenceInMarkdown() {
  std::string text =
      "\n## Formats\n\n| Format | Names of files | Blobs |\n| --- | --- | --- "
      "|\n";
  for (const Format& format : internal::AllFormats()) {
    const std::string patterns =
        InBackticks({format.name_patterns.begin(), format.name_patterns.end()});
    text += Cat("| `", format.name, "` | ", InBackticks(format.extensions, "."),
                patterns.empty() ? "" : ", ", patterns, " | ", format.blobs,
                " |\n");
  }
  text += OptionsInMarkdown("Options of some formats", internal::AllOptions(),
                            true);
  for (const internal::OptionGroup& group : internal::SharedOptionGroups()) {
    text += OptionsInMarkdown(group.title, group.options, false);
  }
  return text;
}

TEST(OptionTable, TheReferencePageIsUpToDate) {
  const std::string path = DataPath("../../../docs/reader-options.md");
  const std::string page = FileContents(path);
  const std::string expected =
      page.substr(0, page.find("\n## ")) + ReferenceInMarkdown();
  if (std::getenv("STOKER_UPDATE_DOCS") != nullptr)
    std::ofstream(path) << expected;
  EXPECT_EQ(FileContents(path), expected)
      << "Run this test with STOKER_UPDATE_DOCS=1 to write the page anew.";
}

}  // namespace
}  // namespace stoker::test
