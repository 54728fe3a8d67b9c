// An ONNX file as plain data, before its initializers are classified and its
// operators are checked.

#ifndef STOKER_NETS_ONNX_FILE_MODEL_H_
#define STOKER_NETS_ONNX_FILE_MODEL_H_

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "nets/onnx/exporter_notes.h"
#include "nets/onnx/model_files.h"
#include "stoker/net_def.h"

namespace stoker::internal {

// Collects the reasons why a model cannot run, and lists each reason once.
class Obstacles {
 public:
  // `place` is an operator's name or output, or empty.
  void Add(const std::string& cause, std::string_view place = "");
  bool empty() const { return causes_.empty(); }
  std::string Describe() const;  // One line for each reason.

 private:
  struct Uses {
    int count = 0;
    std::string first_place;
  };
  std::map<std::string, Uses> causes_;
};

// An operator's name, or else that of its first output.
std::string NameOfNode(const OpDef& op);

struct StoredTensor {
  DataType type = DataType::kFloat32;
  Shape shape;
  std::optional<Tensor> values;  // Read-only. Empty if they were not asked for.

  // Returns an operator that writes the values to `blob`, or zeros if the
  // values were not read.
  OpDef Operator(const std::string& blob) const;
  int64_t size() const;
  // Empty unless the values are float32 and were read.
  std::span<const float> floats() const;
  // Whether there are floats(), and they are all the same.
  bool is_uniform() const;
};

struct Initializer {
  std::string name;
  StoredTensor tensor;
  ValueNote note;
  // The initializer that the file has in its place, if this is a copy of one.
  std::string copy_of;
};

enum class Exporter { kOther, kOlderPyTorch, kNewerPyTorch };

// PyTorch's newer exporter stores equal tensors only once up to this size.
inline constexpr int64_t kMostMergedValues = 1024;

struct FileModel {
  // Null unless the exporter says which function of PyTorch `op` came from.
  const CallNote* CallOf(const OpDef& op) const;

  // The graph, with functions inlined and operators upgraded to the newest
  // opset. Every name is unique, in subgraphs too.
  NetDef graph;
  std::vector<Initializer> initializers;  // Includes those of the subgraphs.
  TensorSpecs optional_inputs;  // The inputs that are initializers too.
  Exporter exporter = Exporter::kOther;
  ModuleSignature signature;
  std::map<std::string, CallNote> calls;  // By an operator's first output.
  std::set<std::string> names;
  Obstacles obstacles;
};

// An error means that the file cannot be read or is damaged.
absl::StatusOr<FileModel> ReadFileModel(ModelFiles files, bool read_weights);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_FILE_MODEL_H_
