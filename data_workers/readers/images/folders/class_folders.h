// Decides which folders of images are the classes, and gives out their labels.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_CLASS_FOLDERS_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_CLASS_FOLDERS_H_

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/images/folders/image_listing.h"

namespace stoker::internal {

inline constexpr Option kClassesOption = {
    .key = "classes",
    .type = OptionType::kList,
    .help =
        "The classes in the order of their labels, or `natural` (9 before 10) "
        "or `sorted` (10 before 9, as in torchvision) for all class folders in "
        "that order. It is needed where those two orders differ."};

// Whether a folder's name has a word such as "train" or "val".
bool IsNamedLikeASplit(std::string_view folder);

struct ImageClass {
  struct Member {
    FoundFile* file;    // It lies in the listing.
    size_t name_start;  // Where its path goes on below the class's folder.
  };

  std::string name;
  std::vector<Member> members;
};

// Returns the classes in the order of their labels. Empty folders keep their
// labels, so that those are the same in every split. Images beside the class
// folders are counted as passed over. An error that the option `classes` can
// settle blames that option.
absl::StatusOr<std::vector<ImageClass>> SortIntoClasses(
    ImageListing& listing, KeyValueOptions& options);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_CLASS_FOLDERS_H_
