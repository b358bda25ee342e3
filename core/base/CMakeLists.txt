add_library(lithe_base STATIC
  bytecode.cc cpu.cc cpu_quota.cc dtype.cc file.cc source_file.cc tensor.cc thread_pool.cc)
target_link_libraries(lithe_base PUBLIC lithe_schema fmt::fmt Threads::Threads)
