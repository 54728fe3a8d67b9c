// An ONNX file as plain data, with its operators still in their files' forms.

#ifndef STOKER_NETS_ONNX_FILE_MODEL_H_
#define STOKER_NETS_ONNX_FILE_MODEL_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/net_def.h"

namespace stoker::internal {

// What keeps a model from running, each cause once.
class Obstacles {
 public:
  // `place` is an operator's name or output, or empty.
  void Add(const std::string& cause, std::string_view place = "");
  bool empty() const { return causes_.empty(); }
  std::string Describe() const;  // A line each.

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

  // Gives the values, or else zeros.
  OpDef Operator(const std::string& blob) const;
};

struct Initializer {
  std::string name;
  StoredTensor tensor;
};

struct FileModel {
  // With functions inlined, and operators in their newest form. Every name is
  // unique, in subgraphs too.
  NetDef graph;
  std::vector<Initializer> initializers;  // Of the subgraphs too.
  std::set<std::string> buffers;  // Those that the exporter calls untrainable.
  // The modules that it says operators came from, by their first outputs.
  std::map<std::string, std::string> modules;
  std::set<std::string> names;
  Obstacles obstacles;
};

// An error means that the file cannot be read or is damaged.
absl::StatusOr<FileModel> ReadFileModel(const std::string& path,
                                        bool read_weights);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_FILE_MODEL_H_
