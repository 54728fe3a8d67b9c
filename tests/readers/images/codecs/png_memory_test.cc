// Decoding a PNG image while allocations fail.

#include <new>
#include <string>

#include "tests/heap_counter.h"
#include "tests/readers/images/image_support.h"
#include "tests/sanitizers/detect.h"

namespace stoker::test {
namespace {

TEST(PngMemoryTest, AFailedAllocationIsNotBlamedOnTheImage) {
  if (kSanitized) GTEST_SKIP() << "the sanitizer owns the heap";
  const std::string png = ImageFile("rgb8.png");
  const ImageDecoder decoder = Ok(ImageDecoder::Create({}));
  Rng rng(0);
  // Creates the thread-local scratch. glibc aborts if that finds no memory.
  ASSERT_OK(decoder.Decode(png, rng));
  int errors = 0;
  bool has_failed = true;
  for (int64_t after = 0; has_failed; ++after) {
    absl::Status status;
    {
      const HeapFailure failure(after, 1);
      try {
        status = decoder.Decode(png, rng).status();
      } catch (const std::bad_alloc&) {
        // Small allocations on the caller's thread throw, as any may.
      }
      has_failed = failure.has_begun();
    }
    if (status.ok()) continue;
    EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
    ++errors;
  }
  EXPECT_GT(errors, 0);
}

}  // namespace
}  // namespace stoker::test
