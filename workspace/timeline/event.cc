#include "workspace/timeline/event.h"

#include <algorithm>
#include <cstring>
#include <variant>

namespace stoker::internal {
namespace {

struct PackedEventHead {
  TimePoint start;
  TimePoint end;
  int32_t rank;
  int32_t thread;
  uint16_t label_size;
  uint8_t row_size;
  char phase;
};

enum class PackedArgKind : char { kInteger, kReal, kText };

template <typename T>
char* PackValue(const T& value, char* out) {
  std::memcpy(out, &value, sizeof(T));
  return out + sizeof(T);
}

template <typename T>
T UnpackValue(std::string_view& bytes) {
  T value;
  std::memcpy(&value, bytes.data(), sizeof(T));
  bytes.remove_prefix(sizeof(T));
  return value;
}

// Writes a byte of length, and then at most `limit` bytes of `text`.
char* PackText(std::string_view text, size_t limit, char* out) {
  const size_t size = std::min({text.size(), limit, kMaxTimelineText});
  out = PackValue(static_cast<uint8_t>(size), out);
  return std::copy_n(text.data(), size, out);
}

std::string_view UnpackBytes(std::string_view& bytes, size_t size) {
  const std::string_view front(bytes.data(), size);
  bytes.remove_prefix(size);
  return front;
}

}  // namespace

void TimelineLabel::Set(std::string_view name, TimelineArgs args) {
  size_ = PackText(name, kMaxTimelineText, bytes_) - bytes_;
  for (const TimelineArg& arg : args) Add(arg);
}

void TimelineLabel::Add(const TimelineArg& arg) {
  const size_t key_size = std::min(arg.key.size(), kMaxTimelineText);
  // An argument is left out unless there is room for its key with its length,
  // its kind, and a number or the start of a text.
  if (size_ + 1 + key_size + 1 + sizeof(int64_t) > sizeof(bytes_)) return;
  char* out = PackText(arg.key, key_size, bytes_ + size_);
  if (const auto* integer = std::get_if<int64_t>(&arg.value)) {
    out = PackValue(*integer, PackValue(PackedArgKind::kInteger, out));
  } else if (const auto* real = std::get_if<double>(&arg.value)) {
    out = PackValue(*real, PackValue(PackedArgKind::kReal, out));
  } else if (const auto* text = std::get_if<std::string_view>(&arg.value)) {
    out = PackValue(PackedArgKind::kText, out);
    out = PackText(*text, std::end(bytes_) - out - 1, out);
  }
  size_ = out - bytes_;
}

size_t PackedSize(const TimelineEvent& event) {
  return sizeof(PackedEventHead) + event.row.size() + event.label.size();
}

void Pack(const TimelineEvent& event, char* out) {
  const PackedEventHead head = {
      .start = event.start,
      .end = event.end,
      .rank = event.rank,
      .thread = event.thread,
      .label_size = static_cast<uint16_t>(event.label.size()),
      .row_size = static_cast<uint8_t>(event.row.size()),
      .phase = event.phase};
  out = PackValue(head, out);
  out = std::copy(event.row.begin(), event.row.end(), out);
  std::copy(event.label.begin(), event.label.end(), out);
}

TimelineEvent UnpackEvent(std::string_view& bytes) {
  const auto head = UnpackValue<PackedEventHead>(bytes);
  return {.phase = head.phase,
          .rank = head.rank,
          .thread = head.thread,
          .start = head.start,
          .end = head.end,
          .row = UnpackBytes(bytes, head.row_size),
          .label = UnpackBytes(bytes, head.label_size)};
}

std::string_view UnpackName(std::string_view& bytes) {
  const size_t size = UnpackValue<uint8_t>(bytes);
  return UnpackBytes(bytes, size);
}

TimelineArg UnpackArg(std::string_view& bytes) {
  const std::string_view key = UnpackName(bytes);
  const auto kind = UnpackValue<PackedArgKind>(bytes);
  if (kind == PackedArgKind::kText) return {key, UnpackName(bytes)};
  if (kind == PackedArgKind::kReal) return {key, UnpackValue<double>(bytes)};
  return {key, UnpackValue<int64_t>(bytes)};
}

}  // namespace stoker::internal
