// Masks, ids and 16 bits, against what Pillow makes of data/images/masks.

#include <cmath>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>

#include "tests/readers/images/image_support.h"
#include "tests/readers/served_source.h"

namespace stoker::test {
namespace {

std::string MaskFile(const std::string& name) {
  return ImageFile("masks/" + name);
}

const Tensor& PillowMask(const std::string& name) {
  static const Safetensors results =
      Ok(ReadSafetensors(ImagePath("masks/expected.safetensors")));
  return results.tensors.at(name);
}

TEST(MaskTest, NearestPicksPillowsPixels) {
  for (const std::string name : {"palette.png", "turned.png", "dim.png"}) {
    for (const auto& [width, height] : {std::pair(12, 6),
                                        {15, 21},
                                        {28, 12},
                                        {6, 10},
                                        {1, 1},
                                        {44, 3},
                                        {40, 28}}) {
      const std::string key = internal::Cat(name, "/", height, "x", width);
      const Tensor ids = Ok(DecodeWith({.height = height,
                                        .width = width,
                                        .ids = true,
                                        .depth = name == "dim.png" ? 16 : 0},
                                       MaskFile(name)));
      EXPECT_EQ(ids.shape(), (Shape{height, width}));
      EXPECT_EQ(LevelsOf(ids), LevelsOf(PillowMask(key))) << key;
    }
  }
  for (const char* name : {"palette.png", "grey.png", "as_rgb.png"}) {
    for (const int depth : {0, 16}) {
      EXPECT_EQ(LevelsOf(Ok(DecodeWith({.height = 9,
                                        .width = 9,
                                        .crop = ImageCrop::kCenter,
                                        .resize = 12,
                                        .ids = true,
                                        .depth = depth},
                                       MaskFile(name)))),
                LevelsOf(PillowMask("center")))
          << name;
    }
  }
  EXPECT_THAT(LevelsOf(Ok(DecodeWith({.height = 6,
                                      .width = 12,
                                      .filter = ImageFilter::kNearest,
                                      .reduced_decode = true},
                                     MaskFile("photo.jpg")))),
              ::testing::Pointwise(::testing::DoubleNear(1),
                                   LevelsOf(PillowMask("colours"))));
}

TEST(MaskTest, IdsAreThoseOfTheFileOrAnError) {
  for (const char* name : {"grey1.png", "palette2_interlaced.png"}) {
    EXPECT_EQ(LevelsOf(Ok(DecodeWith({.ids = true}, ImageFile(name)))),
              LevelsOf(PillowMask(name)));
  }
  EXPECT_TRUE(
      FailsWith(DecodeWith({.ids = true}, MaskFile("dim.png")), {"depth=16"}));
  EXPECT_TRUE(
      FailsWith(DecodeWith({.ids = true}, MaskFile("photo.jpg")), {"PNG"}));
  EXPECT_TRUE(FailsWith(DecodeWith({.ids = true}, ImageFile("rgb8.png")),
                        {"filter=nearest"}));
  EXPECT_TRUE(FailsWith(
      ImageDecoder::Create({.normalize = ImageNormalization(), .ids = true}),
      {"normalising"}));
}

TEST(MaskTest, SixteenBitsAreKeptOrADimImageIsRefused) {
  const std::string dim = MaskFile("dim.png");
  for (uint64_t seed = 0; seed < 5; ++seed) {
    EXPECT_TRUE(FailsWith(DecodeWith({2, 2, ImageCrop::kRandom}, dim, seed),
                          {"depth=16", "depth=8"}));
  }
  std::vector<double> upper = LevelsOf(PillowMask("dim.png/28x40"));
  for (double& level : upper) level = std::floor(level / 256);
  EXPECT_EQ(LevelsOf(Ok(DecodeWith({.channels = 1, .depth = 8}, dim))), upper);
  EXPECT_EQ(LevelsOf(Ok(DecodeWith({.channels = 1, .depth = 16},
                                   ImageFile("grey16.png")))),
            LevelsOf(PillowMask("grey16.png")));

  ImageOptions options = {
      .height = 31, .width = 15, .channels = 1, .depth = 16};
  std::vector<double> wanted = LevelsOf(PillowMask("smooth"));
  EXPECT_THAT(LevelsOf(Ok(DecodeWith(options, dim))),
              ::testing::Pointwise(::testing::DoubleNear(1), wanted));
  options.normalize = ImageNormalization();
  for (double& level : wanted) level /= 65535;
  EXPECT_THAT(LevelsOf(Ok(DecodeWith(options, dim))),
              ::testing::Pointwise(::testing::DoubleNear(2e-5), wanted));

  // Pillow reads only the upper bits of colours.
  const std::string colours = ImageFile("rgba16_interlaced.png");
  for (const ImageLayout layout : {ImageLayout::kHwc, ImageLayout::kChw}) {
    upper = LevelsOf(Ok(DecodeWith({.layout = layout, .depth = 16}, colours)));
    for (double& level : upper) level = std::floor(level / 256);
    EXPECT_EQ(upper, LevelsOf(Ok(DecodeWith({.layout = layout}, colours))));
  }
}

// One member of a tar file.
std::string MaskTarMember(const std::string& name, const std::string& bytes) {
  std::string block(512, '\0');
  block.replace(0, name.size(), name);
  block.replace(124, 11, absl::StrFormat("%011o", bytes.size()));
  block.replace(148, 9, "        0");
  block.replace(257, 5, "ustar");
  const int sum = std::accumulate(block.begin(), block.end(), 0);
  block.replace(148, 7, absl::StrFormat("%07o", sum));
  return block + bytes + std::string(-bytes.size() % 512, '\0');
}

// Reads one sample, whose blobs "jpg" and `blob` hold those files.
absl::StatusOr<Batch> ReadMaskPair(const std::string& image,
                                   const std::string& mask, KeyValues options,
                                   const std::string& blob = "png") {
  const TempDir dir;
  const std::string path =
      dir.Write("a.tar", MaskTarMember("0.jpg", MaskFile(image)) +
                             MaskTarMember("0." + blob, MaskFile(mask)) +
                             std::string(1024, '\0'));
  options.insert({{"decode", "jpg," + blob}, {"size", "6x12"}});
  if (options["decode"].empty()) options.erase("decode");
  STOKER_ASSIGN_OR_RETURN(
      const ServedSource served,
      ServeSource(OpenReader({.paths = {path}, .options = options})));
  return served.batches.at(0);
}

std::vector<double> SmoothedLevels(const std::string& name) {
  return LevelsOf(Ok(DecodeWith({6, 12}, MaskFile(name))));
}

TEST(MaskTest, AMaskIsNotSmoothedUnlessItsBlobSaysSo) {
  const std::vector<double> ids = LevelsOf(PillowMask("palette.png/6x12"));
  for (const char* filter : {"bilinear", "bicubic"}) {
    const KeyValues options = {{"filter", filter}, {"png.channels", "1"}};
    EXPECT_EQ(
        LevelsOf(Ok(ReadMaskPair("photo.jpg", "grey.png", options))["png"]),
        ids);
  }
  EXPECT_EQ(LevelsOf(Ok(ReadMaskPair("photo.jpg", "grey.png", {}))["jpg"]),
            SmoothedLevels("photo.jpg"));
  for (const KeyValues& told :
       {KeyValues{{"png.filter", "bilinear"}}, KeyValues{{"png.ids", "false"}},
        KeyValues{{"ids", "false"}}}) {
    EXPECT_EQ(
        LevelsOf(Ok(ReadMaskPair("photo.jpg", "palette.png", told))["png"]),
        SmoothedLevels("palette.png"));
  }
  // The name tells the mask from a grey picture, and needs no picture.
  const Batch named = Ok(ReadMaskPair("grey.png", "as_rgb.png",
                                      {{"seg.png.channels", "1"}}, "seg.png"));
  EXPECT_EQ(LevelsOf(named["seg.png"]), ids);
  EXPECT_EQ(LevelsOf(named["jpg"]), SmoothedLevels("grey.png"));
  EXPECT_TRUE(FailsWith(
      ReadMaskPair("photo.jpg", "palette.png", {{"decode", "mask"}}, "mask"),
      {"mask.ids=true"}));
  // A palette picture among photographs is read as any other.
  const Batch stray = Ok(ReadMaskPair("palette.png", "palette.png",
                                      {{"decode", ""}, {"png.ids", "true"}}));
  EXPECT_EQ(LevelsOf(stray["jpg"]), SmoothedLevels("palette.png"));
  EXPECT_EQ(LevelsOf(stray["png"]), ids);
}

TEST(MaskTest, ADoubtNamesTheOptionThatSettlesIt) {
  struct Case {
    const char* image;
    const char* mask;
    KeyValues options;
    std::string key;
    std::string value;
    const char* result = "palette.png/6x12";
  };
  const Case cases[] = {
      {"photo.jpg",
       "palette.png",
       {{"normalize", "imagenet"}},
       "png.ids",
       "true"},
      {"photo.jpg",
       "grey.png",
       {{"normalize", "unit"}, {"channels", "1"}},
       "png.normalize",
       "none"},
      {"photo.jpg",
       "dim.png",
       {{"channels", "1"}, {"on_error", "skip"}},
       "png.depth",
       "16",
       "dim.png/6x12"},
      {"grey.png", "grey.png", {{"channels", "1"}}, "jpg.ids", "false"},
      {"turned.jpg", "grey.png", {{"png.ids", "true"}}, "exif", "false"}};
  for (Case one : cases) {
    EXPECT_TRUE(FailsWith(ReadMaskPair(one.image, one.mask, one.options),
                          {one.key + "=" + one.value}));
    one.options[one.key] = one.value;
    EXPECT_EQ(
        LevelsOf(Ok(ReadMaskPair(one.image, one.mask, one.options))["png"]),
        LevelsOf(PillowMask(one.result)))
        << one.key;
  }
  EXPECT_TRUE(
      FailsWith(ReadMaskPair("photo.jpg", "../grey4.png", {{"crop", "random"}}),
                {"11 x 9", "40 x 28", "random crop"}));
  EXPECT_TRUE(
      FailsWith(ReadMaskPair("photo.jpg", "grey.png",
                             {{"png.ids", "true"}, {"png.mean", "0.5"}}),
                {"\"png\"", "normalising"}));
}

TEST(MaskTest, IdsShareThePicturesCropAndFlip) {
  const DatasetPtr pairs = Ok(DatasetFromTensors(
      {{"a", Tensor::FromStrings(
                 std::vector<std::string_view>(8, MaskFile("grey.png")))},
       {"b", Tensor::FromStrings(
                 std::vector<std::string_view>(8, MaskFile("palette.png")))}}));
  const ImageOptions options = {.height = 7,
                                .width = 5,
                                .crop = ImageCrop::kRandom,
                                .filter = ImageFilter::kNearest,
                                .flip = true,
                                .channels = 1};
  const ServedSource served = Ok(
      ServeSource(DecodeImages(pairs, {"a", "b"}, options,
                               ImageBatching::kDense, {{"b", {.ids = true}}})));
  for (const Batch& batch : served.batches) {
    EXPECT_EQ(batch["b"].shape(), (Shape{4, 7, 5}));
    EXPECT_EQ(LevelsOf(batch["a"]), LevelsOf(batch["b"]));
  }
  const Batch ragged = Ok(ServeSource(DecodeImages(pairs, {"b"}, {.ids = true},
                                                   ImageBatching::kRagged)))
                           .batches.at(0);
  EXPECT_EQ(ragged["b:shape"].shape(), (Shape{4, 2}));
  EXPECT_EQ(ragged["b:shape"].Span<int64_t>()[3], 40);
  EXPECT_TRUE(FailsWith(
      DecodeImages(pairs, {"a"}, {}, ImageBatching::kDense, {{"b", {}}}),
      {"\"b\"", "not decoded"}));
}

}  // namespace
}  // namespace stoker::test
