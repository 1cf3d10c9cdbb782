# Finds what the enabled parts need, and sets tenstow_includes and tenstow_libraries.

# Finds a header, which must have a line that matches `recent`, and adds its folder to the includes.
function(tenstow_require_header variable header recent what option)
  set(lines "")
  set(older "")
  find_path(${variable} ${header} ${ARGN})
  if(EXISTS "${${variable}}/${header}")
    file(STRINGS ${${variable}}/${header} lines REGEX "${recent}")
    set(older ", and the one in ${${variable}} is older")
  endif()
  if(NOT lines)
    unset(${variable} CACHE) # So that the next attempt looks again.
  endif()
  tenstow_require(lines "${what} (${header})${older}" ${option})
  set(tenstow_includes ${tenstow_includes} ${${variable}} PARENT_SCOPE)
endfunction()

if(DEFINED ENV{CONDA_PREFIX} AND NOT CMAKE_CROSSCOMPILING)
  list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
endif()
if(SKBUILD)
  # pip may be running in a conda environment that is not active, or in a venv made from one.
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(sys.base_prefix, end='')"
                  OUTPUT_VARIABLE python_prefix)
  list(APPEND CMAKE_PREFIX_PATH ${python_prefix})
endif()
set(tenstow_includes "")
set(tenstow_libraries m)

if(TENSTOW_PYTHON AND NOT TENSTOW_ONNXRUNTIME)
  message(FATAL_ERROR "The Python package needs TENSTOW_HOSTED, TENSTOW_FORMATS and "
                      "TENSTOW_ONNXRUNTIME, and one of them is off.")
endif()

if(TENSTOW_HOSTED)
  find_package(Threads REQUIRED)
  list(APPEND tenstow_libraries Threads::Threads ${CMAKE_DL_LIBS})
endif()

if(TENSTOW_FORMATS)
  tenstow_require_header(JANSSON_INCLUDE_DIR jansson.h json_object_getn
                         "jansson 2.14 or later" TENSTOW_FORMATS)
  # From the same prefix as the header, if it is there.
  find_library(JANSSON_LIBRARY jansson HINTS ${JANSSON_INCLUDE_DIR}/../lib)
  tenstow_require(JANSSON_LIBRARY "jansson (libjansson)" TENSTOW_FORMATS)
  cmake_path(GET JANSSON_LIBRARY PARENT_PATH tenstow_jansson_dir)
  list(APPEND tenstow_libraries $<BUILD_INTERFACE:${JANSSON_LIBRARY}>
                                $<INSTALL_INTERFACE:tenstow::jansson>)
endif()

if(TENSTOW_ONNXRUNTIME)
  # Compiled in from its header.
  tenstow_require_header(XXHASH_INCLUDE_DIR xxhash.h XXH3_128bits "xxHash 0.8 or later"
                         TENSTOW_ONNXRUNTIME)
endif()

if(TENSTOW_OPENCL)
  tenstow_require_header(OPENCL_INCLUDE_DIR CL/cl.h CL_VERSION_1_2
                         "the headers of OpenCL 1.2 or later" TENSTOW_OPENCL)
endif()

if(TENSTOW_DLPACK)
  tenstow_require_header(DLPACK_INCLUDE_DIR dlpack/dlpack.h "DLPACK_MAJOR_VERSION 1"
                         "DLPack 1.x" TENSTOW_DLPACK)
endif()
