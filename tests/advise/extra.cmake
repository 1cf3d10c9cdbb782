target_include_directories(tool_advisor SYSTEM PRIVATE ${CMOCKA_INCLUDE_DIR})
target_link_libraries(tool_advisor PRIVATE ${CMOCKA_LIBRARY})
