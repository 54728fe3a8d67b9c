// A plugin on the C++ wrapper. With INDEXED it is a data set of squares, and
// otherwise a fetch function whose call n gives the list 0 to n.

#include <numeric>
#include <span>
#include <stdexcept>
#include <string>

#include "stoker/plugin_wrapper.h"

namespace {

using stoker::plugin::Blob;
using stoker::plugin::Call;
using stoker::plugin::Setup;

class Wrapped {
 public:
  explicit Wrapped(Setup& setup)
      : id_(setup.Declare<int64_t>("id")),
        values_(setup.Declare<float>("values")),
        throw_at_(std::stoll(setup.Option("throw_at").value_or("-1"))) {
    setup.Option("size");  // The readers have an option of this name too.
#ifdef INDEXED
    setup.DeclareSize(4);
#endif
  }

#ifdef INDEXED
  void Read(Call& call, std::span<const int64_t> records) const {
    const std::span<int64_t> id = call.Add(id_, {std::ssize(records)});
    const std::span<float> squares =
        call.Add(values_, {std::ssize(records), 1});
    for (size_t i = 0; i < records.size(); ++i) {
      if (records[i] == throw_at_) throw std::runtime_error("not that one");
      if (call.RecordSeed(records[i]) == call.RecordSeed(records[i] + 1)) {
        throw std::logic_error("two records have one seed");
      }
      id[i] = records[i];
      squares[i] = static_cast<float>(records[i] * records[i]);
    }
  }
#else
  bool Fetch(Call& call) {
    if (call.index() == 0) next_ = 0;
    if (next_ == 4) return false;
    if (next_ == throw_at_) throw std::runtime_error("not that one");
    call.Add(id_, {1})[0] = next_++;
    const std::span<float> list = call.AddUneven(values_, {&next_, 1});
    std::iota(list.begin(), list.end(), 0.0F);
    return true;
  }
  std::string Save() const { return std::to_string(next_); }
  void Restore(std::string_view state) {
    next_ = std::stoll(std::string(state));
  }
#endif

 private:
  const Blob<int64_t> id_;
  const Blob<float> values_;
  const int64_t throw_at_;
#ifndef INDEXED
  int64_t next_ = 0;
#endif
};

}  // namespace

STOKER_DEFINE_PLUGIN("wrapped", Wrapped)
