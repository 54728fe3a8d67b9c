// Convolution and pooling, forward and backward, against plain loops.

#include <algorithm>
#include <limits>

#include "tests/nets/cpu_variants.h"

namespace stoker::test {
namespace {

using WindowTest = CpuVariantTest;

struct Geometry {
  // Calls body(output's place in its plane, tap, input's place or -1 for
  // padding) for each tap that lies in the padded image.
  template <typename Body>
  void ForTaps(const Body& body) const {
    for (int64_t place = 0; place < out[0] * out[1]; ++place) {
      for (int64_t tap = 0; tap < size[0] * size[1]; ++tap) {
        const int64_t y =
            place / out[1] * stride[0] + tap / size[1] * dilation[0] - pads[0];
        const int64_t x =
            place % out[1] * stride[1] + tap % size[1] * dilation[1] - pads[1];
        if (y >= in[0] + pads[2] || x >= in[1] + pads[3]) continue;
        const bool inside = y >= 0 && y < in[0] && x >= 0 && x < in[1];
        body(place, tap, inside ? y * in[1] + x : -1);
      }
    }
  }

  // Counts the places by sliding the window.
  Geometry& Measure(bool round_up = false) {
    for (int i = 0; i < 2; ++i) {
      const int64_t reach = (size[i] - 1) * dilation[i] + 1;
      const int64_t end = pads[i] + in[i] + pads[2 + i];
      out[i] = 0;
      while (out[i] * stride[i] + reach <= end) ++out[i];
      const int64_t next = out[i] * stride[i];
      if (round_up && next - stride[i] + reach < end &&
          next < pads[i] + in[i]) {
        ++out[i];
      }
    }
    return *this;
  }

  Attributes AsAttributes() const {
    return {{"kernel_shape", size},
            {"strides", stride},
            {"dilations", dilation},
            {"pads", pads}};
  }

  Ints in = {0, 0}, size = {0, 0}, stride = {1, 1}, dilation = {1, 1};
  Ints pads = {0, 0, 0, 0}, out = {0, 0};
};

int64_t Between(Rng& rng, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(rng.Below(high - low + 1));
}

Geometry RandomGeometry(Rng& rng, int64_t most_dilation) {
  Geometry g;
  for (int i = 0; i < 2; ++i) {
    g.size[i] = Between(rng, 1, 3);
    g.stride[i] = Between(rng, 1, 3);
    g.dilation[i] = Between(rng, 1, most_dilation);
    g.in[i] = Between(rng, 5, i == 0 ? 8 : 22);
    g.pads[i] = Between(rng, 0, g.size[i] - 1);
    g.pads[2 + i] = Between(rng, 0, g.size[i] - 1);
  }
  return g;
}

void CheckConv(const Geometry& g, int64_t samples, int64_t groups,
               int64_t channels, int64_t filters, CpuOptions cpu) {
  const Blobs in = {
      {"x", RandomTensor({samples, groups * channels, g.in[0], g.in[1]}, 1)},
      {"w",
       RandomTensor({groups * filters, channels, g.size[0], g.size[1]}, 2)},
      {"b", RandomTensor({groups * filters}, 3)},
      {"dy", RandomTensor({samples, groups * filters, g.out[0], g.out[1]}, 4)}};
  const Values x = ValuesOf(in.at("x")), w = ValuesOf(in.at("w"));
  const Values b = ValuesOf(in.at("b")), dy = ValuesOf(in.at("dy"));
  Values y(dy.size()), dx(x.size()), dw(w.size()), db(b.size());
  const int64_t area = g.out[0] * g.out[1];
  for (int64_t plane = 0; plane < samples * groups * filters; ++plane) {
    const int64_t filter = plane % (groups * filters);
    for (int64_t i = plane * area; i < (plane + 1) * area; ++i) {
      y[i] = b[filter];
      db[filter] += dy[i];
    }
    g.ForTaps([&](int64_t place, int64_t tap, int64_t pixel) {
      for (int64_t c = 0; pixel >= 0 && c < channels; ++c) {
        const int64_t xi =
            (plane / filters * channels + c) * g.in[0] * g.in[1] + pixel;
        const int64_t wi =
            (filter * channels + c) * g.size[0] * g.size[1] + tap;
        y[plane * area + place] += x[xi] * w[wi];
        dx[xi] += dy[plane * area + place] * w[wi];
        dw[wi] += dy[plane * area + place] * x[xi];
      }
    });
  }
  Attributes attributes = g.AsAttributes();
  attributes["group"] = groups;
  const Workspace ws = Ok(RunOps(
      {{"Conv", {"x", "w", "b"}, {"y"}, attributes},
       {"ConvGradient", {"dy", "x", "w"}, {"dx", "dw", "db"}, attributes}},
      in, cpu));
  EXPECT_TRUE(Near(ValuesOf(ws, "y"), y, 1e-4));
  EXPECT_TRUE(Near(ValuesOf(ws, "dx"), dx, 1e-4));
  EXPECT_TRUE(Near(ValuesOf(ws, "dw"), dw, 1e-4));
  EXPECT_TRUE(Near(ValuesOf(ws, "db"), db, 1e-4));
}

TEST_P(WindowTest, ConvolvesAsPlainLoopsDo) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Rng rng(seed);
    const Geometry geometry = RandomGeometry(rng, 2).Measure();
    const Ints sizes = {Between(rng, 0, 3), Between(rng, 1, 3),
                        Between(rng, 1, 3), Between(rng, 1, 9)};
    CheckConv(geometry, sizes[0], sizes[1], sizes[2], sizes[3], Cpu());
  }
}

// These need no patches. Their padding may be uneven, or wider than the window.
TEST_P(WindowTest, ConvolvesWithAStrideOfOneAsPlainLoopsDo) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Rng rng(seed);
    Geometry geometry = RandomGeometry(rng, 2);
    geometry.stride = {1, 1};
    geometry.in[1] = Between(rng, 12, 24);
    geometry.pads[seed % 4] = Between(rng, 0, 4);
    const Ints sizes = {Between(rng, 1, 2), Between(rng, 1, 2),
                        Between(rng, 1, 3), Between(rng, 1, 7)};
    CheckConv(geometry.Measure(), sizes[0], sizes[1], sizes[2], sizes[3],
              Cpu());
  }
  // In several strips, and with more taps than one panel has rows.
  CheckConv(Geometry{{23, 24}, {3, 3}, {1, 1}, {1, 1}, {1, 1, 1, 1}}.Measure(),
            1, 1, 60, 1, Cpu());
  CheckConv(Geometry{{23, 24}, {3, 3}, {1, 1}, {1, 1}, {1, 1, 1, 1}}.Measure(),
            1, 1, 1, 60, Cpu());
}

TEST_P(WindowTest, ConvolvesLargeImagesInStripsAndLargeBatchesInParts) {
  CheckConv(Geometry{{41, 30}, {5, 5}, {2, 1}, {1, 1}, {2, 2, 2, 2}}.Measure(),
            1, 1, 23, 2, Cpu());
  CheckConv(Geometry{{5, 5}, {3, 3}}.Measure(), 70, 2, 2, 17, Cpu());
}

void CheckPool(const Geometry& g, const std::string& type,
               Attributes attributes, CpuOptions cpu) {
  constexpr int64_t kPlanes = 6;
  // Few different values, so that maxima are often tied.
  Tensor images = RandomTensor({2, 3, g.in[0], g.in[1]}, 1, -3, 3);
  for (float& value : images.MutableSpan<float>()) value = std::round(value);
  const Tensor flow = RandomTensor({2, 3, g.out[0], g.out[1]}, 2);
  const Values x = ValuesOf(images), dy = ValuesOf(flow);
  const bool counts_padding = attributes.contains("count_include_pad");
  std::vector<Ints> windows(dy.size());
  Values y(dy.size()), dx(x.size());
  for (int64_t plane = 0; plane < kPlanes; ++plane) {
    g.ForTaps([&](int64_t place, int64_t /*tap*/, int64_t pixel) {
      if (pixel < 0 && !counts_padding) return;
      windows[plane * g.out[0] * g.out[1] + place].push_back(
          pixel < 0 ? -1 : plane * g.in[0] * g.in[1] + pixel);
    });
  }
  for (size_t i = 0; i < windows.size(); ++i) {
    Ints& taps = windows[i];
    if (type == "MaxPool") {
      taps = {
          *std::max_element(taps.begin(), taps.end(),
                            [&](int64_t a, int64_t b) { return x[a] < x[b]; })};
    }
    for (const int64_t tap : taps) {
      if (tap < 0) continue;
      y[i] += x[tap] / static_cast<double>(taps.size());
      dx[tap] += dy[i] / static_cast<double>(taps.size());
    }
  }
  attributes.merge(g.AsAttributes());
  Attributes fused = attributes;
  fused["activation"] = "Relu";
  const Workspace ws =
      Ok(RunOps({{type, {"x"}, {"y"}, attributes},
                 {type + "Gradient", {"dy", "x"}, {"dx"}, attributes},
                 {type + "Gradient", {"dy", "x"}, {"dx_relu"}, fused}},
                {{"x", images}, {"dy", flow}}, cpu));
  EXPECT_TRUE(Near(ValuesOf(ws, "y"), y));
  EXPECT_TRUE(Near(ValuesOf(ws, "dx"), dx));
  for (size_t i = 0; i < x.size(); ++i) dx[i] = x[i] > 0 ? dx[i] : 0;
  EXPECT_TRUE(Near(ValuesOf(ws, "dx_relu"), dx));
}

TEST_P(WindowTest, PoolsAsPlainLoopsDo) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Rng rng(seed);
    const int round_up = seed % 2 == 0 ? 0 : 1;
    const Geometry g = RandomGeometry(rng, 2).Measure(round_up != 0);
    CheckPool(g, "MaxPool", {{"ceil_mode", round_up}}, Cpu());
    CheckPool(g, "AveragePool", {{"ceil_mode", round_up}}, Cpu());
    CheckPool(g, "AveragePool",
              {{"ceil_mode", round_up}, {"count_include_pad", 1}}, Cpu());
  }
  for (const int64_t width : {2, 7, 14, 16, 28, 32, 34, 70}) {
    SCOPED_TRACE(width);
    CheckPool(Geometry{{6, width}, {2, 2}, {2, 2}}.Measure(), "MaxPool", {},
              Cpu());
  }
}

TEST_P(WindowTest, MaximaAndReluKeepNan) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const Blobs in = {
      {"x", Tensor::FromValues<float>({1, 1, 2, 2}, {1, kNan, 2, 0})}};
  for (const Ints& strides : {Ints{1, 1}, Ints{2, 2}}) {
    const OpDef pool{"MaxPool",
                     {"x"},
                     {"y"},
                     {{"kernel_shape", Ints{2, 2}}, {"strides", strides}}};
    EXPECT_TRUE(std::isnan(ValuesOf(RunOp(pool, in, Cpu()))[0]));
  }
  EXPECT_TRUE(
      std::isnan(ValuesOf(RunOp({"Relu", {"x"}, {"y"}}, in, Cpu()))[1]));
}

STOKER_ON_ALL_CPU_VARIANTS(WindowTest);

TEST(AutoPadTest, PutsTheOddPaddingAtTheEndOrAtTheStartOfALine) {
  const Blobs in = {
      {"x", Tensor::FromValues<float>({1, 1, 5}, {1, 2, 3, 4, 5})},
      {"w", Tensor::FromValues<float>({1, 1, 2}, {10, 1})}};
  const auto convolve = [&](const char* mode) {
    return ValuesOf(RunOp(
        {"Conv", {"x", "w"}, {"y"}, {{"auto_pad", mode}, {"strides", Ints{2}}}},
        in));
  };
  EXPECT_EQ(convolve("SAME_UPPER"), (Values{12, 34, 50}));
  EXPECT_EQ(convolve("SAME_LOWER"), (Values{1, 23, 45}));
  EXPECT_EQ(convolve("VALID"), (Values{12, 34}));
}

}  // namespace
}  // namespace stoker::test
