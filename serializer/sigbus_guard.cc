#include "serializer/sigbus_guard.h"

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>

namespace lithe {

// A node of a list that only grows. Nodes are reused and never freed, so the signal handler needs
// no lock.
struct SigbusGuard::Registration {
  std::atomic<bool> is_in_use = true;
  std::atomic<std::uintptr_t> begin = 0;  // 0 while `size_bytes` is not valid
  std::atomic<std::size_t> size_bytes = 0;
  Registration* next = nullptr;
};

namespace {

using Registration = SigbusGuard::Registration;

constinit std::atomic<Registration*> registrations = nullptr;
constinit struct sigaction previous_action{};
// Unlike the guard of a function-local static, glibc's pthread_once restarts in a forked child.
constinit pthread_once_t install_once = PTHREAD_ONCE_INIT;

bool replace_with_zeros(std::uintptr_t address) {
  for (const Registration* node = registrations; node != nullptr; node = node->next) {
    const std::uintptr_t begin = node->begin;
    const std::size_t size_bytes = node->size_bytes;
    // The second read of `begin` detects a node that was reused in between.
    if (begin == 0 || address - begin >= size_bytes || node->begin != begin) continue;
    return mmap(reinterpret_cast<void*>(begin), size_bytes, PROT_READ,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
  }
  return false;
}

void handle_sigbus(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const bool is_handled = info->si_code == BUS_ADRERR &&
                          replace_with_zeros(reinterpret_cast<std::uintptr_t>(info->si_addr));
  errno = saved_errno;
  if (is_handled) return;
  if (previous_action.sa_handler == SIG_DFL || previous_action.sa_handler == SIG_IGN) {
    sigaction(signal, &previous_action, nullptr);
    raise(signal);
  } else if ((previous_action.sa_flags & SA_SIGINFO) != 0) {
    previous_action.sa_sigaction(signal, info, context);
  } else {
    previous_action.sa_handler(signal);
  }
}

void install_handler() {
  struct sigaction action{};
  sigaction(SIGBUS, nullptr, &action);
  if (action.sa_sigaction == handle_sigbus) return;  // restarted in a forked child
  previous_action = action;
  action.sa_sigaction = handle_sigbus;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &action, nullptr);
}

Registration* acquire_registration() {
  for (Registration* node = registrations; node != nullptr; node = node->next) {
    if (!node->is_in_use && !node->is_in_use.exchange(true)) return node;
  }
  auto* node = new Registration{.next = registrations};
  while (!registrations.compare_exchange_weak(node->next, node)) {
  }
  return node;
}

}  // namespace

SigbusGuard::SigbusGuard(std::span<const std::byte> mapping)
    : registration_(acquire_registration()) {
  pthread_once(&install_once, install_handler);
  registration_->size_bytes = mapping.size();
  registration_->begin = reinterpret_cast<std::uintptr_t>(mapping.data());
}

SigbusGuard::~SigbusGuard() {
  registration_->begin = 0;
  registration_->is_in_use = false;
}

}  // namespace lithe
