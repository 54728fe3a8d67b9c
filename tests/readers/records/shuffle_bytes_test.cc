// The shuffle buffer's limit, on records whose sizes change.

#include <algorithm>
#include <string>
#include <vector>

#include <absl/strings/str_split.h>

#include "tests/readers/reading.h"
#include "workspace/base/errors.h"

namespace stoker::test {
namespace {

// A text file whose lines have the given sizes, and start with their numbers.
class SizedLines {
 public:
  SizedLines(const std::vector<int>& sizes, int limit) {
    std::string text;
    for (size_t i = 0; i < sizes.size(); ++i) {
      std::string line = internal::Cat(i);
      line.resize(sizes[i], 'x');
      text += line + "\n";
    }
    reader_ = {
        {dir_.Write("a.txt", text)},
        "text",
        {{"shuffle_bytes", internal::Cat(limit)}, {"shuffle_buffer", "100"}}};
  }

  ReadResult Read(int64_t batch_size, int64_t batches = INT64_MAX,
                  std::optional<DataState> state = {}) const {
    return ReadFiles(reader_,
                     {.source = {.name = "files",
                                 .batch_size = batch_size,
                                 .num_threads = 2},
                      .sampling = {.shuffle = true, .resume = std::move(state)},
                      .batches = batches});
  }

  static std::vector<int> Numbers(const ReadResult& read) {
    EXPECT_OK(read.status);
    std::vector<int> numbers;
    for (const absl::string_view line :
         absl::StrSplit(read.json, '\n', absl::SkipEmpty())) {
      numbers.push_back(
          std::stoi(std::string(line.substr(line.find(":'") + 2))));
    }
    return numbers;
  }

 private:
  TempDir dir_;
  ReaderOptions reader_;
};

// Small records, then large ones, a huge one, and small ones again.
std::vector<int> ChangingSizes() {
  std::vector<int> sizes;
  sizes.reserve(900);
  for (int i = 0; i < 900; ++i) {
    sizes.push_back(i == 450              ? 9000
                    : i >= 150 && i < 450 ? 200 + i % 7 * 30
                                          : 8);
  }
  return sizes;
}

TEST(ShuffleBytes, BoundsWhatIsHeldWhenRecordsGrow) {
  constexpr int kLimit = 3000;
  const std::vector<int> sizes = ChangingSizes();
  const SizedLines lines(sizes, kLimit);
  const std::vector<int> order = SizedLines::Numbers(lines.Read(7));
  ASSERT_EQ(order.size(), sizes.size());
  // The buffer holds at least the records that one which is given out has
  // passed.
  std::vector<bool> is_out(sizes.size());
  int most_passed_late = 0;
  for (const int number : order) {
    ASSERT_FALSE(is_out.at(number));
    is_out[number] = true;
    int held = 0;
    int largest = 0;
    int passed = 0;
    for (int i = 0; i < number; ++i) {
      if (is_out[i]) continue;
      held += sizes[i];
      largest = std::max(largest, sizes[i]);
      ++passed;
    }
    ASSERT_LT(held - largest, kLimit) << number;
    if (number > 700) most_passed_late = std::max(most_passed_late, passed);
  }
  EXPECT_GT(most_passed_late, 80) << "the buffer did not grow again";
  for (const int64_t batch_size : {1, 500}) {
    EXPECT_EQ(SizedLines::Numbers(lines.Read(batch_size)), order);
  }
}

TEST(ShuffleBytes, ResumesInEveryRound) {
  const SizedLines lines(ChangingSizes(), 3000);
  const std::string whole = lines.Read(13).json;
  ReadResult read = lines.Read(13, 1);
  std::string pieces = read.json;
  for (int batches = 1; pieces.size() < whole.size(); ++batches) {
    ASSERT_OK(read.status);
    const DataState unbroken = lines.Read(13, batches).state;
    ASSERT_TRUE(pieces + lines.Read(13, INT64_MAX, unbroken).json == whole)
        << batches;
    read = lines.Read(13, 1, read.state);
    pieces += read.json;
  }
  EXPECT_TRUE(pieces == whole);
}

// Release 1.0.0 saved this state after 12 batches of 13, when its buffer held
// far more than the limit, and gave those records before it.
TEST(ShuffleBytes, AStateFromBeyondTheLimitGivesTheOtherRecords) {
  const DataState state = Ok(DataState::Parse(
      "stoker-data-state version=1 fingerprint=17879756504862165521 "
      "size=0 seed=0 shuffle=1 epoch=0 position=156 ranks=1 "
      "cursor0=obmv9s3Qw9-nAQsNAAAAAAFkAPMBAAEBAAAAAAA "
      "check=8517675090769912075"));
  std::vector<int> numbers = {
      99,  8,   26,  0,   48,  51,  33,  1,   42,  59,  97,  2,   64,  39,  37,
      3,   67,  74,  6,   4,   40,  16,  45,  5,   10,  34,  110, 118, 47,  30,
      7,   130, 65,  84,  104, 101, 35,  38,  121, 9,   20,  124, 58,  141, 111,
      27,  77,  11,  18,  83,  135, 12,  57,  107, 76,  13,  100, 155, 22,  14,
      41,  144, 145, 15,  44,  23,  161, 138, 55,  149, 151, 17,  132, 162, 92,
      148, 117, 70,  24,  19,  109, 105, 75,  140, 142, 122, 180, 21,  90,  123,
      131, 158, 80,  150, 102, 165, 137, 114, 127, 178, 168, 29,  139, 25,  169,
      89,  53,  194, 197, 134, 85,  173, 82,  198, 93,  28,  125, 196, 163, 201,
      195, 115, 206, 129, 204, 157, 184, 31,  185, 167, 68,  32,  191, 181, 94,
      106, 220, 81,  193, 216, 228, 224, 200, 136, 52,  120, 205, 36,  46,  218,
      88,  208, 249, 188, 186, 217};
  const SizedLines lines(ChangingSizes(), 3000);
  const ReadResult next = lines.Read(5, 1, state);
  for (const ReadResult& read : {next, lines.Read(13, INT64_MAX, next.state)}) {
    const std::vector<int> more = SizedLines::Numbers(read);
    numbers.insert(numbers.end(), more.begin(), more.end());
  }
  std::ranges::sort(numbers);
  ASSERT_EQ(numbers.size(), 900);
  for (int i = 0; i < 900; ++i) ASSERT_EQ(numbers[i], i);
}

}  // namespace
}  // namespace stoker::test
