// Decoding WebP, BMP, GIF and TIFF, whole and damaged.

#include <string>
#include <vector>

#include "tests/readers/images/image_support.h"
#include "tests/readers/served_source.h"

namespace stoker::test {
namespace {

std::string OtherImage(const std::string& name) {
  return ImageFile("others/" + name);
}

// Calls `check` with each file for which Pillow gave a result of that kind, and
// returns their count.
template <typename Check>
int ForEachOtherImage(const std::string& kind, const Check& check) {
  static const Safetensors results =
      Ok(ReadSafetensors(ImagePath("others/expected.safetensors")));
  int files = 0;
  for (const auto& [key, wanted] : results.tensors) {
    if (!key.starts_with(kind + "/")) continue;
    SCOPED_TRACE(key);
    check(OtherImage(key.substr(kind.size() + 1)), wanted);
    ++files;
  }
  return files;
}

TEST(OtherCodecsTest, ColoursIdsAndDeepValuesEqualPillows) {
  const auto compare = [](const std::string& kind,
                          const ImageOptions& options) {
    return ForEachOtherImage(
        kind, [&](const std::string& bytes, const Tensor& wanted) {
          const Tensor got = Ok(DecodeWith(options, bytes));
          EXPECT_EQ(got.shape(), wanted.shape());
          EXPECT_TRUE(LevelsOf(got) == LevelsOf(wanted));
        });
  };
  EXPECT_EQ(compare("rgb", {}), 41);
  EXPECT_EQ(compare("ids", {.ids = true}), 15);
  EXPECT_EQ(compare("deep", {.depth = 16}), 2);
}

TEST(OtherCodecsTest, ACropIsThatOfTheWholeImage) {
  const ImageOptions options = {.height = 4,
                                .width = 6,
                                .crop = ImageCrop::kRandom,
                                .filter = ImageFilter::kNearest,
                                .flip = true};
  uint64_t seed = 0;
  ForEachOtherImage("rgb", [&](const std::string& bytes, const Tensor& whole) {
    Rng rng(++seed);
    std::vector<uint8_t> wanted(72);
    EXPECT_OK(Ok(ImageDecoder::Create(options))
                  .Transform(whole.Span<uint8_t>(), whole.dim(0), whole.dim(1),
                             rng, wanted));
    EXPECT_THAT(Ok(DecodeWith(options, bytes, seed)).Span<uint8_t>(),
                ::testing::ElementsAreArray(wanted));
  });
}

// Only what follows the first frame or page may be missing unnoticed.
TEST(OtherCodecsTest, ACutIsAnErrorOrLeavesThePixelsAlone) {
  ::testing::internal::CaptureStderr();
  ForEachOtherImage("rgb", [](const std::string& bytes, const Tensor& whole) {
    EXPECT_TRUE(FailsWith(DecodeWith({}, bytes.substr(0, bytes.size() / 3)),
                          {"cut off"}));
    for (size_t size = 0; size < bytes.size(); size += 1 + size % 23) {
      const absl::StatusOr<Tensor> cut = DecodeWith({}, bytes.substr(0, size));
      EXPECT_TRUE(!cut.ok() || BytesOfTensor(*cut) == BytesOfTensor(whole))
          << size;
    }
  });
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

// The sanitizers check that no error path leaks or strays.
TEST(OtherCodecsTest, ChangedBytesGiveAnImageOrABadRecordInSilence) {
  Rng rng(1);
  int errors = 0;
  ::testing::internal::CaptureStderr();
  ForEachOtherImage("rgb", [&](const std::string& whole, const Tensor&) {
    for (int trial = 0; trial < 100; ++trial) {
      std::string bytes = whole;
      bytes[rng.Below(bytes.size())] = static_cast<char>(rng());
      const absl::Status status =
          DecodeWith({.max_pixels = 100000}, bytes).status();
      if (status.ok()) continue;
      ++errors;
      EXPECT_TRUE(absl::IsDataLoss(status) || absl::IsInvalidArgument(status))
          << status;
    }
  });
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_GT(errors, 400);
}

TEST(OtherCodecsTest, DamageThatLibtiffOnlyWarnsOfIsAnError) {
  std::string jpeg = OtherImage("jpeg.tif");
  jpeg.replace(jpeg.find("\xff\xda") + 40, 2, "\xff\xd9");
  EXPECT_TRUE(FailsWith(DecodeWith({}, jpeg), {"TIFF", "premature end"}));
  std::string fax = OtherImage("fax.tif");
  fax.replace(30, 8, 8, '\0');
  EXPECT_TRUE(FailsWith(DecodeWith({}, fax), {"cannot decode the TIFF"}));
}

TEST(OtherCodecsTest, WhatCannotBeDecodedIsNamed) {
  for (const auto& [name, words] : KeyValues{{"float.tif", "floating-point"},
                                             {"signed.tif", "signed"},
                                             {"wide.tif", "32 bits"},
                                             {"bands.tif", "13 bands"},
                                             {"lab.tif", "colour space"},
                                             {"dim.tif", "depth=16"},
                                             {"vast_tiles.tif", "4096 x 16"}}) {
    EXPECT_TRUE(FailsWith(DecodeWith({}, OtherImage(name)), {words})) << name;
  }
  std::string bmp = OtherImage("rgb.bmp");
  bmp[30] = 4;
  EXPECT_TRUE(FailsWith(DecodeWith({}, bmp), {"BMP", "compression 4"}));
  std::string runs = OtherImage("runs8.bmp");
  runs[runs.size() - 4] = 9;
  EXPECT_TRUE(FailsWith(DecodeWith({}, runs), {"BMP", "outside the image"}));
  for (const char* name : {"lossy.webp", "jpeg.tif"}) {
    EXPECT_TRUE(
        FailsWith(DecodeWith({.ids = true}, OtherImage(name)), {"lossless"}));
  }
  for (const char* name : {"lossless.webp", "rgb.bmp", "rgb.tif"}) {
    EXPECT_TRUE(
        FailsWith(DecodeWith({.ids = true}, OtherImage(name)), {"colours"}));
    EXPECT_TRUE(FailsWith(DecodeWith({.max_pixels = 322}, OtherImage(name)),
                          {"19 x 17", "max_pixels"}));
  }
  std::string gif = OtherImage("plain.gif");
  gif.replace(6, 4, 4, '\xff');
  EXPECT_TRUE(FailsWith(DecodeWith({}, gif), {"65535 x 65535", "max_pixels"}));
}

TEST(OtherCodecsTest, TheyAreMasksAsPngsAre) {
  const auto serve = [](const std::string& second) {
    const auto one = [](const std::string& name) {
      return Tensor::FromStrings({OtherImage(name)});
    };
    return ServeSource(DecodeImages(
        Ok(DatasetFromTensors({{"a", one("lossy.webp")}, {"b", one(second)}})),
        {"a", "b"}, {.height = 5, .width = 5}));
  };
  for (const char* name : {"palette.bmp", "plain.gif", "palette.tif"}) {
    EXPECT_TRUE(FailsWith(serve(name), {"palette", "b.ids=true"})) << name;
  }
  const ImageOptions nearest = {
      .height = 5, .width = 5, .filter = ImageFilter::kNearest};
  for (const char* name : {"grey.bmp", "grey.gif", "grey.tif"}) {
    EXPECT_TRUE(
        LooksLike(Ok(Ok(serve(name)).batches.at(0)["b"].Reshaped({5, 5, 3})),
                  Ok(DecodeWith(nearest, OtherImage(name))), 0));
  }
}

}  // namespace
}  // namespace stoker::test
