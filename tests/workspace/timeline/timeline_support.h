// Reads timelines back with a strict parser.

#ifndef STOKER_TESTS_WORKSPACE_TIMELINE_TIMELINE_SUPPORT_H_
#define STOKER_TESTS_WORKSPACE_TIMELINE_TIMELINE_SUPPORT_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "tests/test_support.h"

namespace stoker::test {

struct Trace {
  // Throws unless the file is valid JSON, with a name for each row and rank
  // before its first event.
  explicit Trace(const std::string& path) {
    const nlohmann::json all = nlohmann::json::parse(FileContents(path));
    header = all.at(0).at("args");
    std::map<int, std::string> ranks;
    std::map<std::pair<int, int>, std::string> rows;
    for (nlohmann::json event : all) {
      const std::pair<int, int> ids(event.at("pid"), event.at("tid"));
      if (event.at("ph") != "M") {
        event["rank"] = ranks.at(ids.first);
        event["row"] = rows.at(ids);
        events.push_back(std::move(event));
      } else if (event.at("name") == "process_name") {
        ranks[ids.first] = event.at("args").at("name");
      } else if (event.at("name") == "thread_name") {
        EXPECT_TRUE(rows.emplace(ids, event.at("args").at("name")).second);
      }
    }
  }

  // For each event, those of `keys` that it has, joined by blanks.
  std::vector<std::string> Show(const std::vector<std::string>& keys) const {
    std::vector<std::string> lines;
    for (const nlohmann::json& event : events) {
      std::string& line = lines.emplace_back();
      for (const std::string& key : keys) {
        if (!event.contains(key)) continue;
        if (!line.empty()) line += ' ';
        line += event[key].is_string() ? event[key].get<std::string>()
                                       : event[key].dump();
      }
    }
    return lines;
  }

  nlohmann::json header;
  std::vector<nlohmann::json> events;  // With "rank" and "row" added.
};

// A span's times, and the error that a GPU's may have, in microseconds.
inline double BeginOf(const nlohmann::json& span) { return span.at("ts"); }
inline double EndOf(const nlohmann::json& span) {
  return BeginOf(span) + span.at("dur").get<double>();
}
inline constexpr double kSpanRounding = 0.01;

}  // namespace stoker::test

#endif  // STOKER_TESTS_WORKSPACE_TIMELINE_TIMELINE_SUPPORT_H_
