// The primitives that move, convert, map and fold elements, against the CPU's.

#include <cmath>
#include <limits>
#include <optional>

#include "nets/backend/shapes.h"
#include "tests/gpu/parity.h"
#include "workspace/base/errors.h"

namespace stoker::test {
namespace {

using GpuElementsTest = GpuParityTest;
using enum DataType;

constexpr DataType kNumberTypes[] = {
    kBool,   kInt8,   kInt16,   kInt32,    kInt64,   kUint8,  kUint16,
    kUint32, kUint64, kFloat16, kBfloat16, kFloat32, kFloat64};

Tensor AwkwardDoubles() {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return Tensor::FromValues<double>(
      {17}, {0, -0.0, 1, -1, 0.5, -2.5, 127.9, -129, 255, 65504, 65520, 6e-8,
             3e9, -1e19, kInfinity, -kInfinity, std::nan("")});
}

TEST_F(GpuElementsTest, CastsBetweenAllTypes) {
  for (const DataType from : kNumberTypes) {
    SCOPED_TRACE(DataTypeName(from));
    ExpectParity(
        [&](Side& side) {
          Tensor& x = side.Out({17}, from);
          STOKER_RETURN_IF_ERROR(side->Cast(side.In(AwkwardDoubles()), x));
          for (const DataType to : kNumberTypes) {
            STOKER_RETURN_IF_ERROR(side->Cast(x, side.Out({17}, to)));
          }
          return side->Rescale(x, 0.25F, -3, side.Out({17}));
        },
        /*tolerance=*/0);
  }
}

TEST_F(GpuElementsTest, FillsAndCounts) {
  ExpectParity([](Side& side) {
    for (const DataType type : {kBool, kInt16, kUint64, kFloat16, kFloat32}) {
      for (const double value : {0.0, -0.0, 3.5, -1e30}) {
        STOKER_RETURN_IF_ERROR(side->Fill(value, side.Out({5}, type)));
      }
      STOKER_RETURN_IF_ERROR(side->Fill(1, side.Out({0, 3}, type)));
    }
    return side->Iota(side.Out({9001}, kInt64));
  });
}

TEST_F(GpuElementsTest, MapsEveryFunction) {
  for (const DataType type : {kFloat32, kFloat64, kFloat16, kInt32, kUint64}) {
    const bool floats = internal::IsFloating(type);
    const auto first = static_cast<int>(floats ? MapOp::kScale : MapOp::kRelu);
    const auto last =
        static_cast<int>(floats ? MapOp::kMulAdd : MapOp::kShiftRight);
    const double most = floats ? 2 : 9;
    for (const bool gradient : {false, true}) {
      if (gradient && type != kFloat32) continue;
      SCOPED_TRACE(internal::Cat(DataTypeName(type),
                                 gradient ? " gradients" : "",
                                 "; tensor 3 is from MapOp ", first));
      ExpectParity([&](Side& side) {
        MapArgs args{.a = &side.In(RandomOfType(type, {3, 7}, 1, -most, most)),
                     .b = &side.In(RandomOfType(type, {7}, 2, -most, most)),
                     .c = &side.In(RandomOfType(type, {3, 1}, 3, -most, most)),
                     .alpha = 0.75F,
                     .beta = 1.25F,
                     .gradient = gradient};
        for (int op = first; op <= last; ++op) {
          args.op = static_cast<MapOp>(op);
          STOKER_RETURN_IF_ERROR(side->Map(args, side.Out({3, 7}, type)));
        }
        return absl::OkStatus();
      });
    }
  }
}

TEST_F(GpuElementsTest, AnIntegersWholePowerIsExactForAFloatExponent) {
  Side side(*gpu_, /*misaligned=*/false);
  const Tensor& bases =
      side.In(Tensor::FromValues<int32_t>({6}, {3, -5, 9, 2, 10, 2}));
  const Tensor& exponents =
      side.In(Tensor::FromValues<float>({6}, {1, 3, 0.5, 13, 9, 1.9F}));
  ASSERT_OK(
      side->Map({MapOp::kPow, &bases, &exponents}, side.Out({6}, kInt32)));
  EXPECT_TRUE(SameValues(
      side.Results()[2],
      Tensor::FromValues<int32_t>({6}, {3, -125, 3, 8192, 1'000'000'000, 3}),
      /*tolerance=*/0));
}

TEST_F(GpuElementsTest, MapsBroadcastMixedAndInPlace) {
  for (const std::vector<Shape>& shapes :
       std::vector<std::vector<Shape>>{{{}, {}, {}},
                                       {{0, 3}, {3}, {0, 3}},
                                       {{40001}, {}, {40001}},
                                       {{4, 1, 8}, {5, 1}, {4, 5, 8}},
                                       {{2, 3, 2, 3, 2, 3, 2},
                                        {2, 1, 2, 1, 2, 1, 2},
                                        {2, 3, 2, 3, 2, 3, 2}}}) {
    SCOPED_TRACE(ShapeToString(shapes[2]));
    ExpectParity([&](Side& side) {
      const Tensor& a = side.Random(shapes[0]);
      const Tensor& b = side.Random(shapes[1]);
      Tensor& out = side.Out(shapes[2]);
      STOKER_RETURN_IF_ERROR(side->Map({MapOp::kSub, &a, &b}, out));
      STOKER_RETURN_IF_ERROR(side->Map({MapOp::kMul, &out, &b}, out));
      if (out.num_elements() > 1000) return absl::OkStatus();
      Tensor& less = side.Out(shapes[2], kBool);
      STOKER_RETURN_IF_ERROR(side->Map({MapOp::kLess, &a, &b}, less));
      return side->Map({MapOp::kWhere, &less, &a,
                        &side.In(RandomOfType(kInt64, shapes[1], 1))},
                       side.Out(shapes[2]));
    });
  }
}

TEST_F(GpuElementsTest, DropsTheSameElements) {
  ExpectParity([](Side& side) {
    const Tensor& x = side.Random({3, 333});
    STOKER_RETURN_IF_ERROR(side->Dropout({x}, side.Out(x.shape()), nullptr));
    STOKER_RETURN_IF_ERROR(
        side->Dropout({side.Random({0})}, side.Out({0}), nullptr));
    Tensor& mask = side.Out(x.shape(), kBool);
    return side->Dropout(
        {x, &side.In(Tensor::FromValues<float>({}, {0.3F})),
         &side.In(Tensor::FromValues<int64_t>({}, {7})), 11, int64_t{1} << 33},
        side.Out(x.shape()), &mask);
  });
}

TEST_F(GpuElementsTest, CopiesStridedBlocks) {
  struct Block {
    Shape shape;
    StridedBlock from;
    StridedBlock to;
  };
  for (const DataType type : {kUint8, kFloat16, kFloat32, kInt64}) {
    SCOPED_TRACE(DataTypeName(type));
    ExpectParity([&](Side& side) {
      const Tensor& x = side.In(RandomOfType(type, {8, 32}, 1, 0, 250));
      for (const Block& block : std::vector<Block>{
               {{32, 8}, {{1, 32}}, {{8, 1}}},           // Transposed.
               {{8, 32}, {{-32, -1}, 255}, {{32, 1}}},   // Reversed.
               {{4, 16}, {{64, 1}, 16}, {{32, 1}, 32}},  // In wide words.
               {{4, 16}, {{33, 1}}, {{32, 1}}},          // At odd places.
               {{3, 2, 8}, {{0, 8, 1}}, {{64, 16, 2}}},  // Repeated.
               {{}, {{}, 5}, {{}, 9}},
               {{0, 2}, {{2, 1}}, {{2, 1}}}}) {
        STOKER_RETURN_IF_ERROR(side->CopyStrided(
            block.shape, x, block.from, side.Out({256}, type), block.to));
      }
      return absl::OkStatus();
    });
  }
}

TEST_F(GpuElementsTest, GathersAndScattersInOrder) {
  struct Picking {
    Shape table;
    Shape indices;
  };
  for (const Picking& picking : std::vector<Picking>{
           {{2, 5, 8}, {1, 7, 1, 1}},
           {{2, 5, 3}, {2, 4, 3, 1}},
           {{3, 5, 6, 2}, {3, 9, 1, 2}},
           {{1, 9, 40}, {1, 75, 1, 1}},  // An embedding, whose rows repeat.
           {{2, 6, 2}, {2, 40, 2, 1}},
           {{2, 5, 0}, {1, 3, 1, 1}},
           {{2, 5, 3}, {1, 0, 1, 1}}}) {
    SCOPED_TRACE(ShapeToString(picking.indices));
    const Shape picked = {picking.table[0], picking.indices[1],
                          picking.table.back()};
    ExpectParity(
        [&](Side& side) {
          const IndexArgs args{
              side.In(RandomOfType(kInt64, picking.indices, 1, -5.9, 4.9)),
              picking.table};
          for (const DataType type : {kUint8, kFloat64}) {
            Tensor& table =
                side.In(RandomOfType(type, picking.table, 2, 0, 250));
            STOKER_RETURN_IF_ERROR(
                side->Gather(args, table, side.Out(picked, type)));
            STOKER_RETURN_IF_ERROR(side->Scatter(
                args, side.In(RandomOfType(type, picked, 3, 0, 250)),
                std::nullopt, table));
          }
          const Tensor& values = side.Random(picked);
          for (const MapOp op :
               {MapOp::kAdd, MapOp::kMul, MapOp::kMin, MapOp::kMax}) {
            STOKER_RETURN_IF_ERROR(
                side->Scatter(args, values, op, side.Random(picking.table)));
          }
          return absl::OkStatus();
        },
        /*tolerance=*/0);
  }
}

TEST_F(GpuElementsTest, SumsOverAnyAxes) {
  for (const std::vector<Shape>& shapes : std::vector<std::vector<Shape>>{
           {{}, {}},
           {{3, 0, 2}, {3, 1, 2}},
           {{3, 4}, {3, 4}},
           {{2, 3, 4, 5}, {1, 3, 1, 5}},
           {{5, 3, 49}, {1, 3, 1}},
           {{2, 2500}, {2, 1}},
           {{2200, 3}, {1, 3}},  // These two are cut into parts.
           {{70001}, {1}}}) {
    SCOPED_TRACE(ShapeToString(shapes[0]));
    ExpectParity([&](Side& side) {
      return side->ReduceSum(side.Random(shapes[0], 0, 1), shapes[1], 0.5F,
                             side.Out(shapes[1]));
    });
  }
}

// Lines for a thread, a warp and a block, which hold ties and, if they are
// floats, a NaN here and there.
std::vector<Tensor> LinesWithTies(DataType type, bool long_lines) {
  std::vector<Shape> shapes = {{2, 5, 3}, {0, 4, 2}, {2, 70, 2}};
  if (long_lines) shapes.push_back({1, 2100, 1});
  std::vector<Tensor> tensors;
  for (const Shape& shape : shapes) {
    tensors.push_back(RandomOfType(type, shape, 1, -9, 9));
    if (type != kFloat32) continue;
    const std::span<float> values = tensors.back().MutableSpan<float>();
    for (float& value : values) value = std::round(value) / 4;
    if (shape[0] == 2) values[0] = values[2 * shape[2]] = std::nanf("");
  }
  return tensors;
}

TEST_F(GpuElementsTest, FoldsLines) {
  for (const DataType type : {kFloat32, kFloat64, kInt16, kUint64}) {
    SCOPED_TRACE(DataTypeName(type));
    ExpectParity([&](Side& side) {
      for (const Tensor& values : LinesWithTies(type, type == kFloat32)) {
        const Tensor& x = side.In(values);
        for (int op = 0; op <= static_cast<int>(FoldOp::kLastMin); ++op) {
          const auto fold = static_cast<FoldOp>(op);
          // When a long product overflows depends on the order.
          if (fold == FoldOp::kProduct && x.dim(1) > 100) continue;
          STOKER_RETURN_IF_ERROR(side->Reduce(
              fold, x,
              side.Out({x.dim(0), x.dim(2)},
                       fold >= FoldOp::kFirstMax ? kInt64 : type)));
        }
      }
      return absl::OkStatus();
    });
  }
}

TEST_F(GpuElementsTest, ScansAndSortsLines) {
  for (const DataType type : {kFloat32, kFloat64, kInt16, kUint64}) {
    SCOPED_TRACE(DataTypeName(type));
    std::vector<Tensor> inputs = LinesWithTies(type, /*long_lines=*/false);
    // It takes three merges, one of a run with no sibling.
    inputs.push_back(RandomOfType(kInt8, {1, 300, 1}, 1));
    ExpectParity([&](Side& side) {
      for (const Tensor& values : inputs) {
        const Tensor& x = side.In(values);
        for (const bool backwards : {false, true}) {
          STOKER_RETURN_IF_ERROR(
              side->SortOrder(x, backwards, side.Out(x.shape(), kInt64)));
          for (const bool exclusive : {false, true}) {
            STOKER_RETURN_IF_ERROR(side->RunningSum(
                x, exclusive, backwards, side.Out(x.shape(), x.type())));
          }
        }
      }
      return absl::OkStatus();
    });
  }
}

}  // namespace
}  // namespace stoker::test
