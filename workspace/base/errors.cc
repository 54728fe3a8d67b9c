#include "workspace/base/errors.h"

#include <cerrno>
#include <cstring>
#include <exception>
#include <new>
#include <string>
#include <system_error>

#include <absl/strings/cord.h>

#include "stoker/status.h"
#include "workspace/base/printable.h"
#include "workspace/base/process_limits.h"

namespace stoker {
namespace {

constexpr char kEndOfEpochMark[] = "stoker/end_of_epoch";
constexpr char kEndOfDataMark[] = "stoker/end_of_data";
constexpr char kTimeoutMark[] = "stoker/timeout";
constexpr char kStoppedMark[] = "stoker/stopped";

// This is allocated at start-up, for when no memory is left to build a message.
const absl::Status* const kBareOutOfMemory =
    new absl::Status(absl::ResourceExhaustedError("out of memory"));

absl::Status DescribeCurrentException() {
  try {
    throw;
  } catch (const Error& error) {
    if (!error.status().ok()) return error.status();
    return absl::UnknownError("threw an Error that holds no error");
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory" +
                                        internal::MemoryLimitNote());
  } catch (const std::exception& exception) {
    return absl::UnknownError(internal::Cat("threw: ", exception.what()));
  } catch (...) {
    return absl::UnknownError("threw something that is not a std::exception");
  }
}

absl::Status Marked(absl::StatusCode code, std::string_view message,
                    const char* mark) {
  absl::Status status(code, internal::ToAbsl(message));
  status.SetPayload(mark, absl::Cord());
  return status;
}

absl::StatusCode CodeOfErrno(int error_number) {
  switch (error_number) {
    case ENOENT:
      return absl::StatusCode::kNotFound;
    case EACCES:
    case EPERM:
    case EROFS:
      return absl::StatusCode::kPermissionDenied;
    case EDQUOT:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC:
      return absl::StatusCode::kResourceExhausted;
    case EISDIR:
    case ENOTDIR:
      return absl::StatusCode::kFailedPrecondition;
    default:
      return absl::StatusCode::kUnavailable;
  }
}

}  // namespace

Error::Error(absl::Status status)
    : std::runtime_error(std::string(status.message())),
      status_(std::move(status)) {}

bool IsEndOfEpoch(const absl::Status& status) {
  return status.GetPayload(kEndOfEpochMark).has_value();
}
bool IsEndOfData(const absl::Status& status) {
  return status.GetPayload(kEndOfDataMark).has_value();
}
bool IsTimeout(const absl::Status& status) {
  return status.GetPayload(kTimeoutMark).has_value();
}
bool IsStopped(const absl::Status& status) {
  return status.GetPayload(kStoppedMark).has_value();
}

namespace internal {

absl::Status SystemError(int error_number, std::string_view what) {
  // This avoids std::error_category: UBSan needs a spare file descriptor to
  // check that call, and the error may be that none is left.
  char text[128];
  return {
      CodeOfErrno(error_number),
      Cat(Printable(what), ": ", strerror_r(error_number, text, sizeof(text)),
          error_number == EMFILE ? DescriptorLimitNote() : "",
          error_number == ENOMEM ? MemoryLimitNote() : "")};
}

absl::Status Annotate(const absl::Status& status, std::string_view place) {
  if (status.ok()) return status;
  try {
    absl::Status annotated(status.code(),
                           Cat(Printable(place), ": ", status.message()));
    status.ForEachPayload([&](absl::string_view key, const absl::Cord& value) {
      annotated.SetPayload(key, value);
    });
    return annotated;
  } catch (const std::bad_alloc&) {
    return status;
  }
}

absl::Status EndOfEpochStatus(std::string_view message) {
  return Marked(absl::StatusCode::kOutOfRange, message, kEndOfEpochMark);
}
absl::Status EndOfDataStatus(std::string_view message) {
  return Marked(absl::StatusCode::kOutOfRange, message, kEndOfDataMark);
}
absl::Status TimeoutStatus(std::string_view message) {
  return Marked(absl::StatusCode::kDeadlineExceeded, message, kTimeoutMark);
}
absl::Status StoppedStatus(std::string_view message) {
  return Marked(absl::StatusCode::kCancelled, message, kStoppedMark);
}

absl::Status WithoutMarks(absl::Status status) {
  for (const char* mark :
       {kEndOfEpochMark, kEndOfDataMark, kTimeoutMark, kStoppedMark}) {
    // Erasing copies a shared status, for which there may be no memory.
    if (status.GetPayload(mark).has_value()) status.ErasePayload(mark);
  }
  return status;
}

absl::Status CurrentExceptionStatus() {
  try {
    return DescribeCurrentException();
  } catch (const std::bad_alloc&) {
    return *kBareOutOfMemory;
  }
}

}  // namespace internal
}  // namespace stoker
