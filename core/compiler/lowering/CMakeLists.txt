target_sources(lithe_compiler_core PRIVATE
  deduplicate_constants.cc
  encode_weights.cc
  invert_layout.cc
  lower_gemv.cc
  lower_int8_matmul.cc
  outline.cc
  pack.cc
  stages.cc
  tile_and_fuse.cc
  toom_cook.cc
  winograd.cc
  winograd_tiling.cc
)
