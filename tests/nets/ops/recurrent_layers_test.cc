// The builder's layers for sequences, against PyTorch's.

#include <algorithm>
#include <numeric>

#include "tests/nets/support.h"

namespace stoker::test {
namespace {

Tensor WaveTensor(const Shape& shape, double phase) {
  Tensor tensor = Tensor::Zeros(DataType::kFloat32, shape);
  double place = 0;
  for (float& value : tensor.MutableSpan<float>()) {
    value = static_cast<float>(std::sin(place++ * 0.7 + phase));
  }
  return tensor;
}

struct LayerCase {
  RecurrentOutputs (NetBuilder::*layer)(const std::string&, int64_t,
                                        const RecurrentOptions&);
  RecurrentOptions options;
};

TEST(RecurrentLayersTest, MatchPyTorch) {
  const std::vector<Values> expected = {
#include "tests/nets/data/recurrent_layers.inc"
  };
  const std::vector<LayerCase> cases = {
      {&NetBuilder::LSTM,
       {.layers = 2,
        .bidirectional = true,
        .lengths = "n",
        .initial_hidden = "h",
        .initial_cell = "c"}},
      {&NetBuilder::GRU,
       {.layers = 2,
        .batch_first = true,
        .lengths = "n",
        .initial_hidden = "h"}},
      {&NetBuilder::RNN, {.bias = false, .relu = true}},
      {&NetBuilder::GRU, {.bidirectional = true, .batch_first = true}}};
  ASSERT_EQ(cases.size(), expected.size());
  for (size_t i = 0; i < cases.size(); ++i) {
    SCOPED_TRACE(i);
    const RecurrentOptions& options = cases[i].options;
    const int64_t directions = options.bidirectional ? 2 : 1;
    const Shape state = {options.layers * directions, 2, 2};
    Workspace ws;
    NetBuilder net;
    for (const auto& [name, tensor] :
         Blobs{{"x",
                WaveTensor(
                    options.batch_first ? Shape{2, 3, 3} : Shape{3, 2, 3}, -1)},
               {"h", WaveTensor(state, -2)},
               {"c", WaveTensor(state, -3)},
               {"n", Tensor::FromValues<int32_t>({2}, {2, 3})}}) {
      net.Declare(name, TensorSpec::Of(tensor));
      ASSERT_OK(ws.Feed(name, tensor));
    }
    const RecurrentOutputs out = (net.*cases[i].layer)("x", 2, options);
    std::vector<std::string> results = {out.output, out.hidden};
    if (!out.cell.empty()) results.push_back(out.cell);
    for (const std::string& blob : results) net.Keep(blob);
    const Model model = Ok(net.Build());
    ASSERT_OK(Net::RunOnce(model.init, ws));
    double phase = 0;
    for (const std::string& name : model.parameters) {
      ASSERT_OK(ws.Feed(name, WaveTensor(Ok(ws.Fetch(name)).shape(), phase++)));
    }
    ASSERT_OK(Net::RunOnce(model.forward, ws));
    EXPECT_TRUE(Near(StateOf(ws, results), expected[i]));

    const Values hidden = ValuesOf(ws, out.hidden);
    Values last;
    for (const int64_t sample : {0, 1}) {
      for (int64_t d = 0; d < directions; ++d) {
        const auto row = hidden.end() - (directions - d) * 4 + sample * 2;
        last.insert(last.end(), row, row + 2);
      }
    }
    EXPECT_EQ(ValuesOf(ws, out.last), last);
  }
}

TEST(RecurrentLayersTest, HavePyTorchsParametersAndFirstValues) {
  NetBuilder net;
  net.Declare("ids", {DataType::kInt32,
                      {Expr::Symbol("steps"), Expr::Symbol("batch")}});
  const RecurrentOutputs out =
      net.LSTM(net.Embedding("ids", 100, 20), 25,
               {.layers = 2, .bidirectional = true, .dropout = 0.5});
  const Model model = Ok(net.Build());
  EXPECT_EQ(net.Spec(out.output)->Describe(), "float32 [steps, batch, 50]");
  EXPECT_EQ(net.Spec(out.cell)->Describe(), "float32 [4, batch, 25]");
  EXPECT_EQ(net.Spec(out.last)->Describe(), "float32 [batch, 50]");
  EXPECT_EQ(std::ranges::count(model.forward.ops, "Dropout", &OpDef::type), 1);
  EXPECT_EQ(model.parameters.size(), 17);
  const Workspace ws;
  ASSERT_OK(Net::RunOnce(model.init, ws));
  const Tensor weights = Ok(ws.Fetch("lstm1.weight_ih_l1_reverse"));
  EXPECT_EQ(weights.shape(), (Shape{100, 50}));
  const auto [low, high] = std::ranges::minmax(ValuesOf(weights));
  EXPECT_TRUE(Near({low, high}, {-0.2, 0.2}, 2e-3));
  const Values table = ValuesOf(ws, "embedding1.weight");
  EXPECT_NEAR(
      std::inner_product(table.begin(), table.end(), table.begin(), 0.0) / 2000,
      1, 0.1);
}

TEST(RecurrentLayersTest, ThePaddingIdGivesZerosAndGetsNoGradient) {
  NetBuilder net;
  net.Declare("ids", BatchOf(DataType::kUint8, {2}));
  const std::string y =
      net.Embedding("ids", 3, 1, {.name = "e", .padding_id = 1});
  Model model = Ok(net.Build());
  ASSERT_OK(AddGradients(model.forward, y, model.parameters));
  const Workspace ws =
      Ok(RunOps(model.forward.ops,
                {{"ids", Tensor::FromValues<uint8_t>({2, 2}, {2, 1, 0, 2})},
                 {"e.weight", Tensor::FromValues<float>({3, 1}, {5, 6, 7})}}));
  EXPECT_EQ(ValuesOf(ws, y), (Values{7, 0, 5, 7}));
  EXPECT_EQ(ValuesOf(ws, "e.weight_grad"), (Values{1, 0, 2}));
}

TEST(RecurrentLayersTest, SayWhatIsWrong) {
  const auto gru = [](const Shape& sample, int64_t units,
                      const RecurrentOptions& options) {
    NetBuilder net;
    net.Declare("h", {DataType::kFloat32, {3, 5, 2}});
    net.GRU(net.Declare("x", BatchOf(DataType::kFloat32, sample)), units,
            options);
    return net.Build();
  };
  EXPECT_TRUE(FailsWith(gru({5}, 2, {}), {"\"gru1\"", "three axes"}));
  EXPECT_TRUE(FailsWith(gru({5, 4}, 0, {}), {"0 units"}));
  EXPECT_TRUE(FailsWith(gru({5, 4}, 2, {.dropout = 0.5}), {"two layers"}));
  EXPECT_TRUE(FailsWith(gru({5, 4}, 2, {.relu = true}), {"for an RNN"}));
  EXPECT_TRUE(
      FailsWith(gru({5, 4}, 2, {.initial_cell = "h"}), {"for an LSTM"}));
  EXPECT_OK(gru({5, 4}, 2, {.layers = 3, .initial_hidden = "h"}));
  EXPECT_TRUE(FailsWith(gru({5, 4}, 2, {.layers = 2, .initial_hidden = "h"}),
                        {"must be float32 [1, 5, 2]"}));
  NetBuilder net;
  net.Embedding(net.Declare("ids", BatchOf(DataType::kInt64, {})), 3, 2,
                {.padding_id = 3});
  EXPECT_TRUE(FailsWith(net.Build(), {"padding id", "from 0 to 2"}));
}

}  // namespace
}  // namespace stoker::test
