# Copy this directory to start a plugin of your own.
cmake_minimum_required(VERSION 3.22...4.4)
project(lithe_example_plugins LANGUAGES C CXX)

if(NOT TARGET lithe::plugin)
  find_package(lithe REQUIRED)
endif()

add_library(scale MODULE scale.c)
target_link_libraries(scale PRIVATE lithe::plugin)

add_library(above MODULE above.cc)
target_link_libraries(above PRIVATE lithe::plugin)
