// Survives the truncation of a mapped file.
#pragma once

#include <cstddef>
#include <span>

namespace lithe {

// While this exists, a SIGBUS in the read-only `mapping` atomically replaces all of it with zero
// pages, and the access continues. The owner must detect that from the contents. Any other SIGBUS
// goes to the handler that was installed before the first guard.
class SigbusGuard {
 public:
  struct Registration;

  explicit SigbusGuard(std::span<const std::byte> mapping);
  SigbusGuard(const SigbusGuard&) = delete;
  SigbusGuard& operator=(const SigbusGuard&) = delete;
  ~SigbusGuard();

 private:
  Registration* registration_;
};

}  // namespace lithe
