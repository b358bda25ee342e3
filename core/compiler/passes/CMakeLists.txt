target_sources(lithe_compiler_core PRIVATE
  attention.cc
  constant_analysis.cc
  data_flow.cc
  dead_code.cc
  fast_math.cc
  filters.cc
  fuse_dequantize.cc
  fusion.cc
  layout.cc
  one_hot.cc
  precision_analysis.cc
  promote_to_float32.cc
  split_reductions.cc
  value_facts.cc
)
