#include "data_workers/readers/formats/columnar/footers.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include <absl/strings/str_join.h>

#include "data_workers/readers/storage/arrow_module.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Differs for schemas that differ.
std::string SchemaKey(const std::vector<StoredField>& fields) {
  std::string key;
  for (const StoredField& field : fields) {
    key += Cat(field.column, Quoted(absl::StrJoin(field.path, "\n")),
               field.arrow_type, ShapeToString(field.lists), field.obstacle);
  }
  return key;
}

std::shared_ptr<const FileSchema> MakeFileSchema(
    const std::vector<StoredField>& fields) {
  auto schema = std::make_shared<FileSchema>();
  schema->fields = fields;
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto [entry, is_new] = schema->numbers.emplace(fields[i].name, i);
    // A column "a.b" beside a struct "a" with a field "b".
    if (!is_new) {
      schema->fields[entry->second].obstacle = "several fields have its name";
    }
  }
  return schema;
}

}  // namespace

const StoredField* FileSchema::Find(const std::string& name) const {
  const auto entry = numbers.find(name);
  return entry != numbers.end() ? &fields[entry->second] : nullptr;
}

Footers::Footers(FileSetPtr files, const char* entry)
    : files_(std::move(files)),
      entry_(entry),
      schemas_(files_->count()),
      groups_(files_->count()),
      footer_bytes_(files_->count()),
      kept_(files_->count()) {}

absl::Status Footers::ReadAll() {
  const auto open = FindArrowEntry<OpenColumnarEntry>(entry_);
  STOKER_RETURN_IF_ERROR(Annotate(open.status(), files_->path(0)));
  open_ = *open;
  absl::flat_hash_map<std::string, std::shared_ptr<const FileSchema>> known;
  return files_->ForEach([&](int file) -> absl::Status {
    STOKER_ASSIGN_OR_RETURN(const ColumnarFilePtr opened, Open(file));
    groups_[file] = opened->groups;
    footer_bytes_[file] = opened->footer_bytes;
    const std::string key = SchemaKey(opened->fields);
    const MutexLock lock(mutex_);
    std::shared_ptr<const FileSchema>& schema = known[key];
    if (schema == nullptr) schema = MakeFileSchema(opened->fields);
    schemas_[file] = schema;
    return absl::OkStatus();
  });
}

absl::StatusOr<ColumnarFilePtr> Footers::Open(int file) const {
  // These count stored bytes, each of which takes about ten in memory.
  constexpr int64_t kMostKeptBytes = 8 << 20;
  constexpr size_t kFewestKept = 16;
  if (ColumnarFilePtr kept = Kept(file)) return kept;
  const Prefetched prefetched = Prefetch(file);
  absl::StatusOr<ColumnarFilePtr> opened;
  open_([&](int64_t offset,
            std::span<char> out) { return files_->Read(file, offset, out); },
        files_->info(file).size, &opened);
  if (!opened.ok()) return Annotate(opened.status(), files_->path(file));

  const MutexLock lock(mutex_);
  if (kept_[file] != nullptr) return opened;
  kept_[file] = *opened;
  kept_bytes_ += (*opened)->footer_bytes;
  oldest_first_.push_back(file);
  while (kept_bytes_ > kMostKeptBytes && oldest_first_.size() > kFewestKept) {
    kept_bytes_ -=
        std::exchange(kept_[oldest_first_.front()], nullptr)->footer_bytes;
    oldest_first_.pop_front();
  }
  return opened;
}

ColumnarFilePtr Footers::Kept(int file) const {
  const MutexLock lock(mutex_);
  return kept_[file];
}

Prefetched Footers::Prefetch(int file) const {
  // Most footers fit, and Parquet's library reads this much at first.
  constexpr int64_t kEndBytes = 64 << 10;
  const int64_t size = files_->info(file).size;
  const int64_t tail =
      std::min(size, std::max(kEndBytes, footer_bytes_[file] + 8));
  Prefetched end = files_->Prefetch(file, size - tail, tail);
  if (std::string_view(entry_) == kOpenParquetEntry) return end;
  // An Arrow stream has its schema at the start.
  return std::make_shared<std::array<Prefetched, 2>>(std::array{
      std::move(end), files_->Prefetch(file, 0, std::min(size, kEndBytes))});
}

}  // namespace stoker::internal
