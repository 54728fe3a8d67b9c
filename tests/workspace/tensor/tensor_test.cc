#include "stoker/tensor.h"

#include <bit>
#include <cmath>
#include <cstdlib>
#include <thread>

#include "stoker/eigen.h"
#include "stoker/random.h"
#include "tests/test_support.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;

template <typename T>
std::vector<T> Listed(std::span<const T> values) {
  return {values.begin(), values.end()};
}

template <typename T>
void ExpectTypeNamed(std::string_view name) {
  EXPECT_EQ(DataTypeName(DataTypeOf<T>()), name);
  EXPECT_EQ(Ok(ParseDataType(name)), DataTypeOf<T>());
  EXPECT_EQ(Tensor::Zeros(DataTypeOf<T>(), {2, 3}).num_bytes(), 6 * sizeof(T));
}

TEST(DataTypes, HaveTheirNamesAndSizes) {
  ExpectTypeNamed<bool>("bool");
  ExpectTypeNamed<int8_t>("int8");
  ExpectTypeNamed<int16_t>("int16");
  ExpectTypeNamed<int32_t>("int32");
  ExpectTypeNamed<int64_t>("int64");
  ExpectTypeNamed<uint8_t>("uint8");
  ExpectTypeNamed<uint16_t>("uint16");
  ExpectTypeNamed<uint32_t>("uint32");
  ExpectTypeNamed<uint64_t>("uint64");
  ExpectTypeNamed<Float16>("float16");
  ExpectTypeNamed<Bfloat16>("bfloat16");
  ExpectTypeNamed<float>("float32");
  ExpectTypeNamed<double>("float64");
  EXPECT_TRUE(FailsWith(ParseDataType("float"), {"\"float\"", "float32"}));
}

// Compares every value with Eigen's, and the floats halfway between neighbours
// too.
template <typename Ours, typename Theirs>
void ExpectConversionsLike() {
  const auto value_of = [](uint32_t bits) {
    return static_cast<float>(
        std::bit_cast<Theirs>(static_cast<uint16_t>(bits)));
  };
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const float value = value_of(bits);
    const auto ours =
        static_cast<float>(std::bit_cast<Ours>(static_cast<uint16_t>(bits)));
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(ours) &&
                  std::isnan(static_cast<float>(Ours(value))));
      continue;
    }
    ASSERT_EQ(std::bit_cast<uint32_t>(ours), std::bit_cast<uint32_t>(value));
    const float next = value_of(bits + 1);
    const float half =
        std::isfinite(next) ? value + (next - value) / 2 : value * 1.001F;
    for (const float near : {value, half, std::nextafter(half, value),
                             std::nextafter(half, 2 * half)}) {
      ASSERT_EQ(Ours(near).bits, std::bit_cast<uint16_t>(Theirs(near))) << near;
    }
  }
}

TEST(DataTypes, HalvesRoundAsEigensDo) {
  ExpectConversionsLike<Float16, Eigen::half>();
  ExpectConversionsLike<Bfloat16, Eigen::bfloat16>();
}

TEST(Tensors, CopiesShareMemoryAndClonesDoNot) {
  Tensor tensor = Tensor::FromValues<int32_t>({2, 2}, {1, 2, 3, 4});
  const Tensor flat = Ok(tensor.Reshaped({4}));
  const Tensor clone = Ok(tensor.Clone());
  tensor.MutableSpan<int32_t>()[0] = 9;
  EXPECT_THAT(Listed(flat.Span<int32_t>()), ElementsAre(9, 2, 3, 4));
  EXPECT_THAT(Listed(clone.Span<int32_t>()), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(Tensor::FromValues<bool>({}, {true}).Describe(), "bool []");
}

TEST(Tensors, WrongUseSaysWhatTheTensorHolds) {
  const Tensor tensor = Tensor::Zeros(DataType::kUint8, {2, 3});
  EXPECT_TRUE(
      FailsWith(tensor.TrySpan<float>(), {"uint8 [2, 3], not float32"}));
  EXPECT_THROW(tensor.Span<float>(), Error);
  EXPECT_THROW(tensor.String(0), Error);
  EXPECT_THROW(tensor.List<uint8_t>(0), Error);
  EXPECT_THROW(Tensor::FromValues<float>({3}, {1}), Error);
  EXPECT_TRUE(FailsWith(tensor.Reshaped({5}), {"[2, 3]", "[5]"}));
  for (const Shape& shape :
       {Shape{-1}, Shape{INT64_MAX, 2}, Shape{0, 1LL << 62, 4}}) {
    EXPECT_TRUE(FailsWith(Tensor::Allocate(DataType::kFloat64, shape),
                          {ShapeToString(shape)}));
  }
  float word = 0;
  const Tensor remote = Ok(Tensor::FromBuffer(
      DataType::kFloat32, {1}, Buffer::Wrap(&word, 4, {DeviceType::kCuda, 1})));
  EXPECT_TRUE(FailsWith(remote.TrySpan<float>(), {"on cuda:1"}));
  EXPECT_TRUE(FailsWith(remote.Clone(), {"on cuda:1"}));
}

TEST(Tensors, WrapTheCallersMemoryUntilTheLastHandleGoes) {
  std::vector<float> values = {1, 2};
  int releases = 0;
  Tensor tensor = Ok(Tensor::Wrap(std::span(values), {2}, [&] { ++releases; }));
  tensor.MutableSpan<float>()[1] = 5;
  EXPECT_EQ(values[1], 5);
  Tensor copy = std::exchange(tensor, Tensor());
  EXPECT_EQ(releases, 0);
  copy = Tensor();
  EXPECT_EQ(releases, 1);

  const std::span<const float> constant(values);
  EXPECT_TRUE(Ok(Tensor::Wrap(constant, {2})).is_read_only());
  EXPECT_TRUE(FailsWith(Tensor::Wrap(constant, {3}), {"12 bytes", "has 8"}));
  EXPECT_TRUE(FailsWith(Tensor::Wrap(constant, {1}), {"1 values, not 2"}));
  EXPECT_TRUE(FailsWith(Tensor::FromBuffer(DataType::kFloat32, {1},
                                           Buffer::Wrap(values.data(), 8), 1),
                        {"not aligned"}));
}

TEST(Tensors, HoldStringsAndLists) {
  const Tensor strings = Tensor::FromStrings({"ab", "", {"\0c", 2}});
  const std::vector<int64_t> lengths = {1, 0, 2};
  const Tensor words = Ok(Ok(Tensor::FromLists(strings, lengths)).Clone());
  EXPECT_EQ(words.Describe(), "lists of bytes [3]");
  EXPECT_EQ(words.ListRange(2), (std::pair<int64_t, int64_t>(1, 3)));
  EXPECT_EQ(words.String(2), std::string_view("\0c", 2));
  EXPECT_THROW(words.String(3), Error);

  const Tensor numbers = Tensor::FromValues<int64_t>({3}, {7, 8, 9});
  const Tensor lists = Ok(Tensor::FromLists(numbers, lengths));
  EXPECT_THAT(Listed(lists.List<int64_t>(2)), ElementsAre(8, 9));
  EXPECT_TRUE(lists.List<int64_t>(1).empty());
  EXPECT_TRUE(FailsWith(Tensor::FromLists(numbers, std::vector<int64_t>{2, 2}),
                        {"list 1 has length 2"}));
  EXPECT_TRUE(FailsWith(Tensor::FromLists(numbers, std::vector<int64_t>{2}),
                        {"add up to 2"}));
}

TEST(Tensors, ReallocateKeepsMemoryOnlyIfNobodyElseSeesIt) {
  const auto pool = MemoryPool::Create();
  Tensor tensor = Ok(Tensor::Allocate(DataType::kFloat32, {100}, pool.get()));
  const void* first = tensor.data();
  ASSERT_OK(tensor.Reallocate(DataType::kInt32, {9, 10}, pool.get()));
  EXPECT_EQ(tensor.data(), first);
  const Tensor other = tensor;
  ASSERT_OK(tensor.Reallocate(DataType::kInt32, {9, 10}, pool.get()));
  EXPECT_NE(tensor.data(), other.data());
}

TEST(Tensors, EigenViewsShareTheirMemory) {
  Tensor tensor = Tensor::FromValues<float>({2, 1, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(AsMatrix<float>(tensor)(1, 0), 4);
  AsMutableMatrix<float>(tensor).row(0) *= 10;
  AsMutableVector<float>(tensor)[5] = 0;
  EXPECT_THAT(Listed(tensor.Span<float>()), ElementsAre(10, 20, 30, 4, 5, 0));
  EXPECT_EQ(AsVector<float>(tensor).sum(), 69);
  EXPECT_THROW(AsMatrix<double>(tensor), Error);
  EXPECT_THROW(AsMatrix<float>(Tensor::FromValues<float>({}, {1})), Error);
}

TEST(Pools, GiveAlignedMemoryWithLittleWasteAndReuseIt) {
  const auto pool = MemoryPool::Create();
  for (size_t bytes = 0; bytes < 3'000'000; bytes += 1 + bytes / 7) {
    const void* address = Ok(pool->Allocate(bytes)).data();
    const Buffer again = Ok(pool->Allocate(bytes));
    EXPECT_EQ(again.data(), address);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(address) % kAlignment, 0);
    EXPECT_GE(again.capacity(), bytes);
    EXPECT_LE(again.capacity(), bytes + bytes / 4 + kAlignment);
  }
  EXPECT_EQ(pool->stats().bytes_in_use, 0);
}

class BoundedAllocator : public Allocator {
 public:
  Device device() const override { return {}; }
  void* Allocate(size_t bytes) override {
    if (bytes > free_bytes) return nullptr;
    free_bytes -= bytes;
    return std::aligned_alloc(kAlignment, bytes);
  }
  void Free(void* data, size_t bytes) override {
    free_bytes += bytes;
    std::free(data);
  }
  size_t free_bytes = 4096;
};

TEST(Pools, GiveUpTheirCacheBeforeTheyFailAndOutliveTheirOwner) {
  const auto allocator = std::make_shared<BoundedAllocator>();
  auto pool = MemoryPool::Create({allocator, /*max_cached_bytes=*/2048});
  ASSERT_OK(pool->Allocate(2048));
  EXPECT_EQ(pool->stats().bytes_cached, 2048);
  ASSERT_OK(pool->Allocate(4096));
  EXPECT_EQ(allocator->free_bytes, 4096);

  Buffer held = Ok(pool->Allocate(1024));
  EXPECT_TRUE(FailsWith(pool->Allocate(4096),
                        {"out of memory on cpu", "4.0 KiB", "1.0 KiB in use"}));
  pool.reset();
  held = Buffer();
  EXPECT_EQ(allocator->free_bytes, 4096);
}

TEST(Pools, NeverGiveOneBufferToTwoThreads) {
  const auto pool = MemoryPool::Create();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int32_t id = 0; id < 4; ++id) {
    threads.emplace_back([&pool, id] {
      Rng rng(id);
      for (int round = 0; round < 2000; ++round) {
        const auto size = static_cast<int64_t>(1 + rng.Below(50));
        Tensor tensor =
            Ok(Tensor::Allocate(DataType::kInt32, {size}, pool.get()));
        std::ranges::fill(tensor.MutableSpan<int32_t>(), id);
        if (round % 64 == 0) std::this_thread::yield();
        ASSERT_EQ(std::ranges::count(tensor.Span<int32_t>(), id), size);
      }
    });
  }
}

TEST(Random, MatchesSplitMixAndItsDistributions) {
  // The first outputs of the reference implementation, from a state of 0.
  Rng rng(0);
  EXPECT_EQ(rng(), 0xe220a8397b1dcdaf);
  EXPECT_EQ(rng(), 0x6e789e6aa1b965f4);
  std::vector<int> faces(6);
  double uniform = 0;
  double squares = 0;
  for (int i = 0; i < 60000; ++i) {
    ++faces.at(rng.Below(6));
    uniform += rng.Uniform() / 60000;
    squares += std::pow(rng.Normal(), 2) / 60000;
  }
  for (const int count : faces) EXPECT_NEAR(count, 10000, 400);
  EXPECT_NEAR(uniform, 0.5, 0.005);
  EXPECT_NEAR(squares, 1, 0.025);
}

TEST(TensorTest, AnAxisThatItLacksThrowsError) {
  const Tensor tensor = Tensor::Zeros(DataType::kInt8, {2, 3});
  EXPECT_THROW(tensor.dim(2), Error);
  EXPECT_THROW(tensor.dim(-1), Error);
}

}  // namespace
}  // namespace stoker::test
