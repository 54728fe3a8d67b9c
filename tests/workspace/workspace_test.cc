#include "stoker/workspace.h"

#include <string>
#include <thread>
#include <vector>

#include "stoker/blobs_queue.h"
#include "tests/test_support.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;

Tensor One(int32_t value) { return Tensor::FromValues<int32_t>({1}, {value}); }

int32_t Fetched(const Workspace& ws, std::string_view name) {
  return Ok(ws.Fetch(name)).Span<int32_t>()[0];
}

TEST(Workspace, FeedsFetchesListsAndRemoves) {
  Workspace ws;
  ASSERT_OK(ws.Feed("b", One(2)));
  ASSERT_OK(ws.Feed("a", One(1)));
  *Ok(ws.Create<std::string>("text")) = "hello";
  EXPECT_THAT(ws.List(), ElementsAre("a", "b", "text"));
  EXPECT_EQ(Fetched(ws, "b"), 2);
  EXPECT_EQ(*Ok(ws.Create<std::string>("text")), "hello");

  const auto kept = Ok(ws.Get<std::string>("text"));
  ASSERT_OK(ws.Remove("text"));
  EXPECT_FALSE(ws.Has("text"));
  EXPECT_EQ(*kept, "hello");
  ws.Reset();
  EXPECT_TRUE(ws.List().empty());
}

TEST(Workspace, FeedReachesEarlierHandlesAndFetchIsASnapshot) {
  Workspace ws;
  const auto blob = Ok(ws.Create<Tensor>("x"));
  ASSERT_OK(ws.Feed("x", One(1)));
  const Tensor before = Ok(ws.Fetch("x"));
  blob->MutableSpan<int32_t>()[0] = 5;
  EXPECT_EQ(before.Span<int32_t>()[0], 1);
  EXPECT_EQ(Fetched(ws, "x"), 5);
}

TEST(Workspace, ErrorsSayWhatIsThereInstead) {
  Workspace ws;
  EXPECT_TRUE(FailsWith(ws.Fetch("x"), {"\"x\"", "is empty"}));
  ASSERT_OK(ws.Feed("label", One(1)));
  ASSERT_OK(ws.Feed("data", One(1)));
  EXPECT_TRUE(FailsWith(ws.Fetch("lable"), {"no blob \"lable\"",
                                            "did you mean \"label\"", "data"}));
  EXPECT_TRUE(FailsWith(ws.Get<BlobsQueue>("data"),
                        {"\"data\" holds a Tensor, not a BlobsQueue"}));
  EXPECT_TRUE(FailsWith(ws.Create<int>("data"), {"Tensor", "int"}));
  EXPECT_TRUE(FailsWith(ws.Add("data", std::make_shared<int>()), {"exists"}));
  EXPECT_TRUE(FailsWith(ws.Add("none", std::shared_ptr<int>()), {"null"}));
  EXPECT_TRUE(FailsWith(ws.Remove("a\nb"), {"\"a\\nb\""}));
  EXPECT_TRUE(FailsWith(ws.Feed("", One(1)), {"needs a name"}));
}

TEST(Workspace, ScopesPrefixNames) {
  Workspace ws;
  Workspace inner = ws.Scope("gpu_0").Scope("fc");
  ASSERT_OK(inner.Feed("w", One(1)));
  ASSERT_OK(ws.Feed("gpu_01/w", One(2)));
  EXPECT_THAT(ws.List(), ElementsAre("gpu_0/fc/w", "gpu_01/w"));
  EXPECT_THAT(inner.List(), ElementsAre("w"));
  ws.Scope("gpu_0").Reset();
  EXPECT_THAT(ws.List(), ElementsAre("gpu_01/w"));
}

TEST(Workspace, AChildSeesItsParentAndNeverChangesIt) {
  Workspace parent;
  Workspace child = parent.Child();
  ASSERT_OK(parent.Feed("w", One(1)));
  EXPECT_EQ(Ok(child.Get<Tensor>("w")), Ok(parent.Get<Tensor>("w")));
  EXPECT_TRUE(FailsWith(child.Remove("w"), {"parent"}));

  ASSERT_OK(child.Feed("w", One(2)));
  ASSERT_OK(child.Feed("own", One(3)));
  EXPECT_EQ(Fetched(child, "w"), 2);
  EXPECT_EQ(Fetched(parent, "w"), 1);
  EXPECT_THAT(child.List(), ElementsAre("own", "w"));
  EXPECT_FALSE(parent.Has("own"));

  child.Reset();
  parent = Workspace();
  EXPECT_EQ(Fetched(child, "w"), 1);
}

TEST(Workspace, ThreadsNeverSeeAHalfFedTensor) {
  Workspace ws;
  ASSERT_OK(ws.Feed("shared", One(1)));
  std::vector<std::jthread> threads;
  for (int32_t id = 1; id <= 4; ++id) {
    threads.emplace_back([&ws, id] {
      const Workspace child = ws.Child();
      const std::string own = "own" + std::to_string(id);
      for (int round = 0; round < 300; ++round) {
        EXPECT_OK(ws.Feed(
            "shared", Tensor::FromValues({id}, std::vector<int32_t>(id, id))));
        const Tensor seen = Ok(child.Fetch("shared"));
        EXPECT_EQ(seen.Span<int32_t>().back(), seen.dim(0));
        EXPECT_OK(ws.Feed(own, One(round)));
        EXPECT_THAT(child.List(), ::testing::Contains(own));
        EXPECT_OK(ws.Remove(own));
      }
    });
  }
}

}  // namespace
}  // namespace stoker::test
