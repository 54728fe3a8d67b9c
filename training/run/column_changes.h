// What a change of the readers' `columns` does to the blobs.

#ifndef STOKER_TRAINING_RUN_COLUMN_CHANGES_H_
#define STOKER_TRAINING_RUN_COLUMN_CHANGES_H_

#include <string>
#include <vector>

namespace stoker::internal {

// Returns those of `blobs` that `present` reads from another field than `saved`
// did. Both are values of kColumnsSetting. `in_order` says that the columns of
// a table go by their places, since it has no header.
std::vector<std::string> BlobsOfOtherFields(const std::string& saved,
                                            const std::string& present,
                                            std::vector<std::string> blobs,
                                            bool in_order);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_COLUMN_CHANGES_H_
