/* Chooses a context's back end by its device name. */
#include "tape/context.h"
#include <string.h>

tg_status tgi_open_device(const tg_context_options *options, tgi_cache *host, tgi_backend **backend,
                          char message[TGI_MESSAGE_SIZE]) {
    if (!options->device || strcmp(options->device, "cpu") == 0)
        return tgi_cpu_create(options, host, backend, message);
    (void)snprintf(message, TGI_MESSAGE_SIZE, "device \"%s\" is unavailable", options->device);
    return TG_ERROR_DEVICE;
}
