// The repositories of the Hugging Face Hub, as
// hf://[datasets/]OWNER/NAME[@REVISION]/PATH.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_HUB_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_HUB_H_

#include <memory>

#include "stoker/file_system.h"

namespace stoker::internal {

// Takes the endpoint and the token from where the Hub's own clients do.
std::shared_ptr<const FileSystem> MakeHubFileSystem();

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_HUB_H_
