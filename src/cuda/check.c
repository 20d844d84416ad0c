/* The search for the first bad value. Many blocks narrow a long array down to suspects, and one block judges these. */
#include "cuda/device.h"

bool tgi_cuda_check(tgi_cuda *cuda, const tgi_check_args *a) {
    tgi_search_args search = {.check = *a};
    while (search.check.count) {
        uint64_t parts = tgi_ceil_div(search.check.count, TGI_SEARCH_PART);
        search.suspects.data = NULL;
        if ((parts > 1 && !tgi_cuda_scratch(cuda, TG_F64, parts, &search.suspects)) ||
            !tgi_cuda_run(cuda, TGI_DEVICE_first_fault, TG_F32, &search, tgi_block_per_item(parts)))
            return false;
        search.check.in = search.suspects;
        search.check.count = parts > 1 ? parts : 0;
    }
    return true;
}
