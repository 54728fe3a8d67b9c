// Reads a source from memory, on the caller's thread.

#ifndef STOKER_TESTS_FUZZ_READING_H_
#define STOKER_TESTS_FUZZ_READING_H_

#include <map>
#include <memory>
#include <string>

#include <absl/status/status.h>

#include "stoker/file_system.h"
#include "stoker/reader.h"

namespace stoker::fuzz {

// By path. All are in the one folder "d".
using Files = std::map<std::string, std::string>;

// A read gives at most `longest_read` bytes, unless that is 0.
std::shared_ptr<const FileSystem> InMemory(const Files& files,
                                           int longest_read = 0,
                                           bool can_map = false);

struct Reading {
  absl::Status status;
  bool is_whole = true;  // Long sources are not read to their end.
  std::string samples;   // As JSON.
  std::string bad_records;
};

// A stream is parsed a record at a time, and a data set a few at a time.
Reading ReadRecords(ReaderOptions reader);

}  // namespace stoker::fuzz

#endif  // STOKER_TESTS_FUZZ_READING_H_
