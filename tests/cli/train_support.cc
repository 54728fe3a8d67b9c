#include "tests/cli/train_support.h"

#include <stdexcept>

#include <nlohmann/json.hpp>

namespace stoker::test {

TrainReport TrainReport::Of(const Outcome& outcome, int status) {
  // A launcher may put the rank before the line.
  const size_t start = outcome.out.rfind('{');
  if (outcome.status != status || start == std::string::npos) {
    throw std::runtime_error("no result; " + ::testing::PrintToString(outcome));
  }
  const nlohmann::json json = nlohmann::json::parse(outcome.out.substr(start));
  const auto number = [&](const char* key) -> std::optional<double> {
    if (json.at(key).is_null()) return std::nullopt;
    return json.at(key).get<double>();
  };
  return {.steps = json.at("steps"),
          .samples = json.at("samples"),
          .samples_per_s = json.at("samples_per_s"),
          .eval_loss = number("eval_loss"),
          .eval_accuracy = number("eval_accuracy"),
          .eval_samples = json.at("eval_samples"),
          .weights_digest = json.at("weights_digest"),
          .training_s = json.at("training_s"),
          .ranks = json.at("ranks"),
          .stopped = json.at("stopped")};
}

std::vector<std::string> TrainCommand(const std::string& job,
                                      const std::vector<std::string>& more) {
  std::vector<std::string> command = {kStoker, "train", job, "--json"};
  for (const std::string& word : more) {
    if (!word.starts_with('-')) command.emplace_back("--set");
    command.push_back(word);
  }
  return command;
}

}  // namespace stoker::test
