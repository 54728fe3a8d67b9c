// Whole sources from a real web server, also over TLS and a faulty network.

#include "tests/readers/servers/nginx.h"

#include <cstdlib>
#include <filesystem>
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

TEST_F(FromNginx, AFileThatIsReplacedIsAnError) {
  const Nginx nginx = Serve();
  // It is far longer than what is read while the source opens.
  const auto lines = [](char letter) {
    std::string text(24 << 20, letter);
    for (size_t i = 0; i < text.size(); i += 1 << 16) text[i + 9] = '\n';
    return text;
  };
  const std::string path = site_.Write("a.txt", lines('a'));
  const DataSource source = Ok(OpenReader({.paths = {nginx.url() + "/a.txt"}}));
  // nginx's ETag has the time in seconds.
  const auto later =
      std::filesystem::last_write_time(path) + std::chrono::seconds(2);
  std::filesystem::last_write_time(site_.Write("new", lines('b')), later);
  std::filesystem::rename(site_.Path("new"), path);
  const ReadResult read = ReadSource(source);
  EXPECT_TRUE(FailsWith(read.status, {"a.txt", "changed"}));
  EXPECT_EQ(read.json.find('b'), std::string::npos);
}

}  // namespace
}  // namespace stoker::test
