// Simulates a full disk, since setting up a real one needs privileges.

#ifndef STOKER_TESTS_WORKSPACE_FILE_SIZE_LIMIT_H_
#define STOKER_TESTS_WORKSPACE_FILE_SIZE_LIMIT_H_

#include <sys/resource.h>

namespace stoker::test {

// While it lives, this process can write no file beyond `bytes`.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    getrlimit(RLIMIT_FSIZE, &previous_);
    const rlimit lowered = {bytes, previous_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &lowered);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &previous_); }

 private:
  rlimit previous_ = {};
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_WORKSPACE_FILE_SIZE_LIMIT_H_
