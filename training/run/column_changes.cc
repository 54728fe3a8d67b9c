#include "training/run/column_changes.h"

#include <algorithm>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "data_workers/readers/storage/paths.h"

namespace stoker::internal {
namespace {

struct BlobOrigin {
  size_t zipped = 0;                // Which of the zipped readers has it.
  size_t place = 0;                 // In that reader's `columns`.
  std::vector<std::string> fields;  // A record has one of them.
};

// The blobs that one source's `columns` name.
using BlobOrigins = std::map<std::string, BlobOrigin>;

// `item` is [BLOB=]FIELD[|FIELD...][:TYPE].
void NoteColumn(const std::string& item, BlobOrigin origin,
                BlobOrigins& origins) {
  const std::string untyped = item.substr(0, item.rfind(':'));
  const size_t equals = untyped.find('=');
  const bool is_renamed = equals != std::string::npos;
  origin.fields =
      absl::StrSplit(untyped.substr(is_renamed ? equals + 1 : 0), '|');
  for (std::string& field : origin.fields) absl::StripAsciiWhitespace(&field);
  std::string blob = is_renamed ? untyped.substr(0, equals) : origin.fields[0];
  absl::StripAsciiWhitespace(&blob);
  origins[blob] = std::move(origin);
}

BlobOrigins OriginsInSource(absl::string_view text) {
  BlobOrigins origins;
  size_t zipped = 0;
  for (const absl::string_view columns : absl::StrSplit(text, " zip ")) {
    size_t place = 0;
    for (const absl::string_view part : absl::StrSplit(columns, ',')) {
      const std::string pattern(part);
      for (const std::string& item :
           ExpandBraces(pattern).value_or(std::vector{pattern})) {
        NoteColumn(item, {zipped, place++}, origins);
      }
    }
    ++zipped;
  }
  return origins;
}

// The setting is a QuotedList, with an entry for each way in which the parts of
// a mix are read.
std::vector<BlobOrigins> OriginsInSetting(absl::string_view setting) {
  if (!absl::ConsumePrefix(&setting, "\"")) return {{}};
  std::vector<BlobOrigins> sources;
  for (const absl::string_view text :
       absl::StrSplit(setting.substr(0, setting.rfind('"')), "\", \"")) {
    sources.push_back(OriginsInSource(text));
  }
  return sources;
}

bool ReadSameField(const BlobOrigins& before, const BlobOrigins& now,
                   const std::string& blob, bool in_order) {
  const auto one = before.find(blob);
  const auto other = now.find(blob);
  if (one == before.end() || other == now.end()) {
    // A blob that is not listed is the field of its name.
    return (one == before.end() || one->second.fields[0] == blob) &&
           (other == now.end() || other->second.fields[0] == blob);
  }
  const BlobOrigin& a = one->second;
  const BlobOrigin& b = other->second;
  // Alternatives may be added at the end, for records that had none.
  const size_t shared = std::min(a.fields.size(), b.fields.size());
  return a.zipped == b.zipped && (!in_order || a.place == b.place) &&
         std::equal(a.fields.begin(), a.fields.begin() + shared,
                    b.fields.begin());
}

}  // namespace

std::vector<std::string> BlobsOfOtherFields(const std::string& saved,
                                            const std::string& present,
                                            std::vector<std::string> blobs,
                                            bool in_order) {
  const std::vector<BlobOrigins> before = OriginsInSetting(saved);
  const std::vector<BlobOrigins> now = OriginsInSetting(present);
  std::erase_if(blobs, [&](const std::string& blob) {
    // Parts with equal columns share an entry. So if the lists differ in
    // length, any entry may have become any other.
    for (size_t i = 0; i < before.size(); ++i) {
      for (size_t j = 0; j < now.size(); ++j) {
        if ((i == j || before.size() != now.size()) &&
            !ReadSameField(before[i], now[j], blob, in_order)) {
          return false;
        }
      }
    }
    return true;
  });
  return blobs;
}

}  // namespace stoker::internal
