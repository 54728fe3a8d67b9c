// Decoding JPEG and PNG, whole and damaged.

#include <string>
#include <vector>

#include <zlib.h>

#include "data_workers/readers/images/codecs/codec.h"
#include "tests/readers/images/image_support.h"

namespace stoker::test {
namespace {

TEST(ImageDecodeTest, EveryModeAndOrientationAgreesWithPillow) {
  constexpr std::string_view kPrefix = "decoded/";
  int files = 0;
  for (const auto& [key, wanted] : PillowResults().tensors) {
    if (!key.starts_with(kPrefix)) continue;
    const std::string bytes = ImageFile(key.substr(kPrefix.size()));
    const double most = key.ends_with(".png") ? 0 : 1;
    EXPECT_TRUE(LooksLike(Ok(DecodeWith({}, bytes)), wanted, most)) << key;
    ++files;
  }
  EXPECT_EQ(files, 31);
}

TEST(ImageDecodeTest, OrientationCanBeTurnedOff) {
  const Tensor stored = Ok(DecodeWith({.exif = false}, ImageFile("turn6.jpg")));
  EXPECT_EQ(stored.shape(), (Shape{21, 35, 3}));
  EXPECT_TRUE(LooksLike(
      stored, Ok(DecodeWith({.exif = false}, ImageFile("turn3.jpg"))), 0));
}

TEST(ImageDecodeTest, ACutOffExifBlockMeansUpright) {
  const std::string exif("Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6",
                         26);
  EXPECT_EQ(internal::ExifOrientation(exif), 6);
  for (size_t size = 0; size < exif.size(); ++size) {
    EXPECT_EQ(internal::ExifOrientation(exif.substr(0, size)), 1) << size;
  }
}

TEST(ImageDecodeTest, EveryCutIsAnErrorWhereverTheCropFalls) {
  const ImageOptions corner = {.height = 2,
                               .width = 2,
                               .crop = ImageCrop::kRandom,
                               .crop_area = {0.02, 0.03}};
  ::testing::internal::CaptureStderr();
  for (const char* name :
       {"420.jpg", "progressive.jpg", "rgb8.png", "rgba16_interlaced.png"}) {
    const std::string whole = ImageFile(name);
    for (size_t size = 8; size < whole.size(); ++size) {
      const std::string cut = whole.substr(0, size);
      ASSERT_TRUE(FailsWith(DecodeWith(corner, cut, size), {"cut off"}))
          << name << " at " << size;
    }
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST(ImageDecodeTest, DamageIsAnErrorAndNoGreyImage) {
  const std::string jpeg = ImageFile("420.jpg");
  const std::string half = jpeg.substr(0, jpeg.size() * 2 / 3);
  EXPECT_TRUE(FailsWith(DecodeWith({}, half + "\xff\xd9"), {"premature end"}));
  EXPECT_TRUE(
      FailsWith(DecodeWith({}, half + std::string(9000, '\0')), {"cut off"}));
  std::string lower = jpeg;
  lower[lower.find("\xff\xc0") + 6] -= 16;  // The height.
  EXPECT_TRUE(FailsWith(DecodeWith({}, lower), {"extraneous bytes"}));
  std::string unmarked = ImageFile("progressive.jpg");
  unmarked[unmarked.rfind("\xff\xda")] = 'x';  // The last scan's marker.
  EXPECT_TRUE(FailsWith(DecodeWith({}, unmarked), {"extraneous bytes"}));

  std::string restarts = ImageFile("422.jpg");
  restarts.replace(restarts.rfind("\xff\xd2"), 2, "\xff\xd5");
  EXPECT_TRUE(FailsWith(DecodeWith({}, restarts), {"Corrupt JPEG data"}));

  std::string png = ImageFile("rgb8.png");
  png[png.size() - 40] ^= 1;
  EXPECT_TRUE(FailsWith(DecodeWith({}, png), {"PNG", "IDAT"}));
}

TEST(ImageDecodeTest, PaddingAndTrailersAreHarmless) {
  const std::string jpeg = ImageFile("420.jpg");
  const std::string scan = jpeg.substr(0, jpeg.size() - 2);
  std::string in_header = jpeg;
  in_header.insert(in_header.find("\xff\xdb"), std::string(40, 'x'));
  for (const std::string& bytes :
       {jpeg + "a video follows", scan + std::string(500, '\0') + "\xff\xd9",
        scan + std::string(99, 'x') + "\xff\xd9", scan + "stray bytes\xff\xd9",
        in_header}) {
    EXPECT_TRUE(
        LooksLike(Ok(DecodeWith({}, bytes)), Ok(DecodeWith({}, jpeg)), 0));
  }
}

// The sanitizers check that no error path leaks or strays.
TEST(ImageDecodeTest, ChangedBytesGiveAnImageOrAnErrorInSilence) {
  const ImageOptions options = {.height = 5,
                                .width = 7,
                                .crop = ImageCrop::kRandom,
                                .reduced_decode = true,
                                .max_pixels = 100000};
  Rng rng(1);
  int errors = 0;
  ::testing::internal::CaptureStderr();
  for (const char* name : {"422.jpg", "progressive.jpg", "ycck.jpg",
                           "turn7.jpg", "turn6.png", "palette4.png"}) {
    const std::string whole = ImageFile(name);
    for (int trial = 0; trial < 300; ++trial) {
      std::string bytes = whole;
      bytes[rng.Below(bytes.size())] = static_cast<char>(rng());
      errors += DecodeWith(options, bytes, trial).ok() ? 0 : 1;
    }
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_GT(errors, 500);
}

TEST(ImageDecodeTest, TooManyPixelsAreRefusedFromTheHeader) {
  std::string jpeg = ImageFile("progressive.jpg");
  jpeg.replace(jpeg.find("\xff\xc2") + 5, 4, "\xea\x60\xea\x60");
  EXPECT_TRUE(FailsWith(DecodeWith({}, jpeg), {"60000 x 60000", "max_pixels"}));
  std::vector<uint8_t> out(3);
  Rng rng;
  EXPECT_TRUE(FailsWith(Ok(ImageDecoder::Create({.height = 1, .width = 1}))
                            .Decode(jpeg, rng, out),
                        {"max_pixels"}));

  std::string png = ImageFile("rgb8.png");
  png.replace(16, 8, "\x7f\xff\xff\xff\x7f\xff\xff\xff");
  const uLong sum = crc32(0, reinterpret_cast<const Bytef*>(&png[12]), 17);
  for (int i = 0; i < 4; ++i) png[32 - i] = static_cast<char>(sum >> (8 * i));
  EXPECT_TRUE(FailsWith(DecodeWith({}, png), {"2147483647 x 2147483647"}));

  EXPECT_OK(DecodeWith({.max_pixels = 99}, ImageFile("rgb8.png")));
  EXPECT_TRUE(FailsWith(DecodeWith({.max_pixels = 98}, ImageFile("rgb8.png")),
                        {"11 x 9", "max_pixels (98)"}));
  EXPECT_TRUE(FailsWith(DecodeWith({.resize = 60000}, ImageFile("rgb8.png")),
                        {"resized image"}));
}

TEST(ImageDecodeTest, OtherContentIsNamed) {
  EXPECT_TRUE(FailsWith(DecodeWith({}, ""), {"empty"}));
  EXPECT_TRUE(FailsWith(DecodeWith({}, "<html>404"), {"not a JPEG", "<html>"}));
  EXPECT_TRUE(FailsWith(DecodeWith({}, "cat/1.jpeg"), {"image_paths"}));
  EXPECT_TRUE(FailsWith(DecodeWith({}, "1234ftypavif"), {"AVIF"}));
}

}  // namespace
}  // namespace stoker::test
