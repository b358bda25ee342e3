target_sources(lithe_compiler_core PRIVATE
  calls.cc
  contractions.cc
  element_expressions.cc
  environment.cc
  expression_printer.cc
  expressions.cc
  flow.cc
  kernels.cc
  lexer.cc
  library.cc
  literals.cc
  primitives.cc
  printer.cc
  program.cc
  syntax.cc
  values.cc
)
