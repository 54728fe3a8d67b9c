// The options that OpenReader itself reads, whatever the format.

#ifndef STOKER_DATA_WORKERS_READERS_COMMON_OPTIONS_H_
#define STOKER_DATA_WORKERS_READERS_COMMON_OPTIONS_H_

#include <cstdint>

#include "data_workers/readers/options/option.h"

namespace stoker::internal {

inline constexpr Option kZipOption = {
    .key = "zip",
    .type = OptionType::kPath,
    .help =
        "Adds the blobs of other files of equal length, record by record. "
        "Their options start with `zip.`."};
inline constexpr Option kZipFormatOption = {
    .key = "format",
    .help =
        "The format of the zipped files. By default they tell "
        "it."};
inline constexpr Option kMaxRecordBytesOption = {
    .key = "max_record_bytes",
    .type = OptionType::kInteger,
    .default_value = "268435456",
    .help = "A larger record, or row of an array, is refused.",
    .effect = OptionEffect::kNone};
inline constexpr Option kIndexOption = {
    .key = "index",
    .type = OptionType::kFlag,
    .help =
        "Whether the files are indexed or streamed. By default they are "
        "indexed where they allow it, and where the caller prefers it."};
inline constexpr Option kOnErrorOption = {
    .key = "on_error",
    .type = OptionType::kChoice,
    .default_value = "fail",
    .help = "`skip` leaves out bad records, and logs and counts them.",
    .choices = "fail|skip",
    .effect = OptionEffect::kResumable};
inline constexpr Option kMaxBadRecordsOption = {
    .key = "max_bad_records",
    .type = OptionType::kInteger,
    .default_value = "100",
    .help = "How many bad records each rank may skip in an epoch.",
    .min = 0,
    .max = int64_t{1} << 48,
    .effect = OptionEffect::kNone};
inline constexpr Option kInterleaveOption = {
    .key = "interleave",
    .type = OptionType::kInteger,
    .help =
        "The shards that a rank takes a record from in turn. The default is 8 "
        "when shuffling, and else 1. It chooses a stream.",
    .max = 1024};
inline constexpr Option kShuffleBufferOption = {
    .key = "shuffle_buffer",
    .type = OptionType::kInteger,
    .default_value = "10000",
    .help = "The records in each rank's shuffle buffer. It chooses a stream.",
    .max = 1 << 30,
    .needs_shuffle = true};
inline constexpr Option kShuffleBytesOption = {
    .key = "shuffle_bytes",
    .type = OptionType::kInteger,
    .default_value = "268435456",
    .help =
        "The shuffle buffer holds at most this and one more record. It chooses "
        "a "
        "stream.",
    .max = int64_t{1} << 48,
    .needs_shuffle = true};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_COMMON_OPTIONS_H_
