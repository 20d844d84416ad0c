/* A user's program for two ranks, which names neither MPI's header nor its libraries. */
#include <tapegrad/dist.h>

int main(void) {
    tg_context *ctx = tg_dist_context_create(NULL);
    tg_dist *dist = tg_dist_create(ctx, NULL);
    double sum = tg_dist_sum(dist, tg_dist_rank(dist) + 1);
    tg_status status = tg_dist_destroy(dist);
    printf("the ranks' sum is %g %s\n", sum, tg_error(ctx));
    tg_context_destroy(ctx);
    return status != TG_OK || sum != 3;
}
