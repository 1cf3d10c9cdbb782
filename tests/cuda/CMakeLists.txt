# The CUDA tests alone, for a GPU machine that has only CMake and the CUDA toolkit:
#
#   cmake -S tests/cuda -B build/cuda && cmake --build build/cuda && ctest --test-dir build/cuda -V
cmake_minimum_required(VERSION 3.21)
project(tenstow_cuda_tests C)
find_package(CUDAToolkit REQUIRED)
foreach(part FORMATS OPENCL DLPACK)
  option(TENSTOW_${part} "" OFF)
endforeach()
add_subdirectory(../.. tenstow EXCLUDE_FROM_ALL)

add_executable(cuda_memory cuda_memory.c)
target_include_directories(cuda_memory PRIVATE ..)
target_compile_definitions(cuda_memory PRIVATE HAVE_CUDA_TOOLKIT)
target_link_libraries(cuda_memory PRIVATE tenstow::static CUDA::cudart)
enable_testing()
add_test(NAME cuda_memory COMMAND cuda_memory)
set_tests_properties(cuda_memory PROPERTIES SKIP_RETURN_CODE 77)
