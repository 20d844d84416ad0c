/* A fuzzer's input as a sequence of choices. Once it is used up, every choice is the first. */
#ifndef TESTS_FUZZ_CHOICES_H
#define TESTS_FUZZ_CHOICES_H

#include <stdint.h>
#include <stdlib.h>

typedef struct choices {
    const uint8_t *next, *end;
} choices;

/* The input that is running. The fuzzer defines it. */
extern choices input;

#define require(condition) ((condition) ? (void)0 : abort())

static inline uint32_t below(uint32_t limit) { return input.next < input.end ? *input.next++ % limit : 0; }

#define PICK(array) (array)[below(sizeof(array) / sizeof *(array))]
#define ONE_OF(type, ...) PICK(((type[]){__VA_ARGS__}))
#define OR_NULL(pointer) (below(64) == 63 ? NULL : (pointer))

static inline double some_real(void) {
    static const double reals[] = {1, 0.5, -2, 0, 1e-46, 1e39, -1e308, __builtin_inf(), __builtin_nan("")};
    return PICK(reals);
}

#endif
