set(sources
  activation.cc
  arithmetic.cc
  attention.cc
  axes.cc
  containers.cc
  contraction.cc
  control_flow.cc
  conversion.cc
  convolution.cc
  einsum.cc
  extern.cc
  functions.cc
  fused.cc
  generation.cc
  group_query_attention.cc
  heads.cc
  indexing.cc
  library_calls.cc
  movement.cc
  multi_head_attention.cc
  node.cc
  normalization.cc
  pooling.cc
  quantization.cc
  recurrent.cc
  reduction.cc
  resize.cc
  sampling.cc
  shapes.cc
  signal.cc
  table.cc
  tensors.cc
  window.cc
)
target_sources(lithe_compiler_core PRIVATE ${sources})
# An operator's function runs once for each node, so a higher optimization level only slows the build.
set_source_files_properties(${sources} TARGET_DIRECTORY lithe_compiler_core PROPERTIES
                            COMPILE_OPTIONS -Og)
