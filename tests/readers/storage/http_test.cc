// Single calls on http:// against mocks of servers that behave oddly.

#include <future>
#include <string>

#include "data_workers/readers/storage/remote/storage_call.h"
#include "tests/readers/servers/server_process.h"
#include "tests/readers/storage/web_fixture.h"

namespace stoker::test {
namespace {

class Http : public WebFixture {
 protected:
  void Always(const std::string& response) {
    server_.AnswerWith([response](const HttpMessage&) { return response; });
  }
  std::unique_ptr<File> Open() const { return Ok(storage_->Open(url_)); }

  const std::string body_ = NumberedCsv(0, 30000);
  RecordingServer server_{[this](const HttpMessage& request) {
    return RangeResponse(request, body_, {"ETag: \"1\""});
  }};
  const std::string url_ = server_.url() + "/a.csv";
  const std::shared_ptr<const FileSystem> storage_ = FileSystemByScheme();
};

TEST_F(Http, ReadsRangesWithGetAloneAndAsksForTheStoredBytes) {
  const auto file = Open();
  EXPECT_EQ(Ok(file->Stat()).size, body_.size());
  EXPECT_EQ(Ok(ReadOnce(*file, 1000, 300000)), body_.substr(1000, 300000));
  EXPECT_EQ(Ok(ReadOnce(*file, body_.size() - 3, 9)), "99\n");
  EXPECT_EQ(Ok(ReadOnce(*file, body_.size(), 9)), "");
  EXPECT_EQ(server_.requests().size(), 3);
  for (const HttpMessage& request : server_.requests()) {
    EXPECT_EQ(request.Word(0), "GET");
    EXPECT_EQ(request.Header("accept-encoding"), "identity");
  }
}

TEST_F(Http, EscapesWhatAUrlCannotHoldAndKeepsTheRest) {
  EXPECT_OK(storage_->Stat(server_.url() + "/a b/%2F+=é 5%\r\n?s=%3D+/#part"));
  EXPECT_EQ(server_.requests()[0].Word(1),
            "/a%20b/%2F+=%C3%A9%205%25%0D%0A?s=%3D+/");
  EXPECT_TRUE(FailsWith(storage_->Stat("http:///a.csv"), {"no host"}));
}

TEST_F(Http, AnEmptyFileMayAnswerInTwoWays) {
  for (const int status : {200, 416}) {
    Always(HttpResponse(status));
    EXPECT_EQ(Ok(storage_->Stat(url_)).size, 0);
  }
}

TEST_F(Http, EachResponseTellsTheVersion) {
  for (const std::string header : {"ETag: ", "Last-Modified: "}) {
    const auto serve = [&](const std::string& mark, const std::string& body) {
      server_.AnswerWith([=](const HttpMessage& request) {
        return RangeResponse(request, body, {header + mark});
      });
    };
    serve("1", "abcdef");
    const auto file = Open();
    const uint64_t first = Ok(file->Stat()).version;
    EXPECT_EQ(Ok(ReadOnce(*file, 1, 2)), "bc");
    EXPECT_EQ(Ok(file->Stat()).version, first);
    serve("2", "ABCDEF");
    EXPECT_EQ(Ok(ReadOnce(*file, 1, 2)), "BC");
    EXPECT_NE(Ok(file->Stat()).version, first);
    serve("3", "AB");
    EXPECT_EQ(Ok(ReadOnce(*file, 4, 2)), "");
    EXPECT_EQ(Ok(file->Stat()).size, 2);
  }
}

TEST_F(Http, ARangeFromAReplicaWithAnotherVersionIsAnError) {
  server_.AnswerWith([this](const HttpMessage& request) {
    const bool is_start = request.Header("range").starts_with("bytes=0-");
    return RangeResponse(request, body_, {is_start ? "ETag: 1" : "ETag: 2"});
  });
  EXPECT_TRUE(FailsWith(ReadFiles({.paths = {url_}}).status, {"changed"}));
}

TEST_F(Http, OnlyPassingFailuresAreTransient) {
  using Code = absl::StatusCode;
  for (const auto& answer : std::map<int, Code>{{204, Code::kUnknown},
                                                {400, Code::kUnknown},
                                                {401, Code::kUnauthenticated},
                                                {403, Code::kPermissionDenied},
                                                {404, Code::kNotFound},
                                                {408, Code::kUnavailable},
                                                {429, Code::kUnavailable},
                                                {501, Code::kUnknown},
                                                {503, Code::kUnavailable}}) {
    Always(HttpResponse(answer.first));
    const absl::Status error = storage_->Stat(url_).status();
    EXPECT_EQ(error.code(), answer.second);
    EXPECT_TRUE(FailsWith(error, {"HTTP " + std::to_string(answer.first)}));
  }
  Always(HttpResponse(403, "<Code>ExpiredToken</Code><Token>hush</Token>"));
  const absl::Status error = storage_->Stat(url_ + "?token=hush").status();
  EXPECT_TRUE(FailsWith(error, {"403 ExpiredToken", "may have expired"}));
  EXPECT_FALSE(FailsWith(error, {"hush"}));
}

TEST_F(Http, AHostThatHasNeverAnsweredIsGivenUpSoon) {
  const ReservedPort closed;
  const absl::Status error =
      ReadFiles({.paths = {"http://" + closed.address() + "/a.csv"}}).status;
  EXPECT_TRUE(FailsWith(error, {closed.address(), "connect"}));
  EXPECT_FALSE(FailsWith(error, {"gave up after 16"}));
}

TEST_F(Http, RefusesAnotherRangeAnEncodingAndAWebPage) {
  const auto file = Open();
  for (const char* range : {"bytes 0-2/9", "bytes 4-9/99", "bytes 4-6/*", ""}) {
    Always(HttpResponse(206, "abc", {std::string("Content-Range: ") + range}));
    EXPECT_TRUE(FailsWith(ReadOnce(*file, 4, 3), {"from byte 4", range}));
  }
  Always(HttpResponse(200, "abc", {"Content-Encoding: br"}));
  EXPECT_TRUE(FailsWith(storage_->Stat(url_), {"Content-Encoding br"}));
  Always(HttpResponse(200, "\n<!DOCTYPE html>", {"Content-Type: text/html"}));
  EXPECT_TRUE(FailsWith(storage_->Stat(url_), {"web page"}));
  EXPECT_OK(storage_->Stat(server_.url() + "/a.html"));
}

TEST_F(Http, AnObjectThatIsStoredWithGzipIsReadAsCompressed) {
  server_.AnswerWith([](const HttpMessage& request) {
    return RangeResponse(request, Gzipped("a\nb\n"),
                         {"Content-Encoding: gzip"});
  });
  EXPECT_EQ(ReadFiles({.paths = {server_.url() + "/a.txt"}}).json,
            "{'text':'a'}\n{'text':'b'}\n");
}

TEST_F(Http, AServerThatIgnoresRangesIsNotAskedForEachOfThem) {
  std::string chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
  chunked +=
      internal::Cat(absl::Hex(body_.size()), "\r\n", body_, "\r\n0\r\n\r\n");
  for (const std::string& response : {HttpResponse(200, body_), chunked}) {
    Always(response);
    const size_t before = server_.requests().size();
    const auto storage = FileSystemByScheme();
    const FileInfo info = Ok(storage->Stat(url_));
    EXPECT_EQ(info.size, body_.size());
    const auto read = [&](int64_t offset) {
      for (; offset < info.size; offset += 9001) {
        EXPECT_EQ(
            Ok(ReadOnce(*Ok(storage->OpenListed(url_, info)), offset, 999)),
            body_.substr(offset, 999));
      }
    };
    auto other = std::async(std::launch::async, read, 200000);
    read(7);
    other.get();
    read(0);
    EXPECT_LE(server_.requests().size() - before, 3);
  }
  Export("TMPDIR", folder_.Path("absent"));
  EXPECT_TRUE(FailsWith(storage_->Stat(url_), {"only whole files", "absent"}));
}

TEST_F(Http, RemembersARedirectUntilItsTargetExpires) {
  const auto redirect_to = [&](const std::string& signature) {
    server_.AnswerWith([this, signature](const HttpMessage& request) {
      if (request.Word(1) == "/a.csv") {
        return HttpResponse(302, "", {"Location: x/../blob?" + signature});
      }
      return request.Word(1) == "/blob?" + signature
                 ? RangeResponse(request, body_)
                 : HttpResponse(403);
    });
  };
  redirect_to("one");
  const auto file = Open();
  EXPECT_EQ(Ok(ReadOnce(*file, 3, 4)), "name");
  EXPECT_EQ(server_.requests().size(), 3);
  redirect_to("two");
  EXPECT_EQ(Ok(ReadOnce(*file, 3, 4)), "name");
  EXPECT_EQ(Ok(ReadOnce(*file, 3, 4)), "name");
  EXPECT_EQ(server_.requests().size(), 7);
}

TEST_F(Http, RefusesRedirectsThatLoopOrLeaveTheWeb) {
  Always(HttpResponse(307, "", {"Location: /again"}));
  EXPECT_TRUE(FailsWith(storage_->Stat(url_), {"more than 10 times"}));
  Always(HttpResponse(302, "", {"Location: file://" + folder_.Write("a", "")}));
  EXPECT_TRUE(FailsWith(storage_->Stat(url_), {"no http(s) URL"}));
}

TEST_F(Http, UsesTheProxyOfTheEnvironment) {
  const ReservedPort closed;
  const std::string url = "http://" + closed.address() + "/a.csv";
  Export("http_proxy", server_.url());
  EXPECT_EQ(Ok(storage_->Stat(url)).size, body_.size());
  EXPECT_EQ(server_.requests()[0].Word(1), url);
}

TEST_F(Http, ABodyThatIsCutShortGivesItsBytes) {
  const HttpServer cutting([](const HttpMessage&, Connection& client) {
    client.Send("HTTP/1.1 206 \r\nContent-Range: bytes 2-8/9\r\n");
    client.Send("Content-Length: 7\r\n\r\nabc");
    throw Disconnected();
  });
  const auto file = Ok(storage_->OpenListed(cutting.url() + "/a", {.size = 9}));
  EXPECT_EQ(Ok(ReadOnce(*file, 2, 7)), "abc");
}

TEST_F(Http, SilenceEndsWithTheTimeoutOrACancel) {
  std::promise<void> asked;
  std::once_flag once;
  const HttpServer silent([&](const HttpMessage&, Connection& client) {
    std::call_once(once, [&] { asked.set_value(); });
    client.StallUntilClosed();
  });
  const auto stat_with_timeout = [&](const char* seconds) {
    Export("STOKER_STORAGE_TIMEOUT", seconds);
    return FileSystemByScheme()->Stat(silent.url() + "/a").status();
  };
  internal::StorageCall call;
  auto cancelled = std::async(std::launch::async, [&] {
    const internal::StorageCall::Scope scope(call);
    return stat_with_timeout("inf");
  });
  asked.get_future().wait();
  call.Cancel();
  EXPECT_TRUE(absl::IsCancelled(cancelled.get()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(stat_with_timeout("0.05")));
  EXPECT_TRUE(FailsWith(stat_with_timeout("soon"), {"STOKER_STORAGE_TIMEOUT"}));
}

}  // namespace
}  // namespace stoker::test
