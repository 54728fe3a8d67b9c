#include "data_workers/plugins/host.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The ABI's numbers are those of DataType, which therefore only grows.
static_assert(STOKER_INT64 == static_cast<int>(DataType::kInt64) &&
              STOKER_FLOAT32 == static_cast<int>(DataType::kFloat32) &&
              STOKER_BYTES == static_cast<int>(DataType::kBytes));

constexpr int kHighestPluginRank = 64;

[[noreturn]] void ThrowPluginFault(std::string_view message) {
  throw Error(InvalidArgument(message));
}

// Runs the body of a host's function. What it throws becomes the call's error,
// and the plugin gets `on_failure`.
template <typename Result, typename Body>
Result ForPlugin(StokerCall* raw, Result on_failure, Body body) noexcept {
  PluginCall& call = *static_cast<PluginCall*>(raw);
  try {
    return body(call);
  } catch (...) {
    call.error.Update(CurrentExceptionStatus());
    return on_failure;
  }
}

template <typename Body>
int ForPlugin(StokerCall* raw, Body body) noexcept {
  return ForPlugin<int>(raw, STOKER_ERROR, [&](PluginCall& call) {
    body(call);
    return STOKER_OK;
  });
}

// Returns `*part`, which is null if the current call does not allow the
// function.
template <typename Part>
Part& InPhase(Part* part) {
  if (part == nullptr) {
    ThrowPluginFault("it used a function of the host that is for another call");
  }
  return *part;
}

std::string_view PluginText(const char* text) {
  if (text == nullptr) ThrowPluginFault("it passed null for a text");
  return text;
}

std::string_view PluginBytes(const void* bytes, size_t size) {
  if (bytes == nullptr && size > 0)
    ThrowPluginFault("it passed null for bytes");
  return {static_cast<const char*>(bytes), size};
}

int HostFail(StokerCall* raw, const char* message) {
  return ForPlugin(raw, [&](PluginCall& /*call*/) {
    throw Error(absl::UnknownError(ToAbsl(PluginText(message))));
  });
}

const char* HostOption(StokerCall* raw, const char* key) {
  return ForPlugin<const char*>(raw, nullptr, [&](PluginCall& call) {
    PluginOpening& opening = InPhase(call.opening);
    const auto [asked, is_new] =
        opening.asked.try_emplace(std::string(PluginText(key)));
    if (is_new) asked->second = opening.lookup(asked->first);
    return asked->second.has_value() ? asked->second->c_str() : nullptr;
  });
}

const char* HostPath(StokerCall* raw, size_t index) {
  return ForPlugin<const char*>(raw, nullptr, [&](PluginCall& call) {
    const std::span<const std::string> paths = InPhase(call.opening).paths;
    return index < paths.size() ? paths[index].c_str() : nullptr;
  });
}

int HostDeclareBlob(StokerCall* raw, const char* name, int type) {
  return ForPlugin<int>(raw, STOKER_ERROR, [&](PluginCall& call) {
    PluginDeclarations& declared = InPhase(call.opening).declared;
    const std::string_view blob = PluginText(name);
    if (blob.empty()) ThrowPluginFault("it declared a blob without a name");
    if (!call.opening->blob_names.emplace(blob).second) {
      ThrowPluginFault(Cat("it declared blob ", Quoted(blob), " twice"));
    }
    if (type < STOKER_BOOL || type > STOKER_BYTES) {
      ThrowPluginFault(
          Cat("blob ", Quoted(blob), " has the unknown type ", type));
    }
    declared.blobs.emplace_back(blob);
    declared.types.push_back(static_cast<DataType>(type));
    return static_cast<int>(declared.blobs.size()) - 1;
  });
}

int HostDeclareSize(StokerCall* raw, int64_t records) {
  return ForPlugin(raw, [&](PluginCall& call) {
    if (records < 0) ThrowPluginFault(Cat("it declared ", records, " records"));
    InPhase(call.opening).declared.size = records;
  });
}

int HostAddFingerprint(StokerCall* raw, const void* bytes, size_t size) {
  return ForPlugin(raw, [&](PluginCall& call) {
    std::optional<uint64_t>& digest =
        InPhase(call.opening).declared.fingerprint;
    digest = HashBytes(PluginBytes(bytes, size), digest.value_or(0));
  });
}

const PluginDeclarations& DeclarationsWith(const PluginCall& call, int blob) {
  const PluginDeclarations& declared = InPhase(call.declared);
  if (static_cast<size_t>(blob) >= declared.blobs.size()) {
    ThrowPluginFault(Cat("it added blob number ", blob, ", but declared only ",
                         QuotedList(declared.blobs)));
  }
  return declared;
}

// The result is never null, even for a tensor without values, since null means
// failure.
void* ValuesForPlugin(Tensor& tensor) {
  alignas(kAlignment) static char nothing;
  return tensor.num_bytes() > 0 ? tensor.mutable_data() : &nothing;
}

void* HostAdd(StokerCall* raw, int blob, int rank, const int64_t* shape) {
  return ForPlugin<void*>(raw, nullptr, [&](PluginCall& call) {
    const PluginDeclarations& declared = DeclarationsWith(call, blob);
    const std::string& name = declared.blobs[blob];
    if (declared.types[blob] == DataType::kBytes) {
      ThrowPluginFault(Cat("blob ", Quoted(name),
                           " holds byte strings, which need add_uneven"));
    }
    if (rank < 1 || rank > kHighestPluginRank || shape == nullptr) {
      ThrowPluginFault(Cat("blob ", Quoted(name), " needs a shape of 1 to ",
                           kHighestPluginRank, " sizes"));
    }
    return ValuesForPlugin(*ValueOrThrow(call.out->TryAllocate(
        name, declared.types[blob], Shape(shape, shape + rank))));
  });
}

void* HostAddUneven(StokerCall* raw, int blob, int64_t samples,
                    const int64_t* lengths) {
  return ForPlugin<void*>(raw, nullptr, [&](PluginCall& call) {
    const PluginDeclarations& declared = DeclarationsWith(call, blob);
    const std::string& name = declared.blobs[blob];
    bool sound = samples == 0 || (samples > 0 && lengths != nullptr);
    int64_t total = 0;
    for (int64_t i = 0; sound && i < samples; ++i) {
      sound =
          lengths[i] >= 0 && !__builtin_add_overflow(total, lengths[i], &total);
    }
    if (!sound) {
      ThrowPluginFault(Cat("the lengths of blob ", Quoted(name),
                           " are missing, negative or too large"));
    }
    const bool strings = declared.types[blob] == DataType::kBytes;
    Tensor& tensor = *ValueOrThrow(
        call.out->TryAllocate(name, {.type = declared.types[blob],
                                     .shape = {samples},
                                     .ragged = !strings,
                                     .list_values = strings ? 0 : total,
                                     .string_bytes = strings ? total : 0}));
    const std::span<int64_t> offsets = strings ? tensor.mutable_string_offsets()
                                               : tensor.mutable_list_offsets();
    offsets[0] = 0;
    std::partial_sum(lengths, lengths + samples, offsets.begin() + 1);
    return ValuesForPlugin(tensor);
  });
}

int HostTruncate(StokerCall* raw, int64_t samples) {
  return ForPlugin(
      raw, [&](PluginCall& call) { InPhase(call.out).Truncate(samples); });
}

template <typename Result, auto kGetter>
Result HostGet(StokerCall* raw) {
  return ForPlugin<Result>(raw, 0, [](PluginCall& call) {
    return (InPhase(call.context).*kGetter)();
  });
}

uint64_t HostRandom(StokerCall* raw) {
  return ForPlugin<uint64_t>(
      raw, 0, [](PluginCall& call) { return InPhase(call.context).rng()(); });
}

uint64_t HostRecordSeed(StokerCall* raw, int64_t record) {
  return ForPlugin<uint64_t>(raw, 0, [&](PluginCall& call) {
    return InPhase(call.context).RecordRng(record)();
  });
}

int HostCancelled(StokerCall* raw) {
  const FetchContext* context = static_cast<PluginCall*>(raw)->context;
  return context != nullptr && context->cancelled() ? 1 : 0;
}

int HostSetNote(StokerCall* raw, const char* note) {
  return ForPlugin(raw, [&](PluginCall& call) {
    const std::string_view text = PluginText(note);
    if (call.context != nullptr) call.context->SetNote(text);
  });
}

FetchContext& ContextWithInput(const PluginCall& call, int64_t input) {
  if (input < 0 || input >= call.records) {
    ThrowPluginFault(
        Cat("it named input ", input, " of ", call.records, " records"));
  }
  return *call.context;
}

int HostSetYield(StokerCall* raw, int64_t input, int64_t samples) {
  return ForPlugin(raw, [&](PluginCall& call) {
    ContextWithInput(call, input).SetYield(input, samples);
  });
}

int HostSkipBadRecord(StokerCall* raw, int64_t input, const char* message) {
  return ForPlugin(raw, [&](PluginCall& call) {
    const absl::Status status =
        ContextWithInput(call, input)
            .SkipBadRecord(input, InvalidArgument(PluginText(message)));
    if (!status.ok()) throw Error(status);
  });
}

int HostWriteState(StokerCall* raw, const void* bytes, size_t size) {
  return ForPlugin(raw, [&](PluginCall& call) {
    InPhase(call.state) += PluginBytes(bytes, size);
  });
}

constexpr StokerHost kPluginHost = {
    .abi_version = STOKER_PLUGIN_ABI_VERSION,
    .struct_size = sizeof(StokerHost),
    .fail = HostFail,
    .option = HostOption,
    .path = HostPath,
    .declare_blob = HostDeclareBlob,
    .declare_size = HostDeclareSize,
    .add_fingerprint = HostAddFingerprint,
    .add = HostAdd,
    .add_uneven = HostAddUneven,
    .truncate = HostTruncate,
    .index = HostGet<int64_t, &FetchContext::index>,
    .epoch = HostGet<int64_t, &FetchContext::epoch>,
    .batch_size = HostGet<int64_t, &FetchContext::batch_size>,
    .worker_id = HostGet<int64_t, &FetchContext::worker_id>,
    .rank = HostGet<int64_t, &FetchContext::rank>,
    .world_size = HostGet<int64_t, &FetchContext::world_size>,
    .random = HostRandom,
    .record_seed = HostRecordSeed,
    .cancelled = HostCancelled,
    .set_note = HostSetNote,
    .set_yield = HostSetYield,
    .skip_bad_record = HostSkipBadRecord,
    .write_state = HostWriteState};

}  // namespace

const StokerHost& PluginHost() { return kPluginHost; }

absl::Status PluginCall::Conclude(const char* function, int result) const {
  if (!error.ok() || result == STOKER_OK) return error;
  return absl::UnknownError(
      Cat("its `", function, "` returned ", result, " and gave no reason"));
}

}  // namespace stoker::internal
