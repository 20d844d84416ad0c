/* The group that each case of test_dist_group runs in, on every rank at once. */
#ifndef TESTS_DIST_FIXTURE_H
#define TESTS_DIST_FIXTURE_H

#include "core/counting_allocator.h"
#include "emulated_nccl.h"
#include "training.h"

#include <mpi.h>

enum { SMALL_BUCKET = 256 };

extern int rank, ranks, last;
extern const char *device;
extern bool with_nccl;
extern emulated_nccl_state *emulated; /* NULL unless NCCL is the stand-in */
extern ledger accounts;
extern tg_context *ctx;
extern tg_dist *dist;

void open_group(size_t bucket_bytes, double timeout_seconds);
void close_group(void);
void reopen_group(size_t bucket_bytes);
int set_up(void **state);
int tear_down(void **state);
#define GROUP_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

void need_several_ranks(void);
bool equals_rank_0(tg_tensor tensor);
/* It frees the dict. */
void assert_equal_on_all_ranks(tg_state_dict *dict);

/* A layer with a parameter of one element, a 1, under each name. */
tg_layer *holder_of(const char *const *names);
void set_gradient(tg_layer *model, const char *name, double value);

int run_backward_cases(void);
int run_memory_cases(void);
int run_timeout_cases(void);

#endif
