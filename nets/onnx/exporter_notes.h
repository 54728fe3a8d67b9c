// What PyTorch's newer exporter (dynamo=True) notes about the module in a
// file's metadata. The older one notes nothing.

#ifndef STOKER_NETS_ONNX_EXPORTER_NOTES_H_
#define STOKER_NETS_ONNX_EXPORTER_NOTES_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::internal {

using OnnxMetadata = std::map<std::string, std::string>;

// What a tensor is to the module. A constant is not in its state_dict.
enum class TensorKind { kParameter, kBuffer, kConstant };

// The module's tensors, including those that the file has no initializer for.
struct ModuleSignature {
  static ModuleSignature Of(const OnnxMetadata& graph);

  std::map<std::string, TensorKind> kinds;  // By name, such as "fc.weight".
  // Maps what calls say, such as "%p_fc_weight", to the names.
  std::map<std::string, std::string> placeholders;
  std::set<std::string> updated;  // The buffers that a forward pass changes.
  // What calls say for the program's inputs and results, such as "%x".
  std::set<std::string> inputs;
  std::set<std::string> outputs;
};

struct ValueNote {
  static ValueNote Of(const OnnxMetadata& value);

  std::optional<TensorKind> kind;
  // The values that the exporter computed this one from, if it did.
  std::optional<std::vector<std::string>> folded_from;
};

// The call in PyTorch that an operator is all or a part of.
struct CallNote {
  static std::optional<CallNote> Of(const OnnxMetadata& node);

  // The call's arguments that are tensors or sizes, such as "%x", in order.
  std::vector<std::string> Operands() const;
  // Those that are tensors of the module, by their names.
  std::vector<std::string> Tensors(const ModuleSignature& signature) const;
  bool IsBatchNormInTraining() const;

  std::string result;    // What other calls say for it, such as "%linear_2".
  std::string module;    // Such as "layers.0.norm".
  std::string function;  // Such as "linear". Empty if only the module is known.
  std::vector<std::string> arguments;  // As Python prints them; lists are flat.
};

// The function that a value is named after: "mul" for "mul_3" and "%mul_3".
std::string_view FunctionOfValue(std::string_view name);
// Whether such a function only moves, picks or copies its argument's values.
bool OnlyRearranges(std::string_view function);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_EXPORTER_NOTES_H_
