#include "bench/readers/bench_files.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "bench/made_up_jpeg.h"
#include "stoker/status.h"
#include "workspace/base/errors.h"

namespace stoker::bench {
namespace {

using internal::Cat;

void WriteJpegs(const std::string& folder) {
  constexpr int kPhotos = 16;
  constexpr int kFiles = 512;
  std::filesystem::create_directory(folder);
  for (int photo = 0; photo < kPhotos; ++photo) {
    const std::string jpeg = MadeUpJpeg(375, 500, photo);
    for (int file = photo; file < kFiles; file += kPhotos) {
      std::ofstream(Cat(folder, "/", file, ".jpg"), std::ios::binary) << jpeg;
    }
  }
}

void WriteClickLogs(const std::string& folder) {
  std::filesystem::create_directory(folder);
  Rng rng;
  for (int shard = 0; shard < 4; ++shard) {
    std::ofstream out(Cat(folder, "/", shard, ".tsv"));
    for (int row = 0; row < 10'000; ++row) {
      out << row << "\tU" << rng.Below(1'000'000) << "\t11/9/2019 1:00:00 AM";
      for (int list = 0; list < 2; ++list) {
        out << "\tN0";
        for (auto items = rng.Below(80); items > 0; --items) {
          out << " N" << rng.Below(65'000);
        }
      }
      out << "\n";
    }
  }
}

class MadeUpFiles {
 public:
  MadeUpFiles()
      : path_(std::filesystem::temp_directory_path() / "stoker-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) {
      throw Error(internal::SystemError(errno, path_));
    }
    WriteJpegs(path_ + "/jpg");
    WriteClickLogs(path_ + "/tsv");
  }
  MadeUpFiles(const MadeUpFiles&) = delete;
  MadeUpFiles& operator=(const MadeUpFiles&) = delete;
  ~MadeUpFiles() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace

const std::string& DataFolder() {
  if (const char* given = std::getenv("STOKER_BENCH_DATA")) {
    static const std::string folder = given;
    return folder;
  }
  static const MadeUpFiles files;
  return files.path();
}

}  // namespace stoker::bench
