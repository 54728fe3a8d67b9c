// Gloo's ports, with plain sockets at the far end.

#include "collectives/gloo/gloo_mesh.h"

#include <cstring>

#include "tests/collectives/loopback.h"

namespace stoker::test {
namespace {

// Of a pair, the end with the higher address connects.
class GlooMeshTest : public ::testing::Test {
 protected:
  void Listen(int size, const std::string& host) {
    mesh_ = Ok(internal::GlooMesh::Create(0, size, host, absl::Minutes(1)));
  }

  int PortForRank1() const {
    sockaddr_in own = {};
    std::memcpy(&own, mesh_->AddressFor(1).data(), sizeof(own));
    return ntohs(own.sin_port);
  }

  std::string AddressAt(in_addr_t host, int port) const {
    std::string address = mesh_->AddressFor(1);
    const sockaddr_in other = {AF_INET, htons(port), {htonl(host)}};
    std::memcpy(address.data(), &other, sizeof(other));
    return address;
  }

  absl::Status ReceiveFromRank1() const {
    char byte = 0;
    return mesh_->Broadcast(&byte, 1, 1);
  }

  std::unique_ptr<internal::GlooMesh> mesh_;
};

TEST_F(GlooMeshTest, ARankThatGivesUpResetsNoConnection) {
  const LoopbackSocket peer = LoopbackSocket::Reserve();
  ASSERT_TRUE(peer.Listen());
  Listen(3, "127.0.0.2");
  ASSERT_OK(mesh_->Connect(1, AddressAt(INADDR_LOOPBACK, peer.port())));
  mesh_->Close();
  mesh_.reset();
  const LoopbackSocket accepted = peer.Accept();
  EXPECT_EQ(accepted.ReadToEnd(), "");
  EXPECT_TRUE(accepted.HasPeer());
}

// The reset may come before or after Gloo accepts the caller.
TEST_F(GlooMeshTest, ACallerThatResetsIsAnErrorAndNoAbort) {
  for (int trial = 0; trial < 10; ++trial) {
    Listen(2, "127.0.0.1");
    // Given a higher address, Gloo waits for a caller and dials nothing.
    const std::string higher = AddressAt(INADDR_LOOPBACK + 1, 1);
    LoopbackSocket stray;
    ASSERT_TRUE(stray.Connect(PortForRank1()));
    stray.Reset();
    absl::Status status = mesh_->Connect(1, higher);
    if (status.ok()) status = ReceiveFromRank1();
    EXPECT_TRUE(absl::IsUnavailable(status)) << status;
  }
}

TEST_F(GlooMeshTest, ACallerThatSendsNonsenseIsAnErrorAndNoAbort) {
  Listen(2, "127.0.0.1");
  const LoopbackSocket stray;
  ASSERT_TRUE(stray.Connect(PortForRank1()));
  // Gloo's header for 8 bytes that nobody has asked for.
  const uint64_t header[] = {56, 1, 7, 0, 8, 0};
  stray.Send({reinterpret_cast<const char*>(header), sizeof(header)});
  EXPECT_EQ(stray.ReadToEnd(), "");
  EXPECT_TRUE(absl::IsUnavailable(ReceiveFromRank1()));
}

}  // namespace
}  // namespace stoker::test
