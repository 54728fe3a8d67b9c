// The readers, on real files behind troubled storage.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <utility>

#include "stoker/file_system.h"
#include "stoker/reader.h"
#include "stoker/status.h"
#include "tests/local_storage.h"
#include "tests/soak/check.h"
#include "tests/soak/sources.h"
#include "workspace/base/errors.h"

namespace stoker::soak {
namespace {

class TroubledFile : public File {
 public:
  TroubledFile(std::unique_ptr<File> file, std::shared_ptr<Trouble> trouble,
               uint32_t key)
      : file_(std::move(file)), trouble_(std::move(trouble)), key_(key) {}

  // In short pieces, as storage may give them.
  absl::StatusOr<size_t> Read(int64_t offset,
                              std::span<char> out) const override {
    constexpr size_t kLongestPiece = 500;
    const size_t size = std::min(out.size(), kLongestPiece);
    STOKER_RETURN_IF_ERROR(
        trouble_->Visit(key_ + offset, 1 + size / 10, nullptr));
    return file_->Read(offset, out.first(size));
  }

 private:
  const std::unique_ptr<File> file_;
  const std::shared_ptr<Trouble> trouble_;
  const uint32_t key_;
};

class TroubledStorage : public test::LocalStorage {
 public:
  explicit TroubledStorage(std::shared_ptr<Trouble> trouble)
      : trouble_(std::move(trouble)) {}

  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    STOKER_ASSIGN_OR_RETURN(std::unique_ptr<File> file,
                            LocalStorage::Open(path));
    const std::string name = std::filesystem::path(path).filename();
    return std::make_unique<TroubledFile>(std::move(file), trouble_,
                                          HashBytes(name));
  }

 private:
  const std::shared_ptr<Trouble> trouble_;
};

}  // namespace

void WriteFiles(const Recipe& recipe, const std::string& folder) {
  std::filesystem::remove_all(folder);
  std::filesystem::create_directories(folder);
  for (int shard = 0; shard < recipe.shards; ++shard) {
    std::ofstream file(internal::Cat(folder, "/", shard, ".tsv"));
    file << "id\n";
    for (int64_t id = recipe.FirstOfShard(shard);
         id < recipe.FirstOfShard(shard + 1); ++id) {
      file << (recipe.IsBad(id) ? "bad" : internal::Cat(id)) << "\n";
    }
    Check(file.flush().good(), "cannot write a file in ", folder);
  }
}

DataSource OpenFiles(const Recipe& recipe, const std::string& folder,
                     std::shared_ptr<Trouble> trouble,
                     std::shared_ptr<Context> context) {
  DataSource source = ValueOrThrow(OpenReader(
      {.paths = {folder},
       .options = {{"columns", "id:int64"}, {"max_open_files", "3"}},
       .prefer_index = recipe.is_indexed(),
       .file_system = std::make_shared<TroubledStorage>(std::move(trouble)),
       .context = std::move(context)}));
  source.max_bad_records = recipe.size;
  source.shuffle_buffer = recipe.shuffle_buffer;
  return source;
}

}  // namespace stoker::soak
