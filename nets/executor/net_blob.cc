#include "nets/executor/net_blob.h"

#include <string_view>
#include <utility>

#include "nets/backend/shapes.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

template <typename... Types>
void WidenOneOf(const Tensor& tensor, std::vector<int64_t>& values) {
  const auto widen = [&](auto span) {
    values.assign(span.begin(), span.end());
    return true;
  };
  ((tensor.type() == DataTypeOf<Types>() && widen(tensor.Span<Types>())) ||
   ...);
}

void WidenIntegers(const Tensor& tensor, std::vector<int64_t>& values) {
  WidenOneOf<int64_t, bool, int32_t, int16_t, int8_t, uint64_t, uint32_t,
             uint16_t, uint8_t>(tensor, values);
}

bool HoldsIntegers(const Tensor& tensor) {
  return IsInteger(tensor.type()) || tensor.type() == DataType::kBool;
}

}  // namespace

TensorSpec NetBlob::Spec() const {
  TensorSpec spec = TensorSpec::Of(*tensor);
  if (on_host() && HoldsIntegers(*tensor)) {
    std::vector<int64_t> values;
    WidenIntegers(*tensor, values);
    spec.values.emplace(values.begin(), values.end());
  }
  return spec;
}

bool MayBeFedOnHost(const Tensor& tensor) {
  return tensor.rank() == 0 && !tensor.is_ragged() && HoldsIntegers(tensor);
}

absl::Status IntegerReader::Read(Backend& backend, const Tensor& tensor,
                                 const std::string& blob) {
  if (!HoldsIntegers(tensor)) {
    return InvalidArgument(Quoted(blob), " is ", tensor.Describe(),
                           ", but must hold integers");
  }
  const bool is_remote = !tensor.device().is_cpu();
  if (is_remote) {
    if (on_host_.buffer().capacity() < tensor.num_bytes()) {
      STOKER_ASSIGN_OR_RETURN(on_host_,
                              Tensor::Allocate(tensor.type(), tensor.shape()));
    }
    STOKER_ASSIGN_OR_RETURN(
        on_host_,
        Tensor::FromBuffer(tensor.type(), tensor.shape(), on_host_.buffer()));
    STOKER_RETURN_IF_ERROR(backend.Copy(tensor, on_host_));
  }
  WidenIntegers(is_remote ? on_host_ : tensor, values_);
  return absl::OkStatus();
}

absl::StatusOr<int64_t> IntegerReader::ReadOne(Backend& backend,
                                               const Tensor& tensor,
                                               const std::string& blob) {
  STOKER_RETURN_IF_ERROR(Read(backend, tensor, blob));
  if (values_.size() == 1) return values_[0];
  return InvalidArgument(Quoted(blob), " is ", tensor.Describe(),
                         ", but must be one value");
}

const Tensor& DeviceCopy::Of(Backend& backend, const Tensor& host) {
  const std::string_view bytes(static_cast<const char*>(host.data()),
                               host.num_bytes());
  if (copy_.type() == host.type() && copy_.shape() == host.shape() &&
      copy_.data() != nullptr && bytes == sent_) {
    return copy_;
  }
  absl::Status status =
      copy_.Reallocate(host.type(), host.shape(), &backend.pool());
  if (status.ok()) status = backend.Copy(host, copy_);
  if (!status.ok()) {
    copy_ = Tensor();
    throw Error(std::move(status));
  }
  sent_ = bytes;
  return copy_;
}

}  // namespace stoker::internal
