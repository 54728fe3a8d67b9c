// Parses a tf.train.Example. Its few messages are read in place, so that no
// string is copied twice and protobuf is not needed.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TFRECORD_TF_EXAMPLE_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TFRECORD_TF_EXAMPLE_H_

#include <cstring>
#include <string_view>

#include <absl/status/status.h>

#include "data_workers/readers/columns/field_picker.h"

namespace stoker::internal {

template <typename T>
T LoadLittleEndian(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

// Adds the features to `survey`, each as a list. It ignores a damaged record.
void SurveyExample(std::string_view data, FieldSurvey& survey);

// Adds a sample to every column.
absl::Status ParseExample(std::string_view data, const FieldPicker& picker,
                          RecordBuffers& out);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TFRECORD_TF_EXAMPLE_H_
