# Turns the page's files into lists of bytes that html.c includes. Editing one reconfigures.
foreach(name page.html page.css chart.js page.js)
  set(source ${CMAKE_CURRENT_LIST_DIR}/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} hex HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${hex}")
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/report/${name}.inc CONTENT "@bytes@ 0\n" @ONLY)
endforeach()
