// Folders of images with metadata, and tables of images' paths.

#include <condition_variable>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tests/readers/images/image_support.h"
#include "tests/readers/served_source.h"
#include "tests/readers/storage/fake_bucket.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A BMP of one grey pixel.
std::string OnePixel(char grey) {
  std::string bmp(58, '\0');
  bmp.replace(0, 2, "BM");
  bmp[10] = 54;                     // The offset of the pixel.
  bmp[14] = 40;                     // The size of the header.
  bmp[18] = bmp[22] = bmp[26] = 1;  // Width, height and planes.
  bmp[28] = 24;                     // Bits.
  return bmp.replace(54, 3, 3, grey);
}

class ImagePathsTest : public ::testing::Test {
 protected:
  void Put(const std::string& name, std::string_view bytes) const {
    std::filesystem::create_directories(
        std::filesystem::path(dir_.Path(name)).parent_path());
    dir_.Write(name, bytes);
  }

  // Puts FOLDER/N.bmp, whose grey is N, for each N.
  void PutImages(const std::string& folder,
                 const std::vector<int>& greys) const {
    for (const int grey : greys) {
      Put(internal::Cat(folder, "/", grey, ".bmp"), OnePixel(grey));
    }
  }

  ReadResult Read(std::vector<std::string> paths, KeyValues options = {},
                  const ReadPlan& plan = {}) const {
    for (std::string& path : paths) path = dir_.Path(path);
    if (!options.contains("decode") || options["decode"] != "false") {
      options["ids"] = "true";
    }
    return ReadFiles(
        {.paths = paths, .options = options, .context = world_.context}, plan);
  }

  std::string Json(const std::vector<std::string>& paths,
                   const KeyValues& options = {}) const {
    const ReadResult result = Read(paths, options);
    EXPECT_OK(result.status);
    return result.json;
  }

  TempDir dir_;
  FakeWorld world_;
};

TEST_F(ImagePathsTest, MetadataGivesTheSamplesInTheOrderOfItsRows) {
  PutImages("a", {1, 3});
  PutImages("a/deep", {2});
  Put("a/metadata.csv", "file_name,label\n3.bmp,7\ndeep\\2.bmp,8\n./1.bmp,9\n");
  EXPECT_EQ(Json({"a"}),
            "{'label':7,'image':[[3]]}\n{'label':8,'image':[[2]]}\n"
            "{'label':9,'image':[[1]]}\n");
  EXPECT_EQ(Json({"a"}, {{"index", "false"}}), Json({"a"}));
  EXPECT_EQ(Json({"a/*"}), Json({"a"}));
  EXPECT_THAT(world_.log->lines(), ElementsAre());
  EXPECT_THAT(Json({"a"}, {{"columns", "y=label:string"}}),
              HasSubstr("{'y':'7','image':[[3]]}"));
  EXPECT_THAT(Json({"a"}, {{"columns", "image"}}),
              HasSubstr("{'image':[[3]]}"));

  PutImages("a", {4});
  EXPECT_OK(Read({"a"}).status);
  EXPECT_THAT(world_.log->lines(), ElementsAre(HasSubstr("only 3 rows")));
}

TEST_F(ImagePathsTest, TheValuesOfACsvTellItsTypes) {
  PutImages("a", {1, 2});
  Put("a/metadata.csv",
      "file_name,real,flag,code,id,word,gap\n"
      "1.bmp,1,True,12,99999999999999999999,3,4\n"
      "2.bmp,2.5,false,007,1,cat,\n");
  EXPECT_THAT(Json({"a"}, {{"missing", "-1"}}),
              HasSubstr("{'real':2.5,'flag':false,'code':'007','id':'1',"
                        "'word':'cat','gap':-1,'image':[[2]]}"));
  EXPECT_THAT(Json({"a"}, {{"missing", "0.5"}}), HasSubstr("'gap':0.5"));
  EXPECT_TRUE(FailsWith(Read({"a"}).status, {"line 3", "\"gap\"", "missing"}));
  EXPECT_EQ(Json({"a"}, {{"columns", "gap"}, {"on_error", "skip"}}),
            "{'gap':4,'image':[[1]]}\n");
}

TEST_F(ImagePathsTest, EachTableNamesTheImagesOfItsOwnFolder) {
  Put("train/x.bmp", OnePixel(1));
  Put("train/metadata.jsonl", R"({"file_name": "x.bmp", "text": "one"})");
  EXPECT_EQ(Json({"train"}), "{'text':'one','image':[[1]]}\n");
  Put("test/x.bmp", OnePixel(2));
  Put("test/metadata.jsonl", R"({"text": "two", "file_name": "x.bmp"})");
  EXPECT_EQ(Json({"train", "test"}),
            "{'text':'one','image':[[1]]}\n{'text':'two','image':[[2]]}\n");
  EXPECT_TRUE(FailsWith(Read({""}).status, {"splits", "train", "test"}));
  Put("test/metadata.csv", "file_name\nx.bmp\n");
  EXPECT_TRUE(FailsWith(Read({"test"}).status, {"different formats"}));
}

TEST_F(ImagePathsTest, MetadataMayNameSeveralImagesOfASample) {
  PutImages("a", {1, 2});
  Put("a/metadata.csv", "in_file_name,out_file_name\n1.bmp,2.bmp\n");
  EXPECT_EQ(Json({"a"}), "{'in':[[1]],'out':[[2]]}\n");
  EXPECT_EQ(Json({"a"}, {{"columns", "out"}}), "{'out':[[2]]}\n");
  Put("a/metadata.csv", "file_names\n1.bmp\n");
  EXPECT_TRUE(FailsWith(Read({"a"}).status, {"lists", "metadata=false"}));
}

TEST_F(ImagePathsTest, ClassFoldersStayUnlessMetadataNamesFiles) {
  PutImages("a/cat", {1});
  PutImages("a/dog", {2});
  const std::string by_folder = Json({"a"});
  EXPECT_TRUE(FailsWith(Read({"a"}, {{"metadata", "true"}}).status,
                        {"no metadata.csv"}));
  Put("a/metadata.csv", "path,y\ncat/1.bmp,5\n");
  EXPECT_EQ(Json({"a"}), by_folder);
  EXPECT_EQ(Json({"a/*"}), by_folder);
  EXPECT_TRUE(FailsWith(Read({"a"}, {{"columns", "y"}}).status,
                        {"columns", "with metadata"}));
  Put("a/metadata.csv", "file_name,y\ncat/1.bmp,5\n");
  EXPECT_EQ(Json({"a"}), "{'y':5,'image':[[1]]}\n");
  EXPECT_EQ(Json({"a"}, {{"metadata", "false"}}), by_folder);
  EXPECT_EQ(Json({"a"}, {{"classes", "cat,dog"}}), by_folder);
}

TEST_F(ImagePathsTest, AStateResumesUnlessAnImageHasChanged) {
  PutImages("a", {1, 2, 3, 4, 5});
  Put("a/metadata.csv", "file_name\n1.bmp\n2.bmp\n3.bmp\n4.bmp\n5.bmp\n");
  ReadPlan plan = {.sampling = {.shuffle = true}};
  const ReadResult whole = Read({"a"}, {}, plan);
  plan.batches = 1;
  const ReadResult first = Read({"a"}, {}, plan);
  plan.sampling.resume = first.state;
  EXPECT_EQ(first.json + Read({"a"}, {}, plan).json, whole.json);
  Put("a/5.bmp", OnePixel(6) + "more");
  EXPECT_TRUE(FailsWith(Read({"a"}, {}, plan).status, {"data"}));
}

TEST_F(ImagePathsTest, ATableOfTextNamesTheImagesToDecode) {
  PutImages("images", {1, 2});
  Put("lists/a.tsv",
      "path\ty\n../images/2.bmp\t0\n" + dir_.Path("images/1.bmp") + "\t1\n");
  const std::string wanted = "{'path':[[2]],'y':'0'}\n{'path':[[1]],'y':'1'}\n";
  for (const std::string index : {"true", "false"}) {
    for (const std::string key : {"decode", "image_paths"}) {
      EXPECT_EQ(Json({"lists/a.tsv"}, {{key, "path"}, {"index", index}}),
                wanted);
    }
  }
  Put("more/a.tsv", "path\ty\n2.bmp\t0\n1.bmp\t1\n");
  const KeyValues rooted = {{"decode", "path"},
                            {"image_root", dir_.Path("images")}};
  EXPECT_EQ(Json({"lists/a.tsv", "more/a.tsv"}, rooted), wanted + wanted);
  EXPECT_TRUE(FailsWith(
      Read({"lists/a.tsv", "more/a.tsv"}, {{"decode", "path"}}).status,
      {"several folders", "image_root"}));
  EXPECT_TRUE(FailsWith(
      Read({"lists/a.tsv"}, {{"decode", "y"}, {"columns", "y:int8"}}).status,
      {"\"y\"", "not an image's path"}));

  Put("note", "words");
  Put("b.jsonl", R"({"file": "note"})");
  EXPECT_EQ(Json({"b.jsonl"}, {{"image_paths", "file"}, {"decode", "false"}}),
            "{'file':'words'}\n");
}

TEST_F(ImagePathsTest, ABadPathIsABadRecord) {
  PutImages("a", {1, 2});
  Put("a/big.bmp", OnePixel(3) + std::string(500, ' '));
  Put("t.csv",
      "image,y\na/1.bmp,1\na/9.bmp,2\na,3\n,4\na/big.bmp,5\n"
      "t.csv,6\na/2.bmp,7\n");
  EXPECT_TRUE(FailsWith(Read({"t.csv"}).status, {"line 3", "a/9.bmp"}));
  const ReadResult result =
      Read({"t.csv"}, {{"on_error", "skip"}, {"max_record_bytes", "500"}});
  EXPECT_EQ(result.json, "{'image':[[1]],'y':'1'}\n{'image':[[2]],'y':'7'}\n");
  EXPECT_THAT(
      result.bad_records,
      ::testing::UnorderedElementsAre(
          HasSubstr("9.bmp"), HasSubstr("a folder"), HasSubstr("no path"),
          HasSubstr("max_record_bytes"), HasSubstr("not a JPEG")));
}

TEST_F(ImagePathsTest, RemoteImagesAreLookedUpAndReadManyAtATime) {
  constexpr int kImages = 8;
  const auto bucket = std::make_shared<FakeBucket>();
  std::string table = "path\n";
  std::string wanted;
  for (int i = 0; i < kImages; ++i) {
    bucket->Put(internal::Cat("mem://b/images/", i), OnePixel(i));
    table += internal::Cat("../images/", i, "\n");
    wanted += internal::Cat("{'path':[[", i, "]]}\n");
  }
  bucket->Put("mem://b/lists/a.csv", table);
  // No request for an image is answered before all of its kind have come.
  std::mutex mutex;
  std::condition_variable came;
  std::map<std::string, int> counts;
  bucket->SetHook([&](FakeBucket::Request& request) {
    if (request.path.starts_with("mem://b/images/")) {
      std::unique_lock lock(mutex);
      ++counts[request.verb];
      came.notify_all();
      came.wait(lock, [&] { return counts[request.verb] >= kImages; });
    }
    return absl::OkStatus();
  });
  const ReadResult result = ReadFiles(
      {.paths = {"mem://b/lists/a.csv"},
       .options = {{"path.ids", "true"}},
       .file_system = FileSystemByScheme({{"mem", bucket}})},
      {.source = {.name = "files", .batch_size = kImages, .num_threads = 1}});
  EXPECT_OK(result.status);
  EXPECT_EQ(result.json, wanted);
}

TEST_F(ImagePathsTest, TablesAndImagesMayLieInDifferentStorage) {
  const auto bucket = std::make_shared<FakeBucket>();
  const auto read = [&](const std::string& path, KeyValues options) {
    options["ids"] = "true";
    return ReadFiles({.paths = {path},
                      .options = options,
                      .file_system = FileSystemByScheme({{"mem", bucket}})});
  };
  bucket->Put("mem://b/a/1.bmp", OnePixel(1));
  bucket->Put("mem://b/a/2.bmp", OnePixel(2));
  bucket->Put("mem://b/a/metadata.csv", "file_name\n2.bmp\n1.bmp\n");
  EXPECT_EQ(read("mem://b/a", {}).json, "{'image':[[2]]}\n{'image':[[1]]}\n");

  Put("urls.csv", "image\nmem://b/a/9.bmp?sig=secret\nmem://b/a/1.bmp\n");
  const ReadResult skipped =
      read(dir_.Path("urls.csv"), {{"on_error", "skip"}});
  EXPECT_EQ(skipped.json, "{'image':[[1]]}\n");
  EXPECT_THAT(skipped.bad_records,
              ElementsAre(::testing::AllOf(
                  HasSubstr("9.bmp"), ::testing::Not(HasSubstr("secret")))));

  PutImages("here", {3});
  bucket->Put("mem://b/t.csv", "image\n" + dir_.Path("here/3.bmp") + "\n");
  EXPECT_TRUE(
      FailsWith(read("mem://b/t.csv", {}).status, {"this host", "image_root"}));
  EXPECT_EQ(read("mem://b/t.csv", {{"image_root", dir_.path()}}).json,
            "{'image':[[3]]}\n");

  bucket->SetHook([](FakeBucket::Request&) {
    return absl::PermissionDeniedError("the key has expired");
  });
  EXPECT_TRUE(FailsWith(
      read(dir_.Path("urls.csv"), {{"on_error", "skip"}}).status, {"expired"}));
}

}  // namespace
}  // namespace stoker::test
