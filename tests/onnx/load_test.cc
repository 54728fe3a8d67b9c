// Models that are unsupported or damaged, and where weights may come from.

#include <filesystem>

#include "tests/onnx/onnx_support.h"

namespace stoker::test {
namespace {

class LoadTest : public ::testing::Test {
 protected:
  absl::StatusOr<Model> Load(const std::string& bytes,
                             const OnnxOptions& options = {}) {
    std::filesystem::create_directory(folder_.Path("model"));
    OnnxOptions shared = options;
    if (shared.registry == nullptr) shared.registry = &registry_;
    return LoadOnnx(folder_.Write("model/m.onnx", bytes), shared);
  }

  // y = x + w, where `fields` describe w.
  absl::StatusOr<Model> LoadWithWeight(const std::string& fields) {
    return Load(
        ModelBytes(17, "(float[2] x) => (float[2] y) { y = Add(x, w) }",
                   "graph { initializer { name: 'w' " + fields + " } }"));
  }

  absl::StatusOr<Model> LoadExternal(const std::string& location,
                                     const std::string& key = "checksum",
                                     const std::string& value = "",
                                     const std::string& size = "2") {
    return LoadWithWeight("data_type: 1 data_location: EXTERNAL dims: " + size +
                          " external_data { key: 'location' value: '" +
                          location + "' } external_data { key: '" + key +
                          "' value: '" + value + "' }");
  }

  // Returns a part of 0 to 4. The arguments define the tensors of their names.
  absl::StatusOr<Values> PartOfSequence(const std::string& sizes,
                                        const std::string& position,
                                        const std::string& attributes = "") {
    const auto model = Load(ModelBytes(
        17, "(float[n] x) => (float[m] y) <" + sizes + ", " + position +
                "> { parts = SplitToSequence" + attributes +
                "(x, sizes) y = SequenceAt(parts, position) }"));
    if (!model.ok()) return model.status();
    const auto outputs = Predict(
        *model, {{"x", Tensor::FromValues<float>({5}, {0, 1, 2, 3, 4})}},
        Workspace());
    if (!outputs.ok()) return outputs.status();
    return ValuesOf(outputs->at("y"));
  }

  const TempDir folder_;
  OperatorRegistry registry_ = OperatorRegistry::Standard();
};

TEST_F(LoadTest, ARefusalListsAllThatIsMissing) {
  const std::string bytes = ModelBytes(17, R"(
      (float[2] x, bool c, string[1] text) => (float[2] y) {
        a = Fold(x)
        b = Fold(a)
        d = Relu<leak = 1, ceiling = 6.0>(b)
        e = com.example.Swirl(d)
        f = Softmax<axis = 3>(x)
        y = If(c) <then_branch = g () => (float[2] p) { p = Spin(e) },
                   else_branch = h () => (float[2] q) { q = Tanh<fast = 1>(e) }>
      })");
  const auto model = Load(bytes);
  EXPECT_TRUE(absl::IsUnimplemented(model.status()));
  EXPECT_TRUE(FailsWith(
      model,
      {"m.onnx", "operator \"Fold\" (at \"a\" and 1 more)",
       "attribute \"leak\" of \"Relu\"", "attribute \"ceiling\"",
       "\"com.example.Swirl\"", "no axis 3", "\"Spin\"",
       "attribute \"fast\" of \"Tanh\"", "\"text\" holds tensors of strings"}));
  EXPECT_EQ(Ok(Load(bytes, {.keep_unsupported = true})).forward.ops.size(), 6);
}

TEST_F(LoadTest, RefusesOpsetsWhoseMeaningItDoesNotKnow) {
  const std::string graph = "(float[2] x) => (float[2] y) { y = PRelu(x, x) }";
  EXPECT_TRUE(FailsWith(Load(ModelBytes(30, graph)), {"opset 30"}));
  EXPECT_TRUE(FailsWith(Load(ModelBytes(6, graph)), {"PRelu", "opset 6"}));
}

TEST_F(LoadTest, ASplitSequenceGivesItsParts) {
  const std::string two = "int64 sizes = {2}";
  const std::string listed = "int64[3] sizes = {1, 3, 1}";
  EXPECT_EQ(Ok(PartOfSequence(two, "int64 position = {1}")), (Values{2, 3}));
  EXPECT_EQ(Ok(PartOfSequence(two, "int64 position = {2}")), Values{4});
  EXPECT_EQ(Ok(PartOfSequence(listed, "int64 position = {1}")),
            (Values{1, 2, 3}));
  EXPECT_TRUE(FailsWith(PartOfSequence(two, "int64 position = {3}"),
                        {"size 2", "4 or more"}));
  EXPECT_TRUE(FailsWith(PartOfSequence(listed, "int64 position = {3}"),
                        {"at least 4 sizes"}));
  EXPECT_TRUE(FailsWith(
      PartOfSequence("int64 sizes = {0}", "int64 position = {0}"), {"size 0"}));
  EXPECT_TRUE(FailsWith(
      PartOfSequence("int64[2] sizes = {1, 3}", "int64 position = {0}"),
      {"add up to 5"}));
}

TEST_F(LoadTest, OtherUsesOfSequencesAreRefused) {
  const std::string one = "int64 sizes = {1}";
  EXPECT_TRUE(FailsWith(PartOfSequence(one, "int64 position = {-1}"),
                        {"\"SequenceAt\""}));
  EXPECT_TRUE(
      FailsWith(PartOfSequence(one, "int64 position = {0}", "<keepdims = 0>"),
                {"\"SplitToSequence\""}));
  EXPECT_TRUE(
      FailsWith(PartOfSequence(one, "int64 position = {9223372036854775807}"),
                {"more than 200000 parts"}));
  for (const std::string use :
       {"y = Identity(parts)", "y = SequenceAt(parts, i)"}) {
    EXPECT_TRUE(
        FailsWith(Load(ModelBytes(17, R"((float[4] x, int64 i) => (float[1] y)
                               <int64 one = {1}> {
                                 parts = SplitToSequence(x, one)
                                 second = SequenceAt(parts, one))" +
                                          (" " + use + " }"))),
                  {"\"SplitToSequence\""}));
  }
}

TEST_F(LoadTest, ASequenceWithoutANameIsRefused) {
  const std::string split =
      "node { op_type: 'SplitToSequence' input: ['x', 'one'] output: '' } ";
  const std::string bytes = ModelBytes(
      17,
      "(float[4] x) => (float[1] y) <int64 one = {1}, int64 far = {100000}> "
      "{ z = Neg(x) }",
      "graph { " + split +
          "node { op_type: 'SequenceAt' input: ['', 'far'] output: 'y' } " +
          split + "}");
  EXPECT_TRUE(FailsWith(Load(bytes), {"\"SequenceAt\""}));
}

TEST_F(LoadTest, AnotherDomainsOperatorComesFromTheRegistry) {
  OperatorSchema schema = *Ok(registry_.Find("Neg"));
  schema.type = "com.example.Flip";
  ASSERT_OK(registry_.Add(schema));
  const Model model = Ok(Load(
      ModelBytes(17, "(float x) => (float y) { y = com.example.Flip(x) }")));
  const NamedTensors outputs =
      Ok(Predict(model, {{"x", Tensor::FromValues<float>({}, {2})}},
                 Workspace(), {.registry = &registry_}));
  EXPECT_EQ(ValuesOf(outputs.at("y")), Values{-2});
}

TEST_F(LoadTest, InRelease100UsesToldParametersFromConstants) {
  const Model model = Ok(Load(ModelBytes(17, R"(
      (float[n,2] x) => (float[n,2] y)
      <float[2] ones = {1, 1}, float[2] bias = {0, 0}, float half = {0.5},
       float[1] top = {6}, float[1] val_3 = {2}, float[2] unused = {0, 0}> {
        variance = Identity(ones)
        shift = Identity(bias)
        a = BatchNormalization(x, ones, bias, bias, variance)
        b = Mul(a, half)
        c = Pow(b, top)
        d = Div(c, val_3)
        y = Add(d, shift)
      })"),
                              {.weights_as_in_1_0 = true}));
  EXPECT_THAT(model.parameters,
              ::testing::ElementsAre("ones", "bias", "shift"));
  EXPECT_THAT(model.statistics,
              ::testing::ElementsAre("variance", "a.running_mean"));
}

TEST_F(LoadTest, OfAnotherExportersWeightsOnlyThoseOfLayersAreCertain) {
  const Model model = Ok(Load(ModelBytes(17, R"(
      (float[n,2] x) => (float[n,2] y)
      <float[2] mean = {1, 2}, float[2,2] k = {1, 2, 3, 4}, float[2] b = {0, 0},
       float half = {0.5}, float[2] top = {6, 6}> {
        tied = Identity(k)
        turned = Transpose(tied)
        c = Sub(x, mean)
        d = MatMul(c, turned)
        e = Add(d, b)
        f = Mul(e, half)
        g = Pow(f, top)
        y = MatMul(g, k)
      })")));
  EXPECT_THAT(model.parameters, ::testing::ElementsAre("mean", "k", "b"));
  const Model trainable = Ok(MakeTrainable(model));
  EXPECT_TRUE(FailsWith(MakeTrainingNets(trainable, {}), {"\"mean\": "}));
  const Model settled = Ok(ChooseWeights(trainable, {.freeze = {"mean"}}));
  EXPECT_THAT(Ok(MakeTrainingNets(settled, {})).Trained(),
              ::testing::ElementsAre("k", "b"));
}

TEST_F(LoadTest, InRelease100EachModuleGotACopyOfASmallWeight) {
  const Model model = Ok(
      LoadOnnx(ModelData("exporter_marks.onnx"), {.weights_as_in_1_0 = true}));
  EXPECT_THAT(model.parameters,
              ::testing::ElementsAre("first.weight", "val_2", "second.weight"));
  EXPECT_THAT(model.forward.ToString(),
              ::testing::HasSubstr(R"(Mul("b", "first.weight"))"));
}

TEST_F(LoadTest, CallsOfAFunctionShareTheWeightsOfItsSubgraphs) {
  const Model model = Ok(Load(ModelBytes(17, R"(
      (float[2] x, bool c) => (float[2] y) {
        h = f.Step(x, c)
        y = f.Step(h, c)
      }
      <domain: "f", opset_import: ["" : 17]>
      Step (a, c) => (b) {
        b = If(c) <then_branch = g () => (float[2] p) <float[2] w = {2, 3}> {
                     p = Mul(a, w)
                   },
                   else_branch = h () => (float[2] q) { q = Neg(a) }>
      })")));
  EXPECT_EQ(model.parameters.size(), 1);
  const NamedTensors inputs = {{"x", Tensor::FromValues<float>({2}, {1, 1})},
                               {"c", Tensor::FromValues<bool>({}, {true})}};
  EXPECT_EQ(ValuesOf(Ok(Predict(model, inputs)).at("y")), (Values{4, 9}));
}

TEST_F(LoadTest, FunctionsCannotMultiplyTheirAttributesWithoutBound) {
  std::string calls;
  for (int i = 0; i < 300; ++i) {
    calls += absl::StrCat("y", i, " = f.Text(x) ");
  }
  EXPECT_TRUE(FailsWith(
      Load(ModelBytes(
          17, "(float x) => (float y0) {" + calls + "}",
          R"(functions { domain: "f" name: "Text" input: "a" output: "b"
                     node { op_type: "Neg" input: "a" output: "b"
                            attribute { name: "text" type: STRING s: ")" +
              std::string(1 << 20, 't') + "\" } } }")),
      {"m.onnx", "256 MiB of attributes"}));
}

TEST_F(LoadTest, AModelToTrainIsFedByTheNamesOfTheBatchesBlobs) {
  const Model model = Ok(Load(ModelBytes(17, R"(
      (float[n,2] a, float[n,2] b, float[n,2] c, float[n,2] d) => (float[n,2] y) {
        text = Sub(a, b)
        e = Mul(c, d)
        y = Add(text, e)
      })")));
  // A conversion under the input's own name, none under the name of an inner
  // blob, and two inputs from a blob with the name of a third.
  const Model trainable =
      Ok(MakeTrainable(model, {.queue = "",
                               .inputs = {{"a", {.scale = 2}},
                                          {"b", {"text"}},
                                          {"c", {"b"}},
                                          {"d", {.blob = "b", .shift = 1}}}}));
  EXPECT_THAT(trainable.forward.inputs,
              ::testing::ElementsAre("a", "text", "b", "b.batch", "label"));
  const auto row = [](float x) {
    return Tensor::FromValues<float>({1, 2}, {x, 0});
  };
  const NamedTensors inputs = {
      {"a", row(100)},
      {"text", row(1)},
      {"b", row(3)},
      {"b.batch", row(3)},
      {"label", Tensor::FromValues<int64_t>({1}, {0})}};
  EXPECT_EQ(ValuesOf(Ok(Predict(trainable, inputs)).at("y")), (Values{211, 0}));
}

TEST_F(LoadTest, ADamagedGraphGetsItsCause) {
  const std::pair<std::string, std::string> graphs[] = {
      {"{ y = Relu(z) }", "nothing before it defines \"z\""},
      {"{ y = Relu(y) }", "nothing before it defines \"y\""},
      {"{ y = Relu(x) y = Tanh(x) }", "\"y\" is defined twice"},
      {"{ z = Relu(x) }", "nothing defines the output \"y\""},
      {"{ y = Squeeze<axes = \"all\">(x) }", "must be a list of integers"},
      {"{ y = Loop(x) }", "\"body\" is missing"},
  };
  for (const auto& [nodes, cause] : graphs) {
    EXPECT_TRUE(
        FailsWith(Load(ModelBytes(11, "(float[2] x) => (float[2] y)" + nodes)),
                  {"m.onnx", cause}));
  }
  EXPECT_TRUE(FailsWith(Load(""), {"m.onnx", "no graph"}));
  EXPECT_TRUE(FailsWith(Load("version https://git-lfs"), {"no ONNX model"}));
  EXPECT_TRUE(FailsWith(LoadOnnx(folder_.Path("none.onnx")), {"none.onnx"}));
  EXPECT_TRUE(FailsWith(
      Load(ModelBytes(
          17, "(float x) => (float y) { y = f.Again(x) }",
          R"(functions { domain: "f" name: "Again" input: "a" output: "b"
                         node { domain: "f" op_type: "Again" input: "a" output: "b" } })")),
      {"nested more than"}));
}

TEST_F(LoadTest, ATensorMustHoldWhatItsShapeSays) {
  EXPECT_OK(LoadWithWeight("data_type: 1 dims: 2 float_data: [1, 2]"));
  const std::pair<std::string, std::string> weights[] = {
      {"data_type: 1 dims: 2 float_data: 1", "1 values for the shape [2]"},
      {"data_type: 1 dims: 1000000000000 raw_data: 'abcd'", "has 4 bytes"},
      {"data_type: 1 dims: 1000000000000", "0 values"},
      {"data_type: 1 dims: -2", "no tensor has the shape [-2]"},
      {"data_type: 1 dims: [4294967296, 4294967296]",
       "no tensor has the shape"},
      {"dims: 2", "no element type"},
      {"data_type: 17 dims: 2", "type 17"},
  };
  for (const auto& [fields, cause] : weights) {
    EXPECT_TRUE(
        FailsWith(LoadWithWeight(fields), {"initializer \"w\"", cause}));
  }
}

TEST_F(LoadTest, ExternalWeightsComeOnlyFromTheModelsFolder) {
  namespace fs = std::filesystem;
  const float values[] = {1, 2, 3};
  const std::string_view bytes(reinterpret_cast<const char*>(values),
                               sizeof(values));
  fs::create_directories(folder_.Path("model/sub"));
  fs::create_directory(folder_.Path("model2"));
  const std::string inside = folder_.Write("model/sub/w.bin", bytes);
  fs::create_symlink(inside, folder_.Path("model/near.bin"));
  fs::create_symlink(folder_.Write("model2/w.bin", bytes),
                     folder_.Path("model/far.bin"));
  fs::create_directory_symlink("../model2", folder_.Path("model/door"));

  const NamedTensors zeros = {{"x", Tensor::Zeros(DataType::kFloat32, {2})}};
  for (const char* location : {"sub/w.bin", "./near.bin"}) {
    const Model model = Ok(LoadExternal(location, "offset", "4"));
    EXPECT_EQ(ValuesOf(Ok(Predict(model, zeros)).at("y")), (Values{2, 3}));
  }
  for (const std::string& location :
       std::vector<std::string>{"../model2/w.bin", "sub/../sub/w.bin", inside,
                                "far.bin", "door/w.bin"}) {
    EXPECT_TRUE(
        FailsWith(LoadExternal(location), {location, "model's own folder"}));
  }
  EXPECT_TRUE(FailsWith(LoadExternal(""), {"no location"}));
  EXPECT_TRUE(FailsWith(LoadExternal("sub"), {"\"sub\""}));
  EXPECT_TRUE(FailsWith(LoadExternal("near.bin", "offset", "8"), {"has 12"}));
  EXPECT_TRUE(FailsWith(
      LoadExternal("near.bin", "offset", "9223372036854775807"), {"has 12"}));
  EXPECT_TRUE(FailsWith(LoadExternal("near.bin", "offset", "-4"), {"\"-4\""}));
  EXPECT_TRUE(FailsWith(LoadExternal("near.bin", "length", "12"), {"needs 8"}));
  EXPECT_TRUE(FailsWith(
      LoadExternal("near.bin", "offset", "0", "1000000000000"), {"has 12"}));
}

// The model is small, so that most changes hit its structure.
TEST_F(LoadTest, AChangedOrShortenedFileLoadsOrNamesItself) {
  const std::string whole = FileContents(ModelData("opsets/nested_loops.onnx"));
  Rng rng(1);
  int refused = 0;
  for (int trial = 0; trial < 600; ++trial) {
    std::string bytes = whole;
    if (trial % 10 == 0) {
      bytes.resize(rng.Below(bytes.size()));
    } else {
      bytes[rng.Below(bytes.size())] ^= static_cast<char>(1 << rng.Below(8));
    }
    const auto model = Load(bytes);
    if (model.ok()) continue;
    ++refused;
    EXPECT_TRUE(FailsWith(model, {"m.onnx"}));
  }
  EXPECT_GT(refused, 300);
}

}  // namespace
}  // namespace stoker::test
