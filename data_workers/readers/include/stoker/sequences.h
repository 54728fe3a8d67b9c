// From tokens to ids, and from lists to rows of one length. For buckets, and
// for padding to a batch's longest list, see DataSource.

#ifndef STOKER_SEQUENCES_H_
#define STOKER_SEQUENCES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/data_source.h"
#include "stoker/file_system.h"

namespace stoker {
#pragma GCC visibility push(default)

// Tokens and their ids. Immutable, and cheap to copy.
class Vocabulary {
 public:
  // Ids count from 0. A token that repeats is an error.
  static absl::StatusOr<Vocabulary> FromTokens(
      const std::vector<std::string>& tokens);
  // A token a line, the first being 0, or JSON: an array of tokens, or an
  // object of tokens and ids. The text is UTF-8.
  static absl::StatusOr<Vocabulary> Parse(std::string_view text);
  // The file may be compressed. Its encoding is the one that a byte-order mark
  // declares, or else `encoding`, as iconv names it, or else UTF-8.
  static absl::StatusOr<Vocabulary> Load(
      const std::string& path,
      std::shared_ptr<const FileSystem> file_system = FileSystemByScheme(),
      const std::string& encoding = "");

  // One more than the greatest id: the rows that an embedding needs.
  int64_t size() const;
  std::optional<int64_t> Find(std::string_view token) const;
  // An id that no real token has, if one is known: 0 if it is unused, or that
  // of a token such as <pad> or [PAD].
  std::optional<int64_t> padding_id() const;
  // Of the tokens and ids, however they were stored.
  uint64_t fingerprint() const;

 private:
  struct Table;

  explicit Vocabulary(std::shared_ptr<const Table> table);

  std::shared_ptr<const Table> table_;
};

// The steps run in the order of these fields.
struct SequenceOptions {
  // Whether a blob of single strings is split into words, at ASCII white space.
  // By default it is, if one of the steps below needs lists.
  std::optional<bool> split;

  // Cuts a longer list; 0: no limit.
  int64_t max_length = 0;
  Side truncate = Side::kBack;  // The side that loses values.

  // Turns strings into int64 ids, in lists or alone.
  std::optional<Vocabulary> vocabulary;
  // The id of a token that it lacks. Without one, that makes a bad record.
  std::optional<int64_t> unknown_id;

  // Makes the lists dense: [samples, max_length]. Strings get empty ones.
  std::optional<Side> pad;
  // By default it is the vocabulary's padding_id, which must exist and not be
  // `unknown_id`. Without a vocabulary it is 0, and a 0 in a list of integers
  // is then an error.
  std::optional<double> pad_value;
  // If not empty, an int64 blob of this name has the lengths before padding.
  std::string lengths;
};

// Replaces `blob`, in the fetcher threads.
absl::StatusOr<DataSource> TransformSequence(DataSource source,
                                             const std::string& blob,
                                             const SequenceOptions& options);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_SEQUENCES_H_
