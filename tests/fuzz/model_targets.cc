// ONNX models, job files and checkpoints.

#include <algorithm>
#include <cstring>
#include <filesystem>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "stoker/checkpoint.h"
#include "stoker/cost.h"
#include "stoker/onnx.h"
#include "stoker/random.h"
#include "stoker/safetensors.h"
#include "stoker/trainer.h"
#include "tests/fuzz/support.h"
#include "tests/fuzz/targets.h"
#include "training/checkpoint/state.h"
#include "training/job_file/value.h"

namespace stoker::fuzz {
namespace {

constexpr int64_t kSymbolValue = 2;

const OperatorRegistry& Operators() {
  static const OperatorRegistry registry = OperatorRegistry::Standard();
  return registry;
}

Expr::Bindings SmallSizes(const std::vector<std::string>& symbols) {
  Expr::Bindings sizes;
  for (const std::string& symbol : symbols) sizes[symbol] = kSymbolValue;
  return sizes;
}

// Whether the report shows that a run takes little time.
bool CheckCost(const absl::StatusOr<CostReport>& cost, std::string_view input) {
  if (!Accepted(cost.status(), input)) return false;
  for (const OperatorReport& op : cost->operators) {
    RequireClearError(op.problem, input);
  }
  RequireJsonLines(cost->ToJson());
  Require(!cost->ToText().empty() && !cost->ToDot().empty(), "no report");
  const auto bound = cost->Bind(SmallSizes(cost->Symbols()));
  if (!Accepted(bound.status(), input) || bound->partial()) return false;
  const Cost& totals = bound->totals;
  const Expr work = totals.flops + totals.bytes_accessed + totals.footprint;
  return work.number().value_or(INT64_MAX) < 200'000;
}

// Integers are from 0 to 2, so that they may pass for axes and indices.
absl::StatusOr<Tensor> MadeUpInput(const TensorSpec& spec, Rng& rng) {
  Shape shape;
  for (const Expr& size : spec.shape) {
    shape.push_back(size.number().value_or(kSymbolValue));
  }
  absl::StatusOr<Tensor> tensor =
      Tensor::Allocate(spec.type, shape, &QuietContext()->pool());
  if (!tensor.ok()) return tensor;
  if (tensor->num_bytes() > 100'000) return absl::OutOfRangeError("too large");
  const std::span bytes(static_cast<uint8_t*>(tensor->mutable_data()),
                        tensor->num_bytes());
  for (size_t i = 0; i < bytes.size(); ++i) {
    const bool is_lowest = i % DataTypeSize(spec.type) == 0;
    bytes[i] = is_lowest ? rng.Below(spec.type == DataType::kBool ? 2 : 3) : 0;
  }
  if (spec.type == DataType::kFloat32) {
    for (float& x : tensor->MutableSpan<float>()) x = rng.Normal();
  }
  return tensor;
}

// The outputs have the types and the sizes that were inferred.
void RunModel(const Model& model, const CostReport& cost,
              std::string_view input) {
  Rng rng(HashBytes(input));
  NamedTensors inputs;
  for (const auto& [name, spec] : model.forward.declared) {
    const absl::StatusOr<Tensor> tensor = MadeUpInput(spec, rng);
    if (!tensor.ok()) return;
    inputs[name] = *tensor;
  }
  int trips = 0;
  const absl::StatusOr<NamedTensors> outputs =
      Predict(model, inputs, Workspace(QuietContext()),
              {.backend = ValueOrThrow(CreateCpuBackend(QuietContext(), {1})),
               .registry = &Operators(),
               .cancelled = [&] { return ++trips > 20; }});
  if (!Accepted(outputs.status(), input)) return;
  for (const OperatorReport& op : cost.operators) {
    for (const auto& [name, spec] : op.outputs) {
      if (op.parent || !spec || !outputs->contains(name)) continue;
      const Tensor& tensor = outputs->at(name);
      bool fits = tensor.type() == spec->type && tensor.rank() == spec->rank();
      for (int axis = 0; fits && axis < tensor.rank(); ++axis) {
        const int64_t size = tensor.dim(axis);
        fits = spec->shape[axis].number().value_or(size) == size;
      }
      Require(fits, op.type, " gave ", tensor.Describe(), " for ",
              spec->Describe());
    }
  }
}

// Eight samples of 4 x 4 as IDX files, a table, and images with their model.
void WriteJobData() {
  if (!std::filesystem::create_directory(ScratchPath("job"))) return;
  for (const char* name : {"net.onnx", "images"}) {
    std::filesystem::copy(Cat(STOKER_RELEASED_FILES, "/", name),
                          ScratchPath(Cat("job/", name)),
                          std::filesystem::copy_options::recursive);
  }
  WriteScratch("job/x.idx",
               Cat(std::string_view("\0\0\x08\3\0\0\0\x08\0\0\0\4\0\0\0\4", 16),
                   std::string(128, 'x')));
  WriteScratch("job/y.idx",
               std::string_view("\0\0\x08\1\0\0\0\x08\0\1\0\1\0\1\0\1", 16));
  WriteScratch("job/t.csv", "a,words,label\n1,x y,0\n2,y,1\n3,y x y,1\n");
  WriteScratch("job/vocab.txt", "<pad>\nx\ny\n");
}

// Whether it names no plugin and no path outside its own folder, and does not
// ask for huge padding.
bool IsSafeToLoad(const internal::JobValue& value) {
  const std::string text = value.text.value_or(Cat(value.integer));
  if (text.size() > 4 && (value.key.ends_with("max_length") ||
                          value.key.ends_with("pad_multiple")))
    return false;
  return text.find_first_of("/~{") == std::string::npos &&
         !absl::StrContains(text, "..") &&
         !absl::StrContains(value.key, "plugin") &&
         !absl::StrContains(value.key, "index_cache") &&
         std::ranges::all_of(value.children, IsSafeToLoad);
}

constexpr char kCheckpointedJob[] = R"(version = 1
batch_size = 4
epochs = 2
threads = 1
compute_threads = 1
layers = [{ type = "fc", units = 2 }]
train = { data = "x.idx", labels = "y.idx" }
optimizer = { type = "adamw", learning_rate = 0.01 }
schedule = { type = "cosine", warmup_steps = 1 }
checkpoint_dir = "checkpoints"
)";

absl::Status TrainUpTo(int64_t step, TrainingJob job) {
  job.max_steps = step;
  job.checkpoints.resume = true;
  job.registry = Operators();
  return Trainer(std::move(job))
      .RunOnThreads(1, {.context = QuietContext()})
      .status();
}

// A job, and its checkpoint after one step.
struct BegunJob {
  BegunJob() {
    WriteJobData();
    job = ValueOrThrow(LoadJobFile(
        WriteScratch("job/job.toml", kCheckpointedJob), {}, QuietContext()));
    RequireOk(TrainUpTo(1, job));
    path = ValueOrThrow(ListCheckpoints(job.checkpoints.dir)).at(0);
    file = ValueOrThrow(ReadSafetensors(path));
  }

  TrainingJob job;
  std::string path;
  Safetensors file;
};

void MendChecksum(Safetensors& file) {
  uint64_t checksum =
      internal::DigestOf({file.tensors.begin(), file.tensors.end()});
  file.metadata.erase("stoker.checksum");
  for (const auto& [key, value] : file.metadata) {
    checksum = HashBytes(value, HashBytes(key, checksum));
  }
  file.metadata["stoker.checksum"] = Cat(absl::Hex(checksum, absl::kZeroPad16));
}

// A tensor's first bytes, a word of the data state, or else any metadata.
void EditRecord(const std::string& key, const std::string& value,
                Safetensors& file) {
  std::string& state = file.metadata["stoker.data_state"];
  if (const auto found = file.tensors.find(key); found != file.tensors.end()) {
    int64_t number = 0;
    if (!absl::SimpleAtoi(value, &number)) {
      file.tensors.erase(found);
      return;
    }
    Tensor& tensor = found->second = ValueOrThrow(found->second.Clone());
    std::memcpy(tensor.mutable_data(), &number,
                std::min(sizeof(number), tensor.num_bytes()));
  } else if (const size_t at = state.find(Cat(" ", key, "="));
             at != std::string::npos) {
    state.replace(at, state.find(' ', at + 1) - at, Cat(" ", key, "=", value));
    state = WithStateCheck(state.substr(0, state.rfind(" check=")));
  } else {
    file.metadata[key] = value;
  }
}

}  // namespace

// An input is a model. It is loaded and costed. If it is small, it is also run
// and differentiated.
bool FuzzOnnx(std::string_view input) {
  const std::string path = WriteScratch("model.onnx", input);
  const CostOptions costing{.registry = &Operators()};
  const absl::StatusOr<Model> model = LoadOnnx(path, {&Operators()});
  if (!Accepted(model.status(), input)) {
    // As `stoker cost` loads it.
    const absl::StatusOr<Model> outline = LoadOnnx(
        path,
        {&Operators(), /*keep_unsupported=*/true, /*read_weights=*/false});
    if (Accepted(outline.status(), input)) {
      CheckCost(AnalyzeCost(*outline, costing), input);
    }
    return false;
  }
  const absl::StatusOr<CostReport> cost = AnalyzeCost(*model, costing);
  if (!CheckCost(cost, input)) return true;
  // Hints are the file's word, and need not be true.
  Model unhinted = *model;
  unhinted.forward.hints.clear();
  const absl::StatusOr<CostReport> inferred = AnalyzeCost(unhinted, costing);
  RunModel(*model,
           Accepted(inferred.status(), input) ? *inferred : CostReport(),
           input);
  const absl::StatusOr<Model> trainable =
      MakeTrainable(*model, {}, Operators());
  if (Accepted(trainable.status(), input)) {
    Accepted(MakeTrainingNets(*trainable, {}, Operators()).status(), input);
  }
  return true;
}

// An input is a job file, and then overrides, each after @@. A job that loads
// must have training nets with a known cost.
bool FuzzJobFile(std::string_view input) {
  WriteJobData();
  std::vector<std::string> overrides = Split(input, "@@");
  const std::string path = WriteScratch("job/job.toml", overrides[0]);
  overrides.erase(overrides.begin());
  absl::StatusOr<internal::JobValue> tree = internal::ParseJobFile(path);
  if (!Accepted(tree.status(), input)) return false;
  for (const std::string& assignment : overrides) {
    if (!Accepted(ApplyOverride(assignment, *tree), input)) return false;
  }
  if (!IsSafeToLoad(*tree)) return false;

  // An override's paths start at the working folder.
  const absl::Cleanup go_back = [folder = std::filesystem::current_path()] {
    std::filesystem::current_path(folder);
  };
  std::filesystem::current_path(ScratchPath("job"));
  const absl::StatusOr<TrainingJob> job =
      LoadJobFile(path, overrides, QuietContext());
  if (!Accepted(job.status(), input)) return false;
  OptimizerOptions optimizer = job->optimizer;
  optimizer.schedule.kind = ScheduleKind::kConstant;  // It has no length yet.
  const absl::StatusOr<TrainingNets> nets =
      MakeTrainingNets(job->model, optimizer, Operators());
  if (Accepted(nets.status(), input)) {
    const auto cost = AnalyzeCost(*nets, {&Operators()});
    Require(!ValueOrThrow(cost).partial(), "the job's net has a problem");
  }
  return true;
}

// An input is options that edit a real checkpoint, from which a job resumes.
bool FuzzCheckpoint(std::string_view text) {
  static const BegunJob begun;
  Safetensors file = begun.file;
  for (const auto& [key, value] : Input(text).options) {
    EditRecord(key, value, file);
  }
  MendChecksum(file);
  std::filesystem::remove_all(begun.job.checkpoints.dir);
  std::filesystem::create_directory(begun.job.checkpoints.dir);
  return WriteSafetensors(begun.path, file).ok() &&
         Accepted(ReadCheckpoint(begun.path).status(), text) &&
         Accepted(TrainUpTo(2, begun.job), text);
}

}  // namespace stoker::fuzz
