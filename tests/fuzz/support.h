// What the fuzz targets share.

#ifndef STOKER_TESTS_FUZZ_SUPPORT_H_
#define STOKER_TESTS_FUZZ_SUPPORT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "stoker/context.h"
#include "workspace/base/text.h"

namespace stoker::fuzz {

using internal::Cat;

// Reports a finding unless `holds`.
template <typename... Pieces>
void Require(bool holds, const Pieces&... message) {
  if (!holds) throw std::logic_error(Cat(message...));
}
void RequireOk(const absl::Status& status);
void RequireSame(std::string_view what, std::string_view left,
                 std::string_view right);
void RequireJsonLines(std::string_view text);

// An error must be one that the product meant to give, and not an exception of
// the standard library that it has only caught.
void RequireClearError(std::string_view message, std::string_view input);
// The same, and returns status.ok().
bool Accepted(const absl::Status& status, std::string_view input);

std::vector<std::string> Split(std::string_view text, std::string_view mark);

// An input whose first line is KEY=VALUE&KEY=VALUE.
struct Input {
  explicit Input(std::string_view text);

  // These remove the option.
  bool TakeFlag(const std::string& key) { return options.erase(key) > 0; }
  std::string TakeText(const std::string& key, std::string fallback = "");
  // From 0 to `most`; 0 if it is absent.
  int TakeNumber(const std::string& key, int most);

  std::map<std::string, std::string> options;
  std::string_view body;
};

// Appends the lowest bytes of `number`, lowest first.
void AppendLittleEndian(uint64_t number, int bytes, std::string& out);
// Checksums would stop nearly every changed input, so targets can mend them.
std::string WithStateCheck(std::string_view state);
// "HEADER@@DATA" as a safetensors file.
std::string WithHeaderLength(std::string_view text);

// It logs nothing. Its pool keeps no freed memory, which would hide misuse from
// AddressSanitizer, and has no buffers beyond 16 MiB.
const std::shared_ptr<Context>& QuietContext();

// A path in this process's own folder, which is removed at its exit.
std::string ScratchPath(std::string_view name);
std::string WriteScratch(std::string_view name, std::string_view bytes);

}  // namespace stoker::fuzz

#endif  // STOKER_TESTS_FUZZ_SUPPORT_H_
