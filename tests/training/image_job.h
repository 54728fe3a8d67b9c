// A job file for an exported CNN on folders of images, for the tests of the
// library and of the command.

#ifndef STOKER_TESTS_TRAINING_IMAGE_JOB_H_
#define STOKER_TESTS_TRAINING_IMAGE_JOB_H_

#include <filesystem>
#include <string>

#include "tests/test_support.h"

namespace stoker::test {

// One of those that tests/training/data/make_models.py exports.
inline std::string ExportedModel(const std::string& name) {
  return STOKER_SOURCE_DIR "/tests/training/data/" + name + ".onnx";
}

// Tests refer to its lines by number. 12 samples make 3 steps an epoch.
inline constexpr char kImageJob[] = R"(model = "net.onnx"
batch_size = 5
checkpoint_dir = "run"
inputs.image = { mean = 120, std = 60 }
train = { path = "train", options = { size = 4, layout = "chw" } }
evaluation = { path = "val", options = { size = 4, layout = "chw" } }
optimizer = { learning_rate = 0.05, momentum = 0.5 }
)";

// "train" has the classes ant, bee and cat. "val" has one bee and one cat.
class ImageJob : public TempDir {
 public:
  explicit ImageJob(const std::string& model) {
    for (const char* copy : {"1", "2", "3", "4"}) {
      AddImage("train/ant", copy, "grey.jpg");
      AddImage("train/bee", copy, "420.jpg");
      AddImage("train/cat", copy, "rgb8.png");
    }
    AddImage("val/bee", "1", "420.jpg");
    AddImage("val/cat", "1", "rgb8.png");
    std::filesystem::copy(ExportedModel(model), Path("net.onnx"));
    Write("job.toml", kImageJob);
  }

  std::string file() const { return Path("job.toml"); }

  void AddImage(const std::string& folder, const std::string& prefix,
                const std::string& image) const {
    std::filesystem::create_directories(Path(folder));
    std::filesystem::copy(
        STOKER_SOURCE_DIR "/tests/readers/data/images/" + image,
        Path(folder + "/" + prefix + image));
  }
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_TRAINING_IMAGE_JOB_H_
