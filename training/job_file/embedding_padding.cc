#include "training/job_file/embedding_padding.h"

#include <algorithm>
#include <string>
#include <vector>

#include <absl/strings/numbers.h>

#include "training/job_file/option_meanings.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

constexpr char kPaddingIdSetting[] = "padding_id";

// Only the first embedding can take the data's ids.
JobLayer* FirstEmbedding(NetPlan& plan) {
  const auto found = std::ranges::find_if(
      plan.layers,
      [](const JobLayer& layer) { return layer.embedding.has_value(); });
  return found != plan.layers.end() ? &*found : nullptr;
}

void SetPaddingId(int64_t id, JobLayer& layer, NetPlan& plan) {
  layer.embedding->options.padding_id = id;
  layer.add = *layer.embedding;
  plan.stated[kPaddingIdSetting] = Cat(id);
}

}  // namespace

absl::Status ChooseEmbeddingPadding(const ReaderPlan& reader,
                                    const BlobSpecs& data, NetPlan& plan) {
  JobLayer* const layer = FirstEmbedding(plan);
  if (layer == nullptr) return absl::OkStatus();
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> blobs,
                          InputBlobs(plan, data));
  const std::string& blob = blobs[0];
  const std::optional<SequencePadding> padding = PaddingOf(reader, blob);
  if (!padding) return absl::OkStatus();
  const PaddingId pad = PaddingIdOf(reader, blob);
  const EmbeddingLayer& embedding = *layer->embedding;
  const auto refuse = [&](const auto&... problem) {
    return InvalidArgument(layer->place, ": the blob ", Quoted(blob),
                           " is padded with ", pad.id, problem...);
  };
  if (pad.id < 0) {
    return refuse(", which is no row of the embedding; set ", blob,
                  ".pad_value to a row that no token has");
  }
  if (pad.id >= embedding.rows) {
    return refuse(", so `rows` must be at least ", pad.id + 1);
  }
  if (const std::optional<int64_t> stated = embedding.options.padding_id) {
    return *stated == pad.id ? absl::OkStatus()
                             : refuse(", but `padding_id` is ", *stated,
                                      "; set padding_id = ", pad.id);
  }
  if (embedding.pool == "none") return absl::OkStatus();
  if (pad.is_of_a_token) {
    return refuse(
        ", which a token has too, so the pool cannot tell them apart. Pad with "
        "an id that no token has, or set padding_id = ",
        pad.id, " if that token stands for padding");
  }
  SetPaddingId(pad.id, *layer, plan);
  return absl::OkStatus();
}

void RestoreEmbeddingPadding(const Settings& saved, NetPlan& plan) {
  JobLayer* const layer = FirstEmbedding(plan);
  if (int64_t id = 0;
      layer != nullptr &&
      absl::SimpleAtoi(SettingOf(saved, kPaddingIdSetting), &id)) {
    SetPaddingId(id, *layer, plan);
  }
}

}  // namespace stoker::internal
