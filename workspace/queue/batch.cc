#include "stoker/batch.h"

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
  const size_t blob = data_ != nullptr ? data_->batch_pool->IndexOf(name) : 0;
  if (blob < known.size()) return &data_->tensors[blob];
  return absl::NotFoundError(internal::Cat("the batch has no blob ",
                                           internal::Quoted(name), "; it has ",
                                           internal::QuotedList(known)));
}

}  // namespace stoker
