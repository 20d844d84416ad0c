/* Loads and stores of f16 and bf16. They are calls, so that the f32 code around them stays small. */
#ifndef TGI_CPU_VECTOR_HALVES_H
#define TGI_CPU_VECTOR_HALVES_H

TGI_FORCE_INLINE halves narrow_to_bf16(real value) {
    counts bits = (counts)value, is_nan = (counts)((bits & 0x7fffffffU) > 0x7f800000U);
    counts rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16, quiet = bits >> 16 | 0x40;
    return __builtin_convertvector((is_nan & quiet) | (~is_nan & rounded), halves);
}

static __attribute__((noinline, unused)) real load_halves(const uint16_t *from, tg_dtype dtype, uint32_t lanes) {
    halves bits = {0};
    if (lanes == LANES)
        memcpy(&bits, from, sizeof bits);
    else
        memcpy(&bits, from, lanes * sizeof *from);
    return dtype == TG_F16 ? widen_f16(bits) : (real)(__builtin_convertvector(bits, counts) << 16);
}

static __attribute__((noinline, unused)) void store_halves(uint16_t *to, tg_dtype dtype, uint32_t lanes, real value) {
    halves bits = dtype == TG_F16 ? narrow_to_f16(value) : narrow_to_bf16(value);
    if (lanes == LANES)
        memcpy(to, &bits, sizeof bits);
    else
        memcpy(to, &bits, lanes * sizeof *to);
}

#endif
