// Gloo's TCP headers include a header of this name, which Gloo does not
// install. They need only the size of one of its handles, which Stoker never
// makes or uses. Where the real header is installed, it is found first.

#ifndef STOKER_COLLECTIVES_GLOO_STAND_IN_GLOO_COMMON_MEMORY_H_
#define STOKER_COLLECTIVES_GLOO_STAND_IN_GLOO_COMMON_MEMORY_H_

#include <memory>

namespace gloo {

template <typename T>
class WeakNonOwningPtr final {
  std::weak_ptr<T> ptr_;
};

template <typename T>
class NonOwningPtr;

}  // namespace gloo

#endif  // STOKER_COLLECTIVES_GLOO_STAND_IN_GLOO_COMMON_MEMORY_H_
