# These programs use ONNX Runtime through its own header.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
tenstow_require(ONNXRUNTIME_INCLUDE_DIR "ONNX Runtime's headers" TENSTOW_TESTS)
target_include_directories(engines_host_threads SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_include_directories(tool_beside_plain SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
