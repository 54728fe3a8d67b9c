// Scaled dot-product attention, expanded into simpler operators.

#include <limits>
#include <string>
#include <utility>

#include "nets/ops/expansions.h"
#include "nets/ops/rules.h"

namespace stoker::internal {
namespace {

// Builds the expansion. Types and ranks are not known at this point, so the
// operators must work with any.
class AttentionParts : public OperatorParts {
 public:
  explicit AttentionParts(const OpDef& attention) : OperatorParts(attention) {
    ThrowIfInvalid();
    const std::string q = Heads(Input(kQuery), "q_num_heads");
    const std::string k = AfterPast(Input(kKey), kPastKey, 1);
    const std::string v = AfterPast(Input(kValue), kPastValue, 2);
    // Query heads that share one key head are stacked, as if they were more
    // queries of a single head.
    const std::string heads = Sizes(q, 0, 3);
    const std::string groups = Apply("Div", {Sizes(q, 1, 2), Sizes(k, 1, 2)});
    const std::string stacks =
        Join({Sizes(k, 0, 2), Apply("Mul", {groups, Sizes(q, 2, 3)})});
    const auto multiply = [&](const std::string& a, const std::string& b) {
      const std::string product =
          Apply("MatMul", {Reshape(a, {stacks, Sizes(a, 3, 4)}), b});
      return Reshape(product, {heads, Sizes(b, 3, 4)});
    };
    const std::string scale =
        op().Has("scale")
            ? Float(op().Float("scale"))
            : Apply("Reciprocal", {Apply("Sqrt", {AsFloat(Sizes(q, 3, 4))})});
    const std::string scores =
        multiply(Apply("Mul", {q, scale}), Permute(k, {0, 1, 3, 2}));
    Give(0, Merged(multiply(Weights(scores), v)));
  }

 private:
  enum : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue };

  void ThrowIfInvalid() const {
    Check({.type = "Attention",
           .inputs = {3, 6},
           .outputs = {1, 4},
           .attributes = {"is_causal", "kv_num_heads", "q_num_heads",
                          "qk_matmul_output_mode", "scale", "softcap",
                          "softmax_precision"}});
    Require(op().Has("q_num_heads") == op().Has("kv_num_heads"),
            "it needs both q_num_heads and kv_num_heads, or neither");
    Require(Input(kPastKey).empty() == Input(kPastValue).empty(),
            "it needs both past keys and past values, or neither");
    Require(op().Type("softmax_precision", DataType::kFloat32) ==
                DataType::kFloat32,
            "softmax_precision must be 1, for float32");
    const int64_t mode = op().Int("qk_matmul_output_mode", 0);
    Require(mode >= 0 && mode <= 3,
            "qk_matmul_output_mode must be from 0 to 3");
  }

  // Returns the number of heads that x has before its sequence axis, and the
  // number packed into its last axis. Some exporters give the number of heads
  // as an attribute although x already has an axis for them.
  std::pair<std::string, std::string> HeadCounts(const std::string& x,
                                                 const char* attribute) {
    const int64_t heads = op().Int(attribute);
    Require(heads >= 1, attribute, " is ", heads, ", but must be at least 1");
    const std::string before = Product(x, 1, -2);
    return {before, Apply("Div", {List(heads), before})};
  }

  // Rearranges [batch, length, heads * size] as [batch, heads, length, size].
  std::string Heads(const std::string& x, const char* attribute) {
    if (!op().Has(attribute)) return x;
    const auto [before, after] = HeadCounts(x, attribute);
    const std::string batch = Sizes(x, 0, 1);
    const std::string length = Sizes(x, -2, -1);
    const std::string size = Apply("Div", {Sizes(x, -1, 4), after});
    return Reshape(Permute(Reshape(x, {batch, before, length, after, size}),
                           {0, 1, 3, 2, 4}),
                   {batch, List(op().Int(attribute)), length, size});
  }

  // Undoes Heads, so that y has the rank of the query.
  std::string Merged(const std::string& y) {
    if (!op().Has("q_num_heads")) return y;
    const auto [before, after] = HeadCounts(Input(kQuery), "q_num_heads");
    return Reshape(
        Permute(Reshape(y, {Sizes(y, 0, 1), before, after, Sizes(y, 2, 4)}),
                {0, 1, 3, 2, 4}),
        {Sizes(Input(kQuery), 0, -1), Apply("Mul", {after, Sizes(y, 3, 4)})});
  }

  std::string AfterPast(const std::string& x, size_t past, size_t output) {
    std::string all = Heads(x, "kv_num_heads");
    if (!Input(past).empty())
      all = Apply("Concat", {Input(past), all}, {{"axis", 2}});
    Give(output, all);
    return all;
  }

  // Returns the blob that masking adds to the scores, or "" if there is none.
  std::string Bias(const std::string& scores) {
    const std::string blocked = Float(-std::numeric_limits<double>::infinity());
    std::string bias;
    if (const std::string mask = Input(kMask); !mask.empty()) {
      // Detect a bool mask at run time: only a cast to bool turns 2 into 1. In
      // such a mask, false adds -infinity and true adds 0.
      const std::string is_bool = Apply(
          "Sub", {Float(2), AsFloat(Apply("CastLike", {Float(2), mask}))});
      const std::string terms = Apply("Sub", {AsFloat(mask), is_bool});
      const std::string lowest = Apply(
          "Where",
          {Apply("Cast", {is_bool}, {{"to", "bool"}}), Float(0), blocked});
      bias = Apply("Where", {Apply("Less", {terms, lowest}), blocked, terms});
    }
    if (op().Int("is_causal", 0) == 0) return bias;
    const std::string first_blocked =
        Input(kPastKey).empty()
            ? List(1)
            : Apply("Add", {Sizes(Input(kPastKey), 2, 3), List(1)});
    const std::string later =
        Apply("Trilu",
              {Apply("Expand", {blocked, Sizes(scores, 2, 4)}), first_blocked});
    return bias.empty() ? later : Apply("Add", {bias, later});
  }

  std::string Weights(const std::string& scores) {
    Names stages(4, scores);
    if (const double cap = op().Float("softcap", 0); cap > 0) {
      stages[1] = Apply(
          "Mul",
          {Apply("Tanh", {Apply("Div", {scores, Float(cap)})}), Float(cap)});
    }
    const std::string bias = Bias(scores);
    const int64_t output_mode = op().Int("qk_matmul_output_mode", 0);
    const bool masked = !Input(kMask).empty();
    stages[2] = stages[1];
    if (!bias.empty() && (!masked || output_mode == 2)) {
      stages[2] = Apply("Add", {stages[1], bias});
    }
    if (masked) {
      // A query that may see no key gets weights of 0, and no NaN on the way.
      const std::string fully_masked =
          Apply("IsInf", {Apply("ReduceMax", {bias, List(-1)})},
                {{"detect_positive", 0}});
      const std::string finite = Apply("Where", {fully_masked, Float(0), bias});
      const std::string weights =
          Apply("Softmax", {Apply("Add", {stages[1], finite})});
      stages[3] = Apply("Where", {fully_masked, Float(0), weights});
    } else {
      stages[3] = Apply("Softmax", {stages[2]});
    }
    Give(3, stages[output_mode]);
    return stages[3];
  }
};

}  // namespace

std::vector<OpDef> ExpandAttention(const OpDef& op) {
  return AttentionParts(op).Take();
}

}  // namespace stoker::internal
