#include "collectives/store/reception.h"

#include <cerrno>

#include "collectives/store/store_protocol.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Beyond one applicant for each rank, this many are kept, and the oldest is
// dropped to make room.
constexpr size_t kMostApplicants = 64;

}  // namespace

void Reception::AddPollEntries(std::vector<pollfd>& entries) const {
  entries.push_back({listener_.get(), POLLIN, 0});
  for (const Applicant& applicant : applicants_) {
    entries.push_back(applicant.socket.poll_entry());
  }
}

absl::StatusOr<Reception::Applicant*> Reception::Accept() {
  PrivateSocket socket = listener_.Accept();
  if (!socket.is_open()) {
    if (errno != EMFILE && errno != ENFILE) return nullptr;
    if (applicants_.empty()) {
      return SystemError(errno, "cannot take a connection");
    }
    applicants_.pop_front();
    return nullptr;
  }
  if (applicants_.size() >= kMostApplicants + ranks_) applicants_.pop_front();
  applicants_.push_back({{std::move(socket), kLongestApplicantFrame}});
  return &applicants_.back();
}

void Reception::Hear(
    absl::FunctionRef<void(Applicant&, std::string_view)> answer) {
  applicants_.remove_if([&](Applicant& applicant) {
    const auto frame = applicant.socket.Receive();
    if (frame.ok() && !frame->has_value()) return false;
    // The frame is copied, since it lies in the socket that `answer` may take.
    if (frame.ok()) answer(applicant, std::string(**frame));
    return true;
  });
}

}  // namespace stoker::internal
