# Finds what the enabled parts need, and sets tenstow_includes and tenstow_libraries.

function(tenstow_require variable what option)
  if(NOT ${variable})
    message(FATAL_ERROR "tenstow needs ${what}. Install it and name its prefix in "
                        "CMAKE_PREFIX_PATH, or leave that part out with -D${option}=OFF.")
  endif()
endfunction()

if(DEFINED ENV{CONDA_PREFIX} AND NOT CMAKE_CROSSCOMPILING)
  list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
endif()
set(tenstow_includes "")
set(tenstow_libraries m)

if(TENSTOW_HOSTED)
  find_package(Threads REQUIRED)
  list(APPEND tenstow_libraries Threads::Threads ${CMAKE_DL_LIBS})
endif()

if(TENSTOW_FORMATS)
  find_path(JANSSON_INCLUDE_DIR jansson.h)
  find_library(JANSSON_LIBRARY jansson)
  tenstow_require(JANSSON_INCLUDE_DIR "jansson (jansson.h)" TENSTOW_FORMATS)
  tenstow_require(JANSSON_LIBRARY "jansson (libjansson)" TENSTOW_FORMATS)
  list(APPEND tenstow_includes ${JANSSON_INCLUDE_DIR})
  list(APPEND tenstow_libraries ${JANSSON_LIBRARY})
endif()

if(TENSTOW_ONNXRUNTIME)
  # Its own CMake target has the wrong include path. The library is loaded at run time.
  find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h
            PATH_SUFFIXES onnxruntime onnxruntime/core/session)
  tenstow_require(ONNXRUNTIME_INCLUDE_DIR "ONNX Runtime (onnxruntime_c_api.h)" TENSTOW_ONNXRUNTIME)
  list(APPEND tenstow_includes ${ONNXRUNTIME_INCLUDE_DIR})
endif()

if(TENSTOW_OPENCL)
  find_path(OPENCL_INCLUDE_DIR CL/cl.h)
  tenstow_require(OPENCL_INCLUDE_DIR "the OpenCL headers (CL/cl.h)" TENSTOW_OPENCL)
  list(APPEND tenstow_includes ${OPENCL_INCLUDE_DIR})
endif()

if(TENSTOW_DLPACK)
  find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
  if(DLPACK_INCLUDE_DIR)
    file(STRINGS ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h dlpack_1 REGEX "DLPACK_MAJOR_VERSION 1")
  endif()
  tenstow_require(dlpack_1 "DLPack 1.x (dlpack/dlpack.h)" TENSTOW_DLPACK)
  list(APPEND tenstow_includes ${DLPACK_INCLUDE_DIR})
endif()
