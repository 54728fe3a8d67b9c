// Operators that draw random numbers. They draw on the host, so every device
// gets the same values.

#include "nets/ops/random.h"

#include <bit>
#include <cmath>
#include <optional>
#include <utility>

#include "nets/ops/rules.h"
#include "nets/ops/temporaries.h"
#include "stoker/communicator.h"
#include "stoker/random.h"

namespace stoker::internal {
namespace {

uint64_t SeedOfNoise(const OpDef& op) {
  const auto seed = op.attributes.find("seed");
  if (seed == op.attributes.end()) return HashBytes(op.outputs[0]);
  // ONNX's seed is a float. Stoker's own seeds are integers, whose 64 bits a
  // float could not hold.
  return std::holds_alternative<int64_t>(seed->second)
             ? op.Int("seed")
             : std::bit_cast<int64_t>(op.Float("seed"));
}

// The random numbers of one operator.
class Noise {
 public:
  // Each value takes `numbers_per_value` numbers from the generator.
  explicit Noise(const KernelSetup& setup, int64_t numbers_per_value = 1)
      : seed_(SeedOfNoise(setup.op)),
        rank_(setup.communicator != nullptr ? setup.communicator->rank() : 0),
        numbers_per_value_(numbers_per_value) {}

  // Fills `out`, which may have any floating type, with results of draw(rng).
  template <typename Draw>
  absl::Status Fill(RunContext& run, const Draw& draw, Tensor& out) {
    if (out.num_elements() == 0) return absl::OkStatus();
    if (host_.num_elements() < out.num_elements()) {
      STOKER_ASSIGN_OR_RETURN(
          host_, Tensor::Allocate(DataType::kFloat32, {out.num_elements()}));
    }
    Rng rng = Generator(run, out);
    for (float& value : host_.MutableSpan<float>().first(out.num_elements())) {
      value = static_cast<float>(draw(rng));
    }
    const Tensor values = View(host_, 0, out.shape());
    Backend& backend = run.backend();
    if (out.type() == DataType::kFloat32) return backend.Copy(values, out);
    Tensor floats = Temporaries(backend).New(DataType::kFloat32, out.shape());
    STOKER_RETURN_IF_ERROR(backend.Copy(values, floats));
    return backend.Cast(floats, out);
  }

 private:
  // With a row for each sample, a rank draws its slice of what a lone rank
  // would. Otherwise each rank draws numbers of its own, except in a net with
  // neither steps nor batches, such as an init net.
  Rng Generator(RunContext& run, const Tensor& out) const {
    const uint64_t key = KeyOfRun(seed_, run);
    const Batch& batch = run.batch();
    if (batch.names().empty() && !run.step().has_value()) return Rng(key);
    const int64_t rows = batch.size() + batch.padding();
    const int64_t before =
        rows > 0 ? batch.info().position - batch.info().global_begin : 0;
    if (before > 0 && out.rank() > 0 && out.dim(0) == rows) {
      Rng rng(key);
      rng.Skip(before * (out.num_elements() / rows) * numbers_per_value_);
      return rng;
    }
    if (before == 0 && rank_ == 0) return Rng(key);
    return Rng(CombineKeys({key, static_cast<uint64_t>(before), rank_}));
  }

  uint64_t seed_;
  uint64_t rank_;
  int64_t numbers_per_value_;
  Tensor host_;
};

// The shape is that of the input, or else the attribute's.
absl::Status NoiseShape(ShapeContext& context) {
  const OpDef& op = context.op;
  TensorSpec y;
  if (context.has_input(0)) {
    y = {NumberInput(context, 0).type, context.input(0).shape};
  }
  for (const int64_t size : op.Ints("shape")) {
    Require(size >= 0, "a size cannot be ", size);
    y.shape.emplace_back(size);
  }
  y.type = op.Type("dtype", y.type);
  Require(IsFloating(y.type), "its dtype must be a float such as float32, not ",
          DataTypeName(y.type));
  return Outputs(context, {y});
}

template <typename Draw>
Kernel NoiseKernel(Noise noise, Draw draw) {
  return [noise = std::move(noise), draw](RunContext& run) mutable {
    return noise.Fill(run, draw, run.output(0));
  };
}

Kernel UniformKernel(const KernelSetup& setup) {
  const double low = setup.op.Float("low", 0);
  const double width = setup.op.Float("high", 1) - low;
  return NoiseKernel(Noise(setup), [=](Rng& rng) {
    return std::fma(width, rng.Uniform(), low);
  });
}

Kernel NormalKernel(const KernelSetup& setup) {
  const double mean = setup.op.Float("mean", 0);
  const double scale = setup.op.Float("scale", 1);
  return NoiseKernel(Noise(setup, /*numbers_per_value=*/2), [=](Rng& rng) {
    return std::fma(scale, rng.Normal(), mean);
  });
}

absl::Status BernoulliShape(ShapeContext& context) {
  const TensorSpec& chances = TypedInput(context, 0, TypeKind::kFloats);
  const DataType type = context.op.Type("dtype", chances.type);
  Require(type != DataType::kBytes, "it cannot make strings");
  return Outputs(context, {{type, chances.shape}});
}

Kernel BernoulliKernel(const KernelSetup& setup) {
  return [noise = Noise(setup)](RunContext& run) mutable {
    const Temporaries t(run.backend());
    const Tensor& chances = run.input(0);
    Tensor uniform = t.New(DataType::kFloat32, chances.shape());
    // 24 bits, so that no value is rounded up to 1.
    const auto draw = [](Rng& rng) {
      return static_cast<double>(rng() >> 40) * 0x1p-24;
    };
    STOKER_RETURN_IF_ERROR(noise.Fill(run, draw, uniform));
    return run.backend().Cast(t.Map(MapOp::kLess, uniform, chances),
                              run.output(0));
  };
}

absl::Status MultinomialShape(ShapeContext& context) {
  const TensorSpec& scores = TypedInput(context, 0, TypeKind::kFloats);
  RequireInput(scores.rank() == 2 && MayBePositive(scores.shape[1]), context, 0,
               "be [N, classes]");
  const int64_t draws = context.op.Int("sample_size", 1);
  Require(draws >= 0, "sample_size cannot be ", draws);
  const DataType type = context.op.Type("dtype", DataType::kInt32);
  Require(type == DataType::kInt32 || type == DataType::kInt64,
          "its dtype must be int32 or int64");
  return Outputs(context, {{type, {scores.shape[0], draws}}});
}

// The largest of the scores plus Gumbel noise is distributed as their softmax.
Kernel MultinomialKernel(const KernelSetup& setup) {
  return [noise = Noise(setup)](RunContext& run) mutable {
    const Temporaries t(run.backend());
    const Tensor scores = t.As(DataType::kFloat32, run.input(0));
    const int64_t classes = scores.dim(1);
    Tensor& y = run.output(0);
    Tensor gumbel = t.New(DataType::kFloat32, {y.dim(0), y.dim(1), classes});
    const auto draw = [](Rng& rng) {
      return -std::log(-std::log(rng.Uniform()));
    };
    STOKER_RETURN_IF_ERROR(noise.Fill(run, draw, gumbel));
    const Tensor sums =
        t.Map(MapOp::kAdd, View(scores, {y.dim(0), 1, classes}), gumbel);
    Tensor picks = t.New(DataType::kInt64, y.shape());
    STOKER_RETURN_IF_ERROR(run.backend().Reduce(
        FoldOp::kFirstMax, View(sums, {y.num_elements(), classes, 1}), picks));
    return run.backend().Cast(picks, y);
  };
}

OperatorSchema NoiseSchema(std::string type, std::string first,
                           std::string second,
                           Kernel (*kernel)(const KernelSetup&)) {
  const bool is_like = type.ends_with("Like");
  OperatorSchema schema{
      .type = std::move(type),
      .attributes = {std::move(first), std::move(second), "seed", "dtype"},
      .stateful = true,
      .shape = NoiseShape,
      .gradient = NoGradient(),
      .kernel = kernel};
  if (is_like) {
    schema.shape_inputs = {0};
  } else {
    schema.inputs = {0};
    schema.attributes.insert(schema.attributes.begin(), "shape");
  }
  return schema;
}

}  // namespace

uint64_t KeyOfRepeat(uint64_t key, const RunContext& run) {
  const auto repeat = static_cast<uint64_t>(run.repeat_index());
  return repeat == 0 ? key : CombineKeys({key, repeat});
}

uint64_t KeyOfRun(uint64_t seed, RunContext& run) {
  if (const std::optional<int64_t> step = run.step()) {
    return KeyOfRepeat(CombineKeys({seed, static_cast<uint64_t>(*step)}), run);
  }
  return CombineKeys({seed, static_cast<uint64_t>(run.run_index())});
}

Schemas RandomOperators() {
  return {NoiseSchema("RandomUniform", "low", "high", UniformKernel),
          NoiseSchema("RandomUniformLike", "low", "high", UniformKernel),
          NoiseSchema("RandomNormal", "mean", "scale", NormalKernel),
          NoiseSchema("RandomNormalLike", "mean", "scale", NormalKernel),
          {.type = "Bernoulli",
           .attributes = {"seed", "dtype"},
           .stateful = true,
           .shape = BernoulliShape,
           .gradient = NoGradient(),
           .kernel = BernoulliKernel},
          {.type = "Multinomial",
           .attributes = {"sample_size", "seed", "dtype"},
           .stateful = true,
           .shape = MultinomialShape,
           .gradient = NoGradient(),
           .kernel = MultinomialKernel}};
}

}  // namespace stoker::internal
