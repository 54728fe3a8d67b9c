// The readers' options for decoding images.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_IMAGE_OPTIONS_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_IMAGE_OPTIONS_H_

#include <absl/status/status.h>

#include "data_workers/readers/options/options.h"
#include "stoker/data_source.h"

namespace stoker::internal {

OptionList ImageOptionList();

// Gives `source` the decoding that the options ask for, if any. With
// `holds_images` it decodes unless they forbid it. `ragged` is the default of
// the option of that name.
absl::Status AddImageTransforms(KeyValueOptions& options, bool holds_images,
                                bool ragged, DataSource& source);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_IMAGE_OPTIONS_H_
