#include "stoker/net_def.h"

#include <utility>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

// Quotes a list of names without shortening it, since fingerprints are computed
// from this text.
std::string AllQuoted(const std::vector<std::string>& names) {
  return absl::StrJoin(names, ", ", [](std::string* out, const auto& name) {
    *out += Quoted(name);
  });
}

std::string NetBody(const NetDef& net);

struct AttributeText {
  std::string operator()(int64_t value) const { return Cat(value); }
  std::string operator()(double value) const {
    // Use the short form, unless it loses digits.
    const std::string text = absl::StrFormat("%g", value);
    double parsed = 0;
    return absl::SimpleAtod(text, &parsed) && parsed == value
               ? text
               : absl::StrFormat("%.17g", value);
  }
  std::string operator()(const std::string& text) const { return Quoted(text); }
  std::string operator()(const std::vector<int64_t>& values) const {
    return Cat("[", absl::StrJoin(values, ", "), "]");
  }
  std::string operator()(const std::vector<std::string>& names) const {
    return Cat("[", AllQuoted(names), "]");
  }
  std::string operator()(const std::vector<double>& values) const {
    const auto append = [this](std::string* out, double value) {
      *out += (*this)(value);
    };
    return Cat("[", absl::StrJoin(values, ", ", append), "]");
  }
  std::string operator()(const Subgraph& graph) const {
    if (graph == nullptr) return "null";
    return absl::StrReplaceAll(
        Cat("(", AllQuoted(graph->inputs), ") {\n", NetBody(*graph), "}"),
        {{"\n", "\n  "}});
  }
  std::string operator()(const Tensor& tensor) const {
    if (!tensor.device().is_cpu()) return tensor.Describe();
    const std::string_view bytes(static_cast<const char*>(tensor.data()),
                                 tensor.num_bytes());
    return Cat(tensor.Describe(), " #", absl::Hex(HashBytes(bytes)));
  }
};

// Returns null if the attribute is missing and not `required`. Throws Error if
// it is missing and required, or has another type.
template <typename T>
const T* FindAttribute(const OpDef& op, std::string_view name, bool required,
                       std::string_view wanted) {
  const auto found = op.attributes.find(name);
  if (found == op.attributes.end()) {
    if (!required) return nullptr;
    throw Error(InvalidArgument("the attribute ", Quoted(name), " is missing"));
  }
  if (const T* value = std::get_if<T>(&found->second)) return value;
  throw Error(InvalidArgument("the attribute ", Quoted(name), " must be ",
                              wanted, ", but is ",
                              std::visit(AttributeText(), found->second)));
}

template <typename T>
T AttributeOr(const OpDef& op, std::string_view name,
              const std::optional<T>& fallback, std::string_view wanted) {
  const T* value = FindAttribute<T>(op, name, !fallback.has_value(), wanted);
  return value != nullptr ? *value : fallback.value_or(T());
}

bool HoldsInteger(const OpDef& op, std::string_view name) {
  const auto found = op.attributes.find(name);
  return found != op.attributes.end() &&
         std::holds_alternative<int64_t>(found->second);
}

std::string NetBody(const NetDef& net) {
  std::string text;
  for (const auto& [blob, spec] : net.declared) {
    text += Cat("  ", Quoted(blob), ": ", spec.Describe(), "\n");
  }
  for (const OpDef& op : net.ops) {
    text += Cat("  ", op.type, "(", AllQuoted(op.inputs), ") -> ",
                AllQuoted(op.outputs));
    for (const auto& [key, value] : op.attributes) {
      text += Cat(" ", key, "=", std::visit(AttributeText(), value));
    }
    text += "\n";
  }
  if (!net.outputs.empty()) text += Cat("  -> ", AllQuoted(net.outputs), "\n");
  return text;
}

}  // namespace
}  // namespace internal

TensorSpec TensorSpec::Of(const Tensor& tensor) {
  return {tensor.type(), {tensor.shape().begin(), tensor.shape().end()}};
}

Expr TensorSpec::num_elements() const {
  Expr product = 1;
  for (const Expr& size : shape) product = product * size;
  return product;
}

std::string TensorSpec::Describe() const {
  const auto append = [](std::string* out, const Expr& size) {
    *out += size.ToString();
  };
  return internal::Cat(DataTypeName(type), " [",
                       absl::StrJoin(shape, ", ", append), "]");
}

int64_t OpDef::Int(std::string_view key,
                   std::optional<int64_t> fallback) const {
  return internal::AttributeOr(*this, key, fallback, "an integer");
}

double OpDef::Float(std::string_view key,
                    std::optional<double> fallback) const {
  if (internal::HoldsInteger(*this, key)) return static_cast<double>(Int(key));
  return internal::AttributeOr(*this, key, fallback, "a number");
}

std::string OpDef::String(std::string_view key,
                          const std::optional<std::string>& fallback) const {
  return internal::AttributeOr(*this, key, fallback, "a string");
}

DataType OpDef::Type(std::string_view key,
                     std::optional<DataType> fallback) const {
  if (!Has(key) && fallback.has_value()) return *fallback;
  if (!internal::HoldsInteger(*this, key)) {
    return ValueOrThrow(ParseDataType(String(key)));
  }
  using enum DataType;
  constexpr std::pair<int64_t, DataType> kOnnxTypes[] = {
      {1, kFloat32}, {2, kUint8},    {3, kInt8},     {4, kUint16},
      {5, kInt16},   {6, kInt32},    {7, kInt64},    {8, kBytes},
      {9, kBool},    {10, kFloat16}, {11, kFloat64}, {12, kUint32},
      {13, kUint64}, {16, kBfloat16}};
  for (const auto& [number, data_type] : kOnnxTypes) {
    if (number == Int(key)) return data_type;
  }
  throw Error(internal::InvalidArgument(
      "the attribute ", internal::Quoted(key), " is ", Int(key),
      ", which is no type that tensors hold"));
}

const Tensor& OpDef::TensorValue(std::string_view key) const {
  return *internal::FindAttribute<Tensor>(*this, key, true, "a tensor");
}

std::vector<int64_t> OpDef::Ints(std::string_view key) const {
  return internal::AttributeOr(
      *this, key, std::optional(std::vector<int64_t>()), "a list of integers");
}

std::vector<std::string> OpDef::Strings(std::string_view key) const {
  return internal::AttributeOr(*this, key,
                               std::optional(std::vector<std::string>()),
                               "a list of strings");
}

std::vector<double> OpDef::Floats(std::string_view key) const {
  return internal::AttributeOr(*this, key, std::optional(std::vector<double>()),
                               "a list of numbers");
}

const NetDef& OpDef::Graph(std::string_view key) const {
  const Subgraph& graph =
      *internal::FindAttribute<Subgraph>(*this, key, true, "a subgraph");
  if (graph != nullptr) return *graph;
  throw Error(internal::InvalidArgument("the attribute ", internal::Quoted(key),
                                        " is null"));
}

std::string OpDef::Describe() const {
  return internal::Cat(type,
                       name.empty() ? "" : " " + internal::Quoted(name) + " ",
                       "(", inputs.empty() ? "" : internal::QuotedList(inputs),
                       ") -> ", internal::QuotedList(outputs));
}

uint64_t NetDef::Fingerprint() const {
  return HashBytes(internal::NetBody(*this));
}

std::string NetDef::ToString() const {
  return internal::Cat("net ", internal::Quoted(name), "\n",
                       internal::NetBody(*this));
}

}  // namespace stoker
