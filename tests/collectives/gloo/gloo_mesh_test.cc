// Gloo's connections, with plain sockets at the far end.

#include "collectives/gloo/gloo_mesh.h"

#include "collectives/store/socket.h"
#include "tests/collectives/loopback.h"

namespace stoker::test {
namespace {

// Rank 0 of two. The test plays rank 1 through `peer_`.
class GlooMeshTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const LoopbackSocket port = LoopbackSocket::Reserve();
    ASSERT_TRUE(port.Listen());
    std::vector<internal::PrivateSocket> connections(2);
    connections[1] =
        Ok(Ok(internal::Endpoint::Resolve("127.0.0.1", port.port()))[0].Dial());
    peer_ = port.Accept();
    mesh_ = Ok(internal::GlooMesh::Create(0, std::move(connections),
                                          absl::Minutes(1)));
  }

  absl::Status ReceiveFromRank1() const {
    char byte = 0;
    return mesh_->Broadcast(&byte, 1, 1);
  }

  LoopbackSocket peer_;
  std::unique_ptr<internal::GlooMesh> mesh_;
};

TEST_F(GlooMeshTest, ARankThatGivesUpResetsNoConnection) {
  mesh_.reset();
  EXPECT_EQ(peer_.ReadToEnd(), "");
  EXPECT_TRUE(peer_.HasPeer());
}

TEST_F(GlooMeshTest, APeerThatResetsIsAnErrorAndNoAbort) {
  peer_.Reset();
  EXPECT_TRUE(absl::IsUnavailable(ReceiveFromRank1()));
}

TEST_F(GlooMeshTest, APeerThatSendsNonsenseIsAnErrorAndNoAbort) {
  // Gloo's header for 8 bytes that nobody has asked for.
  const uint64_t header[] = {56, 1, 7, 0, 8, 0};
  peer_.Send({reinterpret_cast<const char*>(header), sizeof(header)});
  EXPECT_EQ(peer_.ReadToEnd(), "");
  EXPECT_TRUE(absl::IsUnavailable(ReceiveFromRank1()));
}

}  // namespace
}  // namespace stoker::test
