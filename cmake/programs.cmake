# Tests, examples, benchmarks and fuzz replays: one program for each C file.
#
#   tests/LAYER/test_NAME.c   the cmocka test LAYER_NAME, with the folder's other C files
#   examples/NAME.c           bin/NAME, which sees only the public headers
#   bench/NAME.c              bin/bench_NAME
#   fuzz/NAME.c               bin/fuzz_NAME, which replays the files that it is given
#
# A folder's extra.cmake can add to its programs.

find_path(CMOCKA_INCLUDE_DIR cmocka.h)
find_library(CMOCKA_LIBRARY cmocka)
tenstow_require(CMOCKA_LIBRARY "cmocka" TENSTOW_TESTS)

function(tenstow_add_program target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE tenstow::static)
  target_include_directories(${target} SYSTEM PRIVATE ${tenstow_includes})
endfunction()

function(tenstow_add_test target)
  tenstow_add_program(${target} ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_include_directories(${target} SYSTEM PRIVATE ${CMOCKA_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE ${CMOCKA_LIBRARY})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${target} COMMAND ${target})
  set_tests_properties(${target} PROPERTIES TIMEOUT 600 ENVIRONMENT
                       "ORT_DISABLE_TELEMETRY=1;TENSTOW_CACHE=${PROJECT_BINARY_DIR}/tests/cache")
endfunction()

foreach(layer ${tenstow_layers})
  file(GLOB tests CONFIGURE_DEPENDS tests/${layer}/test_*.c)
  file(GLOB helpers CONFIGURE_DEPENDS tests/${layer}/*.c)
  list(FILTER helpers EXCLUDE REGEX "/(test|tool)_[^/]*$")
  foreach(test ${tests})
    string(REGEX REPLACE ".*/test_(.*)\\.c" "${layer}_\\1" target ${test})
    tenstow_add_test(${target} ${test} ${helpers})
  endforeach()
  # Programs that the Python tests drive.
  file(GLOB tools CONFIGURE_DEPENDS tests/${layer}/tool_*.c)
  foreach(tool ${tools})
    cmake_path(GET tool STEM target)
    tenstow_add_program(${target} ${tool})
    target_include_directories(${target} PRIVATE src tests)
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  endforeach()
  include(tests/${layer}/extra.cmake OPTIONAL)
endforeach()

if(NOT TENSTOW_ONNXRUNTIME)
  return()
endif()

file(GLOB programs CONFIGURE_DEPENDS examples/*.c bench/*.c fuzz/*.c)
list(FILTER programs EXCLUDE REGEX "/fuzz/replay.c$")
foreach(program ${programs})
  cmake_path(GET program STEM name)
  if(program MATCHES "/examples/[^/]*$")
    tenstow_add_program(${name} ${program})
  elseif(program MATCHES "/bench/[^/]*$")
    tenstow_add_program(bench_${name} ${program})
    target_include_directories(bench_${name} PRIVATE src tests)
  else()
    if(TENSTOW_SANITIZE MATCHES fuzzer)
      tenstow_add_program(fuzz_${name} ${program})
      target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    else()
      tenstow_add_program(fuzz_${name} ${program} fuzz/replay.c)
    endif()
    target_include_directories(fuzz_${name} PRIVATE src)
  endif()
endforeach()
include(examples/extra.cmake OPTIONAL)
