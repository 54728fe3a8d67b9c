// ONNX's tensors, types and plain attributes, from protobuf's classes.

#ifndef STOKER_NETS_ONNX_PROTO_VALUES_H_
#define STOKER_NETS_ONNX_PROTO_VALUES_H_

#include <onnx/onnx_pb.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "nets/onnx/external_data.h"
#include "nets/onnx/file_model.h"

namespace stoker::internal {

// Reads tensors and attributes. Throughout this file, an Unimplemented status
// means that the model is valid but not supported.
class TensorReader {
 public:
  TensorReader(const ModelFiles& model, bool read_weights)
      : external_(model), read_weights_(read_weights) {}

  // Without `read_weights`, a large initializer gets only its type and shape.
  // An attribute's tensor always gets its values.
  absl::StatusOr<StoredTensor> Read(const onnx::TensorProto& proto,
                                    bool is_initializer);
  // Reads an attribute of any kind but a graph.
  absl::StatusOr<Attribute> ReadAttribute(const onnx::AttributeProto& proto);

 private:
  absl::StatusOr<Tensor> ReadValues(const onnx::TensorProto& proto,
                                    const StoredTensor& stored, int64_t count);

  ExternalData external_;
  bool read_weights_;
  // Caches tensor attributes, since those of a function are read for each call.
  std::map<const onnx::AttributeProto*, Tensor> attributes_;
};

// Returns nothing if not even the rank is given. A size without a name gets a
// symbol named after `blob`.
absl::StatusOr<std::optional<TensorSpec>> ReadSpec(const onnx::TypeProto& type,
                                                   const std::string& blob);

// Returns the bytes of each length-delimited field with this number. It also
// finds fields that are newer than the linked ONNX library.
std::vector<std::string> FieldsByNumber(
    const google::protobuf::MessageLite& message, int number);

// The metadata_props of a message, which are the field with this number.
OnnxMetadata MetadataIn(const google::protobuf::MessageLite& message,
                        int number);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_PROTO_VALUES_H_
