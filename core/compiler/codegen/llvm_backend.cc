#include "core/compiler/codegen/llvm_backend.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/SHA256.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "core/base/error.h"

namespace lithe::codegen {
namespace {

// The generators have already vectorized, unrolled and inlined, so these only simplify addresses.
constexpr llvm::StringRef kPasses =
    "function(early-cse,simplifycfg,instcombine<no-verify-fixpoint>,loop-mssa(licm),early-cse,"
    "adce)";

LlvmOwner<llvm::TargetMachine> make_target_machine(const Target& target) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
  });
  const llvm::Triple triple{std::string(target.llvm_triple)};
  std::string reason;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(triple, reason);
  if (backend == nullptr) fail("cannot generate code for {}: {}", target.name, reason);
  return LlvmOwner<llvm::TargetMachine>(backend->createTargetMachine(
      triple, target.llvm_cpu, target.llvm_features, {}, llvm::Reloc::PIC_));
}

struct Optimizer {
  explicit Optimizer(llvm::TargetMachine& machine) : builder(&machine) {}

  void run(llvm::Module& module) {
    builder.registerLoopAnalyses(loops);
    builder.registerFunctionAnalyses(functions);
    builder.registerCGSCCAnalyses(call_graphs);
    builder.registerModuleAnalyses(modules);
    builder.crossRegisterProxies(loops, functions, call_graphs, modules);
    llvm::cantFail(builder.parsePassPipeline(passes, kPasses));
    passes.run(module, modules);
  }

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder;
  llvm::ModulePassManager passes;
};

}  // namespace

std::string compile_object(VectorBuilder& builder) {
  llvm::Module& module = builder.module();
  const LlvmOwner<llvm::TargetMachine> machine = make_target_machine(builder.target());
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  std::string report;
  llvm::raw_string_ostream errors(report);
  if (llvm::verifyModule(module, &errors))
    fail_internal("a generated kernel is invalid: {}", report);
  LlvmOwner<Optimizer>(new Optimizer(*machine))->run(module);

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  const LlvmOwner<llvm::legacy::PassManager> backend(new llvm::legacy::PassManager);
  machine->addPassesToEmitFile(*backend, stream, nullptr, llvm::CodeGenFileType::ObjectFile);
  backend->run(module);
  return std::string(object);
}

std::string compute_identity(std::span<const std::string> objects) {
  constexpr std::size_t kDigestBytes = 16;
  llvm::SHA256 hash;
  for (const std::string& object : objects) hash.update(object);
  return "kernels-" + llvm::toHex(llvm::ArrayRef(hash.final().data(), kDigestBytes), true);
}

}  // namespace lithe::codegen
