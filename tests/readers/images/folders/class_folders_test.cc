// Which folders of images are the classes, and which labels they get.

#include <filesystem>
#include <string>
#include <vector>

#include <absl/strings/str_join.h>

#include "data_workers/readers/options/option_errors.h"
#include "tests/readers/reading.h"

namespace stoker::test {
namespace {

class ImageTree : public TempDir {
 public:
  explicit ImageTree(const std::vector<std::string>& images) {
    for (const std::string& name : images) {
      std::filesystem::create_directories(
          std::filesystem::path(Path(name)).parent_path());
      std::filesystem::copy(DataPath("images/grey1.png"), Path(name));
    }
  }

  absl::StatusOr<DataSource> Open(std::vector<std::string> paths,
                                  const std::string& classes = "",
                                  KeyValues options = {}) const {
    for (std::string& one : paths) one = Path(one);
    if (!classes.empty()) options["classes"] = classes;
    return OpenReader({.paths = paths,
                       .format = "images",
                       .options = options,
                       .context = FakeWorld().context});
  }

  // The class of each image, by its label.
  std::string Classes(const std::vector<std::string>& paths,
                      const std::string& classes = "") const {
    const DataSource source = Ok(Open(paths, classes));
    const std::string json = ReadSource(source).json;
    constexpr std::string_view kLabel = "'label':";
    std::vector<std::string> names;
    for (size_t at = json.find(kLabel); at != json.npos;
         at = json.find(kLabel, at + 1)) {
      names.push_back(
          source.classes.at(std::stoi(json.substr(at + kLabel.size(), 4))));
    }
    return absl::StrJoin(names, " ");
  }

  bool AsksForClasses(const std::vector<std::string>& paths) const {
    const auto fault = internal::OptionAtFault(Open(paths).status());
    return fault && fault->key == "classes";
  }
};

TEST(ClassFolders, TwoOrdersThatDifferNeedAChoice) {
  const ImageTree tree({"2/a.png", "10/a.png", "B/a.png", "a/a.png"});
  for (const char* path : {"", "*", "*/*.png"}) {
    EXPECT_TRUE(FailsWith(tree.Open({path}), {"classes=sorted", "\"10\""}));
    // This is Python's sorted(), which torchvision's ImageFolder uses.
    EXPECT_THAT(Ok(tree.Open({path}, "sorted")).classes,
                ::testing::ElementsAre("10", "2", "B", "a"));
    EXPECT_EQ(tree.Classes({path}, "sorted"), "10 2 B a");
    EXPECT_EQ(tree.Classes({path}, "natural"), "2 10 B a");
  }
  EXPECT_EQ(Ok(tree.Open({""}, "natural")).fingerprint(),
            Ok(tree.Open({""}, "2,10,B,a")).fingerprint());
  EXPECT_EQ(ImageTree({"02/a.png", "10/a.png"}).Classes({""}), "02 10");
}

TEST(ClassFolders, AListedClassHasItsImagesAtAnyDepth) {
  const ImageTree tree({"t/moth/1.png", "t/moth/night/2.png", "t/wasp/3.png"});
  for (const std::vector<std::string>& paths :
       {std::vector<std::string>{"t/moth", "t/wasp/"},
        {"t/*"},
        {"t/**/*.png"}}) {
    EXPECT_TRUE(tree.AsksForClasses(paths)) << paths[0];
    EXPECT_EQ(tree.Classes(paths, "moth,wasp"), "moth moth wasp");
    EXPECT_EQ(Ok(tree.Open(paths, "moth,wasp")).fingerprint(),
              Ok(tree.Open({"t"})).fingerprint());
  }
  EXPECT_TRUE(tree.AsksForClasses({"t/moth"}));
  EXPECT_EQ(tree.Classes({"t/moth"}, "wasp,moth"), "moth moth");
}

TEST(ClassFolders, ThoseThatAreNamedOneByOneDoNotTakeTheirFoldersLabels) {
  for (const std::vector<std::string>& images :
       {std::vector<std::string>{"train/ant/images/1.png",
                                 "train/bee/images/1.png"},
        {"train/ant/2019/1.png", "train/bee/2020/1.png"},
        {"train/ant/ant/1.png", "train/bee/1.png"},
        {"train/ant/day/1.png", "train/ant/night/1.png",
         "train/bee/day/1.png"}}) {
    const ImageTree tree(images);
    EXPECT_TRUE(tree.AsksForClasses({"train/*"})) << images[0];
    EXPECT_EQ(tree.Classes({"train/*"}, "ant,bee"), tree.Classes({"train"}));
  }
  const ImageTree tree({"ant/images/1.png", "bee/images/1.png"});
  for (const char* path : {"*/images", "*/images/*.png"}) {
    EXPECT_TRUE(tree.AsksForClasses({path})) << path;
    EXPECT_EQ(tree.Classes({path}, "ant,bee"), "ant bee");
  }
}

TEST(ClassFolders, SeveralFoldersOfClassesAreJoined) {
  const ImageTree tree({"train/cat/1.png", "train/dog/1.png", "val/dog/1.png",
                        "x/north/cat/1.png", "x/north/dog/1.png",
                        "x/south/cat/1.png", "x/south/dog/1.png",
                        "x/west/dog/1.png", "y/owl/1.png"});
  EXPECT_EQ(tree.Classes({"train", "val"}), "cat dog dog");
  EXPECT_EQ(tree.Classes({"x/north", "x/south"}), "cat cat dog dog");
  // These look just like the classes "north" and "west" with a folder a year.
  EXPECT_TRUE(tree.AsksForClasses({"x/north", "x/west"}));
  EXPECT_EQ(tree.Classes({"x/north", "x/west"}, "cat,dog"), "cat dog dog");
  EXPECT_EQ(tree.Classes({"train/dog", "val/dog"}), "dog dog");
  EXPECT_EQ(tree.Classes({"train", "y/owl"}), "cat dog owl");
  EXPECT_EQ(tree.Classes({"val", "val"}), "dog dog");
  std::filesystem::create_directory(tree.Path("empty"));
  EXPECT_THAT(Ok(tree.Open({"train", "empty"})).classes,
              ::testing::ElementsAre("cat", "dog"));
  for (const char* other : {"train/cat", "train/*/*.png", "tr*"}) {
    EXPECT_TRUE(FailsWith(tree.Open({"train", other}), {"twice"})) << other;
  }
}

TEST(ClassFolders, AGlobOfClassesPassesOverNotesButNoClass) {
  const ImageTree tree(
      {"train/car/1.png", "train/train/1.png", "train/van/1.png"});
  tree.Write("train/README.txt", "Vehicles");
  EXPECT_EQ(tree.Classes({"train/*"}), "car train van");
  EXPECT_TRUE(FailsWith(tree.Open({"train/*"}, "car,train"), {"\"van\""}));
}

TEST(ClassFolders, SplitsAreNoClasses) {
  const ImageTree tree({"train/cat/1.png", "val/dog/1.png"});
  EXPECT_TRUE(tree.AsksForClasses({""}));
  EXPECT_EQ(ImageTree({"car/1.png", "train/1.png"}).Classes({""}), "car train");
  for (const std::vector<std::string>& images :
       {std::vector<std::string>{"train/cat/1.png", "val/cat/1.png",
                                 "test/1.png"},
        {"seg_train/cat/1.png", "seg_test/cat/1.png", "seg_pred/1.png"},
        {"train/cat/1.png", "train/dog/1.png", "unlabeled/1.png"},
        {"TrainingSet/cat/1.png", "testset/cat/1.png"},
        {"fold1/cat/1.png", "fold1/dog/1.png", "fold2/cat/1.png"},
        {"train2017/cat/1.png", "val2017/cat/1.png"}}) {
    EXPECT_TRUE(ImageTree(images).AsksForClasses({""})) << images[0];
  }
  EXPECT_EQ(ImageTree({"car/day/1.png", "train/day/1.png"}).Classes({""}),
            "car train");
}

TEST(ClassFolders, TheOneFolderThatAnArchiveUnpacksToIsNoClass) {
  const ImageTree tree({"flowers/rose/1.png", "flowers/tulip/1.png"});
  EXPECT_TRUE(tree.AsksForClasses({""}));
  std::filesystem::create_directory(tree.Path("meta"));
  tree.Write("meta/classes.txt", "rose\ntulip\n");
  EXPECT_TRUE(
      FailsWith(tree.Open({""}), {"\"flowers\"", "that folder's path"}));
  EXPECT_EQ(tree.Classes({"flowers"}), "rose tulip");
  EXPECT_EQ(tree.Classes({""}, "flowers"), "flowers flowers");
}

TEST(ClassFolders, ImagesOfOtherKindsAreLeftOutOnlyOnRequest) {
  const ImageTree tree({"cat/1.png"});
  const auto count = [&](const std::string& other_images) {
    return Ok(tree.Open({""}, "", {{"other_images", other_images}}))
        .dataset->size();
  };
  tree.Write("cat/1.ppm", "the original");
  tree.Write("cat/2.WEBP", "RIFF");
  tree.Write("cat/3", "GIF89a");
  tree.Write("cat/4.cr2", std::string("II*\0", 4));
  EXPECT_EQ(count("error"), 3);
  tree.Write("cat/5.AVIF", "1234ftypavif");
  EXPECT_TRUE(FailsWith(tree.Open({""}), {"5.AVIF", "other_images=decodable"}));
  EXPECT_EQ(count("decodable"), 3);
  EXPECT_EQ(count("skip"), 1);
}

TEST(ClassFolders, ThePartsOfAMixAgreeOnTheirLabels) {
  const ImageTree tree({"cat/1.png", "dog/1.png"});
  const auto mix = [&](const std::string& classes) {
    return Mix({{Ok(tree.Open({"cat"}))}, {Ok(tree.Open({"dog"}, classes))}});
  };
  EXPECT_TRUE(FailsWith(mix(""), {"label 0", "\"cat\"", "\"dog\"", "classes"}));
  EXPECT_THAT(Ok(mix("cat,dog")).classes, ::testing::ElementsAre("cat", "dog"));
}

TEST(ClassFolders, TheSourcesOfOneProgramAgreeOnTheirLabels) {
  const ImageTree tree(
      {"t/cat/1.png", "t/dog/1.png", "v/dog/1.png", "x/a/1.png"});
  DataWorkers workers{Workspace()};
  const auto add = [&](const char* path, const std::string& classes = "") {
    return workers.AddSource({.name = path, .batch_size = 1},
                             Ok(tree.Open({path}, classes)));
  };
  // A source that is refused leaves no labels behind, and takes none away.
  const auto add_badly = [&](const char* path) {
    return workers.AddSource({.name = path, .batch_size = -1},
                             Ok(tree.Open({path})));
  };
  EXPECT_TRUE(FailsWith(add_badly("v"), {"batch_size"}));
  ASSERT_OK(add("t"));
  EXPECT_TRUE(FailsWith(add_badly("t"), {"batch_size"}));
  EXPECT_OK(add("x"));
  EXPECT_TRUE(FailsWith(add("v"), {"\"v\"", "\"t\"", "\"dog\"", "classes"}));
  EXPECT_OK(add("v", "cat,dog"));
}

}  // namespace
}  // namespace stoker::test
