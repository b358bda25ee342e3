target_sources(lithe_compiler_core PRIVATE
  attention_schedule.cc
  cost_model.cc
  gemm_schedule.cc
  loop_schedule.cc
  microkernels.cc
  target.cc
)
