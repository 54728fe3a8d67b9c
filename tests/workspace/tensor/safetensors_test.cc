#include "stoker/safetensors.h"

#include <random>

#include "tests/test_support.h"
#include "tests/workspace/file_size_limit.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

// Written by the format's own library; see make_all_types.py beside it.
constexpr char kAllTypes[] =
    STOKER_SOURCE_DIR "/tests/workspace/data/all_types.safetensors";

std::string SafetensorsBytes(std::string_view header, std::string_view data) {
  std::string bytes;
  for (int shift = 0; shift < 64; shift += 8) {
    bytes += static_cast<char>(header.size() >> shift);
  }
  return bytes.append(header).append(data);
}

template <typename T>
void ExpectOneZeroThree(const Safetensors& contents) {
  const Tensor& tensor =
      contents.tensors.at(std::string(DataTypeName(DataTypeOf<T>())));
  EXPECT_EQ(tensor.shape(), Shape({1, 3}));
  std::vector<float> values;
  for (const T value : tensor.Span<T>()) {
    values.push_back(static_cast<float>(value));
  }
  EXPECT_THAT(values, ElementsAre(1, 0, std::is_same_v<T, bool> ? 1 : 3));
}

template <typename... Types>
void ExpectOneZeroThreeIn(const Safetensors& contents) {
  (ExpectOneZeroThree<Types>(contents), ...);
}

void ExpectAllTypes(const Safetensors& contents) {
  EXPECT_EQ(contents.tensors.size(), 15);
  ExpectOneZeroThreeIn<bool, int8_t, int16_t, int32_t, int64_t, uint8_t,
                       uint16_t, uint32_t, uint64_t, Float16, Bfloat16, float,
                       double>(contents);
  EXPECT_THAT(contents.tensors.at("scalar").shape(), IsEmpty());
  EXPECT_EQ(contents.tensors.at("scalar").Span<float>()[0], -2.5F);
  EXPECT_EQ(contents.tensors.at("empty").shape(), Shape({0, 4}));
  EXPECT_THAT(contents.metadata, ElementsAre(Pair("step", "7")));
}

class SafetensorsTest : public ::testing::Test {
 protected:
  absl::StatusOr<Safetensors> ReadBytes(std::string_view bytes) {
    return ReadSafetensors(dir_.Write("x.safetensors", bytes), pool_.get());
  }

  TempDir dir_;
  const std::string path_ = dir_.Path("x.safetensors");
  std::shared_ptr<MemoryPool> pool_ = MemoryPool::Create();
};

TEST_F(SafetensorsTest, ReadsAndRewritesAFileOfTheRealLibrary) {
  const Safetensors contents = Ok(ReadSafetensors(kAllTypes));
  ExpectAllTypes(contents);
  ASSERT_OK(WriteSafetensors(path_, contents));
  ExpectAllTypes(Ok(ReadSafetensors(path_, pool_.get())));
}

TEST_F(SafetensorsTest, WritesTheFormatWithEveryTensorAligned) {
  ASSERT_OK(WriteSafetensors(
      path_, {.tensors = {{"a", Tensor::FromValues<uint8_t>({1}, {'x'})},
                          {"b\"", Tensor::FromValues<int16_t>({}, {0x4142})}},
              .metadata = {{"k", "é\n"}}}));
  EXPECT_EQ(FileContents(path_),
            SafetensorsBytes(
                R"({"__metadata__":{"k":"é\n"},)"
                R"("b\"":{"dtype":"I16","shape":[],"data_offsets":[0,2]},)"
                R"("a":{"dtype":"U8","shape":[1],"data_offsets":[2,3]}} )",
                "BAx"));
  ASSERT_OK(WriteSafetensors(path_, {}));
  EXPECT_EQ(FileContents(path_), SafetensorsBytes("{}      ", ""));
  EXPECT_THAT(Ok(ReadSafetensors(path_)).tensors, IsEmpty());
}

TEST_F(SafetensorsTest, AcceptsAnyOrderAndFieldsThatItDoesNotKnow) {
  const Safetensors contents = Ok(ReadBytes(SafetensorsBytes(
      R"({"b":{"data_offsets":[1,3],"shape":[1],"dtype":"U16",
               "new":{"shape":[-1,[2.5]],"dtype":null}},
          "__metadata__":null,
          "a":{"x":[7],"dtype":"U8","shape":[],"data_offsets":[0,1]}})",
      "xBA")));
  EXPECT_EQ(contents.tensors.at("a").Span<uint8_t>()[0], 'x');
  EXPECT_EQ(contents.tensors.at("b").Span<uint16_t>()[0], 0x4142);
}

TEST_F(SafetensorsTest, RefusesEachKindOfBadHeaderBeforeTakingMemory) {
  const auto entry = [](const char* name, const std::string& shape,
                        const char* offsets, const char* type = "\"U8\"") {
    return absl::StrCat("\"", name, R"(":{"dtype":)", type, R"(,"shape":)",
                        shape, R"(,"data_offsets":)", offsets, "}");
  };
  const auto object = [](const std::string& members) {
    return "{" + members + "}";
  };
  const std::string good = entry("a", "[4]", "[0,4]");
  std::string many_ones = "[4";
  for (int i = 0; i < 64; ++i) many_ones += ",1";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "not valid JSON"},
      {"{" + good, "not valid JSON"},
      {object(good) + "x", "not valid JSON"},
      {object(good) + '\0', "not valid JSON"},
      {object(entry("\xff", "[4]", "[0,4]")), "not valid JSON"},
      {std::string(100000, '['), "not valid JSON"},
      {"[]", "header is not a JSON object"},
      {R"({"a":[]})", R"("a" is not a JSON object)"},
      {R"({"a":{"dtype":"U8","shape":[4]}})", R"("a" needs two byte counts)"},
      {R"({"a":{"shape":[],"shape":[]}})", R"(has "shape" twice)"},
      {object(good + "," + good), R"(has "a" twice)"},
      {R"({"__metadata__":{"k":1}})", R"(metadata "k" is not a string)"},
      {R"({"__metadata__":{"shape":[1]}})", "is not a string"},
      {R"({"__metadata__":{"k":"1","k":"2"}})", R"(has "k" twice)"},
      {object(entry("a", "[4]", "[0,4]", R"("F8_E5M2")")), "F8_E5M2"},
      {object(entry("a", "[4]", "[0,4]", "8")), "a string as its dtype"},
      {object(entry("a", "[-4]", "[0,4]")), "as its shape"},
      {object(entry("a", "[4.0]", "[0,4]")), "as its shape"},
      {object(entry("a", "[[4]]", "[0,4]")), "as its shape"},
      {object(entry("a", "4", "[0,4]")), "as its shape"},
      {object(entry("a", many_ones + "]", "[0,4]")), "up to 64"},
      {object(entry("a", "[4]", "[4]")), "two byte counts"},
      {object(entry("a", "[4]", "[0,4,4]")), "two byte counts"},
      {object(entry("a", "[4]", "[0,9223372036854775808]")), "two byte counts"},
      {object(entry("a", "[4]", "[4,0]")), "needs 4 bytes"},
      {object(entry("a", "[4]", "[0,4]", R"("I16")")), "needs 8 bytes"},
      {object(entry("a", "[4611686018427387905,4]", "[0,4]")), "too large"},
      {object(entry("a", "[0,4294967296,4294967296]", "[0,0]")), "too large"},
      {object(good + "," + entry("b", "[2]", "[2,4]")), R"("b" overlap)"},
      {object(entry("a", "[3]", "[1,4]")), "gap of 1 bytes"},
      {object(entry("a", "[3]", "[0,3]")), "1 bytes after the last"},
      {object(entry("a", "[1099511627776]", "[0,1099511627776]")), "cut short"},
  };
  ASSERT_OK(ReadSafetensors(
      dir_.Write("good", SafetensorsBytes(object(good), "1234"))));
  for (const auto& [header, cause] : cases) {
    EXPECT_TRUE(
        FailsWith(ReadBytes(SafetensorsBytes(header, "1234")), {path_, cause}))
        << header.substr(0, 200);
  }
  EXPECT_EQ(pool_->stats().allocations, 0);
}

TEST_F(SafetensorsTest, NamesOtherKindsOfBadFile) {
  EXPECT_TRUE(FailsWith(ReadSafetensors(path_), {path_, "No such file"}));
  EXPECT_TRUE(FailsWith(ReadSafetensors(dir_.path()), {"Is a directory"}));
  EXPECT_TRUE(FailsWith(ReadBytes("some text file"), {"not a safetensors"}));
  EXPECT_TRUE(FailsWith(
      ReadBytes(SafetensorsBytes(
          R"({"m":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]}})", "\2")),
      {path_, "\"m\"", "neither 0 nor 1"}));
}

TEST_F(SafetensorsTest, AFileCutAnywhereIsCalledCutShort) {
  const std::string whole = FileContents(kAllTypes);
  ASSERT_OK(ReadBytes(whole));
  for (size_t size = whole.size(); size-- > 0;) {
    std::filesystem::resize_file(path_, size);
    ASSERT_TRUE(FailsWith(ReadSafetensors(path_), {path_, "cut short"}))
        << size;
  }
}

TEST_F(SafetensorsTest, ARandomlyChangedHeaderIsRefusedOrCoversTheData) {
  constexpr size_t kDataBytes = 145;
  constexpr std::string_view kLetters = "0123456789[]{},:\"-e ";
  const std::string whole = FileContents(kAllTypes);
  std::mt19937 random(4);
  for (int trial = 0; trial < 500; ++trial) {
    std::string bytes = whole;
    bytes[random() % (whole.size() - kDataBytes)] =
        kLetters[random() % kLetters.size()];
    const absl::StatusOr<Safetensors> contents = ReadBytes(bytes);
    if (!contents.ok()) continue;
    size_t total = 0;
    for (const auto& entry : contents->tensors) {
      total += entry.second.num_bytes();
    }
    ASSERT_EQ(total, kDataBytes) << trial;
  }
}

TEST_F(SafetensorsTest, AWriteThatFailsLeavesTheOldFile) {
  dir_.Write("x.safetensors", "old");
  const auto write_one = [&](const std::string& name, const Tensor& tensor) {
    return WriteSafetensors(path_, {.tensors = {{name, tensor}}});
  };
  const Tensor zeros = Tensor::Zeros(DataType::kFloat32, {1000});
  const std::vector<int64_t> lengths = {1000};
  EXPECT_TRUE(FailsWith(write_one("s", Tensor::FromStrings({"x"})),
                        {path_, "\"s\"", "dense numbers"}));
  EXPECT_TRUE(FailsWith(write_one("r", Ok(Tensor::FromLists(zeros, lengths))),
                        {"\"r\"", "dense numbers"}));
  EXPECT_TRUE(FailsWith(write_one("__metadata__", zeros), {"reserved"}));
  EXPECT_TRUE(FailsWith(write_one("\xff", zeros), {"not UTF-8"}));
  EXPECT_TRUE(FailsWith(WriteSafetensors(path_, {.metadata = {{"k", "\xff"}}}),
                        {"metadata value", "not UTF-8"}));
  {
    const FileSizeLimit limit(2000);
    EXPECT_TRUE(FailsWith(write_one("w", zeros), {path_, "File too large"}));
  }
  EXPECT_EQ(FileContents(path_), "old");
}

}  // namespace
}  // namespace stoker::test
