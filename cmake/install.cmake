# What `cmake --install` gives: libraries, headers, the CMake and pkg-config packages, the command
# and its man page. The installed tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(targets tenstow_static)
if(TENSTOW_HOSTED)
  list(APPEND targets tenstow_shared)
endif()
install(TARGETS ${targets} EXPORT tenstow INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tenstow TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tenstow)

set(packages ${PROJECT_BINARY_DIR}/packages)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tenstow)
install(EXPORT tenstow NAMESPACE tenstow:: FILE tenstow-targets.cmake DESTINATION ${config_dir})
configure_package_config_file(cmake/tenstow-config.cmake.in ${packages}/tenstow-config.cmake
                              INSTALL_DESTINATION ${config_dir} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(${packages}/tenstow-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${packages}/tenstow-config.cmake ${packages}/tenstow-config-version.cmake
        DESTINATION ${config_dir})

file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_private "-lm")
if(TENSTOW_HOSTED)
  list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE pc_dl)
  string(APPEND pc_private " -pthread ${pc_dl}")
endif()
if(TENSTOW_FORMATS)
  string(PREPEND pc_private "\"-L${tenstow_jansson_dir}\" -ljansson ")
endif()
configure_file(cmake/tenstow.pc.in ${packages}/tenstow.pc @ONLY)
install(FILES ${packages}/tenstow.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TENSTOW_ONNXRUNTIME)
  list(APPEND targets tenstow_cli)
  install(TARGETS tenstow_cli)
  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
    message(WARNING "No man page: it is made from the command's --help, which cannot run here "
                    "without CMAKE_CROSSCOMPILING_EMULATOR.")
  else()
    add_custom_command(
      OUTPUT ${packages}/tenstow.1
      COMMAND ${CMAKE_COMMAND} "-DTENSTOW=${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:tenstow_cli>"
              -DVERSION=${PROJECT_VERSION} -DPAGE=${packages}/tenstow.1
              -P ${CMAKE_CURRENT_LIST_DIR}/man.cmake
      DEPENDS tenstow_cli ${CMAKE_CURRENT_LIST_DIR}/man.cmake
      VERBATIM)
    add_custom_target(tenstow_man ALL DEPENDS ${packages}/tenstow.1)
    install(FILES ${packages}/tenstow.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  endif()
endif()

# Dependencies from outside the system's folders, such as a conda environment, must still load.
if(NOT DEFINED CMAKE_INSTALL_RPATH_USE_LINK_PATH)
  set_target_properties(${targets} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
