// Samples as JSON, for looking at data and for comparing it.

#ifndef STOKER_SAMPLE_JSON_H_
#define STOKER_SAMPLE_JSON_H_

#include <string>

#include <absl/status/status.h>

#include "stoker/batch.h"

namespace stoker {
#pragma GCC visibility push(default)

// Appends a line for each real sample of `batch`, whose blobs have batch axis
// 0: an object with a member for each blob. Tensors and lists are nested
// arrays. Bytes are a string if they are UTF-8, and else {"base64": ...}. JSON
// has no numbers for NaN, Infinity and -Infinity, so those are strings. Lists
// whose shapes are in a blob NAME:shape, as ragged images are, nest by those.
absl::Status AppendJsonLines(const Batch& batch, std::string& out);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_SAMPLE_JSON_H_
