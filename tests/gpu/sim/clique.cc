#include "tests/gpu/sim/clique.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <set>
#include <span>
#include <utility>

namespace stoker::sim {
namespace {

constexpr size_t kSliceBytes = size_t{256} << 10;
constexpr std::string_view kIdPrefix = "/stoker-simulated-nccl-";

// Each step rounds to T, through Wide. As in a ring, the rank that starts
// depends on the value's place: `first` is that of the slice in the whole.
template <typename T, typename Wide = T>
void ReduceAs(std::span<const char* const> ranks, const Signature& signature,
              size_t first, size_t count, char* out) {
  const auto load = [&](size_t rank, size_t i) {
    return static_cast<Wide>(
        reinterpret_cast<const T*>(ranks[rank % ranks.size()])[i]);
  };
  for (size_t i = 0; i < count; ++i) {
    const size_t start = (first + i) * ranks.size() / signature.count;
    Wide total = load(start, i);
    for (size_t step = 1; step < ranks.size(); ++step) {
      const Wide value = load(start + step, i);
      total = static_cast<Wide>(
          T(signature.op == ncclMin    ? std::min(total, value)
            : signature.op == ncclMax  ? std::max(total, value)
            : signature.op == ncclProd ? Wide(total * value)
                                       : Wide(total + value)));
    }
    if (signature.op == ncclAvg) total /= static_cast<Wide>(ranks.size());
    reinterpret_cast<T*>(out)[i] = T(total);
  }
}

struct NumberType {
  size_t bytes = 0;
  decltype(&ReduceAs<float>) reduce = nullptr;
};

NumberType NumberTypeOf(ncclDataType_t type) {
  // In the order of ncclDataType_t.
  static constexpr NumberType kTypes[] = {
      {1, ReduceAs<int8_t>},        {1, ReduceAs<uint8_t>},
      {4, ReduceAs<int32_t>},       {4, ReduceAs<uint32_t>},
      {8, ReduceAs<int64_t>},       {8, ReduceAs<uint64_t>},
      {2, ReduceAs<__half, float>}, {4, ReduceAs<float>},
      {8, ReduceAs<double>},        {2, ReduceAs<__nv_bfloat16, float>}};
  return static_cast<size_t>(type) < std::size(kTypes) ? kTypes[type]
                                                       : NumberType{};
}

}  // namespace

// These two start as zeros.
struct Clique::RankState {
  std::atomic<int> size;  // Set last on joining.
  int device;
  size_t host;  // A hash of NCCL_HOSTID.
  std::atomic<uint64_t> meetings;
  Signature signature;
  alignas(8) char slice[kSliceBytes];
};

struct Clique::Room {
  std::atomic<bool> peer_lost;
  RankState ranks[kMaxRanks];
};

size_t SizeOfType(ncclDataType_t type) { return NumberTypeOf(type).bytes; }

ncclUniqueId MakeCliqueId() {
  const auto time = std::chrono::system_clock::now().time_since_epoch().count();
  const std::string name = std::string(kIdPrefix) + std::to_string(getpid()) +
                           "-" + std::to_string(time) + "-" +
                           std::to_string(NextHandleNumber());
  ncclUniqueId id = {};
  name.copy(id.internal, sizeof(id.internal) - 1);
  // Real ones are binary, so a copy that stops at a zero must not work.
  id.internal[sizeof(id.internal) - 1] = '\xff';
  return id;
}

std::shared_ptr<Clique> Clique::Join(Call& call, const ncclUniqueId& id,
                                     int rank, int size) {
  std::string name(id.internal, strnlen(id.internal, sizeof(id.internal)));
  if (!name.starts_with(kIdPrefix) ||
      id.internal[sizeof(id.internal) - 1] != '\xff') {
    return call.Refuse(nullptr, "the id is not from ncclGetUniqueId");
  }
  const int file = shm_open(name.c_str(), O_RDWR | O_CREAT, 0600);
  if (file < 0 || ftruncate(file, sizeof(Room)) != 0) {
    Die("NCCL cannot make shared memory");
  }
  void* memory =
      mmap(nullptr, sizeof(Room), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (memory == MAP_FAILED) Die("NCCL cannot map shared memory");
  auto clique = std::make_shared<Clique>(std::move(name), memory, rank, size);
  RankState& state = clique->room_.ranks[rank];
  if (state.size != 0) return call.Refuse(nullptr, "the rank is taken");
  state.device = clique->device_;
  const char* host = std::getenv("NCCL_HOSTID");
  state.host = std::hash<std::string_view>()(host != nullptr ? host : "");
  state.size = size;
  if (clique->AllHaveJoined()) shm_unlink(clique->name_.c_str());
  GetWorld().Changed();
  return clique;
}

Clique::Clique(std::string name, void* memory, int rank, int size)
    : name_(std::move(name)),
      room_(*static_cast<Room*>(memory)),
      rank_(rank),
      size_(size),
      device_(ThisThread().device) {}

Clique::~Clique() {
  shm_unlink(name_.c_str());
  munmap(&room_, sizeof(Room));
}

bool Clique::AllHaveJoined() const {
  return std::all_of(room_.ranks, room_.ranks + size_,
                     [](const RankState& state) { return state.size != 0; });
}

ncclResult_t Clique::State(Call& call) {
  if (!connected_) {
    if (!AllHaveJoined()) return ncclInProgress;
    connected_ = true;
    std::set<std::pair<size_t, int>> devices;
    for (const RankState& state : std::span(room_.ranks, size_)) {
      if (state.size != size_) {
        return error_ =
                   call.Refuse(ncclInvalidUsage, "the ranks' sizes differ");
      }
      // Users can ask for this, so it is an error and no violation.
      if (!devices.emplace(state.host, state.device).second) {
        error_ = ncclInvalidUsage;
      }
    }
  }
  if (error_ == ncclSuccess && room_.peer_lost) error_ = ncclRemoteError;
  return error_;
}

void Clique::Abort() {
  aborted_ = true;
  GetWorld().Changed();
}

// Returns false if this rank was aborted.
bool Clique::Meet(Turn& turn) {
  const uint64_t meeting = ++room_.ranks[rank_].meetings;
  GetWorld().Changed();
  turn.stream.Block(
      turn.call,
      [&] {
        return aborted_ || std::all_of(room_.ranks, room_.ranks + size_,
                                       [&](const RankState& state) {
                                         return state.meetings >= meeting;
                                       });
      },
      /*poll=*/true);
  return !aborted_;
}

bool Clique::IsLost() {
  const auto found = GetWorld().peer_losses.find(rank_);
  if (found == GetWorld().peer_losses.end() || found->second.after-- > 0) {
    return false;
  }
  if (found->second.reported) room_.peer_lost = true;
  GetWorld().peer_losses.erase(found);
  return true;
}

bool Clique::AllAgree(const Signature& signature) const {
  return std::all_of(
      room_.ranks, room_.ranks + size_,
      [&](const RankState& state) { return state.signature == signature; });
}

void Clique::Gather(const Collective& collective, size_t offset, size_t bytes) {
  const Signature& signature = collective.signature;
  const NumberType type = NumberTypeOf(signature.type);
  const char* slices[kMaxRanks];
  for (int rank = 0; rank < size_; ++rank)
    slices[rank] = room_.ranks[rank].slice;
  char* out = collective.receive + offset;
  if (signature.kind == Signature::kAllReduce) {
    type.reduce(std::span(slices, size_), signature, offset / type.bytes,
                bytes / type.bytes, out);
  } else if (signature.kind == Signature::kBroadcast) {
    std::memcpy(out, slices[signature.root], bytes);
  } else {
    for (int rank = 0; rank < size_; ++rank) {
      std::memcpy(out + rank * signature.count * type.bytes, slices[rank],
                  bytes);
    }
  }
}

void Clique::Run(Turn& turn, const Collective& collective) {
  if (aborted_) return;
  if (IsLost()) return turn.stream.Block(turn.call, [&] { return aborted_; });
  const Signature& signature = collective.signature;
  const size_t total = signature.count * SizeOfType(signature.type);
  if (collective.send != nullptr) NoteRead(collective.send, total);
  // A broadcast in place leaves the root's values alone.
  if (signature.kind != Signature::kBroadcast ||
      collective.send != collective.receive) {
    NoteWrite(collective.receive,
              signature.kind == Signature::kAllGather ? total * size_ : total);
  }
  RankState& state = room_.ranks[rank_];
  state.signature = signature;
  for (size_t offset = 0; offset < total; offset += kSliceBytes) {
    const size_t bytes = std::min(kSliceBytes, total - offset);
    if (collective.send != nullptr) {
      std::memcpy(state.slice, collective.send + offset, bytes);
    }
    if (!Meet(turn)) return;
    if (!AllAgree(signature)) {
      error_ =
          turn.call.Refuse(ncclInvalidUsage, "the ranks' collectives differ");
      return turn.stream.Block(turn.call, [&] { return aborted_; });
    }
    Gather(collective, offset, bytes);
    if (!Meet(turn)) return;
  }
}

}  // namespace stoker::sim
