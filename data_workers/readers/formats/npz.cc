// The format npz, which is a zip archive of NumPy arrays.

#include <optional>
#include <set>
#include <utility>

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/records/npy_header.h"
#include "data_workers/readers/storage/libarchive_streams.h"
#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr std::string_view kNpySuffix = ".npy";

// Whether it is a zip archive whose first member is an array.
Likeness ProbeNpz(std::string_view head) {
  constexpr size_t kLengthOffset = 26;
  constexpr size_t kNameOffset = 30;
  if (!head.starts_with("PK\3\4") || head.size() < kNameOffset)
    return Likeness::kNone;
  const auto length = static_cast<uint8_t>(head[kLengthOffset]);
  return head.substr(kNameOffset, length).ends_with(kNpySuffix)
             ? Likeness::kCertain
             : Likeness::kNone;
}

absl::StatusOr<StoredArray> ReadNpzMemberHeader(const ZipMember& member,
                                                ByteStream& bytes) {
  STOKER_ASSIGN_OR_RETURN(const ArrayHeader header, ReadNpyHeader(bytes));
  STOKER_RETURN_IF_ERROR(CheckContentSize(header, member.size));
  return header.arrays[0];
}

// Works as ArrayHeader::unpack.
absl::Status UnpackNpz(const FileSet& files, int file, ArrayHeader& header,
                       std::string& content) {
  constexpr size_t kStep = 4 << 20;
  int index = -1;
  return VisitZipMembers(
      files, file, kStep, [&](const ZipMember& member, ByteStream& bytes) {
        ++index;
        std::optional<int64_t> start;
        for (StoredArray& array : header.arrays) {
          if (array.member != index) continue;
          if (!start) {
            start = std::ssize(content);
            // Reading on to the end verifies the checksum.
            STOKER_RETURN_IF_ERROR(
                Annotate(bytes.ReadUpTo(*start + member.size + 1, content),
                         member.name));
            if (std::ssize(content) != *start + member.size) {
              return absl::DataLossError(
                  Cat(member.name,
                      ": its size is not the one that the archive lists"));
            }
          }
          array.offset =
              std::ssize(content) - array.row_bytes() * array.shape[0];
        }
        return absl::OkStatus();
      });
}

absl::StatusOr<ArrayHeader> ReadNpzHeader(const FileSet& files, int file) {
  constexpr size_t kStep = 32 << 10;
  ArrayHeader header{.content_size = files.info(file).size,
                     .unpack = UnpackNpz};
  std::set<std::string> names;
  int index = -1;
  STOKER_RETURN_IF_ERROR(VisitZipMembers(
      files, file, kStep, [&](const ZipMember& member, ByteStream& bytes) {
        ++index;
        if (!member.name.ends_with(kNpySuffix) ||
            IsHiddenOrJunk(BaseName(member.name))) {
          return absl::OkStatus();
        }
        if (!names.insert(member.name).second) {
          return InvalidArgument("it has ", Quoted(member.name), " twice");
        }
        absl::StatusOr<StoredArray> read = ReadNpzMemberHeader(member, bytes);
        if (!read.ok() && !absl::IsInvalidArgument(read.status())) {
          return Annotate(read.status(), member.name);
        }
        StoredArray& array = header.arrays.emplace_back();
        if (read.ok()) array = *read;
        array.name =
            member.name.substr(0, member.name.size() - kNpySuffix.size());
        array.unreadable = read.status();
        array.member = index;
        array.member_size = member.size;
        array.offset += member.offset.value_or(0);
        header.is_compressed = header.is_compressed || !member.offset;
        return absl::OkStatus();
      }));
  return header;
}

}  // namespace

std::vector<Format> NpzFormats() {
  return {{.name = "npz",
           .blobs = "A row of each array",
           .extensions = {"npz"},
           .probe = ProbeNpz,
           .starts_with_length = true,
           .options = ArrayOptions(),
           .open = OpenArrays<ReadNpzHeader>}};
}

}  // namespace stoker::internal
