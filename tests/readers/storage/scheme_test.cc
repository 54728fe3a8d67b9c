// A path's scheme picks its file system.

#include <filesystem>
#include <memory>
#include <string>

#include "stoker/sequences.h"
#include "tests/local_storage.h"
#include "tests/readers/reading.h"

namespace stoker::test {
namespace {

TEST(Schemes, EachPathOfASourceHasItsOwnStorage) {
  const TempDir local;
  const TempDir one;
  const TempDir two;
  std::filesystem::create_directory(one.Path("d"));
  one.Write("d/a-1.txt", "b\n");
  one.Write("d/a-2.txt", "c\n");
  two.Write("d", "d\n");
  two.Write("words", "a\nb\nc\nd\ne\n");
  two.Write("n.csv", "n\nv\nw\nx\ny\nz\n");
  const ReadResult read = ReadFiles(
      {.paths = {local.Write("a.txt", "a\n"), "one://d/a-*.txt", "TWO://d",
                 "file://" + local.Write("e.txt", "e\n")},
       .options = {{"text.vocab", "two://words"}, {"zip", "two://n.csv"}},
       .file_system = FileSystemByScheme(
           {{"one", std::make_shared<FolderStorage>(one.path())},
            {"two", std::make_shared<FolderStorage>(two.path())}})});
  EXPECT_OK(read.status);
  EXPECT_EQ(read.json,
            "{'text':0,'n':'v'}\n{'text':1,'n':'w'}\n{'text':2,'n':'x'}\n"
            "{'text':3,'n':'y'}\n{'text':4,'n':'z'}\n");
}

TEST(Schemes, TheBuiltInOnesNeedNoSetting) {
  const TempDir folder;
  const std::string path = folder.Write("a.txt", "a\n");
  for (const std::string& name : {path, folder.path(), folder.Path("*.txt")}) {
    EXPECT_EQ(Ok(ReadBothWays("file://" + name)), "{'text':'a'}\n") << name;
  }
  EXPECT_EQ(Ok(Vocabulary::Load("file://" + path)).size(), 1);
  EXPECT_TRUE(FailsWith(ReadBothWays("file://a.txt"), {"absolute path"}));
  EXPECT_TRUE(FailsWith(ReadBothWays("tape://a.txt"),
                        {"tape://a.txt", "scheme \"tape\"", "\"file\""}));
  EXPECT_TRUE(FailsWith(OpenReader({{path}, "", {{"index_cache", "tape://x"}}}),
                        {"index_cache", "local folder"}));
}

TEST(Schemes, AFileSystemThatIsGivenAloneGetsEveryPath) {
  const TempDir folder;
  folder.Write("a.txt", "a\n");
  EXPECT_EQ(
      ReadFiles({.paths = {"any://a.txt", "file://a.txt"},
                 .file_system = std::make_shared<FolderStorage>(folder.path())})
          .json,
      "{'text':'a'}\n{'text':'a'}\n");
}

}  // namespace
}  // namespace stoker::test
