find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_INSTALL_PREFIX})

# Only these files see LLVM's headers.
add_library(lithe_vector_layer STATIC abi.cc linker.cc llvm_backend.cc vector.cc)
target_include_directories(lithe_vector_layer SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(lithe_vector_layer PRIVATE lithe_base lldELF lldCommon LLVM)

target_link_libraries(lithe_compiler_core PRIVATE lithe_vector_layer)
target_sources(lithe_compiler_core PRIVATE
  attention.cc
  codegen.cc
  emitter.cc
  expression.cc
  fork_guard.cc
  gemm.cc
  interior.cc
  kernel_function.cc
  loop_nest.cc
  microkernel.cc
  reduction.cc
  scan_scatter.cc
  weight_packing.cc
)
