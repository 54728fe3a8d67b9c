// Folders of images, and the image options of every format.

#include <filesystem>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_split.h>

#include "tests/readers/images/image_support.h"
#include "tests/readers/served_source.h"

namespace stoker::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ImageSourceTest : public ::testing::Test {
 protected:
  void Put(const std::string& name, std::string_view bytes) const {
    std::filesystem::create_directories(
        std::filesystem::path(dir_.Path(name)).parent_path());
    dir_.Write(name, bytes);
  }

  absl::StatusOr<DataSource> Open(const KeyValues& options,
                                  const std::string& path = "") const {
    return OpenReader(
        {.paths = {dir_.Path(path)}, .format = "images", .options = options});
  }

  static std::vector<int64_t> Labels(const ServedSource& served) {
    std::vector<int64_t> labels;
    for (const Batch& batch : served.batches) {
      const std::span<const int64_t> some = batch["label"].Span<int64_t>();
      labels.insert(labels.end(), some.begin(), some.end());
    }
    return labels;
  }

  static std::string Pixels(const ServedSource& served,
                            const std::string& blob = "image") {
    std::string all;
    for (const Batch& batch : served.batches) all += BytesOfTensor(batch[blob]);
    return all;
  }

  static std::string Decoded(const std::vector<std::string>& names,
                             const ImageOptions& options) {
    std::string all;
    for (const std::string& name : names) {
      all += BytesOfTensor(Ok(DecodeWith(options, ImageFile(name))));
    }
    return all;
  }

  TempDir dir_;
};

TEST_F(ImageSourceTest, TheSourceNamesItsClassesAfterAnyTransform) {
  Put("dog/a.jpg", ImageFile("420.jpg"));
  Put("cat/a.jpg", ImageFile("420.jpg"));
  const DataSource grey = Ok(Open({{"size", "4"}, {"channels", "1"}}));
  EXPECT_THAT(grey.classes, ElementsAre("cat", "dog"));
  EXPECT_EQ(Ok(ServeSource(grey)).batches.at(0)["image"].shape(),
            (Shape{2, 4, 4, 1}));
  EXPECT_THAT(Ok(Open({{"classes", "dog,owl,cat"},
                       {"index", "false"},
                       {"decode", "False"}}))
                  .classes,
              ElementsAre("dog", "owl", "cat"));
}

TEST_F(ImageSourceTest, AFolderAClassWithStrayFilesPassedOver) {
  Put("dog/10.jpg", ImageFile("420.jpg"));
  Put("dog/9.JPEG", ImageFile("rgb8.png"));
  Put("cat/deep/no_extension", ImageFile("grey.jpg"));
  Put("Zebra/a.png", ImageFile("turn6.png"));
  for (const char* stray :
       {"README.txt", "cat/.DS_Store", "cat/._a.jpg", "dog/moving.mp4",
        "dog/Thumbs.db", ".cache/a.jpg"}) {
    Put(stray, "no image");
  }
  Put("overview.jpg", ImageFile("grey.jpg"));
  const FakeWorld world;
  const ServedSource served =
      Ok(ServeSource(OpenReader({.paths = {dir_.path()},
                                 .options = {{"size", "6x5"}},
                                 .context = world.context})));
  EXPECT_THAT(Labels(served), ElementsAre(0, 1, 2, 2));
  EXPECT_EQ(served.batches[0]["image"].shape(), (Shape{4, 6, 5, 3}));
  EXPECT_TRUE(
      Pixels(served) ==
      Decoded({"turn6.png", "grey.jpg", "rgb8.png", "420.jpg"}, {6, 5}));
  EXPECT_THAT(world.log->lines(), ElementsAre(HasSubstr("7 ")));
}

TEST_F(ImageSourceTest, ClassesFixTheLabels) {
  Put("cat/a.jpg", ImageFile("grey.jpg"));
  Put("dog/a.jpg", ImageFile("grey.jpg"));
  EXPECT_THAT(Labels(Ok(ServeSource(Open({{"classes", "ant,dog,cat"}})))),
              ElementsAre(1, 2));
  EXPECT_THAT(Labels(Ok(ServeSource(Open({}, "*")))), ElementsAre(0, 1));
  EXPECT_THAT(Labels(Ok(ServeSource(Open({}, "*/*.jpg")))), ElementsAre(0, 1));
  EXPECT_THAT(Labels(Ok(ServeSource(Open({{"classes", "cat,dog"}}, "dog/")))),
              ElementsAre(1));
  EXPECT_TRUE(FailsWith(Open({{"classes", "cat"}}), {"dog/a.jpg", "classes"}));
  EXPECT_TRUE(FailsWith(Open({{"classes", "cat,dog,cat"}}), {"twice"}));
}

TEST_F(ImageSourceTest, ClassesComeInNaturalOrderAndMayBeEmpty) {
  Put("10/a.jpg", ImageFile("444.jpg"));
  Put("9/a.jpg", ImageFile("grey.jpg"));
  std::filesystem::create_directory(dir_.Path("8"));
  for (const char* path : {"", "*"}) {
    const ServedSource served =
        Ok(ServeSource(Open({{"classes", "natural"}}, path)));
    EXPECT_THAT(Labels(served), ElementsAre(1, 2));
    EXPECT_TRUE(Pixels(served) == Decoded({"grey.jpg", "444.jpg"}, {}));
  }
}

TEST_F(ImageSourceTest, NoImageIsAnError) {
  Put("cat/notes.txt", "words");
  EXPECT_TRUE(FailsWith(Open({}), {dir_.path(), "no JPEG, PNG"}));
}

TEST_F(ImageSourceTest, UnequalImagesComeAloneOrRagged) {
  Put("a/1.jpg", ImageFile("grey.jpg"));
  Put("a/2.png", ImageFile("rgb8.png"));
  EXPECT_TRUE(FailsWith(ServeSource(Open({})), {"1.jpg", "[17, 23, 3]", "2.png",
                                                "[9, 11, 3]", "size=224"}));
  const ServedSource alone = Ok(ServeSource(Open({}), {.batch_size = 1}));
  const ServedSource ragged = Ok(ServeSource(Open({{"ragged", "true"}})));
  EXPECT_TRUE(Pixels(ragged) == Decoded({"grey.jpg", "rgb8.png"}, {}));
  EXPECT_THAT(ragged.batches[0]["image:shape"].Span<int64_t>(),
              ElementsAre(17, 23, 3, 9, 11, 3));
  EXPECT_TRUE(ragged.Json() == alone.Json());
}

TEST_F(ImageSourceTest, BadImagesAreNamedOrSkipped) {
  Put("a/1.jpg", ImageFile("420.jpg").substr(0, 1000));
  Put("a/2.jpg", ImageFile("444.jpg"));
  Put("b/3.jpg", "");
  Put("b/4.png", "GIF89a and so on");
  Put("c/5.jpg", ImageFile("grey.jpg").substr(0, 100));
  Put("c/6.jpg", ImageFile("grey.jpg"));
  EXPECT_TRUE(
      FailsWith(ServeSource(Open({{"size", "4"}})), {"a/1.jpg", "cut off"}));
  const absl::StatusOr<DataSource> sized =
      Open({{"on_error", "skip"}, {"size", "4"}});
  const absl::StatusOr<DataSource> ragged =
      Open({{"on_error", "skip"}, {"ragged", "true"}});

  const ServedSource served = Ok(ServeSource(sized, {.batch_size = 8}));
  EXPECT_THAT(Labels(served), ElementsAre(0, 2));
  EXPECT_TRUE(Pixels(served) == Decoded({"444.jpg", "grey.jpg"}, {4, 4}));
  EXPECT_THAT(
      served.metrics.bad_records,
      ::testing::UnorderedElementsAre(
          HasSubstr("1.jpg"), AllOf(HasSubstr("3.jpg"), HasSubstr("empty")),
          AllOf(HasSubstr("4.png"), HasSubstr("GIF")), HasSubstr("5.jpg")));
  EXPECT_TRUE(Pixels(Ok(ServeSource(ragged, {.batch_size = 8}))) ==
              Decoded({"444.jpg", "grey.jpg"}, {}));
}

TEST_F(ImageSourceTest, TheRecipeDependsOnSeedEpochAndRecordAlone) {
  for (int i = 0; i < 6; ++i)
    Put(absl::StrCat(i, "/a.jpg"), ImageFile("420.jpg"));
  const absl::StatusOr<DataSource> source = Open({{"size", "8"},
                                                  {"crop", "random"},
                                                  {"flip", "true"},
                                                  {"normalize", "imagenet"}});
  const auto samples = [&](int64_t batch_size, int ranks, uint64_t seed) {
    std::set<std::string> lines;
    for (int rank = 0; rank < ranks; ++rank) {
      const ServedSource served =
          Ok(ServeSource(source,
                         {.batch_size = batch_size,
                          .num_threads = ranks,
                          .epochs = 2,
                          .seed = seed},
                         {.shuffle = true, .rank = rank, .world_size = ranks}));
      EXPECT_THAT(served.batches[0]["image"].Describe(),
                  ::testing::MatchesRegex(R"(float32 \[., 3, 8, 8\])"));
      for (const absl::string_view line :
           absl::StrSplit(served.Json(), '\n', absl::SkipEmpty())) {
        lines.emplace(line);
      }
    }
    return lines;
  };
  EXPECT_EQ(samples(1, 1, 5).size(), 12);
  EXPECT_TRUE(samples(1, 1, 5) == samples(4, 3, 5));
  EXPECT_FALSE(samples(1, 1, 5) == samples(1, 1, 6));
}

TEST_F(ImageSourceTest, OptionsReachTheDecoder) {
  Put("a/1.jpg", ImageFile("turn6.jpg"));
  const std::pair<KeyValues, ImageOptions> cases[] = {
      {{{"exif", "false"}}, {.exif = false}},
      {{{"resize", "9"}, {"filter", "bicubic"}, {"layout", "chw"}},
       {.resize = 9,
        .filter = ImageFilter::kBicubic,
        .layout = ImageLayout::kChw}},
      {{{"size", "7"}, {"crop", "center"}, {"resize", "8"}},
       {7, 7, ImageCrop::kCenter, 8}},
      {{{"size", "4"}, {"reduced_decode", "true"}},
       {.height = 4, .width = 4, .reduced_decode = true}},
      {{{"size", "4"},
        {"crop", "random"},
        {"crop_area", "1"},
        {"crop_ratio", "0.6,0.6"}},
       {4, 4}},
      {{{"normalize", "unit"}}, {.normalize = ImageNormalization()}},
      {{{"mean", "0.5"}, {"std", "1,2,3"}},
       {.normalize = ImageNormalization{{0.5, 0.5, 0.5}, {1, 2, 3}}}}};
  for (const auto& one : cases) {
    EXPECT_TRUE(Pixels(Ok(ServeSource(Open(one.first)))) ==
                Decoded({"turn6.jpg"}, one.second))
        << ::testing::PrintToString(one.first);
  }
  EXPECT_TRUE(Pixels(Ok(ServeSource(Open({{"decode", "false"}})))) ==
              ImageFile("turn6.jpg"));

  const std::pair<KeyValues, std::string> refused[] = {
      {{{"size", "big"}}, "224x320"},
      {{{"crop", "random"}}, "needs a size"},
      {{{"size", "4"}, {"crop_area", "0.5,1"}}, "crop=random"},
      {{{"mean", "124,116,104"}}, "0 to 1"},
      {{{"std", "1,2"}}, "std"},
      {{{"size", "4"}, {"ragged", "true"}}, "does not go with size"},
      {{{"size", "4"}, {"decode", "false"}}, "decode=false"},
      {{{"decode", "picture"}}, "\"picture\""},
      {{{"decode", "label"}}, "not an image's bytes"},
      {{{"max_pixels", "700"}}, "max_pixels"},
      {{{"max_record_bytes", "100"}}, "max_record_bytes"}};
  for (const auto& one : refused) {
    EXPECT_TRUE(FailsWith(ServeSource(Open(one.first)), {one.second}));
  }
}

TEST_F(ImageSourceTest, DecodesBytesFromTarAndTfrecord) {
  struct Case {
    const char* file;
    const char* blob;
    KeyValues options;
  };
  const Case cases[] = {{"shard.tar", "jpg", {{"columns", "jpg|png"}}},
                        {"shard.tfrecord", "image/encoded", {}}};
  for (const Case& one : cases) {
    for (const bool indexed : {false, true}) {
      ReaderOptions reader = {.paths = {ImagePath(one.file)},
                              .options = one.options,
                              .prefer_index = indexed};
      reader.options["size"] = "5";
      EXPECT_TRUE(FailsWith(ServeSource(OpenReader(reader)),
                            {one.file, one.blob, "cut off"}));
      reader.options["on_error"] = "skip";
      EXPECT_TRUE(Pixels(Ok(ServeSource(OpenReader(reader))), one.blob) ==
                  Decoded({"444.jpg", "rgb8.png"}, {5, 5}));

      reader.options.erase("size");
      reader.options["decode"] = one.blob;
      EXPECT_TRUE(FailsWith(ServeSource(OpenReader(reader)), {"size=224"}));
      EXPECT_TRUE(Pixels(Ok(ServeSource(OpenReader(reader), {.batch_size = 1})),
                         one.blob) == Decoded({"444.jpg", "rgb8.png"}, {}));
    }
  }
}

TEST_F(ImageSourceTest, BlobsOfOneSampleShareTheirCrop) {
  const std::string jpeg = ImageFile("420.jpg");
  const Tensor bytes = Tensor::FromStrings({jpeg, jpeg});
  const ServedSource served = Ok(ServeSource(
      DecodeImages(Ok(DatasetFromTensors({{"photo", bytes}, {"mask", bytes}})),
                   {"photo", "mask"}, {4, 4, ImageCrop::kRandom})));
  const std::string photos = Pixels(served, "photo");
  EXPECT_EQ(photos, Pixels(served, "mask"));
  EXPECT_NE(photos.substr(0, 48), photos.substr(48));
}

}  // namespace
}  // namespace stoker::test
