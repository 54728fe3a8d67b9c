#include "data_workers/readers/formats/columnar/chunk_prefetcher.h"

#include <algorithm>

namespace stoker::internal {
namespace {

constexpr int64_t kChunkBytesAhead = 16 << 20;
constexpr int64_t kPiecesAhead = 4;
constexpr int64_t kLeastPieceBytes = 256 << 10;
// Some writers put a little metadata between the chunks.
constexpr int64_t kLargestBridgedGap = 512;

}  // namespace

ChunkPrefetcher::ChunkPrefetcher(const FileSet& files, int file,
                                 std::vector<ByteRange> ranges)
    : files_(files), file_(file) {
  std::ranges::sort(ranges, {}, &ByteRange::offset);
  double total = 1;
  for (const ByteRange& range : ranges)
    total += static_cast<double>(range.size);
  const double share = std::min(1.0, kChunkBytesAhead / total);
  for (const ByteRange& range : ranges) {
    // A lane of one piece is held to the end, so neighbours can share it.
    const bool is_whole = share == 1 || range.size <= kLeastPieceBytes;
    Lane* last = lanes_.empty() ? nullptr : &lanes_.back();
    if (is_whole && last != nullptr && last->piece_bytes >= last->range.size &&
        range.offset - last->range.end() <= kLargestBridgedGap) {
      last->range.size =
          std::max(last->range.size, range.end() - last->range.offset);
      last->piece_bytes = last->range.size;
      continue;
    }
    const auto ahead =
        static_cast<int64_t>(share * static_cast<double>(range.size));
    lanes_.push_back({range,
                      is_whole
                          ? range.size
                          : std::max(ahead / kPiecesAhead, kLeastPieceBytes),
                      range.offset});
  }
  // Every range's first piece is needed before any second one.
  for (int64_t pieces = 1; pieces <= kPiecesAhead; ++pieces) {
    for (Lane& lane : lanes_) {
      FetchUpTo(lane, lane.range.offset + pieces * lane.piece_bytes);
    }
  }
}

void ChunkPrefetcher::Expect(int64_t offset, int64_t size) {
  const auto after = std::ranges::upper_bound(
      lanes_, offset, {}, [](const Lane& lane) { return lane.range.offset; });
  if (after == lanes_.begin()) return;
  Lane& lane = *(after - 1);
  if (offset >= lane.range.end()) return;
  while (!lane.pieces.empty() && lane.pieces.front().first <= offset) {
    lane.pieces.pop_front();
  }
  lane.fetched_end = std::max(lane.fetched_end, offset);
  FetchUpTo(lane, offset + size + (kPiecesAhead - 1) * lane.piece_bytes);
}

void ChunkPrefetcher::FetchUpTo(Lane& lane, int64_t end) {
  while (lane.fetched_end < std::min(end, lane.range.end())) {
    const int64_t begin = lane.fetched_end;
    lane.fetched_end = std::min(begin + lane.piece_bytes, lane.range.end());
    lane.pieces.emplace_back(
        lane.fetched_end,
        files_.Prefetch(file_, begin, lane.fetched_end - begin));
  }
}

}  // namespace stoker::internal
