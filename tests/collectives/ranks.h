// Runs one body on every rank of a group, of threads or of processes.

#ifndef STOKER_TESTS_COLLECTIVES_RANKS_H_
#define STOKER_TESTS_COLLECTIVES_RANKS_H_

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "stoker/communicator.h"
#include "tests/test_support.h"

namespace stoker::test {

enum class RankKind { kThreads, kProcesses };

struct GroupKind {
  RankKind kind;
  int size;
};

std::ostream& operator<<(std::ostream& stream, const GroupKind& group);

using RankBody = std::function<void(Communicator& world)>;

// Each communicator is destroyed when its body returns. For processes, the test
// program runs the current test again in each, so a test may call this only
// once.
void RunRanks(GroupKind group, const RankBody& body,
              const CommunicatorOptions& options = {});

// What `stoker launch` would set.
std::vector<std::string> RankEnvironment(int rank, int size,
                                         const std::string& rendezvous);

template <typename T>
std::vector<T> ValuesOf(const Tensor& tensor) {
  const std::span<const T> values = tensor.Span<T>();
  return {values.begin(), values.end()};
}

inline Tensor Filled(const Shape& shape, float value) {
  Tensor tensor = Tensor::Zeros(DataType::kFloat32, shape);
  for (float& slot : tensor.MutableSpan<float>()) slot = value;
  return tensor;
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_COLLECTIVES_RANKS_H_
