#include "data_workers/readers/options/option_errors.h"

#include <absl/strings/cord.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr char kBadOptionPayload[] = "stoker/bad_option";
constexpr char kFileOfOptionPayload[] = "stoker/file_of_option";

}  // namespace

absl::Status BlameOption(absl::Status error, const OptionFault& fault) {
  if (!OptionAtFault(error)) {
    error.SetPayload(fault.in_file ? kFileOfOptionPayload : kBadOptionPayload,
                     absl::Cord(fault.key));
  }
  return error;
}

std::optional<OptionFault> OptionAtFault(const absl::Status& error) {
  if (const auto key = error.GetPayload(kBadOptionPayload)) {
    return OptionFault{std::string(*key)};
  }
  if (const auto key = error.GetPayload(kFileOfOptionPayload)) {
    return OptionFault{std::string(*key), /*in_file=*/true};
  }
  return std::nullopt;
}

absl::Status OptionError(std::string_view key, std::string_view message) {
  return BlameOption(InvalidArgument(message), {std::string(key)});
}

}  // namespace stoker::internal
