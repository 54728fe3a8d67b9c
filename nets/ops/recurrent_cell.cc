#include "nets/ops/recurrent_cell.h"

#include <utility>

#include "nets/ops/rules.h"

namespace stoker::internal {
namespace {

// ONNX's order of the gates. The extra slot follows the last.
struct GruGate {
  enum : int64_t { kUpdate, kReset, kNew, kExtra };
};
struct LstmGate {
  enum : int64_t { kInput, kOutput, kForget, kNew, kExtra };
};

// Returns a view of `count` entries along the first axis, from `first` on.
Tensor LeadingPart(const Tensor& tensor, int64_t first, int64_t count = 1) {
  Shape shape = tensor.shape();
  shape[0] = count;
  return View(tensor, first * SizeFrom(shape, 1), shape);
}

}  // namespace

RecurrentCell::RecurrentCell(const RecurrentSettings& settings, RunContext& run,
                             int64_t batch)
    : settings_(settings),
      backend_(run.backend()),
      temporaries_(backend_),
      directions_(settings.directions),
      batch_(batch),
      units_(run.input(RecurrentInput::kR).dim(2)),
      weights_(ByGate(run.input(RecurrentInput::kR), units_)),
      spare_(NewSlots(1)) {
  if (const Tensor* given = run.optional_input(RecurrentInput::kPeepholes)) {
    peepholes_ = ByGate(*given, 1);
  }
  if (settings.input_forget) one_ = temporaries_.Filled(1, DataType::kFloat32);
  if (settings.clip.has_value()) {
    low_ = temporaries_.Filled(-*settings.clip, DataType::kFloat32);
    high_ = temporaries_.Filled(*settings.clip, DataType::kFloat32);
  }
}

Tensor RecurrentCell::NewSlots(int64_t count) const {
  return temporaries_.New(DataType::kFloat32,
                          {count, directions_, batch_, units_});
}

Tensor RecurrentCell::Slots(const Tensor& slots, int64_t first,
                            int64_t count) const {
  return View(slots, first * directions_ * batch_ * units_,
              {count, directions_, batch_, units_});
}

Tensor RecurrentCell::TakeBias(const Tensor& bias) {
  const int64_t width = settings_.gates * units_;
  Tensor sum = temporaries_.New(DataType::kFloat32, {directions_ * width});
  ThrowIfError(backend_.ReduceSum(View(bias, {directions_, 2, width}),
                                  {directions_, 1, width}, 1, sum));
  if (!settings_.linear_before_reset) return sum;
  const Shape gate = {directions_, units_};
  const int64_t start = GruGate::kNew * units_;
  reset_bias_ = temporaries_.New(DataType::kFloat32, {directions_, 1, units_});
  ThrowIfError(backend_.CopyStrided(gate, bias, {{2 * width, 1}, start}, sum,
                                    {{width, 1}, start}));
  ThrowIfError(backend_.CopyStrided(gate, bias, {{2 * width, 1}, width + start},
                                    *reset_bias_, DenseBlock(gate)));
  return sum;
}

void RecurrentCell::Forward(const Tensor& record, const Tensor& next) const {
  if (settings_.kind == RecurrentSettings::kGru) {
    return ForwardGru(record, next);
  }
  Recur(Slots(record, 0), 0, Gates(record, 0, settings_.gates), true);
  if (settings_.kind == RecurrentSettings::kLstm) {
    return ForwardLstm(record, next);
  }
  Activate(record, 0, 1, 0);
  Tensor h = next;
  ThrowIfError(backend_.Copy(Gates(record, 0), h));
}

void RecurrentCell::ForwardGru(const Tensor& record, const Tensor& next) const {
  const Tensor h = Slots(record, 0);
  const Tensor reset = Gates(record, GruGate::kReset);
  const Tensor candidate = Gates(record, GruGate::kNew);
  const Tensor extra = Gates(record, GruGate::kExtra);
  Recur(h, 0, Gates(record, 0, 2), true);
  Activate(record, 0, 2, 0);
  if (settings_.linear_before_reset) {
    Recur(h, GruGate::kNew, extra, false);
    if (reset_bias_.has_value()) Set(extra, MapOp::kAdd, extra, *reset_bias_);
    AddProduct(candidate, reset, extra);
  } else {
    Set(extra, MapOp::kMul, reset, h);
    Recur(extra, GruGate::kNew, candidate, true);
  }
  Activate(record, GruGate::kNew, 1, 1);
  const Tensor update = Gates(record, GruGate::kUpdate);
  Set(next, MapOp::kSub, h, candidate);
  Set(next, {MapOp::kMulAdd, &next, &update, &candidate});
}

void RecurrentCell::ForwardLstm(const Tensor& record,
                                const Tensor& next) const {
  const Tensor c = Slots(record, 1);
  const Tensor next_c = Slots(next, 1);
  const Tensor input = Gates(record, LstmGate::kInput);
  const Tensor forget = Gates(record, LstmGate::kForget);
  const Tensor activated_c = Gates(record, LstmGate::kExtra);
  const auto peep = [&](int64_t gate, const Tensor& cell) {
    if (!peepholes_.has_value()) return;
    AddProduct(Gates(record, gate), LeadingPart(*peepholes_, gate), cell);
    Activate(record, gate, 1, 0);
  };
  if (!peepholes_.has_value()) Activate(record, 0, 3, 0);
  peep(LstmGate::kInput, c);
  peep(LstmGate::kForget, c);
  Activate(record, LstmGate::kNew, 1, 1);
  if (settings_.input_forget) Set(forget, MapOp::kSub, one_, input);
  Set(next_c, MapOp::kMul, forget, c);
  AddProduct(next_c, input, Gates(record, LstmGate::kNew));
  peep(LstmGate::kOutput, next_c);
  Set(activated_c, {settings_.activations[2].function, &next_c});
  Set(Slots(next, 0), MapOp::kMul, Gates(record, LstmGate::kOutput),
      activated_c);
}

void RecurrentCell::BeginBackward(RunContext& run) {
  const auto zeros = [&](int64_t gates, int64_t rows) {
    return temporaries_.Filled(0, DataType::kFloat32,
                               {gates, directions_, rows, units_});
  };
  if (run.optional_output(RecurrentInput::kR) != nullptr) {
    dweights_ = zeros(settings_.gates, units_);
  }
  if (run.optional_output(RecurrentInput::kPeepholes) != nullptr) {
    dpeepholes_ = zeros(3, 1);
  }
  if (run.optional_output(RecurrentInput::kBias) != nullptr &&
      settings_.linear_before_reset) {
    dreset_bias_ = zeros(1, 1);
  }
}

void RecurrentCell::Backward(const Tensor& record, const Tensor& next,
                             const Tensor& dnext, const Tensor& dgates,
                             const Tensor& dstates) const {
  if (settings_.kind == RecurrentSettings::kGru) {
    return BackwardGru(record, dnext, dgates, dstates);
  }
  if (settings_.kind == RecurrentSettings::kLstm) {
    BackwardLstm(record, next, dnext, dgates, dstates);
  } else {
    Tensor dgate = dgates;
    ThrowIfError(backend_.Copy(dnext, dgate));
    ActivateBack(record, 0, 1, 0, dgates);
  }
  RecurBack(Slots(record, 0), 0, dgates, Slots(dstates, 0), false);
}

void RecurrentCell::BackwardGru(const Tensor& record, const Tensor& dh,
                                const Tensor& dgates,
                                const Tensor& dstates) const {
  const Tensor h = Slots(record, 0);
  const Tensor reset = Gates(record, GruGate::kReset);
  const Tensor extra = Gates(record, GruGate::kExtra);
  const Tensor dupdate = Slots(dgates, GruGate::kUpdate);
  const Tensor dreset = Slots(dgates, GruGate::kReset);
  const Tensor dcandidate = Slots(dgates, GruGate::kNew);
  const Tensor& dextra = spare_;
  Set(dstates, MapOp::kMul, dh, Gates(record, GruGate::kUpdate));
  Set(dupdate, MapOp::kSub, h, Gates(record, GruGate::kNew));
  Set(dupdate, MapOp::kMul, dupdate, dh);
  Set(dcandidate, MapOp::kSub, dh, dstates);
  ActivateBack(record, GruGate::kNew, 1, 1, dgates);
  if (settings_.linear_before_reset) {
    Set(dreset, MapOp::kMul, dcandidate, extra);
    Set(dextra, MapOp::kMul, dcandidate, reset);
    RecurBack(h, GruGate::kNew, dextra, dstates, true);
    if (dreset_bias_.has_value()) AddSumOverBatch(*dreset_bias_, dextra);
  } else {
    RecurBack(extra, GruGate::kNew, dcandidate, dextra, false);
    Set(dreset, MapOp::kMul, dextra, h);
    AddProduct(dstates, dextra, reset);
  }
  ActivateBack(record, 0, 2, 0, dgates);
  RecurBack(h, 0, Slots(dgates, 0, 2), dstates, true);
}

void RecurrentCell::BackwardLstm(const Tensor& record, const Tensor& next,
                                 const Tensor& dnext, const Tensor& dgates,
                                 const Tensor& dstates) const {
  const Tensor c = Slots(record, 1);
  const Tensor activated_c = Gates(record, LstmGate::kExtra);
  const Tensor dh = Slots(dnext, 0);
  const Tensor dnext_c = Slots(dnext, 1);
  const Tensor dc = Slots(dstates, 1);
  const Tensor dinput = Slots(dgates, LstmGate::kInput);
  Tensor dforget = Slots(dgates, LstmGate::kForget);
  const auto peep_back = [&](int64_t gate, const Tensor& cell,
                             const Tensor& dcell) {
    if (!peepholes_.has_value()) return;
    const Tensor dgate = Slots(dgates, gate);
    ActivateBack(record, gate, 1, 0, dgates);
    AddProduct(dcell, dgate, LeadingPart(*peepholes_, gate));
    if (!dpeepholes_.has_value()) return;
    Set(spare_, MapOp::kMul, dgate, cell);
    AddSumOverBatch(LeadingPart(*dpeepholes_, gate), spare_);
  };
  Set(Slots(dgates, LstmGate::kOutput), MapOp::kMul, dh, activated_c);
  Set(dh, settings_.activations[2].gradient, dh, activated_c);
  AddProduct(dnext_c, dh, Gates(record, LstmGate::kOutput));
  peep_back(LstmGate::kOutput, Slots(next, 1), dnext_c);
  Set(dc, MapOp::kMul, dnext_c, Gates(record, LstmGate::kForget));
  Set(dinput, MapOp::kMul, dnext_c, Gates(record, LstmGate::kNew));
  Set(dforget, MapOp::kMul, dnext_c, c);
  Set(Slots(dgates, LstmGate::kNew), MapOp::kMul, dnext_c,
      Gates(record, LstmGate::kInput));
  if (settings_.input_forget) {
    Set(dinput, MapOp::kSub, dinput, dforget);
    ThrowIfError(backend_.Fill(0, dforget));
  }
  ActivateBack(record, LstmGate::kNew, 1, 1, dgates);
  if (!peepholes_.has_value()) ActivateBack(record, 0, 3, 0, dgates);
  peep_back(LstmGate::kInput, c, dc);
  peep_back(LstmGate::kForget, c, dc);
}

void RecurrentCell::EndBackward(RunContext& run, const Tensor& rows) const {
  if (dweights_.has_value()) {
    ByDirection(*dweights_, run.output(RecurrentInput::kR));
  }
  if (dpeepholes_.has_value()) {
    ByDirection(*dpeepholes_, run.output(RecurrentInput::kPeepholes));
  }
  Tensor* dbias = run.optional_output(RecurrentInput::kBias);
  if (dbias == nullptr) return;
  const int64_t width = settings_.gates * units_;
  Tensor sum = temporaries_.New(DataType::kFloat32, {1, rows.dim(1)});
  ThrowIfError(backend_.ReduceSum(rows, sum.shape(), 1, sum));
  const Shape halves = {directions_, 2, width};
  ThrowIfError(backend_.CopyStrided(halves, sum, {{width, 0, 1}}, *dbias,
                                    DenseBlock(halves)));
  if (!dreset_bias_.has_value()) return;
  ThrowIfError(backend_.CopyStrided(
      {directions_, units_}, *dreset_bias_, {{units_, 1}}, *dbias,
      {{2 * width, 1}, width + GruGate::kNew * units_}));
}

Tensor RecurrentCell::Gates(const Tensor& record, int64_t first,
                            int64_t count) const {
  return Slots(record, settings_.states + first, count);
}

Tensor RecurrentCell::Unclipped(const Tensor& record, int64_t first,
                                int64_t count) const {
  return Slots(record, settings_.record_slots() - settings_.gates + first,
               count);
}

void RecurrentCell::Set(Tensor out, const MapArgs& args) const {
  ThrowIfError(backend_.Map(args, out));
}

void RecurrentCell::Set(Tensor out, MapOp op, const Tensor& a,
                        const Tensor& b) const {
  ThrowIfError(backend_.Map({op, &a, &b}, out));
}

void RecurrentCell::AddProduct(const Tensor& sum, const Tensor& a,
                               const Tensor& b) const {
  Set(sum, {MapOp::kMulAdd, &a, &b, &sum});
}

void RecurrentCell::AddSumOverBatch(const Tensor& sum, const Tensor& x) const {
  Tensor part = temporaries_.New(DataType::kFloat32, sum.shape());
  ThrowIfError(backend_.ReduceSum(x, sum.shape(), 1, part));
  Set(sum, MapOp::kAdd, sum, part);
}

void RecurrentCell::Recur(const Tensor& x, int64_t first, Tensor out,
                          bool accumulate) const {
  ThrowIfError(backend_.MatMul({.a = x,
                                .b = LeadingPart(weights_, first, out.dim(0)),
                                .transpose_b = true,
                                .accumulate = accumulate},
                               out));
}

void RecurrentCell::RecurBack(const Tensor& x, int64_t first,
                              const Tensor& dout, Tensor dx,
                              bool accumulate) const {
  for (int64_t gate = 0; gate < dout.dim(0); ++gate) {
    ThrowIfError(backend_.MatMul({.a = Slots(dout, gate),
                                  .b = LeadingPart(weights_, first + gate),
                                  .accumulate = accumulate || gate > 0},
                                 dx));
  }
  if (!dweights_.has_value()) return;
  Tensor sum = LeadingPart(*dweights_, first, dout.dim(0));
  ThrowIfError(backend_.MatMul(
      {.a = dout, .b = x, .transpose_a = true, .accumulate = true}, sum));
}

void RecurrentCell::Activate(const Tensor& record, int64_t first, int64_t count,
                             size_t activation) const {
  const Tensor gates = Gates(record, first, count);
  if (settings_.clip.has_value()) {
    const Tensor unclipped = Unclipped(record, first, count);
    Set(unclipped, {MapOp::kAbs, &gates});
    Set(unclipped, MapOp::kLessOrEqual, unclipped, high_);
    Set(gates, {MapOp::kClip, &gates, &low_, &high_});
  }
  Set(gates, {settings_.activations[activation].function, &gates});
}

void RecurrentCell::ActivateBack(const Tensor& record, int64_t first,
                                 int64_t count, size_t activation,
                                 const Tensor& dgates) const {
  const Tensor grad = Slots(dgates, first, count);
  Set(grad, settings_.activations[activation].gradient, grad,
      Gates(record, first, count));
  if (settings_.clip.has_value()) {
    Set(grad, MapOp::kMul, grad, Unclipped(record, first, count));
  }
}

// Rearranges ONNX's [directions, gates * rows, units] as [gates, directions,
// rows, units].
Tensor RecurrentCell::ByGate(const Tensor& weights, int64_t rows) const {
  const int64_t size = rows * units_;
  const int64_t gates = weights.dim(1) / units_;
  const Shape shape = {gates, directions_, rows, units_};
  if (directions_ == 1) return View(weights, shape);
  Tensor out = temporaries_.New(DataType::kFloat32, shape);
  ThrowIfError(backend_.CopyStrided(shape, weights,
                                    {{size, gates * size, units_, 1}}, out,
                                    DenseBlock(shape)));
  return out;
}

void RecurrentCell::ByDirection(const Tensor& by_gate, Tensor& out) const {
  const Shape& shape = by_gate.shape();
  const int64_t size = shape[2] * units_;
  ThrowIfError(backend_.CopyStrided(shape, by_gate, DenseBlock(shape), out,
                                    {{size, shape[0] * size, units_, 1}}));
}

}  // namespace stoker::internal
