lithe_test(operator_table_test SOURCES internal_error_test.cc table_test.cc
           LIBRARIES lithe_compiler_core)
target_compile_definitions(operator_table_test PRIVATE
                           LITHE_OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")
