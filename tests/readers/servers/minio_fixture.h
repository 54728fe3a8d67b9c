// A fixture with a MinIO, which skips its tests where that or Arrow is missing.

#ifndef STOKER_TESTS_READERS_SERVERS_MINIO_FIXTURE_H_
#define STOKER_TESTS_READERS_SERVERS_MINIO_FIXTURE_H_

#include <cstdlib>
#include <optional>

#include "tests/readers/servers/minio.h"
#include "tests/test_support.h"

namespace stoker::test {

class MinioFixture : public ::testing::Test {
 protected:
  void SetUp() override {
#ifndef STOKER_HAVE_ARROW
    ASSERT_EQ(std::getenv("STOKER_REQUIRE_MINIO"), nullptr) << "S3 needs Arrow";
    GTEST_SKIP() << "This build has no Arrow module.";
#endif
    if (FindMinio().empty()) GTEST_SKIP() << "MinIO is not installed.";
    minio_.emplace(minio_folder_.path(), Region());
  }
  void TearDown() override { SetVariable("STOKER_STORAGE_TIMEOUT", ""); }
  virtual std::string Region() const { return "us-east-1"; }

  const TempDir minio_folder_;
  std::optional<Minio> minio_;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_SERVERS_MINIO_FIXTURE_H_
