// A net as plain data: operators with named input and output blobs.

#ifndef STOKER_NET_DEF_H_
#define STOKER_NET_DEF_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "stoker/data_type.h"
#include "stoker/expr.h"
#include "stoker/tensor.h"

namespace stoker {
#pragma GCC visibility push(default)

using SymbolicShape = std::vector<Expr>;

// What is known of a tensor before a net runs.
struct TensorSpec {
  DataType type = DataType::kFloat32;
  SymbolicShape shape;
  // The elements of a small integer or boolean tensor, if they are known.
  std::optional<std::vector<Expr>> values;

  static TensorSpec Of(const Tensor& tensor);  // Its type and shape.

  int rank() const { return static_cast<int>(shape.size()); }
  Expr num_elements() const;
  std::string Describe() const;  // "float32 [batch, 16]".
};

using TensorSpecs = std::map<std::string, TensorSpec, std::less<>>;

struct NetDef;
// The body of a Loop, or a branch of an If.
using Subgraph = std::shared_ptr<const NetDef>;

using Attribute = std::variant<int64_t, double, std::string,
                               std::vector<int64_t>, std::vector<std::string>,
                               Tensor, std::vector<double>, Subgraph>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// An operator that ONNX defines has ONNX's name, attributes and meaning.
struct OpDef {
  std::string type;
  // An empty name leaves out an optional input or output.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string name;  // For messages and tables; it may be empty.

  bool Has(std::string_view key) const { return attributes.contains(key); }

  // An attribute's value. These throw Error if it has another type, or if it is
  // missing and there is no fallback.
  int64_t Int(std::string_view key,
              std::optional<int64_t> fallback = std::nullopt) const;
  double Float(std::string_view key,
               std::optional<double> fallback = std::nullopt) const;
  std::string String(
      std::string_view key,
      const std::optional<std::string>& fallback = std::nullopt) const;
  // Reads a type, given as ONNX's number for it or as a name such as "float32".
  DataType Type(std::string_view key,
                std::optional<DataType> fallback = std::nullopt) const;
  const Tensor& TensorValue(std::string_view key) const;
  const NetDef& Graph(std::string_view key) const;
  // A missing list is empty.
  std::vector<double> Floats(std::string_view key) const;
  std::vector<int64_t> Ints(std::string_view key) const;
  std::vector<std::string> Strings(std::string_view key) const;

  std::string Describe() const;  // Gemm("x", "w") -> "y".
};

// Operators run in order. Each blob has one writer, but for state that an
// operator updates in place, such as an optimizer's parameters.
struct NetDef {
  std::string name;
  std::vector<OpDef> ops;
  // Types and shapes of blobs that are fed or dequeued. They let a net be
  // checked when it is created, and each run checks them. Declaring is
  // optional; a declared blob need not be fed before the net is created.
  TensorSpecs declared;
  // The blobs that the caller will read. If there are any, the others may be
  // folded or fused away, and share memory; if there are none, all are kept.
  std::vector<std::string> outputs;
  // A subgraph's parameters, or an imported model's inputs, in order.
  std::vector<std::string> inputs;
  // The types and shapes that a model's file gives for blobs. They are not
  // checked, and are used only where no shape rule gives a result.
  TensorSpecs hints;

  // A digest of the net without its name, its operators' names and its hints.
  // It is the same on every machine, so ranks can compare it.
  uint64_t Fingerprint() const;
  std::string ToString() const;  // One line for each operator.
};

// A subgraph may read the blobs of the nets around it; these are its captures.
// The operator that holds the subgraph lists them after ONNX's inputs, and
// WithCaptures appends those that are missing.
OpDef WithCaptures(OpDef op);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_NET_DEF_H_
