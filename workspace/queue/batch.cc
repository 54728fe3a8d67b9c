#include "stoker/batch.h"

#include <algorithm>

#include "workspace/base/text.h"
#include "workspace/queue/batch_data.h"

namespace stoker {

Batch::Batch(const Batch& other)
    : data_(other.data_ != nullptr ? internal::Share(*other.data_).release()
                                   : nullptr) {}

void Batch::Release() { internal::DropReference()(data_); }

int64_t Batch::size() const { return data_ != nullptr ? data_->size : 0; }

int64_t Batch::padding() const { return data_ != nullptr ? data_->padding : 0; }

const BatchInfo& Batch::info() const {
  if (data_ != nullptr) return data_->info;
  static const BatchInfo none;
  return none;
}

std::span<const std::string> Batch::names() const {
  if (data_ == nullptr) return {};
  return data_->batch_pool->names();
}

std::span<const Tensor> Batch::tensors() const {
  if (data_ == nullptr) return {};
  return data_->tensors;
}

const Tensor& Batch::operator[](std::string_view name) const {
  return *ValueOrThrow(Find(name));
}

absl::StatusOr<const Tensor*> Batch::Find(std::string_view name) const {
  const std::span<const std::string> known = names();
  const auto found = std::find(known.begin(), known.end(), name);
  if (found != known.end()) return &data_->tensors[found - known.begin()];
  return absl::NotFoundError(internal::Cat("the batch has no blob ",
                                           internal::Quoted(name), "; it has ",
                                           internal::QuotedList(known)));
}

}  // namespace stoker
