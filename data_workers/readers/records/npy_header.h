// The header of a NumPy array. After the magic string come a version, the
// header's length, and a Python dictionary with the keys descr, fortran_order
// and shape.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_NPY_HEADER_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_NPY_HEADER_H_

#include <string_view>

#include <absl/status/statusor.h>

#include "data_workers/readers/records/arrays.h"

namespace stoker::internal {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Reads up to the first value. An array of a kind that cannot be read gives
// InvalidArgument, and damage gives DataLoss.
absl::StatusOr<ArrayHeader> ReadNpyHeader(ByteStream& stream);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_NPY_HEADER_H_
