// Elementwise functions and dropout.

#include <algorithm>
#include <cmath>

#include <Eigen/Core>
#include <unsupported/Eigen/SpecialFunctions>

#include "nets/backend/element_functions.h"
#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/simd/kernels.h"
#include "nets/cpu/strided_loop.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The three operands of a function. One that the function does not take repeats
// the first.
template <typename T>
using MapInputs = std::array<const T*, 3>;

template <typename T>
void MapLine(const MapFunction& f, const MapInputs<T>& in, int64_t n, T* to) {
  for (int64_t i = 0; i < n; ++i) {
    to[i] = MapValue(f, in[0][i], in[1][i], in[2][i]);
  }
}

// MapLine for a function that is known at compile time, so that the loop has no
// switch.
template <MapOp kOp>
[[gnu::flatten]] void FixedMapLine(const MapFunction& f,
                                   const MapInputs<float>& in, int64_t n,
                                   float* to) {
  MapLine({kOp, f.alpha, f.beta}, in, n, to);
}

// The functions that models spend time in have vector code.
void MapFloatLine(const MapFunction& f, const MapInputs<float>& in, int64_t n,
                  float* to) {
  using enum MapOp;
  constexpr auto kRootHalf = static_cast<float>(element::kRootHalf);
  constexpr auto kErfSlope = static_cast<float>(element::kTwoOverRootPi);
  const Eigen::Map<const Eigen::ArrayXf> a(in[0], n);
  const Eigen::Map<const Eigen::ArrayXf> b(in[1], n);
  const Eigen::Map<const Eigen::ArrayXf> c(in[2], n);
  Eigen::Map<Eigen::ArrayXf> out(to, n);
  if (f.gradient) {
    if (f.op == kErf) {
      out = a * (-b.square()).exp() * kErfSlope;
    } else if (f.op == kGelu) {
      out = a * 0.5F *
            (1.0F + (b * kRootHalf).erf() +
             b * (b.square() * -0.5F).exp() * (kRootHalf * kErfSlope));
    } else {
      MapLine(f, in, n, to);
    }
    return;
  }
  // clang-format off
  switch (f.op) {
    case kScale: out = a * f.alpha; break;
    case kNeg: out = -a; break;
    case kRelu: simd::Relu(a.data(), n, to); break;
    case kTanh: out = a.tanh(); break;
    case kSigmoid: out = a.logistic(); break;
    case kExp: out = a.exp(); break;
    case kLog: out = a.log(); break;
    case kSqrt: simd::Sqrt(a.data(), n, to); break;
    case kErf: out = a.erf(); break;
    case kGelu: out = a * 0.5F * (1.0F + (a * kRootHalf).erf()); break;
    case kAdd: out = a + b; break;
    case kSub: out = a - b; break;
    case kMul: out = a * b; break;
    case kDiv: out = a / b; break;
    case kMulAdd: out = a * b + c; break;
    case kClip: simd::Clip(a.data(), b.data(), c.data(), n, to); break;
    case kWhere: simd::Where(a.data(), b.data(), c.data(), n, to); break;
    case kReluGradient: simd::ReluGradient(a.data(), b.data(), n, to); break;
    case kTanhGradient: out = a * (1.0F - b * b); break;
    case kSigmoidGradient: out = a * b * (1.0F - b); break;
    case kPow: FixedMapLine<kPow>(f, in, n, to); break;
    case kEqual: FixedMapLine<kEqual>(f, in, n, to); break;
    case kIsNan: FixedMapLine<kIsNan>(f, in, n, to); break;
    case kLeakyRelu: FixedMapLine<kLeakyRelu>(f, in, n, to); break;
    case kHardSwish: FixedMapLine<kHardSwish>(f, in, n, to); break;
    default: MapLine(f, in, n, to);
  }
  // clang-format on
}

// One call of Map. It works in blocks that fit the scratch memory, where it
// expands broadcast inputs and converts values of other types.
class MapJob {
 public:
  static constexpr int64_t kBlockFloats = 2048;
  static constexpr int64_t kScratchFloats = 4 * kBlockFloats;

  MapJob(const MapArgs& args, Tensor& out)
      : function_{args.op, args.alpha, args.beta, args.gradient},
        inputs_{args.a, args.b, args.c},
        loop_(out.shape(), {StridesOf(args.a, out), StridesOf(args.b, out),
                            StridesOf(args.c, out)}),
        out_(out.mutable_data()),
        out_type_(out.type()) {}

  template <typename T>
  void Run(int64_t begin, int64_t end, void* scratch) const {
    constexpr int64_t kBlock = kBlockFloats * sizeof(float) / sizeof(T);
    constexpr DataType kType = DataTypeOf<T>();
    T* blocks = static_cast<T*>(scratch);
    loop_.ForLines(
        begin, end, kBlock, [&](int64_t first, int64_t n, auto offsets) {
          MapInputs<T> in = {};
          for (size_t i = 0; i < in.size(); ++i) {
            in[i] = inputs_[i] == nullptr
                        ? in[0]
                        : Read(i, offsets[i], n, blocks + i * kBlock);
          }
          T* to = out_type_ == kType ? static_cast<T*>(out_) + first
                                     : blocks + 3 * kBlock;
          if constexpr (std::is_same_v<T, float>) {
            MapFloatLine(function_, in, n, to);
          } else {
            MapLine(function_, in, n, to);
          }
          if (out_type_ == kType) return;
          ConvertValues(to, kType, n, ElementAt(out_, out_type_, first),
                        out_type_);
        });
  }

 private:
  static Shape StridesOf(const Tensor* input, const Tensor& out) {
    return BroadcastStrides(input != nullptr ? input->shape() : Shape(),
                            out.rank());
  }

  template <typename T>
  const T* Read(size_t input, int64_t offset, int64_t n, T* block) const {
    const Tensor& tensor = *inputs_[input];
    const void* from = ElementAt(tensor, offset);
    const bool spread = loop_.steps()[input] == 0;
    if (tensor.type() != DataTypeOf<T>()) {
      ConvertValues(from, tensor.type(), spread ? 1 : n, block,
                    DataTypeOf<T>());
      from = block;
    }
    if (!spread) return static_cast<const T*>(from);
    const T value = *static_cast<const T*>(from);
    std::fill_n(block, n, value);
    return block;
  }

  MapFunction function_;
  std::array<const Tensor*, 3> inputs_;
  StridedLoop<3> loop_;
  void* out_;
  DataType out_type_;
};

}  // namespace

absl::Status CpuBackend::Map(const MapArgs& args, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  STOKER_RETURN_IF_ERROR(engine_.Reserve(MapJob::kScratchFloats));
  const MapJob job(args, out);
  VisitWideType(MapType(args), [&]<typename T>(T /*tag*/) {
    mutex_.AssertHeld();
    engine_.ForRanges(out.num_elements(), 1,
                      [&](int64_t begin, int64_t end, int thread) {
                        mutex_.AssertHeld();
                        job.Run<T>(begin, end, engine_.scratch(thread));
                      });
  });
  return absl::OkStatus();
}

absl::Status CpuBackend::Dropout(const DropoutArgs& args, Tensor& out,
                                 Tensor* mask) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  const float ratio = args.ratio != nullptr ? *In(args.ratio) : 0.5F;
  if (!(ratio >= 0 && ratio < 1)) {
    return InvalidArgument("the ratio is ", ratio,
                           ", but must be at least 0 and below 1");
  }
  const uint64_t step =
      args.step != nullptr ? args.step->Span<int64_t>()[0] : 0;
  const uint64_t key = CombineKeys({args.key, step});
  const auto threshold = static_cast<uint64_t>(std::ceil(ratio * 0x1p24));
  const float factors[] = {0, 1 / (1 - ratio)};
  const float* x = In(args.x);
  float* y = Out(out);
  bool* kept = mask != nullptr ? mask->MutableSpan<bool>().data() : nullptr;
  engine_.ForRanges(out.num_elements(), 4,
                    [&](int64_t begin, int64_t end, int /*thread*/) {
                      Rng rng(key);
                      rng.Skip(args.first_element + begin);
                      for (int64_t i = begin; i < end; ++i) {
                        const bool keep = rng() >> 40 >= threshold;
                        y[i] = x[i] * factors[keep ? 1 : 0];
                        if (kept != nullptr) kept[i] = keep;
                      }
                    });
  return absl::OkStatus();
}

}  // namespace stoker::internal
