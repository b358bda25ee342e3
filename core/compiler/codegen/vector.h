// The vector layer: typed instructions and structured control flow over LLVM's IRBuilder. Only its
// source files include LLVM's headers.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/compiler/ir/scalar.h"
#include "core/compiler/target/microkernels.h"

namespace llvm {
class Module;
class Value;
}  // namespace llvm

namespace lithe::codegen {

// A scalar or a vector. An instruction with operands of both kinds broadcasts the scalars.
using Reg = llvm::Value*;
using Regs = std::vector<Reg>;

using target::Target;

enum class Access : std::uint8_t { kReadOnly, kWritable };

struct Memory {
  Reg base;
  DType dtype;
  Access access;
};

// The parameters of the functions in <lithe/plugin.h>, unpacked.
struct Arguments {
  Regs buffers;
  Regs integers;
  Reg begin = nullptr;  // these three only for a task
  Reg end = nullptr;
  Reg scratch = nullptr;
};

struct JobSize {
  Reg count;
  Reg scratch_bytes;
  Reg flops;
  Reg bytes;
};

// LLVM is not exception-safe: once an allocation has failed inside it, its objects cannot even be
// destroyed. So an exception leaks them.
template <class T>
struct LeakOnThrow {
  void operator()(T* object) const {
    if (std::uncaught_exceptions() == 0) delete object;
  }
};

template <class T>
using LlvmOwner = std::unique_ptr<T, LeakOnThrow<T>>;

// Builds one LLVM module. Builders share nothing, so each may be compiled on its own thread.
class VectorBuilder {
 public:
  explicit VectorBuilder(const Target& target);
  ~VectorBuilder();
  VectorBuilder(const VectorBuilder&) = delete;
  VectorBuilder& operator=(const VectorBuilder&) = delete;

  [[nodiscard]] const Target& target() const { return target_; }
  llvm::Module& module();

  using Body = std::function<void(const Arguments&)>;
  // A LitheTask that returns 0 unless `fail_unless` stops it. Its integers are the kernel's, and
  // then those that `run_job` captures.
  Reg define_task(std::size_t buffer_count, std::size_t integer_count, std::size_t captured_count,
                  const Body& body);
  // A LitheKernel, whose body calls `run_job`.
  void define_kernel(std::size_t kernel_index, std::size_t integer_count, const Body& body);
  void run_job(Reg task, const Regs& captured, const JobSize& size);
  // The query function, over kernels that other modules may define.
  void define_plugin(const std::string& identity, std::size_t kernel_count);
  // Counts work in a task, in loop iterations. After every 2^15 of them it calls
  // LitheThreads::poll, and returns from the task if the run has been stopped.
  void add_work(Reg iteration_count);
  void fail_unless(Reg condition, std::int32_t error_code);

  // `bits` as in ScalarNode.
  Reg constant(DType dtype, std::uint64_t bits);
  // 0, step, 2 * step...
  Reg ramp(DType dtype, int lane_count, std::int64_t step = 1);
  Reg splat(Reg value, int lane_count);
  // An arithmetic operation or a comparison, on operands of this type.
  Reg apply(ir::ScalarOp op, DType dtype, Regs operands);
  // For int64 operands. Returns 0 for a zero divisor.
  Reg floor_divide(Reg a, Reg b, bool both_nonnegative);
  // One step of K for a microkernel with a K group: adds to each int32 lane the products of the
  // four bytes of `lhs` and of `rhs`. See target::MicrokernelEmitter.
  Reg accumulate(const target::Microkernel& microkernel, Reg accumulator, Reg lhs, Reg rhs);
  Reg cast(Reg value, DType from, DType to);
  Reg bitcast(Reg value, DType to);
  // Lane i of the result is lane `sources[i]` of `a` followed by `b`.
  Reg shuffle(Reg a, Reg b, std::span<const int> sources);
  Reg extract_first_lane(Reg vector);
  Reg reduce_any_lane(Reg mask);

  // Addresses count elements. A null mask enables every lane, and a `lane_count` of 0 means a
  // scalar.
  Reg load(Memory memory, Reg address, int lane_count, Reg mask);
  Reg gather(Memory memory, Reg address, Reg offsets, Reg mask);
  // The mask, if any, enables a prefix of the lanes.
  void store(Memory memory, Reg address, Reg value, Reg mask);
  // No vector stays in a register across this point.
  void clobber_vector_registers();
  void prefetch(Memory memory, Reg address);
  Memory offset(Memory memory, Reg elements);

  // Iterates over [begin, end), carrying values from each iteration to the next.
  Regs loop(Reg begin, Reg end, const Regs& initial,
            const std::function<Regs(Reg counter, const Regs& carried)>& body);
  Regs branch(Reg condition, const std::function<Regs()>& if_true,
              const std::function<Regs()>& if_false);

 private:
  struct State;

  void return_unless(Reg condition, Reg status);

  const Target& target_;
  LlvmOwner<State> state_;
};

}  // namespace lithe::codegen
