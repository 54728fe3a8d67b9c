#include "nets/onnx/exporter_notes.h"

#include <algorithm>
#include <string_view>

#include <absl/strings/str_split.h>

namespace stoker::internal {
namespace {

std::string NoteUnder(const OnnxMetadata& metadata, std::string_view key_end) {
  for (const auto& [key, value] : metadata) {
    if (key.ends_with(key_end)) return value;
  }
  return "";
}

// The text from the first `before` to the next `after`, or "".
std::string TextBetween(std::string_view text, std::string_view before,
                        std::string_view after) {
  const size_t start = text.find(before);
  if (start == std::string_view::npos) return "";
  text.remove_prefix(start + before.size());
  return std::string(text.substr(0, text.find(after)));
}

// Parses a Python list, such as "['a', 'b.c']".
std::vector<std::string> PythonItems(const std::string& list) {
  return absl::StrSplit(list, absl::ByAnyChar("[]()', "), absl::SkipEmpty());
}

std::optional<TensorKind> KindNamed(const std::string& kind, bool persistent) {
  if (kind == "PARAMETER") return TensorKind::kParameter;
  if (kind == "BUFFER" && persistent) return TensorKind::kBuffer;
  if (kind == "BUFFER" || kind == "CONSTANT_TENSOR") {
    return TensorKind::kConstant;
  }
  return std::nullopt;
}

}  // namespace

ModuleSignature ModuleSignature::Of(const OnnxMetadata& graph) {
  ModuleSignature signature;
  // A line is such as "b_std: BUFFER target='std' persistent=True".
  const std::vector<std::string> lines =
      absl::StrSplit(NoteUnder(graph, "ExportedProgram.graph_signature"), '\n');
  for (const std::string& line : lines) {
    const std::string kind = TextBetween(line, ": ", " ");
    const std::string name = TextBetween(line, " target='", "'");
    const std::string placeholder = "%" + TextBetween(line, "", ":");
    if (kind == "USER_INPUT") signature.inputs.insert(placeholder);
    if (kind == "USER_OUTPUT") signature.outputs.insert(placeholder);
    if (name.empty()) continue;
    if (kind == "BUFFER_MUTATION") signature.updated.insert(name);
    if (const auto known = KindNamed(kind, !line.ends_with("=False"))) {
      signature.kinds[name] = *known;
      signature.placeholders[placeholder] = name;
    }
  }
  return signature;
}

ValueNote ValueNote::Of(const OnnxMetadata& value) {
  ValueNote note = {
      .kind = KindNamed(NoteUnder(value, "InputSpec.kind"),
                        NoteUnder(value, "InputSpec.persistent") != "False")};
  const std::string sources = NoteUnder(value, "optimizer.folded_from");
  if (!sources.empty()) note.folded_from = PythonItems(sources);
  return note;
}

std::optional<CallNote> CallNote::Of(const OnnxMetadata& node) {
  // The list has the modules from the outermost to the innermost, and then the
  // operation.
  const std::vector<std::string> scopes =
      PythonItems(NoteUnder(node, "pkg.torch.onnx.name_scopes"));
  // "... [target=torch.ops.aten.mul.Tensor](args = (%x, 2.0), kwargs = {})".
  const std::string call = NoteUnder(node, "pkg.torch.onnx.fx_node");
  if (scopes.size() < 2 && call.empty()) return std::nullopt;
  return CallNote{
      .result = TextBetween(call, "", " "),
      .module = scopes.size() < 2 ? "" : scopes[scopes.size() - 2],
      .function = TextBetween(call, "[target=torch.ops.aten.", "."),
      .arguments = PythonItems(TextBetween(call, "(args = ", ", kwargs = "))};
}

std::vector<std::string> CallNote::Operands() const {
  std::vector<std::string> operands = arguments;
  std::erase_if(operands, [](const auto& text) { return text[0] != '%'; });
  return operands;
}

std::vector<std::string> CallNote::Tensors(
    const ModuleSignature& signature) const {
  std::vector<std::string> names;
  for (const std::string& argument : arguments) {
    const auto name = signature.placeholders.find(argument);
    if (name != signature.placeholders.end()) names.push_back(name->second);
  }
  return names;
}

bool CallNote::IsBatchNormInTraining() const {
  return function.find("batch_norm") != std::string::npos &&
         arguments.size() > 5 && arguments[5] == "True";
}

std::string_view FunctionOfValue(std::string_view name) {
  if (name.starts_with('%')) name.remove_prefix(1);
  const size_t last = name.find_last_not_of("0123456789");
  const bool is_numbered = last != std::string_view::npos && name[last] == '_';
  return is_numbered ? name.substr(0, last) : name;
}

bool OnlyRearranges(std::string_view function) {
  static constexpr std::string_view kFunctions[] = {
      "_to_copy",  "_unsafe_view",
      "alias",     "cat",
      "chunk",     "clone",
      "flatten",   "numpy_t",
      "permute",   "reshape",
      "select",    "slice",
      "split",     "split_with_sizes",
      "squeeze",   "stack",
      "t",         "transpose",
      "unsqueeze", "view"};
  return std::ranges::count(kFunctions, function) > 0;
}

}  // namespace stoker::internal
