// A queue that, unlike std::deque, stops allocating once it has grown.

#ifndef STOKER_DATA_WORKERS_WORKERS_FIFO_H_
#define STOKER_DATA_WORKERS_WORKERS_FIFO_H_

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace stoker::internal {

template <typename T>
class Fifo {
 public:
  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }

  T& operator[](size_t index) {
    return items_[(first_ + index) & (items_.size() - 1)];
  }
  const T& operator[](size_t index) const {
    return items_[(first_ + index) & (items_.size() - 1)];
  }

  void Push(T item) {
    if (size_ == items_.size()) Grow();
    (*this)[size_++] = std::move(item);
  }

  T Pop() {
    T item = std::move((*this)[0]);
    ++first_;
    --size_;
    return item;
  }

 private:
  void Grow() {
    std::vector<T> larger(std::max<size_t>(8, 2 * size_));
    for (size_t i = 0; i < size_; ++i) larger[i] = std::move((*this)[i]);
    items_ = std::move(larger);
    first_ = 0;
  }

  std::vector<T> items_;  // Its size is a power of two.
  size_t first_ = 0;
  size_t size_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_WORKERS_FIFO_H_
