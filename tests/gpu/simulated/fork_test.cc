// A forked child cannot use its parent's device.

#include <sys/wait.h>
#include <unistd.h>

#include "stoker/cuda.h"
#include "tests/nets/support.h"

namespace stoker::test {
namespace {

TEST(SimulatedForkTest, InheritedObjectsFailAndTheirDestructorsReturn) {
  const auto context = Context::Create();
  auto device = Ok(cuda::CreateAccelerator()->Open(context, 0, {}));
  auto backend = device->backend();
  auto feed = Ok(device->CreateFeed({}));
  Tensor x = Ok(CopyToDevice(*backend, RandomTensor({8}, 1)));
  ASSERT_OK(backend->Fill(1, x));
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(60);  // Ends a child that hangs.
    const bool refused = FailsWith(backend->Fill(2, x), {"forked"}) &&
                         FailsWith(backend->Synchronize(), {"forked"}) &&
                         FailsWith(device->CreateFeed({}), {"forked"});
    feed.reset();
    device.reset();
    backend.reset();
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_OK(backend->Synchronize());
}

}  // namespace
}  // namespace stoker::test
