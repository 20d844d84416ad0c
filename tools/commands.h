/* The commands of the tapegrad tool. Each returns the exit status. */
#ifndef TAPEGRAD_TOOLS_COMMANDS_H
#define TAPEGRAD_TOOLS_COMMANDS_H

#include "system/files.h"
#include <tapegrad/core.h>
#include <tapegrad/graph.h>
#include <tapegrad/io.h>

enum { EXIT_REFUSED = 1, EXIT_USAGE = 2 };
enum { LONGEST_SIDE = 16384 };

typedef enum augmentation { AUGMENT_IF_LONG, AUGMENT_NONE, AUGMENT_LIGHT, AUGMENT_STRONG } augmentation;

typedef struct command_line {
    tg_context_options context;
    int repeat;
    bool json, dot, train, free_batch, peak_memory;
    tg_optional tolerance;
    const char *inputs, *out;
    char **files;
    size_t file_count;
    /* Of train and predict. Zero leaves the choice to the command. */
    const char *data, *masks, *classes, *report;
    int epochs, batch, top;
    double rate, validation;
    tg_dims size;
    tg_per_channel mean, std;
    tg_optional ignored_label, cache;
    augmentation augmentation;
    bool has_validation, freeze, balance, no_flip, resume, csv;
} command_line;

int replay_command(tg_context *context, const command_line *line);
int run_command(tg_context *context, const command_line *line);
int convert_command(tg_context *context, const command_line *line);
int verify_command(tg_context *context, const command_line *line);
int show_command(tg_context *context, const command_line *line);
int train_command(tg_context *context, const command_line *line);
int predict_command(tg_context *context, const command_line *line);

/* folders.c: creates a folder and those above it. The first leaves the cause in errno, and the second raises it. */
bool make_folders(const char *folder);
void make_folder(tg_context *context, const char *folder);
/* Raises an error about `file` unless a file can be made in its folder. */
void check_can_create(tg_context *context, const char *folder, const char *file);
bool is_same_entry(const char *first, const char *second);
const char *name_in(const char *path); /* Its last part, with any slashes that follow it. */
typedef struct subfolders {
    size_t count;
    char first[TGI_PATH_SIZE]; /* Its name, or "". */
} subfolders;
/* The visible ones that have one of `names`, in any case of letters, or all if that is NULL. */
subfolders find_subfolders(const char *folder, const char *const *names);
/* Warns of the images in and below a folder whose formats are not read. */
void tell_of_other_images(const char *folder);

/* Prints the pending error, if there is one, and gives the exit status for it. */
int report_error(const tg_context *context);

/* reports.c: one line about a file, in JSON if that is asked for. `error` is NULL for a file that ran. */
void report_run(const command_line *line, const char *file, const char *error, double milliseconds, int64_t peak_bytes);
void print_text(const char *text); /* Text from a file must neither end a quoted string nor steer a terminal. */
void print_name(const char *text); /* The same outside quotes. */
void print_dot_text(const char *text);
void print_json_string(const char *text);
const char *without_path(const char *message, const char *path);
double median_ms(double *seconds, size_t count); /* It sorts them, and takes NULL. */

/* models.c: the graph in a file, or NULL with an error raised. */
tg_layer *load_model(tg_context *context, const char *path);
bool is_onnx(const char *path);
/* The call that saves a model as `path` ends, or NULL. */
typedef tg_status model_save(const tg_layer *model, const char *path);
model_save *model_writer(const char *path);
/* Those of a file, or random ones if `path` is NULL, with room for the outputs after them. For tg_free(). */
tg_tensor *model_inputs(const tg_layer *model, const char *path);

#endif
