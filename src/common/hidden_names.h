#ifndef TGI_COMMON_HIDDEN_NAMES_H
#define TGI_COMMON_HIDDEN_NAMES_H

#include "common/words.h"

/* Whether an entry of a folder is none of the user's data. The tool must pass over the same ones as the data sets. */
static inline bool tgi_is_hidden(const char *name) { return *name == '.' || TGI_IS_AMONG(name, "__MACOSX", "@eaDir"); }

#endif
