#include "data_workers/readers/storage/schemes/web/http_transfer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>

#include "data_workers/readers/storage/remote/storage_timeout.h"
#include "data_workers/readers/storage/schemes/web/libcurl.h"
#include "stoker/file_system.h"
#include "stoker/mutex.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

using SteadyClock = std::chrono::steady_clock;
using CurlLong = long;

// A multi handle holds the open connections, and lets a wait be cut short.
struct CurlHandles {
  explicit CurlHandles(const Libcurl& curl)
      : multi(curl.multi_init(), curl.multi_cleanup),
        easy(curl.easy_init(), curl.easy_cleanup) {}

  std::unique_ptr<CURLM, decltype(Libcurl::multi_cleanup)> multi;
  std::unique_ptr<CURL, decltype(Libcurl::easy_cleanup)> easy;
};

// Returns the path in the first of these variables that is set, if any is.
absl::StatusOr<std::string> PathFromEnvironment(
    std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* path = std::getenv(name);
    if (path == nullptr || *path == '\0') continue;
    if (access(path, R_OK) == 0) return path;
    return absl::UnknownError(
        Cat(name, " is ", Quoted(path), ", which cannot be read"));
  }
  return "";
}

}  // namespace

class ConnectionPool {
 public:
  ConnectionPool(const Libcurl& library, absl::Duration longest_silence)
      : curl(library), timeout(longest_silence) {}

  CurlHandles Take() {
    const MutexLock lock(mutex_);
    if (idle_.empty()) return CurlHandles(curl);
    CurlHandles handles = std::move(idle_.back());
    idle_.pop_back();
    return handles;
  }
  void Return(CurlHandles handles) {
    const MutexLock lock(mutex_);
    idle_.push_back(std::move(handles));
  }

  // Whether a host that cannot be reached may be worth another attempt. Until
  // a server has answered, a wrong address is likelier than an outage.
  bool MayBeOutage() {
    const MutexLock lock(mutex_);
    if (!first_unreachable_) first_unreachable_ = SteadyClock::now();
    return has_answer ||
           SteadyClock::now() - *first_unreachable_ < std::chrono::seconds(2);
  }

  const Libcurl& curl;
  const absl::Duration timeout;
  const absl::StatusOr<std::string> ca_file = PathFromEnvironment(
      {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"});
  const std::string ca_folder =
      PathFromEnvironment({"SSL_CERT_DIR"}).value_or("");
  std::atomic<bool> has_answer = false;
  // Parsing a file of authorities takes 20 ms for each connection, so it is
  // left out until the folder of them, which is read on demand, has not been
  // enough.
  std::atomic<bool> needs_ca_file = false;

 private:
  Mutex mutex_;
  std::vector<CurlHandles> idle_ ABSL_GUARDED_BY(mutex_);
  std::optional<SteadyClock::time_point> first_unreachable_
      ABSL_GUARDED_BY(mutex_);
};

namespace {

class CurlTransfer : public HttpTransfer {
 public:
  explicit CurlTransfer(std::shared_ptr<ConnectionPool> pool)
      : pool_(std::move(pool)), curl_(pool_->curl), handles_(pool_->Take()) {}

  ~CurlTransfer() override {
    if (handles_.multi == nullptr || handles_.easy == nullptr) return;
    // This closes a connection whose response is unfinished.
    curl_.multi_remove_handle(handles_.multi.get(), handles_.easy.get());
    curl_.easy_reset(handles_.easy.get());
    curl_.slist_free_all(request_headers_);
    pool_->Return(std::move(handles_));
  }

  bool is_untrusted() const {
    return result_ == CURLE_PEER_FAILED_VERIFICATION;
  }

  absl::Status Send(const HttpRequest& request, bool with_ca_file) {
    url = request.url;
    if (handles_.multi == nullptr || handles_.easy == nullptr) {
      return absl::ResourceExhaustedError("libcurl cannot make a handle");
    }
    // Ranges count the stored bytes, so nothing may be compressed on the way.
    AddHeader("Accept-Encoding: identity");
    if (!request.range.empty()) AddHeader("Range: bytes=" + request.range);
    if (!url.authorization.empty()) {
      AddHeader("Authorization: " + url.authorization);
    }
    Set(CURLOPT_HTTPHEADER, request_headers_);
    Set(CURLOPT_URL, url.text().c_str());
    Set(CURLOPT_NOBODY, CurlLong{request.is_head});
    Set(CURLOPT_USERAGENT, "stoker");
    // Each transfer has a connection to itself, so HTTP/2 would gain nothing.
    Set(CURLOPT_HTTP_VERSION, CurlLong{CURL_HTTP_VERSION_1_1});
    Set(CURLOPT_BUFFERSIZE, CurlLong{256 << 10});
    Set(CURLOPT_NOSIGNAL, CurlLong{1});
    Set(CURLOPT_SUPPRESS_CONNECT_HEADERS, CurlLong{1});
#if LIBCURL_VERSION_NUM >= 0x075700
    Set(CURLOPT_QUICK_EXIT, CurlLong{1});  // A cancel does not wait for DNS.
#endif
    Set(CURLOPT_ERRORBUFFER, error_text_);
    Set(CURLOPT_SOCKOPTFUNCTION, &CloseOnExec);
    Set(CURLOPT_HEADERFUNCTION, &OnHeaderLine);
    Set(CURLOPT_HEADERDATA, this);
    Set(CURLOPT_WRITEFUNCTION, &OnBodyBytes);
    Set(CURLOPT_WRITEDATA, this);
    if (url.origin.starts_with("https:")) {
      STOKER_RETURN_IF_ERROR(pool_->ca_file.status());
      if (!with_ca_file) {
        Set(CURLOPT_CAINFO, static_cast<const char*>(nullptr));
      } else if (!pool_->ca_file->empty()) {
        Set(CURLOPT_CAINFO, pool_->ca_file->c_str());
      }
      if (!pool_->ca_folder.empty()) {
        Set(CURLOPT_CAPATH, pool_->ca_folder.c_str());
      }
    }
    curl_.multi_add_handle(handles_.multi.get(), handles_.easy.get());
    STOKER_RETURN_IF_ERROR(RunUntil([this] { return has_head_; }));
    if (!has_head_) return ErrorOf(CURLE_GOT_NOTHING);
    pool_->has_answer = true;
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> Read(std::span<char> out) override {
    const size_t held = early_.copy(out.data(), out.size());
    early_.erase(0, held);
    room_ = out.subspan(held);
    const absl::Status ran = RunUntil([this] { return room_.empty(); });
    const size_t count = out.size() - std::exchange(room_, {}).size();
    if (count == 0 && !ran.ok()) return ran;
    return count;
  }

 private:
  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_.easy_setopt(handles_.easy.get(), option, value);
  }

  void AddHeader(const std::string& line) {
    request_headers_ = curl_.slist_append(request_headers_, line.c_str());
  }

  static int CloseOnExec(void* /*data*/, curl_socket_t socket,
                         curlsocktype /*purpose*/) {
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
  }

  static size_t OnHeaderLine(char* bytes, size_t /*one*/, size_t size,
                             void* data) {
    constexpr size_t kLargestHead = 1 << 20;
    CurlTransfer& self = *static_cast<CurlTransfer*>(data);
    self.last_heard_ = SteadyClock::now();
    if ((self.head_bytes_ += size) > kLargestHead) return 0;
    if (self.has_head_) return size;  // It is a trailer.
    const absl::string_view line = absl::StripAsciiWhitespace({bytes, size});
    if (line.empty()) {
      CurlLong code = 0;
      self.curl_.easy_getinfo(self.handles_.easy.get(), CURLINFO_RESPONSE_CODE,
                              &code);
      self.status = static_cast<int>(code);
      self.has_head_ = code >= 200;
      if (!self.has_head_) self.headers.clear();
    } else if (const size_t colon = line.find(':');
               colon != absl::string_view::npos) {
      const std::string name = absl::AsciiStrToLower(line.substr(0, colon));
      std::string& value = self.headers[name];
      value = Cat(name == "link" ? value : "",
                  absl::StripAsciiWhitespace(line.substr(colon + 1)));
    }
    return size;
  }

  static size_t OnBodyBytes(char* bytes, size_t /*one*/, size_t size,
                            void* data) {
    CurlTransfer& self = *static_cast<CurlTransfer*>(data);
    self.last_heard_ = SteadyClock::now();
    const size_t fitting = std::min(size, self.room_.size());
    std::copy_n(bytes, fitting, self.room_.data());
    self.room_ = self.room_.subspan(fitting);
    self.early_.append(bytes + fitting, size - fitting);
    return size;
  }

  // Returns OK once `is_done` or the transfer has come to a good end.
  absl::Status RunUntil(absl::FunctionRef<bool()> is_done) {
    constexpr int kPollMilliseconds = 50;
    CURLM* const multi = handles_.multi.get();
    last_heard_ = SteadyClock::now();
    while (!is_done()) {
      if (end_) return *end_;
      if (StorageCallCancelled()) {
        return absl::CancelledError("it was cancelled");
      }
      int count = 0;
      const SteadyClock::time_point before = SteadyClock::now();
      if (curl_.multi_perform(multi, &count) != CURLM_OK) {
        end_ = ErrorOf(CURLE_FAILED_INIT);
      } else if (const CURLMsg* ended = curl_.multi_info_read(multi, &count)) {
        result_ = ended->data.result;
        end_ = ErrorOf(result_);
      } else if (absl::FromChrono(before - last_heard_) > pool_->timeout) {
        end_ = absl::DeadlineExceededError(
            Cat(url.origin, " was silent for ", FormatSeconds(pool_->timeout)));
      } else if (!is_done()) {
        curl_.multi_poll(multi, nullptr, 0, kPollMilliseconds, nullptr);
      }
    }
    return absl::OkStatus();
  }

  // libcurl's detailed text may quote a URL or a proxy's password, so only that
  // about a certificate is shown.
  absl::Status ErrorOf(CURLcode code) const {
    if (code == CURLE_OK) return absl::OkStatus();
    const std::string message =
        Cat(url.origin, ": ", curl_.easy_strerror(code));
    switch (code) {
      case CURLE_COULDNT_RESOLVE_HOST:
      case CURLE_COULDNT_RESOLVE_PROXY:
      case CURLE_COULDNT_CONNECT:
      case CURLE_SSL_CONNECT_ERROR:
        return pool_->MayBeOutage() ? absl::UnavailableError(message)
                                    : absl::UnknownError(message);
      case CURLE_GOT_NOTHING:
      case CURLE_OPERATION_TIMEDOUT:
      case CURLE_PARTIAL_FILE:
      case CURLE_RECV_ERROR:
      case CURLE_SEND_ERROR:
        return absl::UnavailableError(message);
      case CURLE_PEER_FAILED_VERIFICATION:
        return absl::UnknownError(
            Cat("the certificate of ", url.origin, " is not trusted (",
                error_text_, "); SSL_CERT_FILE can name other authorities"));
      case CURLE_URL_MALFORMAT:
        return InvalidArgument("the URL is malformed");
      default:
        return absl::UnknownError(message);
    }
  }

  const std::shared_ptr<ConnectionPool> pool_;
  const Libcurl& curl_;
  CurlHandles handles_;
  curl_slist* request_headers_ = nullptr;
  char error_text_[CURL_ERROR_SIZE] = "";
  size_t head_bytes_ = 0;
  bool has_head_ = false;
  std::span<char> room_;  // What Read has yet to fill.
  std::string early_;     // Bytes that came when there was no room.
  SteadyClock::time_point last_heard_;
  CURLcode result_ = CURLE_OK;
  std::optional<absl::Status> end_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<ConnectionPool>> MakeConnectionPool() {
  STOKER_ASSIGN_OR_RETURN(const Libcurl* curl, LoadLibcurl());
  STOKER_ASSIGN_OR_RETURN(const absl::Duration timeout, StorageTimeout());
  return std::make_shared<ConnectionPool>(*curl, timeout);
}

absl::StatusOr<std::unique_ptr<HttpTransfer>> HttpTransfer::Start(
    const std::shared_ptr<ConnectionPool>& pool, const HttpRequest& request) {
  const bool with_ca_file = pool->needs_ca_file;
  auto transfer = std::make_unique<CurlTransfer>(pool);
  const absl::Status sent = transfer->Send(request, with_ca_file);
  if (sent.ok()) return transfer;
  if (with_ca_file || !transfer->is_untrusted()) return sent;
  pool->needs_ca_file = true;
  return Start(pool, request);
}

absl::StatusOr<std::string> HttpTransfer::ReadUpTo(size_t most) {
  std::string body;
  char piece[1 << 14];
  while (body.size() < most) {
    STOKER_ASSIGN_OR_RETURN(
        const size_t count,
        Read({piece, std::min(sizeof(piece), most - body.size())}));
    if (count == 0) break;
    body.append(piece, count);
  }
  return body;
}

}  // namespace stoker::internal
