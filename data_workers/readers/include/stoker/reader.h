// Opens files of any known format as a source for DataWorkers::AddSource.
//
//   absl::StatusOr<stoker::DataSource> source = stoker::OpenReader(
//       {.paths = {"train-{000..127}.tar"},
//        .options = {{"columns", "cls:int64,jpg"}, {"size", "224"}}});

#ifndef STOKER_READER_H_
#define STOKER_READER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/context.h"
#include "stoker/data_source.h"
#include "stoker/file_system.h"

namespace stoker {
#pragma GCC visibility push(default)

struct ReaderOptions {
  // Files, folders, globs and brace ranges. Each may start with a scheme.
  std::vector<std::string> paths;
  // One of ReaderFormats(). Empty: told from the files' names and content.
  std::string format;
  // See docs/reader-options.md. One that is unknown or has no effect is an
  // error.
  std::map<std::string, std::string> options;
  // Whether to index local files that allow it, which reads them once.
  // Otherwise they are streamed, as remote files are. The option `index`
  // overrides it.
  bool prefer_index = true;
  std::shared_ptr<const FileSystem> file_system;  // Null: FileSystemByScheme().
  std::shared_ptr<Context> context;               // For warnings. Null: stderr.
  // Lets a batch hold images of unequal size: as lists of values, with their
  // shapes in a blob "NAME:shape".
  bool ragged_images = false;
  // If not empty, a plugin that reads in the place of a format. It gets the
  // paths as they are, and the options that it asks for.
  std::string plugin;

  // Each of these ends OpenReader before its next call on the storage, or while
  // it waits for a remote one. A call that never returns is reported with its
  // path. `cancelled` is called from several threads, during OpenReader only.
  absl::Duration timeout = absl::InfiniteDuration();
  std::function<bool()> cancelled;
};

// Gives a data set if the files are indexed, and else a stream. It lists the
// files and reads their first records, on the caller's thread; a long wait is
// reported to the context's log. Ranks in one process can share the result.
absl::StatusOr<DataSource> OpenReader(const ReaderOptions& options);

std::vector<std::string> ReaderFormats();

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_READER_H_
