// The readers' options for decoding images.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_IMAGE_OPTIONS_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_IMAGE_OPTIONS_H_

#include <string>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/readers/options/options.h"
#include "data_workers/readers/storage/environment.h"
#include "stoker/data_source.h"

namespace stoker::internal {

OptionList ImageOptionList();

// What a source's files tell of its images.
struct ImageHints {
  bool holds_images = false;  // It decodes unless the options forbid it.
  std::vector<std::string> image_blobs;  // The same, for just these blobs.
  bool ragged = false;  // The default of the option of that name.
  // These three are for blobs that hold the paths of images.
  bool holds_only_text = false;
  std::vector<std::string> folders;  // Those of the files, each once.
  ReaderEnvironment environment;
};

// Gives `source` the decoding that the options ask for, if any.
absl::Status AddImageTransforms(KeyValueOptions& options, ImageHints hints,
                                DataSource& source);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_IMAGE_OPTIONS_H_
