find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

target_sources(lithe_compiler_core PRIVATE dim_param_specialization.cc external_data.cc import.cc
                                           model_file.cc model_parser.cc order.cc satisfiability.cc)
target_link_libraries(lithe_compiler_core PRIVATE onnx_proto)
