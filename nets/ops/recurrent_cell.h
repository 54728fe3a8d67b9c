// One step of an RNN, a GRU or an LSTM, forwards and backwards.
//
// A step works on slots. A slot is [directions, batch, units], so both
// directions share each call of a primitive, and each gate is contiguous.

#ifndef STOKER_NETS_OPS_RECURRENT_CELL_H_
#define STOKER_NETS_OPS_RECURRENT_CELL_H_

#include <array>
#include <cstdint>
#include <optional>

#include "nets/ops/temporaries.h"
#include "stoker/operator.h"

namespace stoker::internal {

// The inputs of RNN, GRU and LSTM. Their gradient operators take the same
// inputs, followed by those from kTape on, and give each input's gradient at
// that input's index.
struct RecurrentInput {
  enum : size_t {
    kX,
    kW,
    kR,
    kBias,
    kLengths,
    kInitial,  // The hidden state, and then an LSTM's cell.
    kPeepholes = kInitial + 2,
    kTape,
    kOutputGradients,  // The gradients of Y and of the final states.
    kEnd = kOutputGradients + 3,
  };
};

struct RecurrentActivation {
  MapOp function = MapOp::kTanh;
  MapOp gradient = MapOp::kTanhGradient;
  int64_t flops = 0;
};

// The attributes of one of the operators, or of its gradient.
struct RecurrentSettings {
  enum Kind { kRnn, kGru, kLstm };

  explicit RecurrentSettings(const OpDef& op);  // Throws Error.

  // A record is what one step saves for the backward pass. Its slots are the
  // states before the step, the gates, one intermediate value for a GRU or an
  // LSTM, and with `clip`, a mask for each gate that is 1 where it was not
  // clipped.
  int64_t record_slots() const {
    return states + gates + (kind != kRnn ? 1 : 0) + (clip ? gates : 0);
  }
  // After ONNX's outputs come two for training. The tape has each step's record
  // and the final states. The scratch has a row for each step of each sample.
  size_t tape_output() const { return 1 + states; }
  size_t scratch_output() const { return 2 + states; }
  static constexpr size_t kGradientScratchOutput = RecurrentInput::kTape;

  Kind kind = kRnn;
  int64_t gates = 1;
  int64_t states = 1;
  int64_t directions = 1;
  bool reverse = false;  // Whether the first direction runs backwards.
  bool batch_first = false;
  bool linear_before_reset = false;
  bool input_forget = false;
  std::optional<float> clip;
  std::array<RecurrentActivation, 3> activations;  // ONNX's f, g and h.
};

// Computes single time steps, for one run of a kernel. The caller multiplies
// the inputs by W for all steps at once, and the cell adds the recurrent
// products and applies the activations. Calls throw Error.
class RecurrentCell {
 public:
  RecurrentCell(const RecurrentSettings& settings, RunContext& run,
                int64_t batch);

  Tensor NewSlots(int64_t count) const;
  Tensor Slots(const Tensor& slots, int64_t first, int64_t count = 1) const;

  // Returns the bias to add to the product of the inputs and W, as [directions
  // * gates * units]. With linear_before_reset, the cell keeps the recurrent
  // bias of the new gate, and adds that itself.
  Tensor TakeBias(const Tensor& bias);
  // Runs one step. On entry, `record` holds the states, and its gates hold the
  // inputs' product plus the bias. This completes the record, and writes the
  // new states to `next`.
  void Forward(const Tensor& record, const Tensor& next) const;

  // Zeroes the sums of the weights' gradients that `run` has outputs for.
  void BeginBackward(RunContext& run);
  // Runs one step backwards. From `dnext`, the gradient of the `next` states,
  // which it overwrites, it computes the gradients of the gates before their
  // activations and of the previous states.
  void Backward(const Tensor& record, const Tensor& next, const Tensor& dnext,
                const Tensor& dgates, const Tensor& dstates) const;
  // Writes the gradients of R, the peepholes and the bias. `rows` has the
  // `dgates` of all steps, as [steps * batch, directions * gates * units].
  void EndBackward(RunContext& run, const Tensor& rows) const;

 private:
  void ForwardGru(const Tensor& record, const Tensor& next) const;
  void ForwardLstm(const Tensor& record, const Tensor& next) const;
  void BackwardGru(const Tensor& record, const Tensor& dh, const Tensor& dgates,
                   const Tensor& dstates) const;
  void BackwardLstm(const Tensor& record, const Tensor& next,
                    const Tensor& dnext, const Tensor& dgates,
                    const Tensor& dstates) const;

  Tensor Gates(const Tensor& record, int64_t first, int64_t count = 1) const;
  Tensor Unclipped(const Tensor& record, int64_t first, int64_t count) const;
  void Set(Tensor out, const MapArgs& args) const;
  void Set(Tensor out, MapOp op, const Tensor& a, const Tensor& b) const;
  void AddProduct(const Tensor& sum, const Tensor& a, const Tensor& b) const;
  void AddSumOverBatch(const Tensor& sum, const Tensor& x) const;
  // Multiplies x by the transposed R of each gate from `first` on, and writes
  // the products to `out` or, with `accumulate`, adds them to it.
  void Recur(const Tensor& x, int64_t first, Tensor out, bool accumulate) const;
  void RecurBack(const Tensor& x, int64_t first, const Tensor& dout, Tensor dx,
                 bool accumulate) const;
  void Activate(const Tensor& record, int64_t first, int64_t count,
                size_t activation) const;
  void ActivateBack(const Tensor& record, int64_t first, int64_t count,
                    size_t activation, const Tensor& dgates) const;
  Tensor ByGate(const Tensor& weights, int64_t rows) const;
  void ByDirection(const Tensor& by_gate, Tensor& out) const;

  const RecurrentSettings& settings_;
  Backend& backend_;
  const Temporaries temporaries_;
  const int64_t directions_, batch_, units_;
  // Weights and their gradients are [gates, directions, units or 1, units].
  Tensor weights_;
  std::optional<Tensor> peepholes_;
  // The bias that linear_before_reset multiplies by the reset gate.
  std::optional<Tensor> reset_bias_;
  std::optional<Tensor> dweights_, dpeepholes_, dreset_bias_;
  Tensor spare_;  // One slot of scratch memory.
  Tensor one_, low_, high_;
};

// The kernels, in recurrent_steps.cc.
void RunRecurrent(const RecurrentSettings& settings, RunContext& run);
void RunRecurrentGradient(const RecurrentSettings& settings, RunContext& run);

}  // namespace stoker::internal

#endif  // STOKER_NETS_OPS_RECURRENT_CELL_H_
