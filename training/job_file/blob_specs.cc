#include "training/job_file/blob_specs.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "stoker/data_parallel.h"
#include "stoker/net_builder.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// A setting such as blob.image = "uint8 batch 3 28 28".
constexpr char kBlobSettingPrefix[] = "blob.";

constexpr std::string_view kBlobsOfTraining[] = {
    kStepBlob,     kRateBlob,    kLossBlob,         kLossSumBlob,
    kAccuracyBlob, kCorrectBlob, kGlobalSamplesBlob};

absl::StatusOr<TensorSpec> SpecOfBlob(const std::string& blob,
                                      const Tensor& tensor,
                                      const std::vector<PadOptions>& padding,
                                      const std::vector<size_t>& own_pads) {
  if (std::ranges::count(kBlobsOfTraining, blob) > 0) {
    return InvalidArgument(
        "training has its own blob ", Quoted(blob),
        "; among the options, rename the data's in `columns`, as in \"my_",
        blob, "=", blob, "\"");
  }
  if (tensor.type() == DataType::kBytes) {
    return InvalidArgument(
        "the blob ", Quoted(blob),
        " holds text or bytes; among the options, give it a type in `columns`, "
        "a `vocab` or `tokens`, or for images a `size`");
  }
  if (tensor.is_ragged()) {
    return InvalidArgument(
        "the blob ", Quoted(blob),
        " holds lists; among the options, give it a type of "
        "fixed size in `columns`, or a `max_length` or `pad`");
  }
  TensorSpec spec = BatchOf(
      tensor.type(), Shape(tensor.shape().begin() + 1, tensor.shape().end()));
  for (const size_t i : own_pads) {
    spec.shape[1] = Expr::Symbol(i == 0 ? "length" : Cat("length", i + 1));
    if (padding[i].time_major) std::swap(spec.shape[0], spec.shape[1]);
  }
  return spec;
}

absl::StatusOr<TensorSpec> ParseBlobSpec(const std::string& text) {
  const std::vector<std::string> words = absl::StrSplit(text, ' ');
  TensorSpec spec;
  STOKER_ASSIGN_OR_RETURN(spec.type, ParseDataType(words[0]));
  for (size_t i = 1; i < words.size(); ++i) {
    if (int64_t size = 0; absl::SimpleAtoi(words[i], &size) && size >= 0) {
      spec.shape.emplace_back(size);
    } else if (!words[i].empty() && absl::ascii_isalpha(words[i][0])) {
      spec.shape.push_back(Expr::Symbol(words[i]));
    } else {
      return InvalidArgument(Quoted(words[i]), " is no size");
    }
  }
  if (spec.shape.empty()) return InvalidArgument("it has no sizes");
  return spec;
}

}  // namespace

BlobSpecs BlobSpecs::OfBatch(const NamedTensors& batch,
                             const std::vector<PadOptions>& padding) {
  std::map<std::string, std::vector<size_t>> pads;
  for (size_t i = 0; i < padding.size(); ++i)
    pads[padding[i].blob].push_back(i);
  BlobSpecs blobs;
  for (const auto& [name, tensor] : batch) {
    blobs.specs_[name] = SpecOfBlob(name, tensor, padding, pads[name]);
  }
  return blobs;
}

absl::StatusOr<BlobSpecs> BlobSpecs::Restore(const Settings& settings) {
  BlobSpecs blobs;
  for (const auto& [key, text] : settings) {
    absl::string_view name = key;
    if (!absl::ConsumePrefix(&name, kBlobSettingPrefix)) continue;
    const absl::StatusOr<TensorSpec> spec = ParseBlobSpec(text);
    STOKER_RETURN_IF_ERROR(
        Annotate(spec.status(), Cat("its setting ", Quoted(key))));
    blobs.specs_.emplace(name, spec);
  }
  if (!blobs.specs_.empty()) return blobs;
  return FailedPrecondition("it is not from the run of a job file");
}

std::vector<std::string> BlobSpecs::names() const {
  std::vector<std::string> names;
  names.reserve(specs_.size());
  for (const auto& entry : specs_) names.push_back(entry.first);
  return names;
}

absl::StatusOr<TensorSpec> BlobSpecs::Spec(const std::string& blob) const {
  if (Has(blob)) return specs_.at(blob);
  return InvalidArgument("the data has no blob ", Quoted(blob), "; it has ",
                         QuotedList(names()));
}

void BlobSpecs::Store(const std::vector<std::string>& blobs,
                      Settings& settings) const {
  for (const std::string& blob : blobs) {
    const TensorSpec spec = ValueOrThrow(Spec(blob));
    std::string text(DataTypeName(spec.type));
    for (const Expr& size : spec.shape) text += " " + size.ToString();
    settings[kBlobSettingPrefix + blob] = text;
  }
}

bool HasSamplesFirst(const TensorSpec& spec) {
  return spec.shape[0] == BatchOf(spec.type, {}).shape[0];
}

}  // namespace stoker::internal
