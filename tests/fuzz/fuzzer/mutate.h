// Changes that libFuzzer's own, which know only bytes, seldom hit upon. Each
// returns false if it finds nothing to change.

#ifndef STOKER_TESTS_FUZZ_FUZZER_MUTATE_H_
#define STOKER_TESTS_FUZZ_FUZZER_MUTATE_H_

#include <string>

#include "stoker/random.h"

namespace stoker::fuzz {

// Replaces some digits by a small number, or by one near a power of two.
bool MutateNumber(std::string& text, Rng& rng);

// Changes, repeats or removes one field of an ONNX model, at any depth.
bool MutateModel(std::string& model, Rng& rng);

}  // namespace stoker::fuzz

#endif  // STOKER_TESTS_FUZZ_FUZZER_MUTATE_H_
