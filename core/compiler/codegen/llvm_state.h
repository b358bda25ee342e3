// The state that the files of the vector layer share. Nothing outside that layer includes this.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

#include "core/compiler/codegen/vector.h"

namespace lithe::codegen {

struct VectorBuilder::State {
  llvm::LLVMContext context;
  llvm::Module module{"kernels", context};
  llvm::IRBuilder<> ir{context};
  Reg work_counter = nullptr;  // of the current task, once it has one

  llvm::BasicBlock* create_block() {
    return llvm::BasicBlock::Create(context, "", ir.GetInsertBlock()->getParent());
  }
};

}  // namespace lithe::codegen
