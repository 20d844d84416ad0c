/* topk_mask in linear time: a radix selection finds the k-th largest entry of each row. */
#include "cpu/cpu.h"
#include "math/reduce.h"

enum { SHORT_ROW = 48, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

#define SIGN_BIT ((uint64_t)1 << 63)

/* An unsigned number that orders as the element does, with both zeros alike. */
static uint64_t order_key(tgi_array array, uint64_t index) {
    if (array.dtype == TG_I64)
        return (uint64_t)((const int64_t *)array.data)[index] ^ SIGN_BIT;
    double value = tgi_load_double(array, index) + 0.0;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static bool has_nan(tgi_array row, uint64_t length) {
    for (uint64_t i = 0; i < length; i++)
        if (isnan(tgi_load_double(row, i)))
            return true;
    return false;
}

static void select_row(tgi_array out, tgi_array in, uint64_t length, uint64_t k) {
    uint64_t threshold = 0, known = 0, ties = tgi_min(k, length);
    for (int shift = 64 - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        uint32_t histogram[DIGITS] = {0};
        for (uint64_t i = 0; i < length; i++) {
            uint64_t key = order_key(in, i);
            histogram[key >> shift & (DIGITS - 1)] += (key & known) == threshold;
        }
        uint64_t digit = DIGITS - 1;
        for (; digit && histogram[digit] < ties; digit--)
            ties -= histogram[digit];
        threshold |= digit << shift;
        known |= (uint64_t)(DIGITS - 1) << shift;
        if (histogram[digit] == ties)
            break;
    }
    for (uint64_t i = 0; i < length; i++) {
        uint64_t key = order_key(in, i) & known;
        bool takes_tie = key == threshold && ties;
        ties -= takes_tie;
        tgi_store_double(out, i, key > threshold || takes_tie);
    }
}

static void rows_task(const void *job, uint64_t begin, uint64_t end, uint32_t worker) {
    (void)worker;
    const tgi_rank_args *a = job;
    for (uint64_t first = begin * a->length; first < end * a->length; first += a->length) {
        tgi_array row = tgi_array_at(a->in, first);
        if (a->length > SHORT_ROW && !has_nan(row, a->length))
            select_row(tgi_array_at(a->out, first), row, a->length, a->k);
        else
            for (uint64_t i = 0; i < a->length; i++)
                topk_mask_item(a, first + i);
    }
}

tg_status tgi_cpu_topk_mask(tgi_cpu *cpu, const void *arguments) {
    const tgi_rank_args *a = arguments;
    tgi_parallel_for(cpu, tgi_grid_of(a->outer, (uint64_t)a->length * 64), rows_task, a);
    return TG_OK;
}
