// What rank 0's store and the other ranks say to each other. A frame is a
// StoreFrame and then the fields listed here, in the encoding of varint.h.

#ifndef STOKER_COLLECTIVES_STORE_STORE_PROTOCOL_H_
#define STOKER_COLLECTIVES_STORE_STORE_PROTOCOL_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "collectives/store/job_key.h"
#include "workspace/base/varint.h"

namespace stoker::internal {

inline constexpr std::string_view kStoreMagic = "stoker store";
// The version covers all that ranks send each other: these frames, the messages
// of the start-up and of the negotiator, and the calls by which
// gloo_transport.cc moves values.
inline constexpr uint64_t kStoreVersion = 3;

inline constexpr char kTokensDiffer[] =
    "the job tokens differ, or the jobs do; hosts that share no home folder "
    "need the same STOKER_JOB_TOKEN, or a copy of ~/.stoker-job-token";

// The longest frames before a connection has been admitted, and after.
inline constexpr size_t kLongestApplicantFrame = 2048;
inline constexpr size_t kLongestMemberFrame = size_t{64} << 20;

enum class StoreFrame : uint8_t {
  // The store speaks first. A rank of another version answers with a greeting
  // of its own, and leaves. So the first three fields must stay as they are in
  // all versions.
  kGreeting,  // Magic, version, nonce, challenge, and whether a secret is due.
  // These three are signed. A hello with a wrong proof gets a kRefusal that has
  // neither fields nor a proof.
  kHello,    // Challenge, rank, size, host, process id, heartbeat period in ms.
  kRefusal,  // Why.
  kWelcome,  // Rank 0's host and process id.
  kAbsent,   // The ranks yet to arrive, in words.
  kStart,    // Local rank, local size, and rank 0's address.
  // From the store: the silent ranks, in words. A rank's answer has no fields.
  kHeartbeat,
  kWarning,  // A text to log.
  kMessage,  // The sender, if it comes from the store, and the message.
  // A status's code and message, and its EndCause's kind and rank plus 1.
  kEnd,
};

inline VarintWriter StartFrame(StoreFrame type, std::string& frame) {
  frame.clear();
  VarintWriter writer(frame);
  writer.Number(static_cast<uint64_t>(type));
  return writer;
}

// The keys with which a rank signs its hello, and the store its answer.
inline JobKey HelloKey(const JobKey& key, std::string_view store_challenge) {
  return key.For("hello", store_challenge);
}
inline JobKey AnswerKey(const JobKey& key, std::string_view rank_challenge) {
  return key.For("answer", rank_challenge);
}
// The key for a proof on the connection between two ranks.
inline JobKey PeerKey(const JobKey& key, std::string_view sender_challenge,
                      std::string_view receiver_challenge) {
  return key.For("from", sender_challenge).For("to", receiver_challenge);
}

struct StoreGreeting {
  // Returns nothing if the frame is not a greeting.
  static std::optional<StoreGreeting> From(std::string_view frame) {
    VarintReader fields(frame);
    if (fields.Choice(StoreFrame::kEnd) != StoreFrame::kGreeting ||
        fields.Text() != kStoreMagic) {
      return std::nullopt;
    }
    StoreGreeting greeting{fields.Number(), fields.Number()};
    if (greeting.version == kStoreVersion) {
      greeting.challenge = fields.Text();
      greeting.needs_secret = fields.Number() != 0;
    }
    return fields.ok() ? std::optional(greeting) : std::nullopt;
  }

  std::string ToFrame() const {
    std::string frame;
    StartFrame(StoreFrame::kGreeting, frame)
        .Text(kStoreMagic)
        .Number(version)
        .Number(nonce)
        .Text(challenge)
        .Number(needs_secret ? 1 : 0);
    return frame;
  }

  uint64_t version = kStoreVersion;
  uint64_t nonce = 0;
  std::string challenge;
  bool needs_secret = false;  // The store listens beyond loopback.
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_STORE_STORE_PROTOCOL_H_
