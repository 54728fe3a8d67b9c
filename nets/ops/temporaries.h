// Intermediate tensors, for kernels that take several primitives. They come
// from the backend's pool, so a steady run allocates none. The calls throw
// Error.

#ifndef STOKER_NETS_OPS_TEMPORARIES_H_
#define STOKER_NETS_OPS_TEMPORARIES_H_

#include <cstdint>

#include "stoker/backend.h"

namespace stoker::internal {

void ThrowIfError(absl::Status status);

class Temporaries {
 public:
  explicit Temporaries(Backend& backend) : backend_(backend) {}

  Backend& backend() const { return backend_; }

  Tensor New(DataType type, const Shape& shape) const;  // Uninitialised.
  Tensor Filled(double value, DataType type, const Shape& shape = {}) const;
  Tensor Integer(int64_t value) const;         // An int64 scalar, up to 2^53.
  Tensor Positions(const Shape& shape) const;  // 0, 1, 2, ... as int64.
  // Casts x, unless it has that type already.
  Tensor As(DataType type, const Tensor& x) const;

  // The result has the type of the last operand, or is bool for a comparison.
  Tensor Map(MapOp op, const Tensor& a) const;
  Tensor Map(MapOp op, const Tensor& a, const Tensor& b) const;
  Tensor Map(MapOp op, const Tensor& a, const Tensor& b, const Tensor& c) const;

  // Waits for the device, and returns a tensor's only value. `host` is a
  // tensor that the kernel keeps for this.
  double Read(const Tensor& scalar, Tensor& host) const;

 private:
  Tensor Map(const MapArgs& args) const;

  Backend& backend_;
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_OPS_TEMPORARIES_H_
