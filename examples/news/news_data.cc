#include "examples/news/news_data.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "stoker/data_workers.h"
#include "stoker/reader.h"
#include "stoker/transform.h"

namespace news {
namespace {

using stoker::DataSource;
using stoker::DataType;
using stoker::Sample;
using stoker::SampleWriter;
using stoker::ValueOrThrow;

// MIND's files have no header.
DataSource OpenTable(const std::string& pattern, const std::string& columns,
                     const Storage& storage) {
  return ValueOrThrow(stoker::OpenReader(
      {.paths = {pattern},
       .format = "tsv",
       .options = {{"header", "false"}, {"columns", columns}},
       .prefer_index = false,
       .file_system = storage.file_system,
       .context = storage.context}));
}

// Turns "N12-1 N7-0" into articles and clicks.
absl::Status SplitShown(const stoker::Vocabulary& articles, Sample& in,
                        SampleWriter& out) {
  for (int64_t i = 0; i < in.Count("shown"); ++i) {
    const std::string_view item = in.String("shown", i);
    if (!item.ends_with("-0") && !item.ends_with("-1")) {
      return in.Reject(std::string(item) + " does not end in -0 or -1");
    }
    const std::optional<int64_t> article =
        articles.Find(item.substr(0, item.size() - 2));
    if (!article) return in.Reject(std::string(item) + " is not in news.tsv");
    out.Add<int64_t>("shown", *article);
    out.Add<int64_t>("clicks", item.back() - '0');
  }
  out.Emit();
  return absl::OkStatus();
}

// A sample a row, with `impression`, `history`, and the lists `shown` and
// `clicks`.
DataSource OpenBehaviors(const std::string& pattern, const Catalogue& catalogue,
                         const Storage& storage) {
  DataSource rows = OpenTable(
      pattern, "impression:int64,_,_,history:string[],shown:string[]", storage);
  rows =
      ValueOrThrow(stoker::TransformSequence(std::move(rows), "history",
                                             {.max_length = kHistory,
                                              .truncate = stoker::Side::kFront,
                                              .vocabulary = catalogue.articles,
                                              .pad = stoker::Side::kFront}));
  return ValueOrThrow(stoker::Map(
      std::move(rows),
      {.outputs =
           {{.name = "shown", .type = DataType::kInt64, .ragged = true},
            {.name = "clicks", .type = DataType::kInt64, .ragged = true}},
       .name = "split_shown"},
      [articles = catalogue.articles](Sample& in, SampleWriter& out) {
        return SplitShown(articles, in, out);
      }));
}

absl::Status SampleEachClick(Sample& in, SampleWriter& out) {
  const std::span<const int64_t> shown = in.Values<int64_t>("shown");
  const std::span<const int64_t> clicks = in.Values<int64_t>("clicks");
  std::vector<int64_t> ignored;
  for (size_t i = 0; i < shown.size(); ++i) {
    if (clicks[i] == 0) ignored.push_back(shown[i]);
  }
  for (size_t i = 0; i < shown.size() && !ignored.empty(); ++i) {
    if (clicks[i] == 0) continue;
    out.AddValues("history", in.Values<int64_t>("history"));
    out.Add("candidates", shown[i]);
    for (int64_t k = 0; k < kNegatives; ++k) {
      out.Add("candidates", ignored[in.rng().Below(ignored.size())]);
    }
    out.Add<int64_t>("label", 0);
    out.Emit();
  }
  return absl::OkStatus();
}

absl::Status ListCandidates(Sample& in, SampleWriter& out) {
  const std::span<const int64_t> clicks = in.Values<int64_t>("clicks");
  const auto first_click = std::ranges::find(clicks, 1);
  if (first_click == clicks.end()) return in.Reject("it has no click");
  out.AddValues("candidates", in.Values<int64_t>("shown"));
  out.Add<int64_t>("label", first_click - clicks.begin());
  return absl::OkStatus();
}

}  // namespace

Catalogue ReadCatalogue(const std::string& path, const Storage& storage) {
  stoker::DataWorkers workers((stoker::Workspace(storage.context)));
  stoker::Coordinator* source = ValueOrThrow(
      workers.AddSource({.name = "news", .batch_size = 1024, .num_threads = 1},
                        OpenTable(path, "id,category,_,_,_,_,_,_", storage)));
  if (absl::Status started = workers.Start(); !started.ok()) {
    throw stoker::Error(std::move(started));
  }
  std::vector<std::string> ids = {"<padding>"};
  std::vector<int64_t> categories = {0};
  std::map<std::string, int64_t> numbers;
  for (absl::StatusOr<stoker::Batch>& next : source->Epoch()) {
    const stoker::Batch batch = ValueOrThrow(std::move(next));
    for (int64_t i = 0; i < batch.size(); ++i) {
      ids.emplace_back(batch["id"].String(i));
      categories.push_back(
          numbers.emplace(batch["category"].String(i), std::ssize(numbers))
              .first->second);
    }
  }
  return {ValueOrThrow(stoker::Vocabulary::FromTokens(ids)),
          std::move(categories), std::ssize(numbers)};
}

DataSource OpenClicks(const std::string& pattern, const Catalogue& catalogue,
                      const Storage& storage) {
  return ValueOrThrow(stoker::Map(
      OpenBehaviors(pattern, catalogue, storage),
      {.outputs = {{"history", DataType::kInt64, {kHistory}},
                   {"candidates", DataType::kInt64, {1 + kNegatives}},
                   {"label", DataType::kInt64}},
       .keep_inputs = false,
       .name = "sample_each_click"},
      SampleEachClick));
}

DataSource OpenImpressions(const std::string& pattern,
                           const Catalogue& catalogue, const Storage& storage) {
  DataSource source =
      ValueOrThrow(stoker::Map(OpenBehaviors(pattern, catalogue, storage),
                               {.outputs = {{.name = "candidates",
                                             .type = DataType::kInt64,
                                             .ragged = true},
                                            {"label", DataType::kInt64}},
                                .name = "list_candidates"},
                               ListCandidates));
  source.padding = {{.blob = "candidates"}};
  return source;
}

}  // namespace news
