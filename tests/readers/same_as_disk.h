// Checks that remote storage gives what the disk gives, for every format.

#ifndef STOKER_TESTS_READERS_SAME_AS_DISK_H_
#define STOKER_TESTS_READERS_SAME_AS_DISK_H_

#include <string>

namespace stoker::test {

// Fills a folder with files of each format. Some names have " ", "=" and "+".
void WriteEveryFormat(const std::string& folder);

// Reads what WriteEveryFormat wrote to `folder`, and its copy at `url`, which
// has no slash at its end. Folders and globs are left out unless `can_list`.
void ExpectSameAsFromDisk(const std::string& folder, const std::string& url,
                          bool can_list);

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_SAME_AS_DISK_H_
