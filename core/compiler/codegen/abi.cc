// The functions and tables of <lithe/plugin.h>, as LLVM IR.

#include <fmt/core.h>
#include <lithe/plugin.h>
#include <llvm/IR/MDBuilder.h>

#include <cstddef>

#include "core/compiler/codegen/llvm_state.h"

namespace lithe::codegen {
namespace {

using Builder = llvm::IRBuilder<>;

// Every field of the ABI's structs is one 64-bit word on every target.
constexpr std::size_t kWordBytes = 8;

// At 1 to 50 ns for each iteration, a task polls at least every 2 ms.
constexpr std::int64_t kIterationsPerPoll = 1 << 15;

// What a kernel passes to its tasks. The captured integers follow it.
struct Closure {
  void* const* buffers;
  const std::int64_t* integers;
  const LitheThreads* threads;
};

Reg get_field_pointer(Builder& ir, Reg base, std::size_t offset_bytes) {
  return ir.CreateConstGEP1_64(ir.getInt8Ty(), base, offset_bytes);
}

Regs load_words(Builder& ir, llvm::Type* type, Reg base, std::size_t count) {
  Regs words;
  for (std::size_t i = 0; i < count; ++i) {
    words.push_back(ir.CreateLoad(type, get_field_pointer(ir, base, i * kWordBytes)));
  }
  return words;
}

llvm::Function* declare_function(llvm::Module& module, llvm::FunctionType* type,
                                 const std::string& name) {
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  function->setVisibility(llvm::Function::HiddenVisibility);
  function->setDoesNotThrow();
  return function;
}

llvm::Function* declare_kernel(llvm::Module& module, Builder& ir, std::size_t kernel_index) {
  llvm::Type* pointer = ir.getPtrTy();
  return declare_function(
      module, llvm::FunctionType::get(ir.getInt32Ty(), {pointer, pointer, pointer}, false),
      fmt::format("kernel_{}", kernel_index));
}

void begin_function(Builder& ir, llvm::Function* function, const Target& target) {
  const std::string vector_bits = std::to_string(8 * target.vector_bytes);
  function->addFnAttr("prefer-vector-width", vector_bits);
  function->addFnAttr("min-legal-vector-width", vector_bits);
  function->addFnAttr("no-builtins");
  ir.SetInsertPoint(llvm::BasicBlock::Create(ir.getContext(), "", function));
}

}  // namespace

Reg VectorBuilder::define_task(std::size_t buffer_count, std::size_t integer_count,
                               std::size_t captured_count, const Body& body) {
  Builder& ir = state_->ir;
  llvm::Type* pointer = ir.getPtrTy();
  llvm::Type* word = ir.getInt64Ty();
  auto* type = llvm::FunctionType::get(ir.getInt32Ty(), {pointer, word, word, pointer}, false);
  llvm::Function* task = declare_function(module(), type, "task");
  task->setLinkage(llvm::Function::InternalLinkage);
  task->addParamAttr(3, llvm::Attribute::NoAlias);
  begin_function(ir, task, target_);
  state_->work_counter = nullptr;
  const Reg closure = task->getArg(0);
  const auto load_pointer = [&](std::size_t offset) {
    return ir.CreateLoad(pointer, get_field_pointer(ir, closure, offset));
  };
  Regs integers = load_words(ir, word, load_pointer(offsetof(Closure, integers)), integer_count);
  integers.append_range(
      load_words(ir, word, get_field_pointer(ir, closure, sizeof(Closure)), captured_count));
  body({load_words(ir, pointer, load_pointer(offsetof(Closure, buffers)), buffer_count), integers,
        task->getArg(1), task->getArg(2), task->getArg(3)});
  ir.CreateRet(ir.getInt32(0));
  return task;
}

void VectorBuilder::define_kernel(std::size_t kernel_index, std::size_t integer_count,
                                  const Body& body) {
  Builder& ir = state_->ir;
  llvm::Function* kernel = declare_kernel(module(), ir, kernel_index);
  begin_function(ir, kernel, target_);
  body({{}, load_words(ir, ir.getInt64Ty(), kernel->getArg(1), integer_count)});
  ir.CreateRet(ir.getInt32(0));
}

void VectorBuilder::run_job(Reg task, const Regs& captured, const JobSize& size) {
  Builder& ir = state_->ir;
  llvm::Function* kernel = ir.GetInsertBlock()->getParent();
  Builder entry(&kernel->getEntryBlock(), kernel->getEntryBlock().begin());
  // The closure starts with the kernel's three arguments.
  Regs words{kernel->getArg(0), kernel->getArg(1), kernel->getArg(2)};
  words.append_range(captured);
  const Reg closure = entry.CreateAlloca(ir.getInt64Ty(), ir.getInt32(words.size()));
  const Reg job = entry.CreateAlloca(ir.getInt64Ty(), ir.getInt32(sizeof(LitheJob) / kWordBytes));
  for (std::size_t i = 0; i < words.size(); ++i) {
    ir.CreateStore(words[i], get_field_pointer(ir, closure, i * kWordBytes));
  }
  ir.CreateStore(ir.getInt64(sizeof(LitheJob)),
                 get_field_pointer(ir, job, offsetof(LitheJob, size)));
  ir.CreateStore(task, get_field_pointer(ir, job, offsetof(LitheJob, task)));
  ir.CreateStore(closure, get_field_pointer(ir, job, offsetof(LitheJob, closure)));
  ir.CreateStore(size.count, get_field_pointer(ir, job, offsetof(LitheJob, count)));
  ir.CreateStore(size.scratch_bytes, get_field_pointer(ir, job, offsetof(LitheJob, scratch_bytes)));
  ir.CreateStore(size.flops, get_field_pointer(ir, job, offsetof(LitheJob, flops)));
  ir.CreateStore(size.bytes, get_field_pointer(ir, job, offsetof(LitheJob, bytes)));

  const Reg threads = kernel->getArg(2);
  const Reg parallel_for = ir.CreateLoad(
      ir.getPtrTy(), get_field_pointer(ir, threads, offsetof(LitheThreads, parallel_for)));
  auto* type = llvm::FunctionType::get(ir.getInt32Ty(), {ir.getPtrTy(), ir.getPtrTy()}, false);
  const Reg status = ir.CreateCall(type, parallel_for, {threads, job});
  return_unless(ir.CreateIsNull(status), status);
}

void VectorBuilder::add_work(Reg iteration_count) {
  Builder& ir = state_->ir;
  llvm::Function* task = ir.GetInsertBlock()->getParent();
  Reg& counter = state_->work_counter;
  if (counter == nullptr) {
    Builder entry(&task->getEntryBlock(), task->getEntryBlock().begin());
    counter = entry.CreateAlloca(ir.getInt64Ty());
    entry.CreateStore(ir.getInt64(0), counter);
  }
  const Reg total = ir.CreateAdd(ir.CreateLoad(ir.getInt64Ty(), counter), iteration_count);
  ir.CreateStore(total, counter);
  llvm::BasicBlock* due = state_->create_block();
  llvm::BasicBlock* polls = state_->create_block();
  llvm::BasicBlock* done = state_->create_block();
  ir.CreateCondBr(ir.CreateICmpSGT(total, ir.getInt64(kIterationsPerPoll)), due, done,
                  llvm::MDBuilder(state_->context).createUnlikelyBranchWeights());

  ir.SetInsertPoint(due);
  ir.CreateStore(ir.getInt64(0), counter);
  const auto load_field = [&](llvm::Type* type, Reg base, std::size_t offset) {
    return ir.CreateLoad(type, get_field_pointer(ir, base, offset));
  };
  const Reg threads = load_field(ir.getPtrTy(), task->getArg(0), offsetof(Closure, threads));
  const Reg size = load_field(ir.getInt64Ty(), threads, offsetof(LitheThreads, size));
  ir.CreateCondBr(ir.CreateICmpUGT(size, ir.getInt64(offsetof(LitheThreads, poll))), polls, done);

  ir.SetInsertPoint(polls);
  const Reg status =
      ir.CreateCall(llvm::FunctionType::get(ir.getInt32Ty(), {ir.getPtrTy()}, false),
                    load_field(ir.getPtrTy(), threads, offsetof(LitheThreads, poll)), {threads});
  return_unless(ir.CreateIsNull(status), status);
  ir.CreateBr(done);
  ir.SetInsertPoint(done);
}

void VectorBuilder::fail_unless(Reg condition, std::int32_t error_code) {
  return_unless(condition, state_->ir.getInt32(error_code));
}

void VectorBuilder::return_unless(Reg condition, Reg status) {
  Builder& ir = state_->ir;
  llvm::BasicBlock* passed = state_->create_block();
  llvm::BasicBlock* failed = state_->create_block();
  ir.CreateCondBr(condition, passed, failed);
  ir.SetInsertPoint(failed);
  ir.CreateRet(status);
  ir.SetInsertPoint(passed);
}

void VectorBuilder::define_plugin(const std::string& identity, std::size_t kernel_count) {
  Builder& ir = state_->ir;
  const auto make_global = [&](llvm::Constant* contents) {
    return new llvm::GlobalVariable(module(), contents->getType(), true,
                                    llvm::GlobalValue::PrivateLinkage, contents);
  };
  std::vector<llvm::Constant*> kernels(kernel_count);
  for (std::size_t i = 0; i < kernel_count; ++i) kernels[i] = declare_kernel(module(), ir, i);
  std::vector<llvm::Constant*> words(sizeof(LithePlugin) / kWordBytes, ir.getInt64(0));
  const auto get_word = [&](std::size_t offset) -> auto& { return words[offset / kWordBytes]; };
  get_word(offsetof(LithePlugin, size)) = ir.getInt64(sizeof(LithePlugin));
  get_word(offsetof(LithePlugin, abi_version)) = ir.getInt64(LITHE_PLUGIN_ABI_VERSION);
  get_word(offsetof(LithePlugin, name)) =
      make_global(llvm::ConstantDataArray::getString(state_->context, identity));
  get_word(offsetof(LithePlugin, kernel_count)) = ir.getInt64(kernel_count);
  get_word(offsetof(LithePlugin, kernels)) = make_global(
      llvm::ConstantArray::get(llvm::ArrayType::get(ir.getPtrTy(), kernel_count), kernels));

  auto* type = llvm::FunctionType::get(ir.getPtrTy(), {ir.getInt64Ty()}, false);
  llvm::Function* query = declare_function(module(), type, LITHE_PLUGIN_QUERY_SYMBOL);
  query->setVisibility(llvm::Function::ProtectedVisibility);
  begin_function(ir, query, target_);
  ir.CreateRet(make_global(llvm::ConstantStruct::getAnon(words)));
}

}  // namespace lithe::codegen
