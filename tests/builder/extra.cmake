target_link_options(builder_random_graphs PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
