// Resizing, cropping, flipping and normalising.

#include <array>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "data_workers/readers/images/transforms/geometry.h"
#include "tests/readers/images/image_support.h"
#include "tests/readers/instruction_sets.h"

namespace stoker::test {
namespace {

using internal::PixelRect;

Tensor TransformPixels(const ImageOptions& options,
                       std::span<const uint8_t> rgb, int height, int width) {
  const ImageDecoder decoder = Ok(ImageDecoder::Create(options));
  Tensor out = Tensor::Zeros(decoder.type(), decoder.FixedShape().value());
  Rng rng;
  EXPECT_OK(decoder.Transform(rgb, height, width, rng,
                              options.normalize
                                  ? ImageOutput(out.MutableSpan<float>())
                                  : ImageOutput(out.MutableSpan<uint8_t>())));
  return out;
}

std::vector<uint8_t> PixelsIn(const Tensor& image, const PixelRect& box,
                              bool mirrored = false) {
  std::vector<uint8_t> part;
  for (int y = box.top; y < box.top + box.height; ++y) {
    for (int i = 0; i < box.width; ++i) {
      const int x = box.left + (mirrored ? box.width - 1 - i : i);
      const uint8_t* pixel = &image.Span<uint8_t>()[3 * (y * image.dim(1) + x)];
      part.insert(part.end(), pixel, pixel + 3);
    }
  }
  return part;
}

TEST(ImageTransformTest, AgreesWithPillowToAGreyLevel) {
  struct Case {
    const char* result;
    const char* file;
    ImageOptions options;
    double most = 1;
  };
  constexpr ImageFilter kCubic = ImageFilter::kBicubic;
  constexpr ImageCrop kCenter = ImageCrop::kCenter;
  const Case cases[] = {
      {"smaller", "420.jpg", {16, 20}},
      {"tiny", "420.jpg", {2, 3}},
      {"wider", "420.jpg", {7, 90}},
      {"larger", "turn6.jpg", {41, 33}},
      {"bicubic", "420.jpg", {.height = 22, .width = 31, .filter = kCubic}},
      {"bicubic_larger",
       "turn6.jpg",
       {.height = 41, .width = 33, .filter = kCubic}},
      {"shorter_side", "420.jpg", {.resize = 18}},
      {"center", "turn6.jpg", {16, 16, kCenter}},
      {"resize_center", "420.jpg", {19, 19, kCenter, 24}},
      {"imagenet",
       "420.jpg",
       {.height = 19,
        .width = 19,
        .crop = kCenter,
        .resize = 24,
        .normalize = kImageNetNormalization},
       1.001 / (255 * 0.224)},
      {"reduced",
       "420.jpg",
       {.height = 12, .width = 16, .reduced_decode = true}}};
  for (const Case& one : cases) {
    EXPECT_TRUE(LooksLike(Ok(DecodeWith(one.options, ImageFile(one.file))),
                          PillowResults().tensors.at(one.result), one.most))
        << one.result;
  }
}

TEST(ImageTransformTest, ACroppedDecodeIsACropOfTheWholeDecode) {
  constexpr int kSeeds = 60;
  const ImageOptions options = {.crop_area = {0.002, 1}};
  int flips = 0;
  for (const char* name :
       {"420.jpg", "422.jpg", "progressive.jpg", "cmyk.jpg", "turn3.jpg",
        "turn6.jpg", "turn8.jpg", "turn6.png", "rgb16_interlaced.png"}) {
    const std::string bytes = ImageFile(name);
    const Tensor whole = Ok(DecodeWith({}, bytes));
    for (int seed = 0; seed < kSeeds; ++seed) {
      Rng rng(CombineKeys({bytes.size(), static_cast<uint64_t>(seed)}));
      Rng same = rng;
      const PixelRect box =
          internal::RandomCrop(options, whole.dim(1), whole.dim(0), rng);
      const bool flipped = rng.Below(2) == 1;
      flips += flipped ? 1 : 0;
      const Tensor got =
          Ok(Ok(ImageDecoder::Create({.height = box.height,
                                      .width = box.width,
                                      .crop = ImageCrop::kRandom,
                                      .crop_area = options.crop_area,
                                      .flip = true}))
                 .Decode(bytes, same));
      ASSERT_TRUE(std::ranges::equal(got.Span<uint8_t>(),
                                     PixelsIn(whole, box, flipped)))
          << name << ", seed " << seed;
    }
  }
  EXPECT_NEAR(flips, 9 * kSeeds / 2.0, 50);
}

TEST(ImageTransformTest, ARandomCropIsCutOutAndThenResized) {
  for (const char* name : {"420.jpg", "turn7.jpg"}) {
    const std::string bytes = ImageFile(name);
    const Tensor whole = Ok(DecodeWith({}, bytes));
    for (int seed = 0; seed < 20; ++seed) {
      Rng rng(seed);
      const PixelRect box =
          internal::RandomCrop({}, whole.dim(1), whole.dim(0), rng);
      EXPECT_TRUE(
          LooksLike(Ok(DecodeWith({17, 19, ImageCrop::kRandom}, bytes, seed)),
                    TransformPixels({17, 19}, PixelsIn(whole, box), box.height,
                                    box.width),
                    1))
          << name << ", seed " << seed;
    }
  }
}

TEST(ImageTransformTest, RandomCropsHaveTorchvisionsDistribution) {
  constexpr int kDraws = 20000;
  // The second is so narrow that most draws fall back to the middle.
  for (const auto& size : {std::pair(500, 375), std::pair(60, 400)}) {
    const std::span<const float> wanted =
        PillowResults()
            .tensors.at(absl::StrCat("crops/", size.first, "x", size.second))
            .Span<float>();
    std::array<double, 4> sums = {};
    std::array<double, 4> squares = {};
    for (int draw = 0; draw < kDraws; ++draw) {
      Rng rng(MixBits(draw));
      const PixelRect box =
          internal::RandomCrop({}, size.first, size.second, rng);
      const int values[] = {box.top, box.left, box.height, box.width};
      for (int i = 0; i < 4; ++i) {
        sums[i] += values[i];
        squares[i] += values[i] * values[i];
      }
    }
    for (int i = 0; i < 4; ++i) {
      const double mean = sums[i] / kDraws;
      const double slack = 0.04 * wanted[4 + i];  // Four standard errors.
      EXPECT_NEAR(mean, wanted[i], slack);
      EXPECT_NEAR(std::sqrt(squares[i] / kDraws - mean * mean), wanted[4 + i],
                  slack);
    }
  }
}

TEST(ImageTransformTest, LayoutsAndTypesHoldTheSameValues) {
  const std::string bytes = ImageFile("420.jpg");
  // Large planes of floats take a path of their own.
  for (const int side : {21, 128}) {
    const std::vector<double> plain =
        LevelsOf(Ok(DecodeWith({side, side}, bytes)));
    for (int variant = 1; variant < 4; ++variant) {
      const bool planar = variant % 2 == 1;
      ImageOptions options = {side, side};
      options.layout = planar ? ImageLayout::kChw : ImageLayout::kHwc;
      if (variant >= 2) options.normalize = {{0.1F, 0.2F, 0.3F}, {1, 2, 4}};
      const Tensor image = Ok(DecodeWith(options, bytes));
      EXPECT_EQ(image.dim(planar ? 0 : 2), 3);
      const std::vector<double> got = LevelsOf(image);
      double worst = 0;
      for (size_t i = 0; i < plain.size(); ++i) {
        const size_t channel = i % 3;
        const double wanted =
            variant < 2
                ? plain[i]
                : (plain[i] / 255 - 0.1 * (channel + 1)) / (1 << channel);
        const size_t at = planar ? channel * side * side + i / 3 : i;
        worst = std::max(worst, std::abs(got[at] - wanted));
      }
      EXPECT_LT(worst, 1e-6) << side << ", variant " << variant;
    }
  }
}

TEST(ImageTransformTest, AFlatImageStaysFlatAtAnyScale) {
  const std::vector<uint8_t> flat(3 * 40000, 201);
  for (const auto& size : {std::pair(1, 40000), std::pair(4000, 10)}) {
    const Tensor small = TransformPixels(
        {.height = 2, .width = 1, .filter = ImageFilter::kBicubic}, flat,
        size.first, size.second);
    EXPECT_THAT(LevelsOf(small), ::testing::Each(201));
  }
}

TEST(ImageTransformTest, EveryInstructionSetGivesTheSameBytes) {
  const auto run = [] {
    std::string all;
    Rng rng(7);
    for (int trial = 0; trial < 64; ++trial) {
      const bool large = trial % 16 == 15;
      ImageOptions options = {
          .height = large ? 128 : static_cast<int>(1 + rng.Below(40)),
          .width = large ? 144 : static_cast<int>(1 + rng.Below(40)),
          .crop = ImageCrop::kRandom,
          .filter = static_cast<ImageFilter>(trial / 4 % 2),
          .flip = true,
          .layout = static_cast<ImageLayout>(trial % 2)};
      if (trial % 4 >= 2) options.normalize = kImageNetNormalization;
      all += BytesOfTensor(Ok(DecodeWith(
          options, ImageFile(trial % 3 == 0 ? "turn5.jpg" : "420.jpg"),
          trial)));
    }
    return all;
  };
  const std::string best = run();
  OnEveryInstructionSet([&] { EXPECT_TRUE(run() == best); });
}

TEST(ImageTransformTest, OneChannelIsPillowsGrey) {
  const auto& pillow = PillowResults().tensors;
  EXPECT_TRUE(LooksLike(Ok(DecodeWith({.channels = 1}, ImageFile("rgb8.png"))),
                        pillow.at("grey"), 0));
  ImageOptions options = {.height = 16, .width = 20, .channels = 1};
  const Tensor bytes = Ok(DecodeWith(options, ImageFile("420.jpg")));
  EXPECT_TRUE(LooksLike(bytes, pillow.at("grey_smaller"), 1));
  options.normalize = ImageNormalization{{0.5, 0.5, 0.5}, {0.25, 0.25, 0.25}};
  const Tensor floats = Ok(DecodeWith(options, ImageFile("420.jpg")));
  ASSERT_EQ(floats.shape(), (Shape{1, 16, 20}));
  for (int i = 0; i < 16 * 20; ++i) {
    ASSERT_NEAR(floats.Span<float>()[i],
                (bytes.Span<uint8_t>()[i] / 255.0 - 0.5) / 0.25, 1e-6);
  }
}

TEST(ImageTransformTest, BadOptionsAndOutputsAreRefused) {
  const std::pair<ImageOptions, std::string> cases[] = {
      {{.height = 4}, "height and a width"},
      {{.crop = ImageCrop::kRandom}, "needs a size"},
      {{.height = 8, .width = 8, .resize = 9}, "crop=center"},
      {{8, 8, ImageCrop::kCenter, 7}, "at least the size"},
      {{.crop_area = {0.5, 0.4}}, "crop_area"},
      {{.crop_ratio = {NAN, 1}}, "crop_ratio"},
      {{.normalize = ImageNormalization{.stddev = {1, 0, 1}}}, "std"},
      {{.channels = 2}, "channels"},
      {{.normalize = kImageNetNormalization, .channels = 1}, "one mean"},
      {{30000, 30000}, "max_pixels"}};
  for (const auto& one : cases) {
    EXPECT_TRUE(FailsWith(ImageDecoder::Create(one.first), {one.second}));
  }
  const ImageDecoder decoder = Ok(ImageDecoder::Create({2, 2}));
  Rng rng;
  std::vector<uint8_t> bytes(11);
  std::vector<float> floats(12);
  EXPECT_TRUE(FailsWith(decoder.Decode(ImageFile("grey.jpg"), rng, bytes),
                        {"uint8 [2, 2, 3]", "11 values"}));
  EXPECT_TRUE(FailsWith(decoder.Decode(ImageFile("grey.jpg"), rng, floats),
                        {"float32"}));
  EXPECT_TRUE(
      FailsWith(decoder.Transform(bytes, 2, 2, rng, bytes), {"11 bytes"}));
}

}  // namespace
}  // namespace stoker::test
