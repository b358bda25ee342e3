// Mutual exclusion between fork() and code that may hold a lock or initialize a static: LLVM, lld
// and the importers. A child would inherit such a lock without the thread that releases it.
#pragma once

namespace lithe::codegen {

// fork() waits until no thread has one. Guards must not nest, and must not span a user's callback,
// which may wait for the forking thread, as one that takes Python's GIL does.
class ForkGuard {
 public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

}  // namespace lithe::codegen
