// A preloaded library that runs the shell command LITHE_TEST_COMMAND once, immediately after the
// process first reads over 64 bytes of the file LITHE_TEST_FILE. It makes a race deterministic.
#define _GNU_SOURCE
#include <spawn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_flag has_run = ATOMIC_FLAG_INIT;

static void run_command(char* command) {
  char* arguments[] = {"sh", "-c", command, nullptr};
  pid_t child;
  int status;
  if (posix_spawnp(&child, "sh", nullptr, nullptr, arguments, environ) != 0 ||
      waitpid(child, &status, 0) != child || status != 0) {
    abort();
  }
}

static ssize_t after_read(int descriptor, ssize_t count) {
  struct stat actual;
  struct stat expected;
  if (count > 64 && fstat(descriptor, &actual) == 0 &&
      stat(getenv("LITHE_TEST_FILE"), &expected) == 0 && actual.st_dev == expected.st_dev &&
      actual.st_ino == expected.st_ino && !atomic_flag_test_and_set(&has_run)) {
    unsetenv("LD_PRELOAD");
    run_command(getenv("LITHE_TEST_COMMAND"));
  }
  return count;
}

ssize_t read(int fd, void* buf, size_t nbytes) {
  return after_read(fd, syscall(SYS_read, fd, buf, nbytes));
}

ssize_t pread(int fd, void* buf, size_t nbytes, off_t offset) {
  return after_read(fd, syscall(SYS_pread64, fd, buf, nbytes, offset));
}

ssize_t pread64(int fd, void* buf, size_t nbytes, off_t offset) {
  return pread(fd, buf, nbytes, offset);
}
