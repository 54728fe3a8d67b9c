#include "stoker/profile.h"

#include <string>

#include "tests/readers/images/image_support.h"
#include "tests/readers/served_source.h"
#include "workspace/base/json.h"

namespace stoker::test {
namespace {

absl::StatusOr<SourceProfile> ProfileImages(const TempDir& dir, int64_t epochs,
                                            const ProfileLimits& limits) {
  DataWorkers workers{Workspace()};
  Coordinator* source = Ok(workers.AddSource(
      {.name = "images", .batch_size = 2, .num_threads = 2, .epochs = epochs},
      Ok(OpenReader({.paths = {dir.path()},
                     .format = "images",
                     .options = {{"size", "4"}}}))));
  return ProfileSource(workers, *source, limits);
}

TEST(ProfileTest, CountsSamplesBytesAndStages) {
  const TempDir dir;
  const std::string jpeg = ImageFile("420.jpg");
  for (const char* name : {"1.jpg", "2.jpg", "3.jpg"}) dir.Write(name, jpeg);
  const SourceProfile profile = Ok(ProfileImages(dir, 2, {}));
  EXPECT_EQ(profile.samples, 6);
  EXPECT_EQ(profile.batches, 4);
  EXPECT_EQ(profile.bytes_read, 6 * jpeg.size());
  EXPECT_EQ(profile.bytes_delivered, 6 * (4 * 4 * 3 + 8));
  EXPECT_EQ(profile.num_threads, 2);
  EXPECT_TRUE(profile.reached_end && profile.has_images);
  for (const absl::Duration time :
       {profile.read, profile.decode, profile.transform, profile.first_batch}) {
    EXPECT_GT(time, absl::ZeroDuration());
  }
  EXPECT_EQ(profile.decompress, absl::ZeroDuration());

  const SourceProfile some =
      Ok(ProfileImages(dir, kEndlessEpochs, {.batches = 5}));
  EXPECT_EQ(some.batches, 5);
  EXPECT_FALSE(some.reached_end);
  EXPECT_EQ(
      Ok(ProfileImages(dir, kEndlessEpochs, {absl::Nanoseconds(1)})).batches,
      1);

  dir.Write("4.jpg", "broken");
  EXPECT_TRUE(FailsWith(ProfileImages(dir, 1, {}), {"4.jpg"}));
}

TEST(ProfileTest, PrintsRatesAndShares) {
  const SourceProfile profile = {.samples = 500,
                                 .batches = 5,
                                 .bytes_read = 3'000'000,
                                 .num_threads = 1,
                                 .cores = 4,
                                 .elapsed = absl::Seconds(2),
                                 .read = absl::Seconds(0.5),
                                 .decode = absl::Seconds(1.5)};
  const std::string text = profile.ToJson();
  const internal::JsonView json = Ok(internal::JsonView::Parse(text));
  EXPECT_EQ(json.Member("samples_per_s").AsNumber(), 250);
  EXPECT_EQ(json.Member("mb_per_s").AsNumber(), 1.5);
  EXPECT_EQ(json.Member("decode_s").AsNumber(), 1.5);
  EXPECT_EQ(json.Member("setting").AsString(), "threads");
  EXPECT_THAT(profile.ToText(),
              ::testing::ContainsRegex("samples/s +250\n.*decode +75%.*to 4"));
  const std::string empty = SourceProfile().ToJson();
  EXPECT_OK(internal::JsonView::Parse(empty));
}

TEST(ProfileTest, AdviceNamesTheSettingThatWouldHelp) {
  struct Case {
    int threads;
    absl::Duration SourceProfile::*stage;
    // `work` and `cpu` are seconds, in a run of one second on four cores.
    double work;
    double cpu;
    const char* setting;
    const char* words;
    bool has_images = false;
    int64_t batches = 100;
  };
  const Case cases[] = {
      {2, &SourceProfile::decode, 2, 2, "threads", "to 4"},
      {8, &SourceProfile::read, 8, 0.2, "threads",
       "storage. Raise threads to 16"},
      {4, &SourceProfile::read, 4, 4, "", "tar shards"},
      {4, &SourceProfile::decode, 4, 4, "columns", "Decoding"},
      {4, &SourceProfile::decode, 4, 4, "reduced_decode", "JPEG", true},
      {4, &SourceProfile::decompress, 4, 4, "", "zstd"},
      {4, &SourceProfile::decompress, 1, 1, "interleave", "turn to decompress"},
      {4, &SourceProfile::transform, 4, 4, "normalize", "device", true},
      {4, &SourceProfile::transform, 1, 1, "max_buffered_batches",
       "slow batch"},
      {4, &SourceProfile::transform, 4, 1, "threads", "auto"},
      {4, &SourceProfile::decode, 1, 4, "batch_size", "small", false, 1000000}};
  for (const Case& one : cases) {
    SourceProfile profile = {.batches = one.batches,
                             .has_images = one.has_images,
                             .num_threads = one.threads,
                             .cores = 4,
                             .elapsed = absl::Seconds(1),
                             .cpu_time = absl::Seconds(one.cpu),
                             .wait = absl::Seconds(one.threads - one.work)};
    profile.*one.stage = absl::Seconds(one.work);
    EXPECT_EQ(profile.Advice().setting, one.setting) << one.words;
    EXPECT_THAT(profile.Advice().text, ::testing::HasSubstr(one.words));
  }
  EXPECT_EQ(SourceProfile().Advice().setting, "epochs");
}

}  // namespace
}  // namespace stoker::test
