// Decompresses gzip and zlib with ISA-L, zstd with libzstd, and the rest with
// libarchive.

#include <isa-l/igzip_lib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>
#include <climits>
#include <optional>
#include <utility>

#include "data_workers/readers/storage/byte_stream.h"
#include "data_workers/readers/storage/libarchive_streams.h"
#include "stoker/stage_timer.h"
#include "workspace/base/errors.h"
#include "workspace/base/utf8.h"

namespace stoker::internal {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kGzipMagic = "\x1f\x8b";

// ISA-L's result code, and how many bytes it consumed and produced.
struct InflateStep {
  int result;
  size_t used;
  size_t made;
};

InflateStep Inflate(inflate_state& state, std::span<const char> in,
                    std::span<char> out) {
  out = out.first(std::min<size_t>(out.size(), INT_MAX));
  state.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(in.data()));
  state.avail_in = in.size();
  state.next_out = reinterpret_cast<uint8_t*>(out.data());
  state.avail_out = out.size();
  const int result = isal_inflate(&state);
  return {result, in.size() - state.avail_in, out.size() - state.avail_out};
}

// Inflates one or more gzip members or zlib streams that lie end to end.
class InflatedBytes : public ByteStream {
 public:
  InflatedBytes(ByteStreamPtr source, bool gzip)
      : input_(std::move(source)), gzip_(gzip) {}

 private:
  absl::StatusOr<size_t> ReadSome(std::span<char> out) override {
    const StageTimer timer(Stage::kDecompress);
    while (true) {
      if (!in_member_) {
        STOKER_ASSIGN_OR_RETURN(in_member_, StartMember());
        if (!in_member_) return 0;
      }
      STOKER_RETURN_IF_ERROR(input_.Want(1));
      const InflateStep step = Inflate(state_, input_.bytes(), out);
      input_.Consume(step.used);
      CountStageBytes(Stage::kDecompress, static_cast<int64_t>(step.made));
      if (step.result != ISAL_DECOMP_OK) return Fault("is damaged");
      in_member_ = state_.block_state != ISAL_BLOCK_FINISH;
      // After zlib's short trailer, ISA-L may hold bytes of the next stream.
      if (!in_member_) input_.Unconsume(std::max(state_.read_in_length, 0) / 8);
      if (step.made > 0) return step.made;
      if (in_member_ && step.used == 0) return Fault("is cut short");
    }
  }

  // Prepares to inflate the next member. Returns false at the end of the file.
  absl::StatusOr<bool> StartMember() {
    // ISA-L needs a gzip header in one piece, and its extra field can be 64
    // KiB.
    constexpr size_t kLongestHeader = 72 << 10;
    while (true) {
      STOKER_RETURN_IF_ERROR(input_.Want(kLongestHeader));
      const std::string_view next(input_.bytes().data(), input_.bytes().size());
      if (next.empty()) return false;
      if (next[0] != 0) {
        if (!gzip_ || kGzipMagic.starts_with(next.substr(0, 2))) break;
        return Fault("is followed by other bytes");
      }
      // Tapes and some archivers pad with zeros.
      input_.Consume(std::min(next.find_first_not_of('\0'), next.size()));
    }
    isal_inflate_init(&state_);
    state_.crc_flag = gzip_ ? ISAL_GZIP : ISAL_ZLIB;
    return true;
  }

  absl::Status Fault(std::string_view what) const {
    return absl::DataLossError(
        Cat("the ", gzip_ ? "gzip" : "zlib", " data ", what));
  }

  InputWindow input_;
  const bool gzip_;
  inflate_state state_ = {};
  bool in_member_ = false;
};

class ZstdBytes : public ByteStream {
 public:
  explicit ZstdBytes(ByteStreamPtr source) : input_(std::move(source)) {}
  ~ZstdBytes() override { ZSTD_freeDCtx(context_); }

 private:
  absl::StatusOr<size_t> ReadSome(std::span<char> out) override {
    const StageTimer timer(Stage::kDecompress);
    if (context_ == nullptr) return SystemError(ENOMEM, "cannot decompress it");
    while (true) {
      STOKER_RETURN_IF_ERROR(input_.Want(1));
      ZSTD_inBuffer from = {input_.bytes().data(), input_.bytes().size(), 0};
      if (from.size == 0 && !in_frame_) return 0;
      ZSTD_outBuffer to = {out.data(), out.size(), 0};
      const size_t result = ZSTD_decompressStream(context_, &to, &from);
      if (ZSTD_isError(result) != 0) return Fault(result);
      input_.Consume(from.pos);
      CountStageBytes(Stage::kDecompress, static_cast<int64_t>(to.pos));
      in_frame_ = result != 0;
      if (to.pos > 0) return to.pos;
      if (from.size == 0 && in_frame_) {
        return absl::DataLossError("the zstd data is cut short");
      }
    }
  }

  static absl::Status Fault(size_t result) {
    switch (ZSTD_getErrorCode(result)) {
      case ZSTD_error_memory_allocation:
        return SystemError(ENOMEM, "cannot decompress it");
      case ZSTD_error_frameParameter_windowTooLarge:
        return InvalidArgument(
            "its zstd window is larger than 128 MiB; compress it again with "
            "--long=27 at most");
      default:
        return absl::DataLossError(
            Cat("the zstd data cannot be read: ", ZSTD_getErrorName(result)));
    }
  }

  InputWindow input_;
  ZSTD_DCtx* const context_ = ZSTD_createDCtx();
  bool in_frame_ = false;
};

// zlib's two header bytes can also start text ("x^") or a record's length, so
// this also tries to inflate `head`.
bool StartsLikeZlib(std::string_view head) {
  if (head.size() < 2) return false;
  const unsigned word =
      static_cast<uint8_t>(head[0]) * 256U + static_cast<uint8_t>(head[1]);
  if ((word & 0x8f20) != 0x0800 || word % 31 != 0 || IsValidUtf8(head)) {
    return false;
  }
  const auto state = std::make_unique<inflate_state>();
  isal_inflate_init(state.get());
  state->crc_flag = ISAL_ZLIB;
  std::array<char, 4096> out = {};
  return Inflate(*state, head, out).result == ISAL_DECOMP_OK;
}

bool StartsLikeZstd(std::string_view head) {
  const bool skippable_frame = head.size() >= 4 && (head[0] & 0xf0) == 0x50 &&
                               head.substr(1, 3) == "\x2a\x4d\x18";
  return skippable_frame || head.starts_with("\x28\xb5\x2f\xfd");
}

// A file that is cut within a long magic number counts too.
std::optional<LibarchiveCodec> OtherCodec(std::string_view head) {
  if (head.starts_with("\xfd"
                       "7zX"))
    return LibarchiveCodec::kXz;
  if (head.starts_with("\x04\x22\x4d\x18")) return LibarchiveCodec::kLz4;
  if (head.size() < 4 || !head.starts_with("BZh") || head[3] < '1' ||
      head[3] > '9') {
    return std::nullopt;
  }
  // A block follows, or the end of an empty stream.
  for (const std::string_view mark : {"1AY&SY"sv, "\x17rE8P\x90"sv}) {
    if (mark.starts_with(head.substr(4, mark.size())))
      return LibarchiveCodec::kBzip2;
  }
  return std::nullopt;
}

// Describes the file if it is a kind of archive that no reader takes, and
// otherwise returns null.
const char* ForeignArchive(std::string_view head) {
  if (head.starts_with("PK\3\4")) return "a zip archive (or .xlsx)";
  if (head.starts_with("\xd0\xcf\x11\xe0")) return "an Excel workbook";
  return nullptr;
}

}  // namespace

absl::StatusOr<ByteStreamPtr> Decompressed(ByteStreamPtr stored,
                                           std::string_view head) {
  const bool gzip = head.starts_with(kGzipMagic);
  if (gzip || StartsLikeZlib(head)) {
    return std::make_unique<InflatedBytes>(std::move(stored), gzip);
  }
  if (StartsLikeZstd(head)) {
    return std::make_unique<ZstdBytes>(std::move(stored));
  }
  if (const std::optional<LibarchiveCodec> codec = OtherCodec(head)) {
    return DecompressedByLibarchive(std::move(stored), *codec);
  }
  if (const char* kind = ForeignArchive(head)) {
    return InvalidArgument("it is ", kind,
                           ", which cannot be read; unpack or export it first");
  }
  return stored;
}

}  // namespace stoker::internal
