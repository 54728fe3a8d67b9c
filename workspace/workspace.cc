#include "stoker/workspace.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include <absl/strings/strip.h>

#include "stoker/mutex.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker {
namespace internal {

struct Blob {
  const std::type_info* type = nullptr;
  std::shared_ptr<void> object;
};

}  // namespace internal

namespace {

using internal::Blob;
using internal::Cat;
using internal::Mutex;
using internal::MutexLock;
using internal::Quoted;

std::string ReadableName(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  return std::string(absl::StripPrefix(
      name != nullptr ? name.get() : type.name(), "stoker::"));
}

absl::Status CheckBlobType(const std::string& name, const Blob& blob,
                           const std::type_info& wanted) {
  if (*blob.type == wanted) return absl::OkStatus();
  return internal::InvalidArgument("blob ", Quoted(name), " holds a ",
                                   ReadableName(*blob.type), ", not a ",
                                   ReadableName(wanted));
}

}  // namespace

// The blobs of a workspace and of its scopes. They are destroyed outside the
// locks, since their destructors are users' code.
struct Workspace::Store {
  std::shared_ptr<Context> context;
  std::shared_ptr<Store> parent;
  Mutex mutex;
  std::map<std::string, Blob> blobs ABSL_GUARDED_BY(mutex);
  // Serialises Feed and Fetch, which swap and copy the Tensor handles in blobs.
  // A workspace shares it with its parent and children.
  std::shared_ptr<Mutex> tensor_mutex;

  bool is_inherited() const { return context->origin().inherited(); }
  absl::Status CheckOrigin() const {
    return context->origin().Check("the Workspace or its Context");
  }

  // Finds the blob here or in the nearest ancestor. If there is none, the
  // result has a null type.
  Blob Lookup(const std::string& name) {
    for (Store* store = this; store != nullptr; store = store->parent.get()) {
      const MutexLock lock(store->mutex);
      const auto found = store->blobs.find(name);
      if (found != store->blobs.end()) return found->second;
    }
    return {};
  }
};

Workspace::Workspace() : Workspace(nullptr) {}

Workspace::Workspace(std::shared_ptr<Context> context)
    : store_(internal::MakeSharedInProcess<Store>()) {
  store_->context = context ? std::move(context) : Context::Create();
  store_->tensor_mutex = std::make_shared<Mutex>();
}

Workspace::Workspace(std::shared_ptr<Store> store, std::string prefix)
    : store_(std::move(store)), prefix_(std::move(prefix)) {}

Workspace Workspace::Child() const {
  auto child = internal::MakeSharedInProcess<Store>();
  child->context = store_->context;
  child->parent = store_;
  child->tensor_mutex = store_->tensor_mutex;
  return {std::move(child), prefix_};
}

Workspace Workspace::Scope(std::string_view name) const {
  return {store_, name.empty() ? prefix_ : Cat(prefix_, name, "/")};
}

Workspace::Object Workspace::Insert(std::string_view name,
                                    const std::type_info& type,
                                    std::shared_ptr<void> object,
                                    bool may_exist) {
  STOKER_RETURN_IF_ERROR(store_->CheckOrigin());
  if (name.empty()) return internal::InvalidArgument("a blob needs a name");
  const std::string full_name = Cat(prefix_, name);
  if (object == nullptr) {
    return internal::InvalidArgument("blob ", Quoted(full_name), " is null");
  }
  const MutexLock lock(store_->mutex);
  const auto [entry, is_new] = store_->blobs.try_emplace(full_name);
  Blob& blob = entry->second;
  if (is_new) {
    blob = {&type, std::move(object)};
  } else if (!may_exist) {
    return absl::AlreadyExistsError(Cat("blob ", Quoted(full_name),
                                        " exists already, and holds a ",
                                        ReadableName(*blob.type)));
  }
  STOKER_RETURN_IF_ERROR(CheckBlobType(full_name, blob, type));
  return blob.object;
}

Workspace::Object Workspace::Find(std::string_view name,
                                  const std::type_info& type) const {
  STOKER_RETURN_IF_ERROR(store_->CheckOrigin());
  const std::string full_name = Cat(prefix_, name);
  Blob blob = store_->Lookup(full_name);
  if (blob.type == nullptr) return NotFound(name);
  STOKER_RETURN_IF_ERROR(CheckBlobType(full_name, blob, type));
  return std::move(blob.object);
}

absl::Status Workspace::NotFound(std::string_view name) const {
  const std::string full_name = Cat(prefix_, name);
  const std::vector<std::string> names = Workspace(store_, "").List();
  if (names.empty()) {
    return absl::NotFoundError(
        Cat("no blob ", Quoted(full_name), "; the workspace is empty"));
  }
  return absl::NotFoundError(Cat("no blob ", Quoted(full_name),
                                 internal::SuggestionOrStop(full_name, names),
                                 " The workspace has ",
                                 internal::QuotedList(names)));
}

absl::Status Workspace::Feed(std::string_view name, Tensor tensor) {
  STOKER_RETURN_IF_ERROR(store_->CheckOrigin());
  // The lock is taken before the blob is created, so that no Fetch sees it
  // without its value.
  const MutexLock lock(*store_->tensor_mutex);
  STOKER_ASSIGN_OR_RETURN(const auto blob, Create<Tensor>(name));
  std::swap(*blob, tensor);
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Workspace::Fetch(std::string_view name) const {
  STOKER_ASSIGN_OR_RETURN(const auto blob, Get<Tensor>(name));
  MutexLock lock(*store_->tensor_mutex);
  Tensor tensor = *blob;
  lock.Unlock();
  if (tensor.is_read_only()) return tensor;
  return tensor.Clone(&store_->context->pool());
}

bool Workspace::Has(std::string_view name) const {
  return !store_->is_inherited() &&
         store_->Lookup(Cat(prefix_, name)).type != nullptr;
}

std::vector<std::string> Workspace::List() const {
  if (store_->is_inherited()) return {};
  std::set<std::string> names;
  for (Store* store = store_.get(); store != nullptr;
       store = store->parent.get()) {
    const MutexLock lock(store->mutex);
    for (const auto& [name, blob] : store->blobs) {
      if (name.starts_with(prefix_)) names.insert(name.substr(prefix_.size()));
    }
  }
  return {names.begin(), names.end()};
}

absl::Status Workspace::Remove(std::string_view name) {
  STOKER_RETURN_IF_ERROR(store_->CheckOrigin());
  const std::string full_name = Cat(prefix_, name);
  MutexLock lock(store_->mutex);
  const auto removed = store_->blobs.extract(full_name);
  lock.Unlock();
  if (!removed.empty()) return absl::OkStatus();
  if (!Has(name)) return NotFound(name);
  return internal::FailedPrecondition("blob ", Quoted(full_name),
                                      " belongs to a parent workspace");
}

void Workspace::Reset() {
  if (store_->is_inherited()) return;
  std::map<std::string, Blob> removed;
  const MutexLock lock(store_->mutex);
  auto next = store_->blobs.lower_bound(prefix_);
  while (next != store_->blobs.end() && next->first.starts_with(prefix_)) {
    removed.insert(store_->blobs.extract(next++));
  }
}

const std::shared_ptr<Context>& Workspace::context() const {
  return store_->context;
}

}  // namespace stoker
