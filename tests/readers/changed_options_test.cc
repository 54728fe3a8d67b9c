// Which changes of a source's options a saved state refuses.

#include <string>
#include <vector>

#include "stoker/transform.h"
#include "tests/readers/reading.h"

namespace stoker::test {
namespace {

// Each change is made to `options` alone.
void ExpectOnResuming(const std::string& path, const KeyValues& options,
                      const std::vector<KeyValues>& refused,
                      const std::vector<KeyValues>& allowed) {
  ReadPlan plan{.source = {.name = "files", .batch_size = 1, .num_threads = 1},
                .batches = 1};
  const ReadResult first = ReadFiles({{path}, "", options}, plan);
  ASSERT_OK(first.status);
  plan.sampling.resume = first.state;
  const auto resume = [&](KeyValues changed) {
    changed.insert(options.begin(), options.end());
    return ReadFiles({{path}, "", changed}, plan).status;
  };
  for (const KeyValues& change : refused) {
    EXPECT_TRUE(FailsWith(resume(change), {"other data", "transforms"}))
        << ::testing::PrintToString(change);
  }
  for (const KeyValues& change : allowed) {
    EXPECT_OK(resume(change)) << ::testing::PrintToString(change);
  }
}

TEST(ChangedOptions, OfSequences) {
  const TempDir folder;
  for (const std::string index : {"true", "false"}) {
    for (const std::string pad_to : {"max_length", "longest"}) {
      ExpectOnResuming(
          folder.Write("a.txt", "a b\nb a\n"),
          {{"vocab", folder.Write("v", "a\nb\n")},
           {"max_length", "4"},
           {"pad_to", pad_to},
           {"index", index}},
          {{{"vocab", folder.Write("swapped", "b\na\n")}},
           {{"vocab", folder.Write("longer", "a\nb\nc\n")}},
           {{"max_length", "5"}},
           {{"truncate", "front"}},
           {{"pad", "front"}},
           {{"pad_value", "-1"}}},
          {{{"vocab", folder.Write("same", R"({"b": 1, "a": 0})")}},
           {{"unknown_token", "a"}},
           {{"on_error", "skip"}}});
    }
  }
}

TEST(ChangedOptions, OfImages) {
  ExpectOnResuming(
      DataPath("images/{420,422}.jpg"),
      {{"size", "4"}, {"crop", "random"}, {"normalize", "unit"}},
      {{{"size", "4x5"}},
       {{"crop", "center"}},
       {{"crop", "none"}},
       {{"crop_area", "0.5,1"}},
       {{"crop_ratio", "1"}},
       {{"filter", "bicubic"}},
       {{"flip", "true"}},
       {{"mean", "0,0,0.1"}},
       {{"std", "0.5"}},
       {{"layout", "hwc"}},
       {{"channels", "1"}},
       {{"exif", "false"}},
       {{"reduced_decode", "true"}}},
      {{{"layout", "chw"}, {"std", "1"}}, {{"max_pixels", "99999"}}});
}

TEST(ChangedOptions, OfArrays) {
  const TempDir folder;
  const std::string path =
      folder.Write("a.idx", std::string("\0\0\x08\1\0\0\0\2xy", 10));
  for (const std::string index : {"true", "false"}) {
    ExpectOnResuming(
        path, {{"normalize", "unit"}, {"index", index}},
        {{{"normalize", "none"}}, {{"mean", "0.5"}}, {{"std", "0.5"}}},
        {{{"mean", "0"}}});
  }
}

TEST(ChangedOptions, AMapsFingerprintLeavesItsRandomNumbersAlone) {
  const TempDir folder;
  const auto drawing = [&](uint64_t fingerprint) {
    return Ok(
        Map(Ok(OpenReader({{folder.Write("a.txt", "a\nb\n")}})),
            {.outputs = {{"n", DataType::kUint64}}, .fingerprint = fingerprint},
            [](Sample& in, SampleWriter& out) {
              out.Add<uint64_t>("n", in.rng()());
              return absl::OkStatus();
            }));
  };
  const ReadResult one = ReadSource(drawing(1));
  const ReadResult two = ReadSource(drawing(2));
  ASSERT_OK(one.status);
  EXPECT_EQ(one.json, two.json);
  EXPECT_NE(one.state.fingerprint, two.state.fingerprint);
}

}  // namespace
}  // namespace stoker::test
