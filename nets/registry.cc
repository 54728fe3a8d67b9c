#include <utility>

#include "nets/ops/families.h"
#include "stoker/operator.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker {

OperatorRegistry OperatorRegistry::Standard() {
  OperatorRegistry registry;
  for (const auto family : internal::kOperatorFamilies) {
    for (OperatorSchema& schema : family()) {
      if (absl::Status status = registry.Add(std::move(schema)); !status.ok()) {
        throw Error(std::move(status));
      }
    }
  }
  return registry;
}

absl::Status OperatorRegistry::Add(OperatorSchema schema) {
  const std::string type = schema.type;
  if (type.empty() || !schema.shape || !schema.kernel) {
    return internal::InvalidArgument(
        "the operator ", internal::Quoted(type),
        " needs a type, a shape rule and a kernel");
  }
  if (schemas_.contains(type)) {
    return absl::AlreadyExistsError(
        internal::Cat("there already is an operator ", internal::Quoted(type)));
  }
  schemas_[type] = std::make_shared<const OperatorSchema>(std::move(schema));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const OperatorSchema>> OperatorRegistry::Find(
    std::string_view type) const {
  if (const auto found = schemas_.find(type); found != schemas_.end()) {
    return found->second;
  }
  return absl::NotFoundError(
      internal::Cat("there is no operator ", internal::Quoted(type),
                    internal::SuggestionOrStop(type, Types())));
}

std::vector<std::string> OperatorRegistry::Types() const {
  std::vector<std::string> types;
  types.reserve(schemas_.size());
  for (const auto& entry : schemas_) types.push_back(entry.first);
  return types;
}

}  // namespace stoker
