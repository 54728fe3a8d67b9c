#include <filesystem>
#include <string>

#include "bench/check.h"
#include "bench/gpu/measurements.h"
#include "bench/made_up_jpeg.h"
#include "stoker/reader.h"
#include "stoker/status.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"

namespace stoker::bench {

void WriteJpegFiles(const Workload& workload, const std::string& folder,
                    int64_t count) {
  constexpr int kClasses = 16;
  constexpr int kPictures = 64;
  const auto path_of = [&](int64_t file) {
    return std::filesystem::path(
        internal::Cat(folder, "/", file % kClasses, "/", file, ".jpg"));
  };
  for (int64_t file = 0; file < count; ++file) {
    if (file >= kPictures) {
      std::filesystem::create_hard_link(path_of(file % kPictures),
                                        path_of(file));
      continue;
    }
    std::filesystem::create_directories(path_of(file).parent_path());
    // It has 375 by 500 pixels for a side of 224.
    Check(internal::WriteFileAtomically(
        path_of(file),
        MadeUpJpeg(workload.side * 375 / 224, workload.side * 500 / 224,
                   static_cast<int>(file))));
  }
}

DataSource OpenJpegFiles(const Workload& workload, const std::string& folder) {
  return ValueOrThrow(
      OpenReader({.paths = {folder},
                  .options = {{"classes", "natural"},
                              {"size", std::to_string(workload.side)},
                              {"crop", "random"},
                              {"flip", "true"},
                              {"layout", "chw"}}}));
}

}  // namespace stoker::bench
