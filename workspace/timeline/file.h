// A growing JSON array on disk that is valid whenever its writer is killed.

#ifndef STOKER_WORKSPACE_TIMELINE_FILE_H_
#define STOKER_WORKSPACE_TIMELINE_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "workspace/base/files.h"
#include "workspace/timeline/disk_reserve.h"

namespace stoker::internal {

// A kill can cut a write short, but only at the edge of a page. So the file
// keeps a stretch of blanks before its closing bracket, elements overwrite the
// blanks, and no element crosses the edge of a page.
class TimelineFile {
 public:
  static constexpr int64_t kPage = 4096;

  // Opens or creates the file and locks it, leaving its contents as they are.
  // The code is kAlreadyExists if another timeline holds the lock.
  static absl::StatusOr<TimelineFile> Lock(const std::string& path);

  const std::string& path() const { return path_; }
  // Returns the start of the file, up to a page of it.
  std::string ReadFirstPage() const;

  // Replaces the contents by an array of one element. `reserve` must outlive
  // the writes.
  absl::Status Reset(std::string_view first_element, int64_t max_bytes,
                     const DiskReserve& reserve);
  // Replaces the first element by another of the same length.
  absl::Status RewriteFirst(std::string_view element);

  // Queues an element that is shorter than a page. False if it would take the
  // file beyond its limit.
  bool Append(std::string_view element);
  size_t queued_bytes() const { return queued_.size(); }
  // Writes the queued elements. They are lost if it fails.
  absl::Status Write();

  // Trims the blanks and gives up the lock.
  absl::Status Close();

 private:
  TimelineFile(std::string path, FileDescriptor file)
      : path_(std::move(path)), file_(std::move(file)) {}

  absl::Status WriteAt(int64_t offset, std::string_view bytes);
  absl::Status GrowTo(int64_t size);
  absl::Status MoveBracket(int64_t offset);
  absl::Status Failure(int error_number) const;

  std::string path_;
  FileDescriptor file_;
  int64_t max_bytes_ = 0;
  const DiskReserve* reserve_ = nullptr;
  int64_t least_free_bytes_ = 0;  // What stays free without a reserve.
  int64_t end_ = 0;               // The offset after the last written element.
  int64_t bracket_ = 0;           // The offset of "]".
  std::string queued_;
};

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TIMELINE_FILE_H_
