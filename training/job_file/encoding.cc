#include "training/job_file/encoding.h"

#include <iconv.h>

#include <cerrno>
#include <cstdint>
#include <string_view>
#include <utility>

#include <absl/strings/str_replace.h>

#include "data_workers/readers/storage/text_file.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::StatusOr<std::string> ConvertToUtf8(std::string bytes,
                                          const char* encoding) {
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return SystemError(errno, "cannot convert it to UTF-8");
  }
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) {
    return InvalidArgument("it starts like ", encoding, " text, but byte ",
                           bytes.size() - unread, " does not fit that");
  }
  text.resize(text.size() - room);
  return text;
}

}  // namespace

absl::StatusOr<std::string> NormalizeText(std::string bytes) {
  if (const char* encoding = WideEncodingOf(bytes)) {
    STOKER_ASSIGN_OR_RETURN(bytes, ConvertToUtf8(std::move(bytes), encoding));
  }
  bytes.erase(0, bytes.size() - WithoutUtf8Mark(bytes).size());
  return absl::StrReplaceAll(bytes, {{"\r\n", "\n"}, {"\r", "\n"}});
}

}  // namespace stoker::internal
