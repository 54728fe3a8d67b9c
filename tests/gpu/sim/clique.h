// One rank's part in a simulated NCCL communicator. The ranks, threads or
// processes of one host, meet in shared memory. Needs the world's lock.

#ifndef STOKER_TESTS_GPU_SIM_CLIQUE_H_
#define STOKER_TESTS_GPU_SIM_CLIQUE_H_

#include <nccl.h>

#include <cstdint>
#include <memory>
#include <string>

#include "tests/gpu/sim/stream.h"

namespace stoker::sim {

// What all ranks must agree on.
struct Signature {
  enum Kind { kAllReduce, kBroadcast, kAllGather };

  bool operator==(const Signature&) const = default;

  Kind kind = kAllReduce;
  size_t count = 0;
  ncclDataType_t type = ncclInt8;
  ncclRedOp_t op = ncclSum;
  int root = 0;
};

struct Collective {
  Signature signature;
  const char* send = nullptr;  // Null if this rank sends nothing.
  char* receive = nullptr;
};

// 0 for a type that is not simulated.
size_t SizeOfType(ncclDataType_t type);

ncclUniqueId MakeCliqueId();

class Clique {
 public:
  static constexpr int kMaxRanks = 16;

  // Null after a violation.
  static std::shared_ptr<Clique> Join(Call& call, const ncclUniqueId& id,
                                      int rank, int size);
  Clique(std::string name, void* memory, int rank, int size);
  ~Clique();

  int rank() const { return rank_; }
  int size() const { return size_; }
  int device() const { return device_; }

  // ncclInProgress until all ranks have joined, and then the first error.
  ncclResult_t State(Call& call);
  // Like a real one, it waits for ever for a rank that does not come.
  void Run(Turn& turn, const Collective& collective);
  // Ends this rank's collectives, running or enqueued. Others are not told.
  void Abort();

 private:
  struct RankState;
  struct Room;

  bool AllHaveJoined() const;
  bool Meet(Turn& turn);
  bool IsLost();
  bool AllAgree(const Signature& signature) const;
  void Gather(const Collective& collective, size_t offset, size_t bytes);

  const std::string name_;
  Room& room_;
  const int rank_;
  const int size_;
  const int device_;
  bool connected_ = false;
  bool aborted_ = false;
  ncclResult_t error_ = ncclSuccess;
};

}  // namespace stoker::sim

#endif  // STOKER_TESTS_GPU_SIM_CLIQUE_H_
