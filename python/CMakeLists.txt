# The Python package. A development build leaves it importable from this folder of the build tree.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('include'))"
                OUTPUT_VARIABLE python_include OUTPUT_STRIP_TRAILING_WHITESPACE)
find_file(PYTHON_HEADER Python.h PATHS ${python_include} NO_DEFAULT_PATH NO_CACHE)
tenstow_require(PYTHON_HEADER "Python's headers (${python_include}/Python.h)" TENSTOW_PYTHON)
execute_process(COMMAND ${Python_EXECUTABLE} -m cython --version OUTPUT_VARIABLE cython ERROR_QUIET)
tenstow_require(cython "Cython 3.1 or later, in ${Python_EXECUTABLE}" TENSTOW_PYTHON)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tenstow)
file(GLOB core CONFIGURE_DEPENDS core/*)
add_custom_command(
  OUTPUT _core.c
  COMMAND ${Python_EXECUTABLE} -m cython -3 -Werror --module-name tenstow._core core/_core.pyx
          -o ${CMAKE_CURRENT_BINARY_DIR}/_core.c
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${core}
  VERBATIM)
add_library(tenstow_python MODULE ${CMAKE_CURRENT_BINARY_DIR}/_core.c)
add_dependencies(tenstow_python tenstow_cli)
set_target_properties(tenstow_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
                                                LIBRARY_OUTPUT_DIRECTORY ${package})
target_include_directories(tenstow_python SYSTEM PRIVATE ${python_include})
target_compile_definitions(tenstow_python PRIVATE Py_LIMITED_API=0x030B0000)
# Cython's code is not ours to keep free of warnings, and gains nothing from -O3.
target_compile_options(tenstow_python PRIVATE -Wno-error -Wno-shadow -Wno-unused
                                              $<$<CONFIG:Release>:-O2>)
# The library stays private, so that another libtenstow in the process cannot be mixed with it.
target_link_libraries(tenstow_python PRIVATE tenstow::static)
target_link_options(tenstow_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py tenstow/*.py*)
if(NOT SKBUILD)
  file(MAKE_DIRECTORY ${package})
  foreach(module ${modules} tenstow/py.typed)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
  return()
endif()

find_program(PATCHELF patchelf)
tenstow_require(PATCHELF patchelf TENSTOW_PYTHON)
install(FILES _tenstow_launcher.py DESTINATION . COMPONENT python)
install(TARGETS tenstow_python DESTINATION tenstow COMPONENT python)
install(TARGETS tenstow_cli DESTINATION tenstow/bin COMPONENT python)
configure_file(bundle.cmake.in bundle.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/bundle.cmake COMPONENT python)
