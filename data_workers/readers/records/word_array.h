// A growing array of 64-bit words that never needs twice its size.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_WORD_ARRAY_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_WORD_ARRAY_H_

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

namespace stoker::internal {

// A std::vector copies itself to grow or to shrink. This uses realloc, which
// moves the pages of a large block instead.
class WordArray {
 public:
  WordArray() = default;
  WordArray(WordArray&& other) noexcept { *this = std::move(other); }
  WordArray& operator=(WordArray&& other) noexcept {
    std::swap(words_, other.words_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~WordArray() { std::free(words_); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* data() { return words_; }
  int64_t* begin() { return words_; }
  int64_t* end() { return words_ + size_; }
  const int64_t* begin() const { return words_; }
  const int64_t* end() const { return words_ + size_; }
  int64_t operator[](size_t i) const { return words_[i]; }
  int64_t back() const { return words_[size_ - 1]; }

  void push_back(int64_t word) {
    if (size_ == capacity_) Reallocate(size_ + size_ / 4 + 64);
    words_[size_++] = word;
  }
  // It leaves no spare room, and does not set new words.
  void resize(size_t size) {
    Reallocate(size);
    size_ = size;
  }
  void shrink_to_fit() { Reallocate(size_); }

 private:
  void Reallocate(size_t capacity) {
    void* moved =
        std::realloc(words_, std::max<size_t>(capacity, 1) * sizeof(int64_t));
    if (moved == nullptr) throw std::bad_alloc();
    words_ = static_cast<int64_t*>(moved);
    capacity_ = capacity;
  }

  int64_t* words_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_WORD_ARRAY_H_
