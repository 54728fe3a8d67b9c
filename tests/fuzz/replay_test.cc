// Replays the corpus, which holds the seeds and each input that found a bug.

#include <filesystem>

#include "tests/fuzz/targets.h"
#include "tests/test_support.h"

namespace stoker::fuzz {

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

namespace {

const std::filesystem::path& CorpusFolder() {
  static const std::filesystem::path folder = STOKER_FUZZ_CORPUS;
  return folder;
}

using Corpus = ::testing::TestWithParam<Target>;

// A name says what is expected, so a seed cannot go stale unnoticed.
TEST_P(Corpus, IsAcceptedOrRefusedAsItsNamesSay) {
  int accepted = 0;
  int refused = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(CorpusFolder() / GetParam().name)) {
    const std::string name = entry.path().filename();
    SCOPED_TRACE(name);
    const bool is_good = name.starts_with("good-");
    ASSERT_TRUE(is_good || name.starts_with("bad-"));
    EXPECT_NO_THROW(
        EXPECT_EQ(GetParam().run(test::FileContents(entry.path())), is_good));
    ++(is_good ? accepted : refused);
  }
  EXPECT_GT(accepted, 0);
  EXPECT_GT(refused, 0);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Corpus, ::testing::ValuesIn(kTargets),
                         ::testing::PrintToStringParamName());

TEST(FuzzTargets, AreAsManyAsTheCorpusHasFolders) {
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(CorpusFolder()),
                          std::filesystem::directory_iterator()),
            std::ssize(kTargets));
}

}  // namespace
}  // namespace stoker::fuzz
