// Einsum, as sums, transposes and matrix products from left to right.

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "nets/ops/expansions.h"
#include "nets/ops/rules.h"

namespace stoker::internal {
namespace {

// A blob, with a letter for each of its axes.
struct LetteredBlob {
  std::string blob;
  std::string letters;
};

// Returns the `letters` that are in `others` or, if `among` is false, those
// that are not.
std::string LettersAmong(std::string letters, const std::string& others,
                         bool among = true) {
  std::erase_if(letters, [&](char letter) {
    return (others.find(letter) != std::string::npos) != among;
  });
  return letters;
}

// Sums x over the axes that are not `wanted`, and puts the rest in that order.
std::string Arranged(OperatorParts& parts, LetteredBlob x,
                     const std::string& wanted) {
  const auto places = [&](const std::string& letters) {
    std::vector<int64_t> axes;
    for (const char letter : letters) {
      axes.push_back(static_cast<int64_t>(x.letters.find(letter)));
    }
    return axes;
  };
  if (const std::string summed = LettersAmong(x.letters, wanted, false);
      !summed.empty()) {
    x.blob = parts.Apply("ReduceSum", {x.blob},
                         {{"axes", places(summed)}, {"keepdims", 0}});
    x.letters = LettersAmong(x.letters, wanted);
  }
  return x.letters == wanted ? x.blob : parts.Permute(x.blob, places(wanted));
}

// Multiplies a and b, and sums over the axes that are not `needed` later.
LetteredBlob Contracted(OperatorParts& parts, const LetteredBlob& a,
                        const LetteredBlob& b, const std::string& needed) {
  const std::string shared = LettersAmong(a.letters, b.letters);
  const std::string batch = LettersAmong(shared, needed);
  const std::string inner = LettersAmong(shared, needed, false);
  const std::string rows =
      LettersAmong(LettersAmong(a.letters, shared, false), needed);
  const std::string columns =
      LettersAmong(LettersAmong(b.letters, shared, false), needed);
  std::string left = Arranged(parts, a, batch + rows + inner);
  std::string right = Arranged(parts, b, batch + inner + columns);
  const int64_t first = std::ssize(batch);
  if (inner.size() > 1) {
    // Broadcast the summed axes before they are flattened into one. After that,
    // [1, n] and [n, 1] could not be told apart.
    left = parts.Apply(
        "Expand", {left, parts.Sizes(right, first, first + std::ssize(inner))});
    OperatorParts::Names sizes(1 + columns.size(), parts.List(1));
    sizes[0] = parts.Sizes(left, first + std::ssize(rows),
                           std::ssize(batch + rows + inner));
    right = parts.Apply("Expand", {right, parts.Join(sizes)});
  }
  const auto matrices = [&](const std::string& x, int64_t down,
                            int64_t across) {
    return parts.Reshape(
        x, {parts.Sizes(x, 0, first), parts.Product(x, first, first + down),
            parts.Product(x, first + down, first + down + across)});
  };
  const std::string product = parts.Apply(
      "MatMul", {matrices(left, std::ssize(rows), std::ssize(inner)),
                 matrices(right, std::ssize(inner), std::ssize(columns))});
  return {parts.Reshape(product,
                        {parts.Sizes(product, 0, first),
                         parts.Sizes(left, first, first + std::ssize(rows)),
                         parts.Sizes(right, first + std::ssize(inner),
                                     std::ssize(batch + inner + columns))}),
          batch + rows + columns};
}

// The letters of each input, and then those of the output.
std::vector<std::string> EquationTerms(const OpDef& op) {
  std::string equation = op.String("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string inputs = equation.substr(0, arrow);
  std::vector<std::string> terms = absl::StrSplit(inputs, ',');
  Require(terms.size() == op.inputs.size(), "the equation ", Quoted(equation),
          " must have a term for each of the ", op.inputs.size(), " inputs");
  std::string output =
      arrow != std::string::npos ? equation.substr(arrow + 2) : inputs;
  if (arrow == std::string::npos) {
    std::erase_if(output, [&](char letter) {
      return letter == ',' || std::ranges::count(inputs, letter) > 1;
    });
    std::ranges::sort(output);
  }
  terms.push_back(output);
  for (const std::string& term : terms) {
    for (const char letter : term) {
      Require(absl::ascii_isalpha(letter) &&
                  std::ranges::count(term, letter) == 1 &&
                  inputs.find(letter) != std::string::npos,
              "in the equation ", Quoted(equation),
              ", each term must name the inputs' axes by different letters; an "
              "ellipsis or a diagonal is not supported");
    }
  }
  return terms;
}

}  // namespace

std::vector<OpDef> ExpandEinsum(const OpDef& op) {
  OperatorParts parts(op);
  parts.Check({.type = "Einsum",
               .inputs = {1, Arity::kAny},
               .attributes = {"equation"}});
  const std::vector<std::string> terms = EquationTerms(op);
  LetteredBlob result{op.inputs[0], terms[0]};
  for (size_t i = 1; i < op.inputs.size(); ++i) {
    std::string needed;
    for (size_t later = i + 1; later < terms.size(); ++later)
      needed += terms[later];
    result = Contracted(parts, result, {op.inputs[i], terms[i]}, needed);
  }
  parts.Give(0, Arranged(parts, result, terms.back()));
  return parts.Take();
}

}  // namespace stoker::internal
