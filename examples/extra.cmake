# two_backends has OpenCL kernels of its own, so unlike the library it links to the loader.
if(TENSTOW_OPENCL)
  find_library(OPENCL_LIBRARY OpenCL)
  tenstow_require(OPENCL_LIBRARY "the OpenCL loader" TENSTOW_TESTS)
  target_link_libraries(two_backends PRIVATE ${OPENCL_LIBRARY})
else()
  set_target_properties(two_backends PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
