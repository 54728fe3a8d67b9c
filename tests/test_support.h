// Matchers and fixtures that the tests of every module share.

#ifndef STOKER_TESTS_TEST_SUPPORT_H_
#define STOKER_TESTS_TEST_SUPPORT_H_

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "stoker/context.h"
#include "stoker/status.h"

namespace stoker::test {

inline const absl::Status& StatusOf(const absl::Status& status) {
  return status;
}
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

#define EXPECT_OK(expr) \
  EXPECT_EQ(::stoker::test::StatusOf(expr), ::absl::OkStatus())
#define ASSERT_OK(expr) \
  ASSERT_EQ(::stoker::test::StatusOf(expr), ::absl::OkStatus())

// The value of `result`. An error throws, which fails the test.
template <typename T>
T Ok(absl::StatusOr<T> result) {
  return ValueOrThrow(std::move(result));
}

// Succeeds if `result` is an error whose message contains all of `words`:
//   EXPECT_TRUE(FailsWith(ws.Fetch("x"), {"no blob", "\"x\""}));
template <typename Result>
::testing::AssertionResult FailsWith(const Result& result,
                                     const std::vector<std::string>& words) {
  const absl::Status& status = StatusOf(result);
  if (status.ok()) return ::testing::AssertionFailure() << "it succeeded";
  for (const std::string& word : words) {
    if (std::string(status.message()).find(word) == std::string::npos) {
      return ::testing::AssertionFailure()
             << "'" << word << "' is missing from: " << status;
    }
  }
  return ::testing::AssertionSuccess();
}

// A log sink that keeps its lines.
class CapturedLog : public LogSink {
 public:
  void Write(LogLevel /*level*/, std::string_view message) override {
    const std::lock_guard lock(mutex_);
    lines_.emplace_back(message);
    changed_.notify_all();
  }

  std::vector<std::string> lines() const {
    const std::lock_guard lock(mutex_);
    return lines_;
  }

  // Blocks until line `index` (from 0) has been written, and returns it.
  std::string AwaitLine(size_t index) const {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return lines_.size() > index; });
    return lines_[index];
  }

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::vector<std::string> lines_;
};

// A context on a fake clock, with its log captured.
struct FakeWorld {
  std::shared_ptr<FakeClock> clock = std::make_shared<FakeClock>();
  std::shared_ptr<CapturedLog> log = std::make_shared<CapturedLog>();
  std::shared_ptr<Context> context =
      Context::Create({.clock = clock, .log_sink = log});
};

// A fresh folder, removed with its contents at the end of the scope.
class TempDir {
 public:
  TempDir() : path_(::testing::TempDir() + "stoker-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) {
      throw Error(absl::InternalError("cannot create " + path_));
    }
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string Path(const std::string& name) const { return path_ + "/" + name; }

  // Writes a file in the folder and returns its path.
  std::string Write(const std::string& name, std::string_view bytes) const {
    std::ofstream(Path(name), std::ios::binary) << bytes;
    return Path(name);
  }

 private:
  std::string path_;
};

template <typename T>
bool IsReady(const std::future<T>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

inline std::string FileContents(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_TEST_SUPPORT_H_
