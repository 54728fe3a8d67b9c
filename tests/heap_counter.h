// For programs that are linked with heap_counter.cc.

#ifndef STOKER_TESTS_HEAP_COUNTER_H_
#define STOKER_TESTS_HEAP_COUNTER_H_

#include <cstdint>

namespace stoker::test {

// Heap allocations so far, by all threads.
int64_t HeapAllocations();

// While it lives, `count` allocations in a row fail, after the next `after` of
// any thread. It has no effect where a sanitizer owns the heap.
class HeapFailure {
 public:
  HeapFailure(int64_t after, int64_t count);
  HeapFailure(const HeapFailure&) = delete;
  HeapFailure& operator=(const HeapFailure&) = delete;
  ~HeapFailure();

  bool has_begun() const;
};

// Whether 300 calls of `step` in a row come to make no allocation. How long
// buffers go on growing before that depends on the threads' timing.
template <typename Step>
bool StopsAllocating(const Step& step) {
  constexpr int kSteps = 300;
  constexpr int kRounds = 30;
  for (int round = 0; round < kRounds; ++round) {
    const int64_t before = HeapAllocations();
    for (int i = 0; i < kSteps; ++i) step();
    if (HeapAllocations() == before) return true;
  }
  return false;
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_HEAP_COUNTER_H_
