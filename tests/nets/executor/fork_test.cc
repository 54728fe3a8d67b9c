// A forked child has its parent's nets, but not their threads.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <functional>

#include "tests/nets/support.h"

namespace stoker::test {
namespace {

class ForkedNetTest : public ::testing::Test {
 protected:
  // Fails unless `body` returns in a child, and all its expectations hold.
  static void InChild(const std::function<void()>& body) {
    std::fflush(nullptr);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      alarm(60);  // Ends a child that hangs.
      EXPECT_NO_THROW(body());
      std::fflush(nullptr);
      _exit(HasFailure() ? 1 : 0);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }

  const NetDef def_{.ops = {{"MatMul", {"x", "x"}, {"y"}}}};
  const Tensor x_ = RandomTensor({256, 256}, 1);
};

TEST_F(ForkedNetTest, InheritedObjectsFailAndTheirDestructorsReturn) {
  Workspace ws;
  ASSERT_OK(ws.Feed("x", x_));
  auto backend = Ok(CreateCpuBackend(ws.context(), {.num_threads = 3}));
  auto net = Ok(Net::Create(def_, ws, {backend}));
  ASSERT_OK(net->Run());
  InChild([&] {
    Tensor y = Tensor::Zeros(DataType::kFloat32, x_.shape());
    for (const absl::Status& status :
         {net->Run(), backend->Map({MapOp::kNeg, &x_}, y), backend->Fill(1, y),
          backend->Synchronize(), Net::Create(def_, ws, {backend}).status()}) {
      EXPECT_TRUE(FailsWith(status, {"forked"}));
    }
    net.reset();
    backend.reset();
  });
  EXPECT_OK(net->Run());
}

TEST_F(ForkedNetTest, ANewNetWorksThoughTheParentHasUsedOpenMp) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "The sanitizer lets no child of threads start threads.";
#endif
  // A team of OpenMP's threads does not survive a fork either.
  using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);
  if (void* parallel = dlsym(RTLD_DEFAULT, "GOMP_parallel")) {
    reinterpret_cast<Parallel>(parallel)([](void*) {}, nullptr, 2, 0);
  }
  for (const MatrixProduct product :
       {MatrixProduct::kBuiltIn, MatrixProduct::kOneDnn}) {
    const auto square = [&] {
      return ValuesOf(RunOp(def_.ops[0], {{"x", x_}}, {2, product}));
    };
    const Values expected = square();
    InChild([&] { EXPECT_TRUE(Near(square(), expected, 0)); });
  }
}

}  // namespace
}  // namespace stoker::test
