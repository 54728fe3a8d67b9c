#include "data_workers/roster.h"

#include <algorithm>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// stoker/data_workers.h states this number.
constexpr size_t kReplacedToKeep = 100;

bool NeedsNoStart(const std::shared_ptr<RosterMember>& member) {
  return member->has_started || member->stop_was_called || member->is_replaced;
}

}  // namespace

Roster::~Roster() {
  for (const auto& entry : latest_) entry.second->group->RequestStop();
  for (const auto& member : replaced_) AwaitEnd(*member);
  for (const auto& entry : latest_) AwaitEnd(*entry.second);
}

void Roster::AwaitEnd(RosterMember& member) {
  if (member.stop_was_called) {
    // This joins the threads that have ended since Stop, which named the
    // others.
    member.group->AwaitStop(absl::ZeroDuration()).IgnoreError();
    member.group->Detach();
  } else if (const absl::Status status =
                 member.group->AwaitStop(absl::InfiniteDuration());
             !status.ok()) {
    workspace_.context()->Log(LogLevel::kError, FromAbsl(status.message()));
  }
  // If there is no memory even to look a name up, the stopped queue stays in
  // the Workspace.
  CallCatching([&] {
    if (!member.is_replaced) RemoveQueues(member);
    return absl::OkStatus();
  }).IgnoreError();
}

absl::Status Roster::Admit(const std::shared_ptr<RosterMember>& member) {
  // This comes first, so that users' functions are destroyed outside the lock.
  std::shared_ptr<RosterMember> freed;
  const MutexLock lock(mutex_);
  const auto earlier = latest_.find(member->group->name());
  if (earlier != latest_.end()) {
    WorkerGroup& group = *earlier->second->group;
    if (!group.stop_requested()) {
      return absl::AlreadyExistsError(
          Cat(group.label(), " exists already, and is not stopped"));
    }
    // Its Stop may have had to leave threads behind.
    group.JoinExited();
    RemoveQueues(*earlier->second);
  }
  for (const auto& queue : member->queues) {
    if (const absl::Status status = workspace_.Add(queue->name(), queue);
        !status.ok()) {
      RemoveQueues(*member);
      return Annotate(status, member->group->label());
    }
  }
  member->number = admitted_++;
  // Nothing may throw once the member is in one list and not in the other.
  if (unstarted_.size() == unstarted_.capacity()) {
    std::erase_if(unstarted_, NeedsNoStart);
    unstarted_.reserve(2 * unstarted_.size() + 1);
  }
  if (earlier == latest_.end()) {
    latest_.emplace(member->group->name(), member);
  } else {
    replaced_.push_back(earlier->second);
    std::exchange(earlier->second, member)->is_replaced = true;
  }
  unstarted_.push_back(member);
  TrimReplaced(freed);
  return absl::OkStatus();
}

void Roster::TrimReplaced(std::shared_ptr<RosterMember>& freed) {
  if (replaced_.size() <= kReplacedToKeep) return;
  const auto kept = replaced_.end() - kReplacedToKeep;
  const auto ended = std::find_if(replaced_.begin(), kept, [](const auto& old) {
    return old->group->JoinExited();
  });
  if (ended == kept) return;
  freed = std::move(*ended);
  replaced_.erase(ended);
}

void Roster::RemoveQueues(const RosterMember& member) {
  for (const auto& queue : member.queues) {
    // The user may have removed the blob, or put another in its place.
    if (!workspace_.Has(queue->name())) continue;
    const auto blob = workspace_.Get<BlobsQueue>(queue->name());
    if (blob.ok() && *blob == queue) {
      workspace_.Remove(queue->name()).IgnoreError();
    }
  }
}

absl::StatusOr<std::shared_ptr<RosterMember>> Roster::Find(
    std::string_view name) const {
  const MutexLock lock(mutex_);
  if (const auto found = latest_.find(name); found != latest_.end()) {
    return found->second;
  }
  std::vector<std::string> names;
  names.reserve(latest_.size());
  for (const auto& entry : latest_) names.push_back(entry.first);
  return absl::NotFoundError(Cat("no source or worker loop is named ",
                                 Quoted(name),
                                 "; the names are: ", QuotedList(names)));
}

Roster::Members Roster::ListUnstarted() {
  const MutexLock lock(mutex_);
  std::erase_if(unstarted_, NeedsNoStart);
  return unstarted_;
}

Roster::Members Roster::ListToStop() const {
  const MutexLock lock(mutex_);
  Members members;
  for (const auto& member : replaced_) {
    // The Stop that ended a replaced member has already returned its error.
    if (!member->stop_was_called) members.push_back(member);
  }
  for (const auto& entry : latest_) members.push_back(entry.second);
  std::ranges::sort(members, {}, &RosterMember::number);
  return members;
}

}  // namespace stoker::internal
