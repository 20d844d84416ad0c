/* Geometries through the real cuDNN library, which checks descriptors without a GPU. */
#include "cuda/descriptors.h"
#include "cuda_support.h"

static tgi_problem random_problem(tgi_operation operation) {
    bool pool = operation >= TGI_AVERAGE_FORWARD;
    tgi_problem problem = {operation, (tg_dtype)draw(TG_F32, TG_BF16), .groups = 1};
    problem.count_padding = draw(0, 1);
    problem.batch = draw(1, 5);
    problem.groups = pool ? 1 : draw(1, 3);
    problem.in_channels = problem.groups * draw(1, 9);
    problem.out_channels = pool ? problem.in_channels : problem.groups * draw(1, 9);
    for (int side = 0; side < TGI_OPERANDS; side++)
        problem.alignment[side] = 8 << draw(0, 1);
    tgi_windows *w = &problem.windows;
    for (uint32_t axis = 0, first = draw(0, 2); axis < TGI_SPATIAL; axis++) {
        uint32_t most = axis < first ? 1 : 4;
        w->kernel[axis] = draw(1, most);
        w->stride[axis] = draw(1, most);
        w->dilation[axis] = pool ? 1 : draw(1, most);
        w->padding[axis] = draw(0, pool ? w->kernel[axis] / 2 : most - 1);
        uint32_t reach = (w->kernel[axis] - 1) * w->dilation[axis] + 1, padding = 2 * w->padding[axis];
        w->in[axis] = (reach > padding ? reach - padding : 1) + draw(0, 3 * (most - 1));
        w->out[axis] = (w->in[axis] + padding - reach) / w->stride[axis] + 1;
    }
    return problem;
}

static cudnnStatus_t describe(const tgi_problem *problem) {
    static _Alignas(16) char memory[TGI_OPERANDS + 1][16];
    tgi_descriptors set = {0};
    tgi_operation_graph(&set, problem, NULL);
    tgi_variant_pack(&set, problem, (void *[]){memory[0], memory[1], memory[2]}, memory[3]);
    return tgi_destroy_descriptors(&set);
}

static void cudnn_accepts_random_geometries(void **state) {
    (void)state;
    for (int i = 0; i < 5000; i++) {
        tgi_problem problem = random_problem(i % (TGI_AVERAGE_BACKWARD + 1));
        assert_true(tgi_problem_fits_cudnn(&problem));
        if (describe(&problem) != CUDNN_STATUS_SUCCESS) {
            char reason[512];
            cudnnGetLastErrorString(reason, sizeof reason);
            fail_msg("geometry %d: %s", i, reason);
        }
    }
}

/* This also shows that the test above can fail. */
static void we_and_cudnn_refuse_another_output_size(void **state) {
    (void)state;
    for (int i = 0; i < 300; i++) {
        tgi_problem problem = random_problem(i % (TGI_CONV_FILTER + 1));
        problem.windows.out[2]++;
        assert_false(tgi_problem_fits_cudnn(&problem));
        assert_int_not_equal(describe(&problem), CUDNN_STATUS_SUCCESS);
    }
}

static void empty_and_huge_operands_are_kept_from_cudnn(void **state) {
    (void)state;
    tgi_problem problem = random_problem(TGI_CONV_FORWARD);
    problem.batch = 0;
    assert_false(tgi_problem_fits_cudnn(&problem));
    problem.batch = UINT32_C(1) << 31;
    assert_false(tgi_problem_fits_cudnn(&problem));
    problem.batch = 1;
    problem.in_channels = 0;
    assert_false(tgi_problem_fits_cudnn(&problem));
}

static void alignment_is_the_lowest_bit_up_to_16(void **state) {
    (void)state;
    static _Alignas(64) char memory[64];
    assert_int_equal(tgi_alignment_of(memory), 16);
    assert_int_equal(tgi_alignment_of(memory + 24), 8);
    assert_int_equal(tgi_alignment_of(memory + 34), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cudnn_accepts_random_geometries),
        cmocka_unit_test(we_and_cudnn_refuse_another_output_size),
        cmocka_unit_test(empty_and_huge_operands_are_kept_from_cudnn),
        cmocka_unit_test(alignment_is_the_lowest_bit_up_to_16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
