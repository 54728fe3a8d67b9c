#include "stoker/profile.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <string_view>
#include <utility>

#include <absl/strings/str_format.h>

#include "workspace/base/errors.h"
#include "workspace/base/json_writer.h"
#include "workspace/base/threads.h"

namespace stoker {
namespace internal {
namespace {

struct ProfileShare {
  const char* name;
  double seconds;
};

// The threads' time in each stage. BusiestStage relies on "wait" being last.
std::array<ProfileShare, 6> SharesOf(const SourceProfile& profile) {
  return {{{"read", absl::ToDoubleSeconds(profile.read)},
           {"decompress", absl::ToDoubleSeconds(profile.decompress)},
           {"decode", absl::ToDoubleSeconds(profile.decode)},
           {"transform", absl::ToDoubleSeconds(profile.transform)},
           {"batch", absl::ToDoubleSeconds(profile.batch)},
           {"wait", absl::ToDoubleSeconds(profile.wait)}}};
}

absl::Duration WorkTimeOf(const SourceProfile& profile) {
  return profile.read + profile.decompress + profile.decode +
         profile.transform + profile.batch;
}

std::string_view BusiestStage(const SourceProfile& profile) {
  const std::array<ProfileShare, 6> shares = SharesOf(profile);
  return std::ranges::max_element(shares.begin(), shares.end() - 1, {},
                                  &ProfileShare::seconds)
      ->name;
}

double PerSecond(double amount, absl::Duration elapsed) {
  return elapsed > absl::ZeroDuration()
             ? amount / absl::ToDoubleSeconds(elapsed)
             : 0;
}

absl::Duration ProcessCpuTime() {
  timespec time = {};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return absl::DurationFromTimespec(time);
}

bool HoldsImages(const Batch& batch) {
  return std::ranges::any_of(batch.names(),
                             [](const std::string& name) {
                               return name.ends_with(":shape");
                             }) ||
         std::ranges::any_of(batch.tensors(), [](const Tensor& blob) {
           return blob.rank() == 4 && (blob.dim(1) == 3 || blob.dim(3) == 3);
         });
}

void TakeStageTimes(const SourceMetrics& metrics, SourceProfile& profile) {
  const absl::Duration turn_wait = metrics.stage(Stage::kWait).time;
  profile.bytes_read = metrics.stage(Stage::kRead).bytes;
  profile.read = metrics.stage(Stage::kRead).time;
  profile.decompress = metrics.stage(Stage::kDecompress).time;
  profile.decode = metrics.stage(Stage::kDecode).time;
  profile.transform = metrics.stage(Stage::kTransform).time;
  profile.batch = std::max(metrics.work_time - WorkTimeOf(profile) - turn_wait,
                           absl::ZeroDuration());
  profile.wait = metrics.blocked_time + turn_wait;
}

// Advice for a source whose cores are all busy, so that more threads would not
// help.
ProfileAdvice AdviceOnWork(std::string_view stage, bool has_images) {
  if (stage == "read") {
    return {"",
            "Reading keeps the cores busy. Fewer, larger files cost less: "
            "pack small ones into tar shards."};
  }
  if (stage == "decompress") {
    return {"",
            "Decompressing keeps the cores busy. Store the files "
            "uncompressed, or with zstd."};
  }
  if (stage == "batch") {
    return {"batch_size",
            "Making batches takes longer than making their "
            "samples. Raise batch_size."};
  }
  if (stage == "decode" && has_images) {
    return {"reduced_decode",
            "Decoding keeps the cores busy. With a size, reduced_decode=true "
            "decodes large JPEGs faster; else store smaller images."};
  }
  if (stage == "decode") {
    return {"columns",
            "Decoding keeps the cores busy. Pick only the columns "
            "that you need, or store the data as npy."};
  }
  if (has_images) {
    return {"normalize",
            "Transforms keep the cores busy. Leave normalize to "
            "the device, or lower the size."};
  }
  return {"",
          "Transforms keep the cores busy. Do their work ahead of time, "
          "or use more cores."};
}

}  // namespace
}  // namespace internal

double SourceProfile::samples_per_s() const {
  return internal::PerSecond(static_cast<double>(samples), elapsed);
}

double SourceProfile::mb_per_s() const {
  return internal::PerSecond(static_cast<double>(bytes_read) / 1e6, elapsed);
}

ProfileAdvice SourceProfile::Advice() const {
  using internal::Cat;
  constexpr absl::Duration kLeastToJudge = absl::Milliseconds(100);
  constexpr absl::Duration kLeastWorkPerBatch = absl::Microseconds(50);
  if (elapsed < kLeastToJudge) {
    return {"epochs",
            "The run was too short to judge. Give it more epochs, "
            "batches or files."};
  }
  const std::string_view stage = internal::BusiestStage(*this);
  const absl::Duration work = internal::WorkTimeOf(*this);
  const bool cores_are_busy = cpu_time >= 0.8 * cores * elapsed;
  const bool threads_are_busy = work >= 2 * wait;
  if (work < batches * kLeastWorkPerBatch) {
    return {"batch_size",
            "The batches are so small that handing them over "
            "sets the pace. Raise batch_size."};
  }
  if (threads_are_busy && num_threads < cores) {
    return {"threads", Cat("Each thread is busy, and cores are idle. Raise "
                           "threads to ",
                           cores, ", or set it to auto.")};
  }
  if (cores_are_busy) return internal::AdviceOnWork(stage, has_images);
  if (!threads_are_busy && (stage == "read" || stage == "decompress")) {
    return {"interleave",
            Cat("The threads wait for their turn to ", stage,
                " a file. Raise interleave, and split the data into at least "
                "as many files as threads.")};
  }
  if (!threads_are_busy) {
    return {"max_buffered_batches",
            "The threads wait for a slow batch, or for room. Raise "
            "max_buffered_batches and max_buffered_bytes, or lower threads."};
  }
  if (stage == "read") {
    return {"threads", Cat("The threads wait for storage. Raise threads to ",
                           2 * num_threads, ", or set it to auto.")};
  }
  return {"threads", Cat("The threads ", stage,
                         " without using the cores fully: they wait for "
                         "something, or other programs have the cores. Try "
                         "threads=auto.")};
}

std::string SourceProfile::ToText() const {
  std::string text = absl::StrFormat(
      "samples/s   %.0f\n"
      "MB/s        %.1f read, %.1f in batches\n"
      "samples     %d in %.2f s%s\n"
      "start       %.3f s to open, %.3f s to the first batch\n"
      "threads     %d, which kept %.1f of %d cores busy\n\n",
      samples_per_s(), mb_per_s(),
      internal::PerSecond(static_cast<double>(bytes_delivered) / 1e6, elapsed),
      samples, absl::ToDoubleSeconds(elapsed),
      reached_end ? "" : ", before the data's end",
      absl::ToDoubleSeconds(open_time), absl::ToDoubleSeconds(first_batch),
      num_threads,
      internal::PerSecond(absl::ToDoubleSeconds(cpu_time), elapsed), cores);
  const absl::Duration total = internal::WorkTimeOf(*this) + wait;
  for (const internal::ProfileShare& share : internal::SharesOf(*this)) {
    absl::StrAppendFormat(&text, "%-11s %3.0f%% %9.3f s\n", share.name,
                          internal::PerSecond(100 * share.seconds, total),
                          share.seconds);
  }
  return internal::Cat(text, "\n", Advice().text, "\n");
}

std::string SourceProfile::ToJson() const {
  constexpr int kDigits = 9;
  internal::JsonWriter json;
  const auto write_time = [&json](std::string_view key, double seconds) {
    json.Key(key).Significant(seconds, kDigits);
  };
  json.BeginObject();
  json.Key("samples_per_s").Significant(samples_per_s(), kDigits);
  json.Key("mb_per_s").Significant(mb_per_s(), kDigits);
  json.Key("samples").Number(samples).Key("batches").Number(batches);
  json.Key("bytes_read").Number(bytes_read);
  json.Key("bytes_delivered").Number(bytes_delivered);
  json.Key("reached_end").Bool(reached_end);
  json.Key("threads").Number(num_threads).Key("cores").Number(cores);
  write_time("open_s", absl::ToDoubleSeconds(open_time));
  write_time("elapsed_s", absl::ToDoubleSeconds(elapsed));
  write_time("first_batch_s", absl::ToDoubleSeconds(first_batch));
  write_time("cpu_s", absl::ToDoubleSeconds(cpu_time));
  for (const internal::ProfileShare& share : internal::SharesOf(*this)) {
    write_time(internal::Cat(share.name, "_s"), share.seconds);
  }
  const ProfileAdvice advice = Advice();
  json.Key("setting");
  advice.setting.empty() ? json.Null() : json.String(advice.setting);
  return json.Key("advice").String(advice.text).EndObject().Take();
}

absl::StatusOr<SourceProfile> ProfileSource(DataWorkers& workers,
                                            Coordinator& source,
                                            const ProfileLimits& limits) {
  SourceProfile profile;
  const absl::Duration cpu_before = internal::ProcessCpuTime();
  const auto start = std::chrono::steady_clock::now();
  STOKER_RETURN_IF_ERROR(workers.Start());
  while (profile.batches < limits.batches && profile.elapsed < limits.time) {
    absl::StatusOr<Batch> batch = source.queue().Dequeue();
    profile.elapsed =
        absl::FromChrono(std::chrono::steady_clock::now() - start);
    profile.reached_end = IsEndOfData(batch.status());
    if (profile.reached_end) break;
    STOKER_RETURN_IF_ERROR(batch.status());
    if (profile.batches++ == 0) {
      profile.first_batch = profile.elapsed;
      profile.has_images = internal::HoldsImages(*batch);
    }
    profile.samples += batch->size();
    for (const Tensor& blob : batch->tensors()) {
      profile.bytes_delivered += static_cast<int64_t>(blob.num_bytes());
    }
    profile.last_batch = *std::move(batch);
  }
  profile.cpu_time = internal::ProcessCpuTime() - cpu_before;
  profile.num_threads = source.num_threads();
  profile.cores = internal::AvailableCores();
  internal::TakeStageTimes(source.metrics(), profile);
  return profile;
}

}  // namespace stoker
