#include "collectives/transport/end_cause.h"

#include <iterator>
#include <new>
#include <string>

#include <absl/strings/cord.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// The payload is a text such as "leave 2", since Status::ToString prints it.
constexpr char kEndCausePayload[] = "stoker/group_end";
constexpr const char* kEndKindNames[] = {"failure ", "leave ", "loss "};

}  // namespace

absl::Status WithEndCause(const absl::Status& reason, EndCause cause) {
  try {
    absl::Status marked = reason;
    marked.SetPayload(
        kEndCausePayload,
        absl::Cord(
            Cat(kEndKindNames[static_cast<size_t>(cause.kind)], cause.rank)));
    return marked;
  } catch (const std::bad_alloc&) {
    return reason;
  }
}

std::optional<EndCause> EndCauseOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kEndCausePayload);
  if (!payload) return std::nullopt;
  const std::string text(*payload);  // Too short to need an allocation.
  for (size_t kind = 0; kind < std::size(kEndKindNames); ++kind) {
    absl::string_view rest = text;
    if (int rank = 0; absl::ConsumePrefix(&rest, kEndKindNames[kind]) &&
                      absl::SimpleAtoi(rest, &rank)) {
      return EndCause{static_cast<EndCause::Kind>(kind), rank};
    }
  }
  return std::nullopt;
}

bool IsEndBy(EndCause::Kind kind, const absl::Status& status) {
  const std::optional<EndCause> cause = EndCauseOf(status);
  return cause && cause->kind == kind;
}

}  // namespace stoker::internal
