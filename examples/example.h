/* What the example programs share: their command line and their ending. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <tapegrad/tapegrad.h>

/* Where Debian's and Ubuntu's package dataset-fashion-mnist puts the IDX files. */
#define FASHION_MNIST_FOLDER "/usr/share/datasets/fashion-mnist"

/* A program takes --threads, --device, and each option for which it gives a default. "" makes an option required. */
typedef struct arguments {
    const char *data, *weights, *out, *device;
    int epochs, size, threads;
} arguments;

/* Prints the usage and exits for --help or a wrong command line. */
arguments parse_arguments(int argc, char **argv, arguments defaults);

/* Prints any pending error, destroys the context and returns the program's exit status. */
int finish(tg_context *context);

/* The share of a loader's samples that the model classifies rightly in eval mode. */
double accuracy(tg_layer *model, tg_loader *loader);

#endif
