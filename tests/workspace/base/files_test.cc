#include "workspace/base/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "tests/test_support.h"
#include "tests/workspace/file_size_limit.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

using internal::AtomicFile;
using internal::ReadFile;
using internal::WriteFileAtomically;
using ::testing::ElementsAre;

std::vector<std::string> NamesIn(const TempDir& dir) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(dir.path())) {
    names.push_back(entry.path().filename());
  }
  return names;
}

TEST(FilesTest, ReadsWholeFilesAndPipesUpToALimit) {
  const TempDir dir;
  const std::string bytes = std::string(100000, '\0') + "end";
  const std::string path = dir.Write("file", bytes);
  EXPECT_EQ(Ok(ReadFile(path, bytes.size())), bytes);
  EXPECT_TRUE(FailsWith(ReadFile(path, bytes.size() - 1), {path, "larger"}));

  const auto read_pipe = [](size_t max_bytes) {
    int ends[2];
    EXPECT_EQ(pipe(ends), 0);
    const internal::FileDescriptor source(ends[0]);
    EXPECT_EQ(write(internal::FileDescriptor(ends[1]).get(), "piped", 5), 5);
    return ReadFile(internal::Cat("/dev/fd/", source.get()), max_bytes);
  };
  EXPECT_EQ(Ok(read_pipe(5)), "piped");
  EXPECT_TRUE(FailsWith(read_pipe(4), {"larger"}));
}

TEST(FilesTest, NamesWhatItCannotReadOrWrite) {
  const TempDir dir;
  const std::string missing = dir.Path("missing/file");
  EXPECT_TRUE(FailsWith(ReadFile(missing), {missing, "No such file"}));
  EXPECT_TRUE(FailsWith(ReadFile(dir.path()), {"Is a directory"}));
  EXPECT_TRUE(
      FailsWith(WriteFileAtomically(missing, ""), {missing, "No such"}));
  EXPECT_TRUE(FailsWith(WriteFileAtomically("", ""), {"No such file"}));
  EXPECT_TRUE(FailsWith(WriteFileAtomically(dir.path(), ""), {"Is a dir"}));
  EXPECT_TRUE(FailsWith(WriteFileAtomically(dir.Path("a") + '\0' + "b", ""),
                        {"zero byte"}));
  ASSERT_EQ(mkfifo(dir.Path("pipe").c_str(), 0600), 0);
  EXPECT_TRUE(FailsWith(WriteFileAtomically(dir.Path("pipe"), ""),
                        {"not a regular file"}));
}

TEST(FilesTest, TheOldFileStaysUntilTheCommit) {
  const TempDir dir;
  const std::string name(255, 'n');
  const std::string path = dir.Write(name, "old");
  ASSERT_OK(Ok(AtomicFile::Create(path)).Append("abandoned"));
  AtomicFile file = Ok(AtomicFile::Create(path));
  ASSERT_OK(file.Append("ne"));
  ASSERT_OK(file.Append("w"));
  EXPECT_EQ(FileContents(path), "old");
  ASSERT_OK(file.Commit());
  EXPECT_EQ(FileContents(path), "new");
  EXPECT_THAT(NamesIn(dir), ElementsAre(name));
}

TEST(FilesTest, AFailedWriteCannotBeCommitted) {
  const TempDir dir;
  const std::string path = dir.Write("file", "old");
  {
    AtomicFile file = Ok(AtomicFile::Create(path));
    const FileSizeLimit limit(4);
    EXPECT_OK(file.Append("new"));
    EXPECT_TRUE(FailsWith(file.Append("er"), {path, "File too large"}));
    EXPECT_TRUE(FailsWith(file.Commit(), {path, "File too large"}));
  }
  EXPECT_EQ(FileContents(path), "old");
  EXPECT_THAT(NamesIn(dir), ElementsAre("file"));
}

TEST(FilesTest, AFailedRenameLeavesNothingBehind) {
  const TempDir dir;
  {
    AtomicFile file = Ok(AtomicFile::Create(dir.Path("taken")));
    std::filesystem::create_directory(dir.Path("taken"));
    EXPECT_TRUE(FailsWith(file.Commit(), {"Is a directory"}));
  }
  EXPECT_THAT(NamesIn(dir), ElementsAre("taken"));
}

TEST(FilesTest, ReplacingKeepsLinksAndPermissions) {
  const TempDir dir;
  const std::string path = dir.Write("file", "old");
  ASSERT_EQ(chmod(path.c_str(), 0600), 0);
  std::filesystem::create_symlink("file", dir.Path("link"));
  ASSERT_OK(WriteFileAtomically(dir.Path("link"), "new"));
  EXPECT_EQ(FileContents(path), "new");
  EXPECT_TRUE(std::filesystem::is_symlink(dir.Path("link")));
  EXPECT_EQ(std::filesystem::status(path).permissions(),
            std::filesystem::perms{0600});
}

}  // namespace
}  // namespace stoker::test
