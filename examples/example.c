#include "example.h"

#include <getopt.h>
#include <limits.h>
#include <stdlib.h>

typedef struct flag {
    const char *name, *help;
    const char **text;
    int *number;
} flag;

static bool is_taken(flag option) { return option.text ? *option.text != NULL : *option.number != 0; }

static _Noreturn void exit_with_usage(const char *program, const flag *flags, int count, int status) {
    FILE *stream = status ? stderr : stdout;
    fprintf(stream, "usage: %s [options]\n", program);
    for (const flag *at = flags; at < flags + count; at++) {
        fprintf(stream, "  --%-8s %s", at->name, at->help);
        if (at->text && is_taken(*at))
            fprintf(stream, " (%s)", **at->text ? *at->text : "required");
        else if (is_taken(*at))
            fprintf(stream, " (%d)", *at->number);
        fputc('\n', stream);
    }
    exit(status);
}

static bool set(flag option, const char *program, const char *value) {
    if (option.text) {
        *option.text = value;
        return true;
    }
    char *end = NULL;
    long number = strtol(value, &end, 10);
    if (*end || number < 1 || number > INT_MAX) {
        fprintf(stderr, "%s: --%s takes a whole number from 1, not \"%s\"\n", program, option.name, value);
        return false;
    }
    *option.number = (int)number;
    return true;
}

arguments parse_arguments(int argc, char **argv, arguments defaults) {
    arguments given = defaults;
    given.device = "cpu";
    const flag known[] = {
        {"data", "the folder of the data set", &given.data, NULL},
        {"weights", "the safetensors file to start from", &given.weights, NULL},
        {"out", "the file to write", &given.out, NULL},
        {"epochs", "passes over the data", NULL, &given.epochs},
        {"size", "the side of the images, in pixels", NULL, &given.size},
        {"device", "cpu, cuda or cuda:N", &given.device, NULL},
        {"threads", "CPU threads (all)", NULL, &given.threads},
    };
    enum { KNOWN = sizeof known / sizeof *known };
    flag flags[KNOWN];
    struct option options[KNOWN + 2] = {{"help", no_argument, NULL, 'h'}};
    int count = 0;
    for (int i = 0; i < KNOWN; i++) {
        if (is_taken(known[i]) || known[i].number == &given.threads) {
            options[count + 1] = (struct option){known[i].name, required_argument, NULL, count};
            flags[count++] = known[i];
        }
    }
    const arguments shown = given;
    int status = -1;
    for (int found; status < 0 && (found = getopt_long(argc, argv, "h", options, NULL)) != -1;)
        if (found >= count || !set(flags[found], argv[0], optarg))
            status = found == 'h' ? 0 : 2;
    if (status < 0 && optind < argc) {
        fprintf(stderr, "%s: unexpected argument \"%s\"\n", argv[0], argv[optind]);
        status = 2;
    }
    for (int i = 0; status < 0 && i < count; i++) {
        if (flags[i].text && !**flags[i].text) {
            fprintf(stderr, "%s: --%s needs a value\n", argv[0], flags[i].name);
            status = 2;
        }
    }
    if (status < 0)
        return given;
    given = shown;
    exit_with_usage(argv[0], flags, count, status);
}

int finish(tg_context *context) {
    bool failed = tg_error_status(context) != TG_OK;
    if (failed)
        fprintf(stderr, "error: %s\n", tg_error(context));
    tg_context_destroy(context);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

double accuracy(tg_layer *model, tg_loader *loader) {
    double right = 0;
    tg_layer_eval(model);
    for (tg_batch batch; tg_loader_next(loader, &batch);) {
        tg_scope scope = tg_no_grad_begin(tg_layer_context(model));
        tg_tensor predicted = tg_argmax(tg_forward(model, tg_batch_inputs(batch)), 1, false);
        right += tg_item(tg_sum(tg_eq(predicted, tg_batch_targets(batch)), TG_NO_DIMS, false));
        tg_scope_end(scope);
    }
    tg_layer_train(model);
    return right / (double)tg_loader_sample_count(loader);
}
