tapegrad_core_part(backend cache.c)
