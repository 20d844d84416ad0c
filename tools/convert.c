/* tapegrad convert: writes a model in another format. */
#include "commands.h"

int convert_command(tg_context *context, const command_line *line) {
    const char *out = line->files[1];
    model_save *save = model_writer(out);
    if (!save) {
        fprintf(stderr, "tapegrad: convert writes a file that ends in .onnx, .tape or .safetensors, not '%s'\n", out);
        return EXIT_USAGE;
    }
    if (save == tg_weights_save && is_same_entry(out, line->files[0])) {
        tg_fail(context, TG_ERROR_ARGUMENT, "%s: the weights alone would replace the model; name another file", out);
        return report_error(context);
    }
    tg_layer *model = load_model(context, line->files[0]);
    tg_layer *unfixed = line->free_batch ? tg_graph_unfix_batch(model) : NULL;
    if (tg_error_status(context) == TG_OK)
        save(unfixed ? unfixed : model, out);
    tg_layer_destroy(unfixed);
    tg_layer_destroy(model);
    return report_error(context);
}
