// libFuzzer's entry points, for the target that STOKER_FUZZ_TARGET names.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "tests/fuzz/fuzzer/mutate.h"
#include "tests/fuzz/targets.h"

namespace {

const stoker::fuzz::Target& ChosenTarget() {
  static const stoker::fuzz::Target& chosen = []() -> auto& {
    const char* name = std::getenv("STOKER_FUZZ_TARGET");
    for (const stoker::fuzz::Target& target : stoker::fuzz::kTargets) {
      if (name != nullptr && target.name == name) return target;
    }
    std::fputs(
        "Set STOKER_FUZZ_TARGET to a folder's name in tests/fuzz/corpus.\n",
        stderr);
    std::_Exit(2);
  }
  ();
  return chosen;
}

// Most of libFuzzer's own inputs are refused early, and so are their changes.
std::vector<std::string>& AcceptedInputs() {
  static std::vector<std::string> inputs;
  return inputs;
}

std::string_view TextOf(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// The linker sends comparisons of eight bytes here. Most are the sanitizers'
// own checks of pointers, and libFuzzer would spend a third of its time on
// them. NOLINTBEGIN(clang-diagnostic-reserved-*,readability-identifier-naming)
void __wrap___sanitizer_cov_trace_cmp8(uint64_t, uint64_t) {}
void __wrap___sanitizer_cov_trace_const_cmp8(uint64_t, uint64_t) {}
// NOLINTEND(clang-diagnostic-reserved-*,readability-identifier-naming)

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kMostKept = 2000;
  const std::string_view input = TextOf(data, size);
  if (!ChosenTarget().run(input)) return 0;
  std::vector<std::string>& accepted = AcceptedInputs();
  if (accepted.size() < kMostKept) {
    accepted.emplace_back(input);
  } else {
    accepted[stoker::HashBytes(input) % kMostKept] = input;
  }
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                               unsigned int seed) {
  stoker::Rng rng(seed);
  const std::vector<std::string>& accepted = AcceptedInputs();
  if (!accepted.empty() && rng.Below(3) > 0) {
    size = accepted[rng.Below(accepted.size())].copy(
        reinterpret_cast<char*>(data), max_size);
  }
  std::string input(TextOf(data, size));
  const bool changed =
      ChosenTarget().name == "onnx"
          ? rng.Below(16) > 0 && stoker::fuzz::MutateModel(input, rng)
          : rng.Below(3) == 0 && stoker::fuzz::MutateNumber(input, rng);
  if (!changed || input.size() > max_size) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  std::ranges::copy(input, data);
  return input.size();
}

}  // extern "C"
