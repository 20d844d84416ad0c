/* Partial loads and stores, for instruction sets without masks. They copy bits, so they serve `counts` too. */
#ifndef TGI_CPU_VECTOR_LANE_LOOPS_H
#define TGI_CPU_VECTOR_LANE_LOOPS_H

typedef scalar __attribute__((may_alias)) lane_bits;

TGI_FORCE_INLINE real load_part(const scalar *from, uint32_t lanes) {
    real value = {0};
    for (uint32_t lane = 0; lane < LANES - 1; lane++)
        if (lane < lanes)
            value[lane] = ((const lane_bits *)from)[lane];
    return value;
}

TGI_FORCE_INLINE void store_part(scalar *to, uint32_t lanes, real value) {
    for (uint32_t lane = 0; lane < LANES - 1; lane++)
        if (lane < lanes)
            ((lane_bits *)to)[lane] = value[lane];
}

#endif
