// Writing a plugin in C++20. Header-only, with nothing to link to; the rules
// are those of stoker/plugin.h. What the class throws becomes the call's error.
//
//   class Squares {
//    public:
//     explicit Squares(stoker::plugin::Setup& setup)
//         : x_(setup.Declare<int64_t>("x")) { setup.DeclareSize(100); }
//     void Read(stoker::plugin::Call& call, std::span<const int64_t> records);
//    private:
//     stoker::plugin::Blob<int64_t> x_;
//   };
//   STOKER_DEFINE_PLUGIN("squares", Squares)
//
// Instead of Read, a class may have `bool Fetch(Call&)`, which returns false at
// the end of an epoch, and with it `std::string Save()` and
// `void Restore(std::string_view)`.

#ifndef STOKER_PLUGIN_WRAPPER_H_
#define STOKER_PLUGIN_WRAPPER_H_

#include <bit>
#include <cstdint>
#include <exception>
#include <functional>
#include <initializer_list>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "stoker/plugin.h"

namespace stoker::plugin {

// A declared blob. T is a type of numbers, or char for byte strings.
template <typename T>
struct Blob {
  int number = 0;
};

namespace internal {

// The host has the real error.
inline void ThrowUnless(bool succeeded) {
  if (!succeeded) throw std::runtime_error("a function of the host failed");
}

template <typename T>
constexpr int TypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<T, char>) return STOKER_BYTES;
  if (std::is_same_v<T, bool>) return STOKER_BOOL;
  if (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? STOKER_FLOAT32 : STOKER_FLOAT64;
  }
  return (std::is_signed_v<T> ? STOKER_INT8 : STOKER_UINT8) +
         std::countr_zero(sizeof(T));
}

template <typename Function>
int Guarded(StokerCall* call, Function function) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(function())>) {
      function();
      return STOKER_OK;
    } else {
      return function() ? STOKER_OK : STOKER_END;
    }
  } catch (const std::exception& error) {
    return call->host->fail(call, error.what());
  } catch (...) {
    return call->host->fail(call, "an unknown exception");
  }
}

}  // namespace internal

// For the constructor.
class Setup {
 public:
  explicit Setup(StokerCall* call) : call_(call), host_(*call->host) {}

  std::optional<std::string> Option(const std::string& key) {
    const char* value = host_.option(call_, key.c_str());
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
  }
  std::vector<std::string> Paths() {
    std::vector<std::string> paths;
    while (const char* path = host_.path(call_, paths.size())) {
      paths.emplace_back(path);
    }
    return paths;
  }
  template <typename T>
  Blob<T> Declare(const std::string& name) {
    const int number =
        host_.declare_blob(call_, name.c_str(), internal::TypeOf<T>());
    internal::ThrowUnless(number >= 0);
    return {number};
  }
  void DeclareSize(int64_t records) {
    internal::ThrowUnless(host_.declare_size(call_, records) == STOKER_OK);
  }
  void AddFingerprint(std::string_view bytes) {
    internal::ThrowUnless(
        host_.add_fingerprint(call_, bytes.data(), bytes.size()) == STOKER_OK);
  }

 private:
  StokerCall* call_;
  const StokerHost& host_;
};

// For Fetch and Read.
class Call {
 public:
  explicit Call(StokerCall* call) : call_(call), host_(*call->host) {}

  template <typename T>
  std::span<T> Add(Blob<T> blob, std::initializer_list<int64_t> shape) {
    void* values = host_.add(call_, blob.number, static_cast<int>(shape.size()),
                             shape.begin());
    internal::ThrowUnless(values != nullptr);
    return {static_cast<T*>(values),
            std::accumulate(shape.begin(), shape.end(), size_t{1},
                            std::multiplies<size_t>())};
  }
  template <typename T>
  std::span<T> AddUneven(Blob<T> blob, std::span<const int64_t> lengths) {
    void* values = host_.add_uneven(call_, blob.number, std::ssize(lengths),
                                    lengths.data());
    internal::ThrowUnless(values != nullptr);
    const int64_t total =
        std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
    return {static_cast<T*>(values), static_cast<size_t>(total)};
  }
  void Truncate(int64_t samples) {
    internal::ThrowUnless(host_.truncate(call_, samples) == STOKER_OK);
  }

  int64_t index() { return host_.index(call_); }
  int64_t epoch() { return host_.epoch(call_); }
  int64_t batch_size() { return host_.batch_size(call_); }
  int64_t worker_id() { return host_.worker_id(call_); }
  int64_t rank() { return host_.rank(call_); }
  int64_t world_size() { return host_.world_size(call_); }
  uint64_t Random() { return host_.random(call_); }
  uint64_t RecordSeed(int64_t record) {
    return host_.record_seed(call_, record);
  }
  bool cancelled() { return host_.cancelled(call_) != 0; }
  void SetNote(const std::string& note) { host_.set_note(call_, note.c_str()); }

  void SetYield(int64_t input, int64_t samples) {
    internal::ThrowUnless(host_.set_yield(call_, input, samples) == STOKER_OK);
  }
  // Returns if the user skips bad records.
  void SkipBadRecord(int64_t input, const std::string& message) {
    internal::ThrowUnless(
        host_.skip_bad_record(call_, input, message.c_str()) == STOKER_OK);
  }

 private:
  StokerCall* call_;
  const StokerHost& host_;
};

namespace internal {

template <typename Class>
StokerPlugin TableOf(const char* name) {
  StokerPlugin table{};
  table.abi_version = STOKER_PLUGIN_ABI_VERSION;
  table.struct_size = sizeof(StokerPlugin);
  table.name = name;
  table.open = [](StokerCall* call, void** self) {
    Setup setup(call);
    return Guarded(call, [&] { *self = new Class(setup); });
  };
  table.close = [](void* self) { delete static_cast<Class*>(self); };
  if constexpr (requires { &Class::Read; }) {
    table.read = [](StokerCall* raw, void* self, const int64_t* records,
                    int64_t count) {
      Call call(raw);
      return Guarded(raw, [&] {
        static_cast<Class*>(self)->Read(
            call, std::span(records, static_cast<size_t>(count)));
      });
    };
  } else {
    table.fetch = [](StokerCall* raw, void* self) {
      Call call(raw);
      return Guarded(raw, [&]() -> bool {
        return static_cast<Class*>(self)->Fetch(call);
      });
    };
  }
  if constexpr (requires { &Class::Save; }) {
    table.save = [](StokerCall* call, void* self) {
      return Guarded(call, [&] {
        const std::string state = static_cast<Class*>(self)->Save();
        call->host->write_state(call, state.data(), state.size());
      });
    };
    table.restore = [](StokerCall* call, void* self, const void* bytes,
                       size_t size) {
      return Guarded(call, [&] {
        static_cast<Class*>(self)->Restore(
            std::string_view(static_cast<const char*>(bytes), size));
      });
    };
  }
  return table;
}

}  // namespace internal
}  // namespace stoker::plugin

// Defines the library's entry. Use it once, outside any namespace.
#define STOKER_DEFINE_PLUGIN(name, Class)                 \
  extern "C" const StokerPlugin* stoker_plugin() {        \
    static const auto table =                             \
        ::stoker::plugin::internal::TableOf<Class>(name); \
    return &table;                                        \
  }

#endif  // STOKER_PLUGIN_WRAPPER_H_
