// How the soak fails.

#ifndef STOKER_TESTS_SOAK_CHECK_H_
#define STOKER_TESTS_SOAK_CHECK_H_

#include <stdexcept>

#include "workspace/base/text.h"

namespace stoker::soak {

template <typename... Pieces>
void Check(bool holds, const Pieces&... complaint) {
  if (!holds) throw std::runtime_error(internal::Cat(complaint...));
}

}  // namespace stoker::soak

#endif  // STOKER_TESTS_SOAK_CHECK_H_
