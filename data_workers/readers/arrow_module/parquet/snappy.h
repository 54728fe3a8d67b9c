// Decompresses Snappy's raw format, in which most Parquet pages are stored.
//
// That is most of the work of reading text. This decoder does not branch on the
// kind of an element, which no processor can predict, and is more than twice as
// fast as the Snappy libraries of Debian and of Arrow's wheels.

#ifndef STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_SNAPPY_H_
#define STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_SNAPPY_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace stoker::internal {

// The size that `compressed` states, or nothing if it cannot hold so much.
std::optional<size_t> SnappySize(std::string_view compressed);

// Returns false unless `compressed` is sound and fills `out` exactly. It is
// safe on any bytes.
bool DecompressSnappy(std::string_view compressed, std::span<char> out);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_ARROW_MODULE_PARQUET_SNAPPY_H_
