// Whole sources from a real web server, also over TLS and a faulty network.

#include "tests/readers/servers/nginx.h"

#include <cstdlib>
#include <filesystem>
#include <future>
#include <string>

#include "tests/readers/same_as_disk.h"
#include "tests/readers/servers/relay.h"
#include "tests/readers/storage/web_fixture.h"

namespace stoker::test {
namespace {

class FromNginx : public WebFixture {
 protected:
  Nginx Serve(const std::string& directives = "") const {
    return {folder_.path(), "root " + site_.path() + "; " + directives};
  }

  // Makes an authority, and a certificate that it has signed for `address`.
  // Returns the directives that use the certificate.
  std::string Certify(const std::string& address) const {
    const std::string make =
        " && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
        "-nodes 2>>openssl.log ";
    const std::string command = internal::Cat(
        "cd '", folder_.path(), "'", make,
        "-subj /CN=authority -keyout ca.key -out ca.pem", make,
        "-subj /CN=site -CA ca.pem -CAkey ca.key -keyout site.key -out "
        "site.pem -addext subjectAltName=IP:",
        address);
    EXPECT_EQ(std::system(command.c_str()), 0)
        << FileContents(folder_.Path("openssl.log"));
    return internal::Cat("ssl_certificate ", folder_.Path("site.pem"),
                         "; ssl_certificate_key ", folder_.Path("site.key"),
                         ";");
  }

  // A text that is far longer than what is read while a source opens.
  static std::string LongLines(char letter) {
    std::string text(8 << 20, letter);
    for (size_t i = 9; i < text.size(); i += 1 << 16) text[i] = '\n';
    return text;
  }

  // The new file is later by whole seconds, which are what nginx's ETag holds.
  void Replace(const std::string& name, const std::string& bytes) const {
    const auto time = std::filesystem::last_write_time(site_.Path(name));
    std::filesystem::last_write_time(site_.Write("new", bytes),
                                     time + std::chrono::seconds(2));
    std::filesystem::rename(site_.Path("new"), site_.Path(name));
  }

  const TempDir site_;
};

TEST_F(FromNginx, EveryFormatIsTheSameAsFromDisk) {
  WriteEveryFormat(site_.path());
  const Nginx nginx = Serve("gzip on; gzip_types *; gzip_min_length 1;");
  ExpectSameAsFromDisk(site_.path(), nginx.url(), false);
}

TEST_F(FromNginx, EveryFormatIsTheSameWithoutRanges) {
  WriteEveryFormat(site_.path());
  const Nginx nginx = Serve("max_ranges 0;");
  ExpectSameAsFromDisk(site_.path(), nginx.url(), false);
}

TEST_F(FromNginx, EveryFormatIsTheSameWhenOneRequestInTenFails) {
  WriteEveryFormat(site_.path());
  Export("STOKER_STORAGE_TIMEOUT", "0.3");
  const Nginx nginx = Serve();
  const Relay relay(nginx.port(), {.fail_one_in = 10});
  do {
    ExpectSameAsFromDisk(site_.path(), relay.url(), false);
  } while (relay.counts().faults.size() < 5 && !HasFailure());
}

TEST_F(FromNginx, KeepsItsConnection) {
  site_.Write("a", std::string(1 << 20, 'a'));
  const Nginx nginx =
      Serve("location /b { return 302 $scheme://$http_host/a; }");
  const Relay relay(nginx.port());
  const auto storage = FileSystemByScheme();
  EXPECT_TRUE(absl::IsNotFound(storage->Stat(relay.url() + "/c").status()));
  const auto file = Ok(storage->Open(relay.url() + "/b"));
  for (const int size : {1, 70000, 1 << 20}) {
    EXPECT_EQ(Ok(ReadOnce(*file, 0, size)).size(), size);
  }
  EXPECT_EQ(relay.counts().requests, 6);
  EXPECT_EQ(relay.counts().connections, 1);
}

TEST_F(FromNginx, FoldersAndGlobsAreRefusedWithAdvice) {
  std::filesystem::create_directory(site_.Path("d"));
  site_.Write("d/a.csv", NumberedCsv(0, 2));
  const Nginx nginx = Serve("autoindex on;");
  for (const char* path : {"", "/d", "/d/", "/d/*.csv", "/*/[ab].csv"}) {
    EXPECT_TRUE(FailsWith(OpenReader({.paths = {nginx.url() + path}}),
                          {"cannot list", "{000..127}"}))
        << path;
  }
  EXPECT_TRUE(FailsWith(OpenReader({.paths = {nginx.url() + "/d/{a,b}.csv"}}),
                        {"/d/b.csv", "HTTP 404"}));
}

TEST_F(FromNginx, TrustsOnlyACertificateOfAKnownAuthorityForThatHost) {
  site_.Write("a.txt", "a\n");
  const auto read = [](const Nginx& from) {
    return ReadFiles({.paths = {from.url() + "/a.txt"}});
  };
  const Nginx nginx = Serve(Certify("127.0.0.1"));
  EXPECT_TRUE(FailsWith(read(nginx).status, {"certificate", "SSL_CERT_FILE"}));
  for (const char* name :
       {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    Export(name, folder_.Path("absent.pem"));
    EXPECT_TRUE(FailsWith(read(nginx).status, {name, "absent.pem"}));
    Export(name, folder_.Path("ca.pem"));
    EXPECT_EQ(read(nginx).json, "{'text':'a'}\n");
    Export(name, "");
  }
  const std::string rehash = "openssl rehash '" + folder_.path() + "'";
  ASSERT_EQ(std::system(rehash.c_str()), 0);
  Export("SSL_CERT_DIR", folder_.path());
  EXPECT_EQ(read(nginx).json, "{'text':'a'}\n");
  Export("SSL_CERT_DIR", "");
  Export("SSL_CERT_FILE", folder_.Path("ca.pem"));
  const Nginx impostor = Serve(Certify("127.0.0.2"));
  EXPECT_TRUE(FailsWith(read(impostor).status, {"not trusted", "name"}));
}

TEST_F(FromNginx, HttpsDoesNotLeadToHttp) {
  site_.Write("a.txt", "a\n");
  const Nginx plain = Serve();
  const Nginx nginx =
      Serve(Certify("127.0.0.1") + "return 302 " + plain.url() + "/a.txt;");
  Export("SSL_CERT_FILE", folder_.Path("ca.pem"));
  EXPECT_TRUE(FailsWith(OpenReader({.paths = {nginx.url() + "/a.txt"}}),
                        {"not encrypted"}));
}

TEST_F(FromNginx, APasswordGoesOnlyToItsOwnHost) {
  site_.Write("a.txt", "a\n");
  const Nginx other = Serve("if ($http_authorization) { return 400; }");
  const Nginx nginx = Serve(internal::Cat(
      "auth_basic site; auth_basic_user_file ",
      folder_.Write("users", "me:{PLAIN}p@ss\n"),
      "; location /here.txt { return 302 /a.txt; }",
      "location /away.txt { return 302 ", other.url(), "/a.txt; }"));
  const std::string host = nginx.url().substr(7);
  for (const char* name : {"/a.txt", "/here.txt", "/away.txt"}) {
    const ReadResult read =
        ReadFiles({.paths = {"http://me:p%40ss@" + host + name}});
    EXPECT_EQ(read.json, "{'text':'a'}\n") << name << read.status;
  }
  const absl::Status refused =
      OpenReader({.paths = {"http://me:hush@" + host + "/a.txt"}}).status();
  EXPECT_TRUE(FailsWith(refused, {"HTTP 401", "/a.txt"}));
  EXPECT_FALSE(FailsWith(refused, {"hush"})) << refused;
}

TEST_F(FromNginx, AFileThatIsReplacedIsAnError) {
  const Nginx nginx = Serve();
  site_.Write("a.txt", LongLines('a'));
  const DataSource source = Ok(OpenReader({.paths = {nginx.url() + "/a.txt"}}));
  Replace("a.txt", LongLines('b'));
  const ReadResult read = ReadSource(source);
  EXPECT_TRUE(FailsWith(read.status, {"a.txt", "changed"}));
  EXPECT_EQ(read.json.find('b'), std::string::npos);
}

TEST_F(FromNginx, ACachedFileIsFetchedAgainOnlyWhenItHasChanged) {
  site_.Write("a.csv", NumberedCsv(1000, 2000));
  const Nginx nginx = Serve();
  const Relay relay(nginx.port());
  const auto requests_to_read = [&](int first) {
    const int64_t before = relay.counts().requests;
    const ReadResult read =
        ReadFiles({.paths = {relay.url() + "/a.csv"},
                   .options = {{"columns", "id:int64,name"},
                               {"cache_dir", folder_.Path("cache")}}},
                  {.source = {.name = "files", .batch_size = 500}});
    EXPECT_TRUE(read.json == NumberedJson(first, 2000)) << read.status;
    return relay.counts().requests - before;
  };
  EXPECT_EQ(requests_to_read(1000), 2);
  EXPECT_EQ(requests_to_read(1000), 1);  // That one asks for the version.
  Replace("a.csv", NumberedCsv(5000, 2000));
  EXPECT_EQ(requests_to_read(5000), 2);
}

TEST_F(FromNginx, ASignedQueryIsSentButNeverShownOrSaved) {
  site_.Write("a-0.csv", NumberedCsv(0, 20) + "x,y\n1,2,3\n");
  site_.Write("a-1.csv", NumberedCsv(20, 20));
  const Nginx nginx = Serve(
      "if ($request_method != GET) { return 403; }"
      "if ($args !~ ^expires=1&sig=hush) { return 403; }");
  const auto reader = [&](const std::string& name, const char* signature) {
    return ReaderOptions{
        .paths = {nginx.url() + name + "?expires=1&sig=" + signature},
        .options = {{"columns", "id:int64,name"}}};
  };
  const auto log = std::make_shared<CapturedLog>();
  const auto context = Context::Create({.log_sink = log});
  ASSERT_OK(context->timeline().Start({.path = folder_.Path("timeline.json")}));
  std::string shown;
  for (const char* name : {"/a-{0..1}.csv", "/absent.csv", "/*.csv"}) {
    ReaderOptions options = reader(name, "hush/1.tar");
    options.context = context;
    const ReadResult read = ReadFiles(options);
    EXPECT_TRUE(FailsWith(read.status, {".csv"}));
    shown += read.status.ToString() + read.state.Serialize();
  }
  ASSERT_OK(context->timeline().Stop());
  shown += FileContents(folder_.Path("timeline.json"));
  for (const std::string& line : log->lines()) shown += line;
  EXPECT_THAT(shown, testing::Not(testing::HasSubstr("hush")));

  // The signature is no part of the state, so a new one goes on from there.
  const ReadResult first =
      ReadFiles(reader("/a-1.csv", "hush1"), {.batches = 2});
  EXPECT_EQ(first.json, NumberedJson(20, 6)) << first.status;
  const ReadResult rest = ReadFiles(reader("/a-1.csv", "hush2"),
                                    {.sampling = {.resume = first.state}});
  EXPECT_EQ(rest.json, NumberedJson(26, 14)) << rest.status;
}

TEST_F(FromNginx, AStallIsReportedAndDoesNotHoldUpStop) {
  site_.Write("a.txt", LongLines('a'));
  Export("STOKER_STORAGE_TIMEOUT", "inf");
  const Nginx nginx = Serve();
  Relay relay(nginx.port());
  const auto log = std::make_shared<CapturedLog>();
  const auto context = Context::Create(
      {.log_sink = log, .stall_warning = absl::Milliseconds(100)});
  const DataSource source = Ok(OpenReader(
      {.paths = {relay.url() + "/a.txt?sig=hush"}, .context = context}));
  relay.Set({.fail_one_in = 1, .faults = {Fault::kStall}});
  DataWorkers workers{Workspace(context)};
  Coordinator* coordinator =
      Ok(workers.AddSource({.name = "files", .batch_size = 1000}, source));
  ASSERT_OK(workers.Start());
  auto batch = std::async(std::launch::async,
                          [&] { return coordinator->queue().Dequeue(); });
  relay.AwaitFaults(1);
  size_t line = log->lines().size();
  while (log->AwaitLine(line).find("attempt 1") == std::string::npos) ++line;
  EXPECT_THAT(log->AwaitLine(line), testing::HasSubstr(relay.url() + "/a.txt"));
  EXPECT_THAT(log->AwaitLine(line), testing::Not(testing::HasSubstr("hush")));
  EXPECT_OK(workers.Stop());
  EXPECT_TRUE(IsStopped(batch.get().status()));
}

}  // namespace
}  // namespace stoker::test
