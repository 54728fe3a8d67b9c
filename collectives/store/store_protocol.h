// What rank 0's store and the other ranks say to each other. A frame is a
// StoreFrame and then the fields listed here, in the encoding of varint.h.

#ifndef STOKER_COLLECTIVES_STORE_STORE_PROTOCOL_H_
#define STOKER_COLLECTIVES_STORE_STORE_PROTOCOL_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "workspace/base/varint.h"

namespace stoker::internal {

inline constexpr std::string_view kStoreMagic = "stoker store";
// The version covers all that ranks send each other: these frames, the
// negotiator's messages, and the calls by which gloo_transport.cc moves values.
inline constexpr uint64_t kStoreVersion = 2;

inline constexpr size_t kLongestJobToken = 1024;
// The longest frames before a connection has been admitted, and after.
inline constexpr size_t kLongestApplicantFrame = 2048;
inline constexpr size_t kLongestMemberFrame = size_t{64} << 20;

enum class StoreFrame : uint8_t {
  // The store speaks first, so that a rank tells its token to nothing else. A
  // rank of another version answers with a greeting of its own, and leaves. So
  // this frame must stay as it is in all versions.
  kGreeting,  // Magic, version, nonce.
  kHello,     // Token, rank, size, host, process id, heartbeat period in ms.
  kRefusal,   // Whether it is final, and why.
  kWelcome,   // Rank 0's host and process id.
  kAbsent,    // The ranks yet to arrive, in words.
  kStart,     // Local rank, local size, and rank 0's address.
  // From the store: the silent ranks, in words. A rank's answer has no fields.
  kHeartbeat,
  kWarning,  // A text to log.
  // To the store: 0 for all, or the receiver plus 1. From the store: the
  // sender. Then the message.
  kMessage,
  // A status's code and message, and its EndCause's kind and rank plus 1.
  kEnd,
};

inline VarintWriter StartFrame(StoreFrame type, std::string& frame) {
  frame.clear();
  VarintWriter writer(frame);
  writer.Number(static_cast<uint64_t>(type));
  return writer;
}

struct StoreGreeting {
  // Returns nothing if the frame is not a greeting.
  static std::optional<StoreGreeting> From(std::string_view frame) {
    VarintReader fields(frame);
    if (fields.Choice(StoreFrame::kEnd) != StoreFrame::kGreeting ||
        fields.Text() != kStoreMagic) {
      return std::nullopt;
    }
    const StoreGreeting greeting{fields.Number(), fields.Number()};
    return fields.ok() ? std::optional(greeting) : std::nullopt;
  }

  std::string ToFrame() const {
    std::string frame;
    StartFrame(StoreFrame::kGreeting, frame)
        .Text(kStoreMagic)
        .Number(version)
        .Number(nonce);
    return frame;
  }

  uint64_t version = kStoreVersion;
  uint64_t nonce = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_STORE_STORE_PROTOCOL_H_
