/* The commands of the tapegrad tool. Each returns the exit status. */
#ifndef TAPEGRAD_TOOLS_COMMANDS_H
#define TAPEGRAD_TOOLS_COMMANDS_H

#include <tapegrad/core.h>
#include <tapegrad/io.h>

enum { EXIT_REFUSED = 1, EXIT_USAGE = 2 };

typedef struct command_line {
    tg_context_options context;
    int repeat;
    bool json, dot;
    tg_optional tolerance;
    const char *out;
    char **files;
    size_t file_count;
} command_line;

int replay_command(tg_context *context, const command_line *line);
int verify_command(tg_context *context, const command_line *line);
int show_command(tg_context *context, const command_line *line);

/* Prints the pending error, if there is one, and gives the exit status for it. */
int report_error(const tg_context *context);

#endif
