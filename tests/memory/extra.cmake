tenstow_add_test(memory_cuda tests/cuda/cuda_memory.c)
set_tests_properties(memory_cuda PROPERTIES SKIP_RETURN_CODE 77)

# The same program again, finding a stand-in for the driver.
add_library(cuda_stand_in MODULE tests/cuda/stand_in_driver.c)
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/stand_in)
add_test(NAME memory_cuda_stand_in COMMAND memory_cuda)
set_tests_properties(memory_cuda_stand_in PROPERTIES
                     ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/stand_in)

find_library(OPENCL_LIBRARY OpenCL)
tenstow_require(OPENCL_LIBRARY "the OpenCL loader" TENSTOW_TESTS)
target_link_libraries(memory_opencl PRIVATE ${OPENCL_LIBRARY})

enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
tenstow_add_test(memory_tensorrt tests/memory/test_tensorrt.cpp)
target_include_directories(memory_tensorrt PRIVATE tests/memory/stand_in)

# The adapter against NVIDIA's own headers. It is compiled, and not run.
set(TENSORRT_ROOT "$ENV{TENSORRT_ROOT}" CACHE PATH "A folder with include/NvInferRuntime.h")
if(TENSORRT_ROOT)
  find_package(CUDAToolkit REQUIRED)
  add_library(tensorrt_headers OBJECT include/tenstow/tensorrt.hpp)
  set_source_files_properties(include/tenstow/tensorrt.hpp PROPERTIES LANGUAGE CXX)
  target_include_directories(tensorrt_headers PRIVATE include)
  target_include_directories(tensorrt_headers SYSTEM PRIVATE ${TENSORRT_ROOT}/include
                                                             ${CUDAToolkit_INCLUDE_DIRS})
endif()
