// Named, typed blobs: tensors, queues, or objects of any other type.

#ifndef STOKER_WORKSPACE_H_
#define STOKER_WORKSPACE_H_

#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/context.h"
#include "stoker/tensor.h"

namespace stoker {
#pragma GCC visibility push(default)

// A shared handle: copies see the same blobs. All calls are safe from several
// threads and while fetchers run. The objects in the blobs have rules of their
// own: do not feed or fetch a tensor while a net that uses it is running.
//
// A wrong name or type is an error that says what is there instead.
class Workspace {
 public:
  // An empty workspace with a context of its own.
  Workspace();
  explicit Workspace(std::shared_ptr<Context> context);

  // A new workspace that sees this one's blobs. Whatever is created, fed or
  // removed through it stays in it, and hides the parent's blob of that name.
  Workspace Child() const;
  // A view of this workspace in which the name "x" means "`name`/x".
  Workspace Scope(std::string_view name) const;

  // This workspace's own blob `name`, default-made if there is none yet.
  template <typename T>
  absl::StatusOr<std::shared_ptr<T>> Create(std::string_view name) {
    return Cast<T>(Insert(name, typeid(T), std::make_shared<T>(),
                          /*may_exist=*/true));
  }
  // Makes `object` the blob `name`, which must be new.
  template <typename T>
  absl::Status Add(std::string_view name, std::shared_ptr<T> object) {
    return Insert(name, typeid(T), std::move(object), /*may_exist=*/false)
        .status();
  }
  // The object in a blob, which stays valid if the blob is removed.
  template <typename T>
  absl::StatusOr<std::shared_ptr<T>> Get(std::string_view name) const {
    return Cast<T>(Find(name, typeid(T)));
  }

  // Makes the blob's Tensor share `tensor`'s memory, creating it if need be.
  absl::Status Feed(std::string_view name, Tensor tensor);
  // The blob's present value, which later runs of a net leave alone: a copy,
  // unless the tensor is read-only. On a device, use Get and CopyToHost
  // instead.
  absl::StatusOr<Tensor> Fetch(std::string_view name) const;

  bool Has(std::string_view name) const;
  // The names that can be seen from here, sorted.
  std::vector<std::string> List() const;
  absl::Status Remove(std::string_view name);
  // Removes this workspace's own blobs, or those of the scope.
  void Reset();

  const std::shared_ptr<Context>& context() const;

 private:
  struct Store;
  using Object = absl::StatusOr<std::shared_ptr<void>>;

  Workspace(std::shared_ptr<Store> store, std::string prefix);

  template <typename T>
  static absl::StatusOr<std::shared_ptr<T>> Cast(Object object) {
    if (!object.ok()) return object.status();
    return std::static_pointer_cast<T>(*std::move(object));
  }
  Object Insert(std::string_view name, const std::type_info& type,
                std::shared_ptr<void> object, bool may_exist);
  Object Find(std::string_view name, const std::type_info& type) const;
  absl::Status NotFound(std::string_view name) const;

  std::shared_ptr<Store> store_;
  std::string prefix_;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_WORKSPACE_H_
