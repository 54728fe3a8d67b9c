#include "stoker/expr.h"

#include <algorithm>

#include "tests/nets/support.h"

namespace stoker::test {
namespace {

// A formula with its value, worked out in plain integers as it is built.
struct Formula {
  Expr expr;
  int64_t value;
};

Formula RandomFormula(Rng& rng, const Ints& symbols, int depth) {
  if (depth == 0 || rng.Below(6) == 0) {
    const auto pick = static_cast<int64_t>(rng.Below(18));
    if (pick >= 9) return {pick - 12, pick - 12};
    return {Expr::Symbol(std::string(1, "abc"[pick % 3])), symbols[pick % 3]};
  }
  const Formula x = RandomFormula(rng, symbols, depth - 1);
  const Formula y = RandomFormula(rng, symbols, depth - 1);
  switch (rng.Below(y.value != 0 ? 10 : 7)) {
    case 0:
      return {x.expr + y.expr, x.value + y.value};
    case 1:
      return {x.expr - y.expr, x.value - y.value};
    case 2:
      return {x.expr * y.expr, x.value * y.value};
    case 3:
      return {Expr::Min(x.expr, y.expr), std::min(x.value, y.value)};
    case 4:
      return {Expr::Max(x.expr, y.expr), std::max(x.value, y.value)};
    case 5:
      return {Expr::Less(x.expr, y.expr), x.value < y.value ? 1 : 0};
    case 6:
      return {Expr::Equal(x.expr, y.expr), x.value == y.value ? 1 : 0};
    default:
      return {Expr::FloorDiv(x.expr, y.expr),
              static_cast<int64_t>(std::floor(static_cast<double>(x.value) /
                                              static_cast<double>(y.value)))};
  }
}

TEST(ExprTest, SimplifyingKeepsTheValue) {
  for (uint64_t seed = 0; seed < 4000; ++seed) {
    Rng rng(seed);
    Ints symbols(3);
    for (int64_t& value : symbols) value = static_cast<int64_t>(rng.Below(7));
    const Formula formula = RandomFormula(rng, symbols, 3);
    const Expr::Bindings all = {
        {"a", symbols[0]}, {"b", symbols[1]}, {"c", symbols[2]}};
    ASSERT_EQ(Ok(formula.expr.Evaluate(all)), formula.value)
        << "seed " << seed << ": " << formula.expr.ToString();
    const Expr partly = Ok(formula.expr.Substitute(
        {{"a", symbols[0]}, {"b", Expr::Symbol("renamed")}}));
    ASSERT_EQ(Ok(partly.Evaluate({{"renamed", symbols[1]}, {"c", symbols[2]}})),
              formula.value)
        << "seed " << seed << ": " << partly.ToString();
  }
}

TEST(ExprTest, EqualPolynomialsHaveOneForm) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Rng rng(seed);
    const Expr x = RandomFormula(rng, {1, 2, 3}, 2).expr;
    const Expr y = RandomFormula(rng, {1, 2, 3}, 2).expr;
    const Expr z = RandomFormula(rng, {1, 2, 3}, 2).expr;
    ASSERT_TRUE(x * (y + z) == z * x + y * x) << seed;
    ASSERT_TRUE((x + y) * (x - y) == x * x - y * y) << seed;
    ASSERT_TRUE(Expr::Max(x, y) == Expr::Max(y, x)) << seed;
    ASSERT_TRUE(x + 1 != x) << seed;
  }
}

TEST(ExprTest, SimplifiesAndPrints) {
  const Expr n = Expr::Symbol("n");
  const Expr t = Expr::Symbol("t");
  EXPECT_EQ((t * (2472 * n + 5)).ToString(), "2472*n*t + 5*t");
  EXPECT_EQ((1 - n * n).ToString(), "-n*n + 1");
  EXPECT_EQ(Expr::FloorDiv(n * 784, n * 28).number(), 28);
  EXPECT_EQ(Expr::FloorDiv(6 * n + 7, 4).ToString(),
            "n + floordiv(n + 1, 2) + 1");
  EXPECT_EQ(Expr::Max(n, 0).ToString(), "n");
  EXPECT_EQ(Expr::Less(0, t).ToString(), "(0 < t)");
  EXPECT_THAT(Expr::Min(t, n + 1).Symbols(), ::testing::ElementsAre("n", "t"));
}

TEST(ExprTest, ReportsWhatCannotBeEvaluated) {
  const Expr n = Expr::Symbol("n");
  EXPECT_TRUE(FailsWith(n.Evaluate({}), {"no value", "\"n\""}));
  EXPECT_TRUE(FailsWith(n.Evaluate({{"n", -1}}), {"\"n\"", "-1"}));
  EXPECT_TRUE(
      FailsWith((n * n).Evaluate({{"n", int64_t{1} << 40}}), {"overflow"}));
  EXPECT_TRUE(FailsWith(Expr::FloorDiv(1, n).Evaluate({{"n", 0}}), {"by 0"}));
}

// The digits are Python's.
TEST(ExprTest, NumbersHaveAnySize) {
  const Expr n = Expr::Symbol("n");
  const Expr big = Ok((7 * n * n * n + 5).Substitute({{"n", INT64_MAX}}));
  EXPECT_EQ(big.ToString(),
            "5492464018463345666569833318971781181100535137663197380606");
  EXPECT_EQ(big.number(), std::nullopt);
  EXPECT_NEAR(big.ToDouble().value() / 5.492464018463346e+57, 1, 1e-12);
  EXPECT_EQ(Expr::FloorDiv(0 - big, 1000003).ToString(),
            "-5492447541120722304402920110211450546748894890978525");
  EXPECT_EQ(Expr::FloorDiv(big * n * 3, big * 3), n);
  EXPECT_EQ((big + 2 - big).number(), 2);
  EXPECT_EQ(Expr::Max(big, INT64_MAX), big);
  EXPECT_EQ((0 - Expr(INT64_MIN)).ToString(), "9223372036854775808");
  EXPECT_EQ((Expr(INT64_MIN) - 1 + 1).number(), INT64_MIN);
  EXPECT_EQ(n.ToDouble(), std::nullopt);
}

TEST(ExprTest, SimplifiesWhatShapeRulesMake) {
  const Expr n = Expr::Symbol("n");
  const Expr h = Expr::Symbol("h");
  const auto halved = [](const Expr& x) { return Expr::FloorDiv(x + 1, 2); };
  EXPECT_EQ(halved(halved(halved(h))).ToString(), "floordiv(h + 7, 8)");
  EXPECT_EQ(Expr::FloorDiv(n * (h + 2) * (h + 2) * 6, (h + 2) * 3),
            2 * n * (h + 2));
  EXPECT_EQ(Expr::Min(Expr::Min(n, 512), n), Expr::Min(n, 512));
  EXPECT_EQ(Expr::Min(n, Expr::Max(1, n)), n);
  EXPECT_EQ(Expr::Max(n - Expr::Min(n, 1), 0), n - Expr::Min(n, 1));
  EXPECT_EQ(Expr::Min(halved(h), h + 1), halved(h));
  const Expr some = Expr::Less(0, n);
  EXPECT_EQ(some * some, some);
  EXPECT_EQ(Expr::Less(0, some), some);
  EXPECT_EQ(Expr::Equal(some, -1), 0);
}

TEST(ExprTest, SquaringWithoutEndIsAnErrorAndNoHang) {
  const Expr x = Expr::Symbol("x");
  const Expr y = Expr::Symbol("y");
  // These grow in degree, in terms, and in the coefficient alone.
  for (Expr power : {x + 1, x + y + 1, 3 * Expr::Less(0, x)}) {
    SCOPED_TRACE(power.ToString());
    for (int i = 0; i < 3; ++i) power = power * power;
    const auto go_on = [&] {
      for (int i = 0; i < 40; ++i) power = power * power;
    };
    EXPECT_THROW(go_on(), Error);
  }
}

}  // namespace
}  // namespace stoker::test
