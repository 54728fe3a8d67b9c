// gs:// and abfs://, against mocks of the few requests that a reader makes, and
// what all object stores share.

#include <future>
#include <mutex>

#include "data_workers/readers/storage/remote/storage_call.h"
#include "tests/readers/reading.h"
#include "tests/readers/servers/http_server.h"
#include "tests/readers/servers/minio.h"
#include "tests/readers/servers/nginx.h"

#ifdef STOKER_HAVE_ARROW
namespace stoker::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST(CloudStorage, GoogleListsFoldersThatHaveNoMarker) {
  const HttpServer server([](const HttpMessage& request, Connection& client) {
    const auto item = [](const std::string& name) {
      return R"({"bucket":"b","size":"3","timeCreated":"2001-09-09T01:46:40.7Z","etag":"e","name":")" +
             name + "\"}";
    };
    const std::string target = request.Word(1);
    const bool is_flat = target.find("delimiter=") != std::string::npos;
    client.Send(HttpResponse(
        200, target.find("prefix=d%2F") == std::string::npos ? item("d/a")
             : is_flat
                 ? R"({"prefixes":["d/e/"],"items":[)" + item("d/a") + "]}"
                 : R"({"items":[)" + item("d/a") + "," + item("d/e/f") + "," +
                       item("d/e/g/h") + "]}"));
  });
  IsolateCloudClients(server.url());
  const auto storage = FileSystemByScheme();
  const auto entries = Ok(storage->ListWithInfo("gs://b/d/"));
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(entries[0].name, "a");
  EXPECT_EQ(entries[0].info.version, 1'000'000'000);
  EXPECT_EQ(entries[1].name, "e");
  EXPECT_TRUE(entries[1].info.is_folder);
  const FileInfo info = Ok(storage->Stat("gs://b/d/a"));
  EXPECT_EQ(info.size, 3);
  EXPECT_EQ(info.version, entries[0].info.version);
  EXPECT_NE(info.inode, 0);
}

TEST(CloudStorage, AzureTakesEachFormOfUrlAndKeepsItsTokenOutOfErrors) {
  const HttpServer server([](const HttpMessage& request, Connection& client) {
    const std::string target = request.Word(1);
    EXPECT_THAT(target, HasSubstr("sig=made-up-signature"));
    if (!target.starts_with("/madeup/box/a%20b?")) {
      return client.Send(
          HttpResponse(403, "", {"x-ms-error-code: AuthorizationFailure"}));
    }
    std::vector<std::string> headers = {
        "ETag: \"1\"", "Last-Modified: Sun, 09 Sep 2001 01:46:40 GMT",
        "x-ms-creation-time: Sun, 09 Sep 2001 01:46:40 GMT",
        "x-ms-blob-type: BlockBlob", "x-ms-server-encrypted: true"};
    if (request.Word(0) == "HEAD") {
      const std::string whole = HttpResponse(200, "abcde", headers);
      return client.Send(whole.substr(0, whole.size() - 5));
    }
    EXPECT_EQ(request.Header("x-ms-range"), "bytes=2-4");
    headers.emplace_back("Content-Range: bytes 2-4/5");
    client.Send(HttpResponse(206, "cde", headers));
  });
  IsolateCloudClients(server.url());
  const auto storage = FileSystemByScheme();
  for (const char* url :
       {"abfs://box/a b", "abfss://box@madeup.dfs.core.windows.net/a b",
        "abfs://madeup.blob.core.windows.net/box/a b"}) {
    const auto file = Ok(storage->Open(url));
    std::string out(9, '-');
    EXPECT_EQ(Ok(file->Read(2, out)), 3);
    EXPECT_THAT(out, StartsWith("cde-"));
    EXPECT_EQ(Ok(file->Stat()).version, 1'000'000'000);
  }
  const absl::Status denied = storage->Stat("abfs://box/other").status();
  EXPECT_TRUE(absl::IsPermissionDenied(denied)) << denied;
  EXPECT_THAT(denied.ToString(), Not(HasSubstr("made-up-signature")));
}

TEST(CloudStorage, TheCertificateOfAnS3EndpointIsVerified) {
  const TempDir files;
  const std::string make_certificate =
      "cd " + files.path() +
      " && mkdir b && openssl req -x509 -nodes -newkey ec "
      "-pkeyopt ec_paramgen_curve:P-256 -keyout key -out cert -subj /CN=test "
      "-addext subjectAltName=IP:127.0.0.1 2>log";
  ASSERT_EQ(std::system(make_certificate.c_str()), 0);
  files.Write("b/a", "abc");
  const Nginx nginx(files.path(),
                    "root " + files.path() + "; ssl_certificate " +
                        files.Path("cert") + "; ssl_certificate_key " +
                        files.Path("key") + ";");
  IsolateCloudClients(nginx.url());
  const absl::Status refused = FileSystemByScheme()->Stat("s3://b/a").status();
  EXPECT_TRUE(absl::IsFailedPrecondition(refused)) << refused;
  EXPECT_TRUE(FailsWith(refused, {"certificate"}));
  SetVariable("AWS_CA_BUNDLE", files.Path("cert"));
  EXPECT_EQ(Ok(FileSystemByScheme()->Stat("s3://b/a")).size, 3);
}

TEST(CloudStorage, BadUrlsAreRefusedWithoutARequest) {
  const HttpServer server([](const HttpMessage& request, Connection& client) {
    ADD_FAILURE() << request.head;
    client.Send(HttpResponse(400));
  });
  IsolateCloudClients(server.url());
  for (const auto& [url, cause] : std::map<std::string, std::string>{
           {"s3://", "no bucket"},
           {"s3://key:hunter2@b/a", "no user"},
           {"s3://b/a?X-Amz-Signature=hunter2", "query"},
           {"gs://b/x/../a", "\"..\""},
           {"abfs://box@madeup.dfs.invalid/a", "its host must be"}}) {
    const absl::Status status = FileSystemByScheme()->Stat(url).status();
    EXPECT_TRUE(FailsWith(status, {cause})) << url;
    EXPECT_THAT(status.ToString(), Not(HasSubstr("hunter2")));
  }
}

TEST(CloudStorageDeathTest, TheProcessExitsCleanlyWithAStalledRequest) {
  const auto leave_a_request_behind = [] {
    std::once_flag once;
    std::promise<void> asked;
    // The exit joins its threads, after it has waited for the request.
    static const HttpServer server([&](const HttpMessage&, Connection& client) {
      std::call_once(once, [&] { asked.set_value(); });
      client.StallUntilClosed();
    });
    IsolateCloudClients(server.url());
    SetVariable("STOKER_STORAGE_TIMEOUT", "3");
    internal::StorageCall call;
    call.Cancel();
    const internal::StorageCall::Scope scope(call);
    const absl::Status status = FileSystemByScheme()->Stat("s3://b/a").status();
    asked.get_future().wait();
    std::exit(absl::IsCancelled(status) ? 7 : 1);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(leave_a_request_behind(), ::testing::ExitedWithCode(7),
              "^(stoker: warning: the exit waits[^\n]*\n)?$");
}

}  // namespace
}  // namespace stoker::test
#endif  // STOKER_HAVE_ARROW
