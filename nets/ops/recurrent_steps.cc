// Runs a recurrent cell along sequences. A reverse direction starts at the last
// step, and a sample's states stay as they are at steps beyond its length, so
// the host never needs to know the lengths.

#include <utility>

#include "nets/ops/recurrent_cell.h"
#include "nets/ops/rules.h"

namespace stoker::internal {
namespace {

// Copies one step's values between the operator's tensors and the cell's slots,
// and masks the steps that lie beyond a sample's length.
class RecurrentSequences {
 public:
  // `scratch` may be null.
  RecurrentSequences(const RecurrentSettings& settings, RunContext& run,
                     const Tensor* scratch)
      : settings_(settings),
        backend_(run.backend()),
        x_(run.input(RecurrentInput::kX)),
        steps_(x_.dim(settings.batch_first ? 1 : 0)),
        batch_(x_.dim(settings.batch_first ? 0 : 1)),
        units_(run.input(RecurrentInput::kR).dim(2)) {
    const Temporaries t(backend_);
    int64_t used = 0;
    const auto room = [&](const Shape& shape) {
      if (scratch == nullptr) return t.New(DataType::kFloat32, shape);
      return View(*scratch, std::exchange(used, used + SizeFrom(shape, 0)),
                  shape);
    };
    rows_ =
        room({steps_ * batch_, settings.directions * settings.gates * units_});
    if (const Tensor* lengths = run.optional_input(RecurrentInput::kLengths)) {
      MakeMasks(t, CheckedLengths(t, *lengths));
      // The padding may hold NaNs, which a factor of 0 would not stop.
      Tensor clean = room(x_.shape());
      ZeroUnless(View(within_, {x_.dim(0), x_.dim(1), 1}), x_, clean);
      x_ = std::move(clean);
    }
    x_ = View(x_, {steps_ * batch_, x_.dim(2)});
  }

  int64_t steps() const { return steps_; }
  int64_t batch() const { return batch_; }
  bool has_lengths() const { return has_lengths_; }
  // Both matrices have a row for each step of each sample. x() has the inputs,
  // and rows() the gates.
  const Tensor& x() const { return x_; }
  Tensor& rows() { return rows_; }

  // These locate one step's slots within rows(), within Y, or within a state.
  StridedBlock InRows(int64_t step) const {
    const int64_t row = rows_.dim(1);
    return Block(step, settings_.batch_first ? row : batch_ * row,
                 settings_.gates * units_,
                 settings_.batch_first ? steps_ * row : row);
  }
  StridedBlock InY(int64_t step) const {
    const int64_t row = settings_.directions * units_;
    return settings_.batch_first
               ? Block(step, row, units_, steps_ * row)
               : Block(step, batch_ * row, batch_ * units_, units_);
  }
  StridedBlock InState() const {
    return settings_.batch_first
               ? StridedBlock{{0, units_, settings_.directions * units_, 1}}
               : StridedBlock{{0, batch_ * units_, units_, 1}};
  }

  // Read fills the slots with zeros if `from` is null. Write does nothing if
  // `to` is null.
  void Read(const Tensor* from, const StridedBlock& block, Tensor slots) const {
    const Shape shape = slots.shape();
    ThrowIfError(from == nullptr
                     ? backend_.Fill(0, slots)
                     : backend_.CopyStrided(shape, *from, block, slots,
                                            DenseBlock(shape)));
  }
  void Write(const Tensor& slots, const StridedBlock& block, Tensor* to) const {
    if (to == nullptr) return;
    ThrowIfError(backend_.CopyStrided(slots.shape(), slots,
                                      DenseBlock(slots.shape()), *to, block));
  }

  // The next three do nothing without lengths. Where `step` lies beyond a
  // sample's length, Restore makes `slots` equal to `other`, and Clear makes
  // them 0.
  void Restore(int64_t step, const Tensor& other, Tensor slots) const {
    if (!has_lengths_) return;
    const int64_t directions = settings_.directions;
    const Tensor mask =
        View(active_, step * directions * batch_, {directions, batch_, 1});
    ThrowIfError(backend_.Map({MapOp::kWhere, &mask, &slots, &other}, slots));
  }
  void Clear(int64_t step, const Tensor& slots) const {
    Restore(step, zero_, slots);
  }
  void ClearPadding(Tensor& y) const {
    if (!has_lengths_) return;
    ZeroUnless(
        View(within_, settings_.batch_first ? Shape{batch_, steps_, 1, 1}
                                            : Shape{steps_, 1, batch_, 1}),
        y, y);
  }

 private:
  StridedBlock Block(int64_t step, int64_t time_stride,
                     int64_t direction_stride, int64_t sample_stride) const {
    const int64_t backwards = steps_ - 1 - step;
    const int64_t time = settings_.reverse ? backwards : step;
    return {{units_, direction_stride + (backwards - time) * time_stride,
             sample_stride, 1},
            time * time_stride};
  }

  // Checks the lengths by using them as indices of a Gather, which a device
  // checks without making the host wait.
  Tensor CheckedLengths(const Temporaries& t, const Tensor& given) const {
    const Tensor lengths = t.As(DataType::kInt64, given);
    const Tensor indices =
        t.Map(MapOp::kWhere, t.Map(MapOp::kLess, lengths, t.Integer(0)),
              t.Integer(steps_ + 1), lengths);
    Tensor checked = t.New(DataType::kInt64, {batch_});
    absl::Status status =
        backend_.Gather({View(indices, {1, batch_, 1, 1}), {1, steps_ + 1, 1}},
                        t.Positions({steps_ + 1}), checked);
    if (absl::IsInvalidArgument(status) && backend_.device().is_cpu()) {
      const std::span<const int64_t> values = lengths.Span<int64_t>();
      for (size_t i = 0; i < values.size(); ++i) {
        Require(values[i] >= 0 && values[i] <= steps_,
                "the length of sequence ", i, " is ", values[i],
                ", but must be from 0 to ", steps_);
      }
    }
    ThrowIfError(std::move(status));
    return checked;
  }

  void MakeMasks(const Temporaries& t, const Tensor& lengths) {
    const bool flip = settings_.batch_first;
    const Tensor times = t.Positions(flip ? Shape{steps_} : Shape{steps_, 1});
    const Tensor ends = View(lengths, flip ? Shape{batch_, 1} : Shape{batch_});
    has_lengths_ = true;
    zero_ = t.Filled(0, DataType::kFloat32);
    within_ = t.New(DataType::kFloat32, {x_.dim(0), x_.dim(1)});
    ThrowIfError(backend_.Map({MapOp::kLess, &times, &ends}, within_));
    active_ = t.New(DataType::kFloat32, {steps_, settings_.directions, batch_});
    if (active_.num_elements() == 0) return;
    const int64_t time = flip ? 1 : batch_;
    const int64_t sample = flip ? steps_ : 1;
    for (int64_t d = 0; d < settings_.directions; ++d) {
      ThrowIfError(backend_.CopyStrided(
          {steps_, batch_}, within_,
          settings_.reverse || d == 1
              ? StridedBlock{{-time, sample}, (steps_ - 1) * time}
              : StridedBlock{{time, sample}},
          active_, {{settings_.directions * batch_, 1}, d * batch_}));
    }
  }

  void ZeroUnless(const Tensor& mask, const Tensor& x, Tensor& out) const {
    ThrowIfError(backend_.Map({MapOp::kWhere, &mask, &x, &zero_}, out));
  }

  const RecurrentSettings& settings_;
  Backend& backend_;
  Tensor x_;
  const int64_t steps_, batch_, units_;
  Tensor rows_;
  bool has_lengths_ = false;
  // Masks that are 1 within a sample's length. `within_` has the input's
  // layout, and `active_` is [steps, directions, batch] in the order that the
  // steps run.
  Tensor within_, active_;
  Tensor zero_;
};

// W, or its gradient, as one matrix for all directions.
Tensor AsInputWeights(const Tensor& w) {
  return View(w, {w.dim(0) * w.dim(1), w.dim(2)});
}

}  // namespace

void RunRecurrent(const RecurrentSettings& settings, RunContext& run) {
  using In = RecurrentInput;
  RecurrentSequences sequences(settings, run,
                               run.optional_output(settings.scratch_output()));
  RecurrentCell cell(settings, run, sequences.batch());
  const Tensor* biases = run.optional_input(In::kBias);
  const Tensor bias = biases != nullptr ? cell.TakeBias(*biases) : Tensor();
  ThrowIfError(
      run.backend().MatMul({.a = sequences.x(),
                            .b = AsInputWeights(run.input(In::kW)),
                            .transpose_b = true,
                            .bias = biases != nullptr ? &bias : nullptr},
                           sequences.rows()));

  // Without a tape, the steps alternate between two records.
  const int64_t slots = settings.record_slots();
  const Tensor* tape = run.optional_output(settings.tape_output());
  const Tensor records = tape != nullptr ? *tape : cell.NewSlots(2 * slots);
  const auto part = [&](int64_t step, int64_t first, int64_t count) {
    const int64_t record = tape != nullptr ? step : step % 2;
    return cell.Slots(records, record * slots + first, count);
  };
  for (int64_t i = 0; i < settings.states; ++i) {
    sequences.Read(run.optional_input(In::kInitial + i), sequences.InState(),
                   part(0, i, 1));
  }
  Tensor* y = run.optional_output(0);
  for (int64_t step = 0; step < sequences.steps(); ++step) {
    const Tensor next = part(step + 1, 0, settings.states);
    sequences.Read(&sequences.rows(), sequences.InRows(step),
                   part(step, settings.states, settings.gates));
    cell.Forward(part(step, 0, slots), next);
    sequences.Restore(step, part(step, 0, settings.states), next);
    sequences.Write(cell.Slots(next, 0), sequences.InY(step), y);
  }
  if (y != nullptr) sequences.ClearPadding(*y);
  for (int64_t i = 0; i < settings.states; ++i) {
    sequences.Write(part(sequences.steps(), i, 1), sequences.InState(),
                    run.optional_output(1 + i));
  }
}

void RunRecurrentGradient(const RecurrentSettings& settings, RunContext& run) {
  using In = RecurrentInput;
  Backend& backend = run.backend();
  RecurrentSequences sequences(
      settings, run,
      run.optional_output(RecurrentSettings::kGradientScratchOutput));
  RecurrentCell cell(settings, run, sequences.batch());
  cell.BeginBackward(run);
  const Tensor& tape = run.input(In::kTape);
  const Tensor* dy = run.optional_input(In::kOutputGradients);
  const int64_t slots = settings.record_slots();
  const Tensor dgates = cell.NewSlots(settings.gates);
  const Tensor dy_slot = cell.NewSlots(1);
  Tensor carried = cell.NewSlots(settings.states);
  Tensor dnext = cell.NewSlots(settings.states);
  Tensor dstates = cell.NewSlots(settings.states);
  for (int64_t i = 0; i < settings.states; ++i) {
    sequences.Read(run.optional_input(In::kOutputGradients + 1 + i),
                   sequences.InState(), cell.Slots(carried, i));
  }
  for (int64_t step = sequences.steps() - 1; step >= 0; --step) {
    if (sequences.has_lengths()) {
      ThrowIfError(backend.Copy(carried, dnext));
    } else {
      std::swap(carried, dnext);
    }
    if (dy != nullptr) {
      Tensor dh = cell.Slots(dnext, 0);
      sequences.Read(dy, sequences.InY(step), dy_slot);
      ThrowIfError(backend.Map({MapOp::kAdd, &dh, &dy_slot}, dh));
    }
    sequences.Clear(step, dnext);
    cell.Backward(cell.Slots(tape, step * slots, slots),
                  cell.Slots(tape, (step + 1) * slots, settings.states), dnext,
                  dgates, dstates);
    sequences.Write(dgates, sequences.InRows(step), &sequences.rows());
    sequences.Restore(step, carried, dstates);
    std::swap(carried, dstates);
  }
  for (int64_t i = 0; i < settings.states; ++i) {
    sequences.Write(cell.Slots(carried, i), sequences.InState(),
                    run.optional_output(In::kInitial + i));
  }
  cell.EndBackward(run, sequences.rows());
  if (const Tensor* dw = run.optional_output(In::kW)) {
    Tensor out = AsInputWeights(*dw);
    ThrowIfError(backend.MatMul(
        {.a = sequences.rows(), .b = sequences.x(), .transpose_a = true}, out));
  }
  if (const Tensor* dx = run.optional_output(In::kX)) {
    Tensor out = View(*dx, sequences.x().shape());
    ThrowIfError(backend.MatMul(
        {sequences.rows(), AsInputWeights(run.input(In::kW))}, out));
  }
}

}  // namespace stoker::internal
