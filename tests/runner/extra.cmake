foreach(call malloc calloc realloc free mmap64 mremap munmap)
  target_link_options(tool_scarcity PRIVATE LINKER:--wrap=${call})
endforeach()
