// hf:// against a mock of the Hub, and of the store to which it redirects.

#include <filesystem>
#include <string>

#include <absl/strings/str_join.h>

#include "data_workers/readers/storage/schemes/web/url.h"
#include "stoker/random.h"
#include "tests/readers/same_as_disk.h"
#include "tests/readers/storage/web_fixture.h"

namespace stoker::test {
namespace {

using internal::Cat;

// The data set "me/set" has the files of `files_`. Those whose names end with
// "gz" are large files, which lie in the store.
class Hub : public WebFixture {
 protected:
  Hub() { Export("HF_ENDPOINT", hub_.url() + "/"); }

  static std::string HashOf(const std::string& path) {
    return Cat(absl::Hex(HashBytes(FileContents(path))));
  }

  std::string Resolve(const HttpMessage& request,
                      const std::string& name) const {
    const std::string path = files_.path() + internal::PercentDecode(name);
    if (!std::filesystem::is_regular_file(path)) {
      return HttpResponse(404, "", {"X-Error-Code: EntryNotFound"});
    }
    const std::string tag = Cat("ETag: \"", HashOf(path), "\"");
    if (request.Word(0) == "HEAD") {
      return HttpResponse(200, "", {tag, "X-Repo-Commit: c0"});
    }
    if (name.ends_with("gz")) {
      return HttpResponse(302, "",
                          {"Location: " + store_.url() + name,
                           "X-Repo-Commit: c0", "X-Linked-" + tag});
    }
    return RangeResponse(request, FileContents(path),
                         {tag, "X-Repo-Commit: c0"});
  }

  // A page has two entries.
  std::string Tree(const std::string& start, const std::string& rest) const {
    const std::string name = rest.substr(0, rest.find('?'));
    const size_t first =
        name == rest ? 0
                     : std::stoul(rest.substr(rest.find('=', name.size()) + 1));
    const std::string folder = files_.path() + internal::PercentDecode(name);
    if (!std::filesystem::is_directory(folder)) {
      return HttpResponse(404, "", {"X-Error-Code: EntryNotFound"});
    }
    std::vector<std::string> items;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string path = entry.path();
      const bool is_file = entry.is_regular_file();
      const std::string id =
          Cat(R"("oid":")", is_file ? HashOf(path) : "", "\"");
      items.push_back(
          Cat(R"({"path":")", path.substr(files_.path().size() + 1),
              R"(","type":")", is_file ? "file" : "directory", R"(","size":)",
              is_file ? entry.file_size() : 0, ",",
              path.ends_with("gz") ? Cat(R"("oid":"0","lfs":{)", id, "}") : id,
              "}"));
    }
    std::vector<std::string> headers;
    if (first + 2 < items.size()) {
      headers = {Cat("Link: <", hub_.url(), start, name, "?cursor=", first + 2,
                     ">; rel=\"next\"")};
      items.resize(first + 2);
    }
    return HttpResponse(
        200,
        Cat("[", absl::StrJoin(items.begin() + first, items.end(), ","), "]"),
        headers);
  }

  const TempDir files_;
  RecordingServer store_{[this](const HttpMessage& request) {
    return RangeResponse(
        request,
        FileContents(files_.path() + internal::PercentDecode(request.Word(1))),
        {"ETag: \"the store's own\""});
  }};
  RecordingServer hub_{[this](const HttpMessage& request) {
    const std::string target = request.Word(1);
    const std::string file = "/datasets/me/set/resolve/main";
    const std::string tree = "/api/datasets/me/set/tree/main";
    return target.starts_with(file)
               ? Resolve(request, target.substr(file.size()))
           : target.starts_with(tree) ? Tree(tree, target.substr(tree.size()))
                                      : HttpResponse(401);
  }};
};

TEST_F(Hub, GivesTheSameAsTheDiskAndKeepsTheTokenFromTheStore) {
  Export("HF_TOKEN", "hf_made_up");
  WriteEveryFormat(files_.path());
  ExpectSameAsFromDisk(files_.path(), "hf://datasets/me/set", true);
  for (const HttpMessage& request : hub_.requests()) {
    EXPECT_EQ(request.Header("authorization"), "Bearer hf_made_up");
  }
  EXPECT_FALSE(store_.requests().empty());
  for (const HttpMessage& request : store_.requests()) {
    EXPECT_EQ(request.head.find("hf_made_up"), std::string::npos);
  }
}

TEST_F(Hub, ListingsAndResponsesAgreeOnTheVersionUntilItChanges) {
  for (const char* name : {"a", "b.gz", "c#?%20"}) files_.Write(name, "old");
  const auto storage = FileSystemByScheme();
  const auto entries = Ok(storage->ListWithInfo("hf://datasets/me/set"));
  EXPECT_EQ(entries.size(), 3);
  for (const FolderEntry& entry : entries) {
    const std::string path = "hf://datasets/me/set/" + entry.name;
    EXPECT_EQ(entry.info.size, 3);
    EXPECT_EQ(Ok(storage->Stat(path)).version, entry.info.version);
    const auto file = Ok(storage->OpenListed(path, entry.info));
    EXPECT_EQ(Ok(ReadOnce(*file, 1, 2)), "ld");
    EXPECT_EQ(Ok(file->Stat()).version, entry.info.version);
    files_.Write(entry.name, "new");
    EXPECT_NE(Ok(storage->Stat(path)).version, entry.info.version);
    EXPECT_EQ(Ok(ReadOnce(*file, 1, 2)), "ew");
    EXPECT_NE(Ok(file->Stat()).version, entry.info.version);
  }
}

TEST_F(Hub, PathsNameTheKindAndTheRevision) {
  const auto storage = FileSystemByScheme();
  for (const auto& entry :
       KeyValues{{"me/net/a b", "/me/net/resolve/main/a%20b"},
                 {"models/me/net@v1/a", "/me/net/resolve/v1/a"},
                 {"me/net@x%2Fy/", "/api/models/me/net/tree/x%2Fy"},
                 {"datasets/me/set@refs/convert/parquet/a/b",
                  "/datasets/me/set/resolve/refs%2Fconvert%2Fparquet/a/b"}}) {
    EXPECT_FALSE(storage->Stat("hf://" + entry.first).ok());
    EXPECT_EQ(hub_.requests().back().Word(1), entry.second);
  }
  for (const char* path : {"datasets/set", "datasets/me/*/a", "me/net/../a"}) {
    EXPECT_TRUE(FailsWith(storage->Stat(Cat("hf://", path)), {"OWNER/NAME"}));
  }
}

TEST_F(Hub, TakesTheSavedTokenUnlessTheVariableHasOne) {
  const auto authorization = [&] {
    EXPECT_OK(FileSystemByScheme()->Stat("hf://datasets/me/set"));
    return hub_.requests().back().Header("authorization");
  };
  EXPECT_EQ(authorization(), "");
  folder_.Write("token", "saved\n");
  EXPECT_EQ(authorization(), "Bearer saved");
  Export("HF_TOKEN", "given");
  EXPECT_EQ(authorization(), "Bearer given");
  Export("HF_TOKEN", "two\nlines");
  EXPECT_TRUE(FailsWith(FileSystemByScheme()->Stat("hf://me/net"),
                        {"HF_TOKEN", "line break"}));
}

TEST_F(Hub, ExplainsWhatIsMissingOrClosed) {
  const auto open = [](const std::string& path) {
    return OpenReader({.paths = {"hf://datasets/" + path}}).status();
  };
  EXPECT_TRUE(FailsWith(open("me/set/a.csv"), {"a.csv", "no such file"}));
  EXPECT_TRUE(FailsWith(open("me/set/*.csv"), {"no file matches"}));
  EXPECT_TRUE(FailsWith(open("me/other/*.csv"), {"private", "set HF_TOKEN"}));
  const auto always = [&](const std::string& response) {
    hub_.AnswerWith([response](const HttpMessage&) { return response; });
  };
  always(HttpResponse(403, "", {"X-Error-Code: GatedRepo"}));
  EXPECT_TRUE(FailsWith(open("me/set/a.csv"), {"gated", "accept its terms"}));
  always(HttpResponse(404, "", {"X-Error-Code: RevisionNotFound"}));
  EXPECT_TRUE(FailsWith(open("me/set@v9/*.csv"), {"no such revision"}));
  always(HttpResponse(200, "[1]"));
  EXPECT_TRUE(FailsWith(open("me/set"), {"not a list of files"}));
  always(HttpResponse(200, "[]", {"Link: <?cursor=1>; rel=\"next\""}));
  EXPECT_TRUE(FailsWith(open("me/set"), {"in a circle"}));
}

}  // namespace
}  // namespace stoker::test
