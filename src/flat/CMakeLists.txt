tapegrad_core_part(flat buffers.c call.c named.c records.c request.c tape_free.c taped.c)
