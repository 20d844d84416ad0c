/* Data sets in memory, their parts, and the loader's order, ranks and transforms. */
#include "io_support.h"

enum { LENGTH = 11 };

/* Sample i is the 3 by 3 image 10·i + 1, ..., 10·i + 9, with the target i. */
static tg_status read_numbered(void *user, size_t index, void *input, void *target) {
    if (user && index == *(size_t *)user)
        return TG_ERROR_IO;
    for (int i = 0; i < 9; i++)
        ((int16_t *)input)[i] = (int16_t)(10 * index + i + 1);
    if (target)
        *(int32_t *)target = (int32_t)index;
    return TG_OK;
}

static tg_dataset *numbered(tg_context *ctx, size_t *failing) {
    return tg_dataset_callback(ctx, TG_DATASET_DEFINITION(.sample_count = LENGTH, .input_type = TG_STORED_I16,
                                                          .input_shape = TG_DIMS(1, 3, 3), .target_type = TG_STORED_I32,
                                                          .read = read_numbered, .user = failing));
}

static tg_loader *numbered_loader(tg_context *ctx, const tg_loader_options *options) {
    tg_dataset *dataset = numbered(ctx, NULL);
    tg_loader *loader = tg_loader_create(dataset, options);
    tg_dataset_destroy(dataset);
    return loader;
}

static tensor_pair next_batch(tg_loader *loader) {
    tg_batch batch;
    assert_true(tg_loader_next(loader, &batch));
    return (tensor_pair){tg_batch_inputs(batch), tg_batch_targets(batch)};
}

static void an_epoch_ends_with_a_short_batch_unless_it_is_dropped(void **state) {
    for (int drop = 0; drop < 2; drop++) {
        tg_loader *loader = numbered_loader(*state, TG_LOADER(.batch_size = 4, .drop_last = drop));
        assert_int_equal(tg_loader_batch_count(loader), drop ? 2 : 3);
        assert_int_equal(tg_loader_sample_count(loader), drop ? 8 : LENGTH);
        for (uint64_t epoch = 0; epoch < 2; epoch++) {
            assert_int_equal(tg_loader_position(loader).epoch, epoch);
            assert_values(next_batch(loader).targets, 0, 1, 2, 3);
            assert_values(next_batch(loader).targets, 4, 5, 6, 7);
            if (!drop)
                assert_values(next_batch(loader).targets, 8, 9, 10);
            assert_false(tg_loader_next(loader, &(tg_batch){0}));
        }
        tg_loader_destroy(loader);
    }
}

static void shuffling_puts_each_sample_everywhere_equally_often(void **state) {
    enum { EPOCHS = 2200 };
    int visits[LENGTH][LENGTH] = {{0}};
    tg_loader *loader = numbered_loader(*state, TG_LOADER(.shuffle = true, .seed = 3));
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        unsigned seen = 0;
        for (tg_batch batch; tg_loader_next(loader, &batch);) {
            for (size_t place = 0; place < batch.size; place++) {
                visits[place][batch.indices[place]]++;
                seen |= 1U << batch.indices[place];
            }
        }
        assert_int_equal(seen, (1 << LENGTH) - 1);
    }
    for (int i = 0; i < LENGTH * LENGTH; i++)
        assert_in_range(visits[i / LENGTH][i % LENGTH], 140, 260);
    tg_loader_destroy(loader);
}

static tg_loader *augmenting_loader(tg_context *ctx, uint64_t seed, int rank, int rank_count) {
    return numbered_loader(ctx,
                           TG_LOADER(.batch_size = 5, .shuffle = true, .seed = seed, .padding = 1, .random_crop = true,
                                     .random_flip = true, .rank = rank, .rank_count = rank_count));
}

static void ranks_resumed_at_any_position_repeat_one_loader(void **state) {
    tg_loader *whole = augmenting_loader(*state, 7, 0, 1);
    for (int step = 0; step < 12; step++) {
        tg_position position = tg_loader_position(whole);
        tg_batch batch;
        if (!tg_loader_next(whole, &batch))
            continue;
        tg_tensor parts[3];
        for (int rank = 0; rank < 3; rank++) {
            tg_loader *part = augmenting_loader(*state, 7, rank, 3);
            tg_loader_seek(part, position);
            parts[rank] = next_batch(part).inputs;
            assert_int_equal(tg_loader_position(part).sample, position.sample + batch.global_size);
            tg_loader_destroy(part);
        }
        assert_same_bits(tg_concat(parts, 3, 0), tg_batch_inputs(batch));
    }
    tg_loader_seek(whole, (tg_position){0, LENGTH + 1});
    assert_error(*state, TG_ERROR_ARGUMENT, "sample 12");
    tg_loader_destroy(whole);
}

/* Checkpoints hold a position and no order, so a release must not change the order. */
static void a_seed_gives_its_known_order(void **state) {
    assert_values(first_batch(*state, numbered(*state, NULL), TG_LOADER(.shuffle = true, .seed = 1)).targets, 10, 0, 6,
                  5, 2, 4, 7, 3, 9, 1, 8);
}

static void augmentation_reaches_every_shift_and_mirror(void **state) {
    tg_dataset *all = numbered(*state, NULL);
    tg_dataset *one = tg_dataset_slice(all, 0, 1);
    tg_loader *loader = tg_loader_create(one, TG_LOADER(.padding = 1, .random_crop = true, .random_flip = true));
    unsigned seen = 0;
    for (uint64_t epoch = 0; epoch < 200; epoch++) {
        tg_loader_seek(loader, (tg_position){epoch, 0});
        double *got = test_values(next_batch(loader).inputs);
        int matches = 0;
        for (int variant = 0; variant < 18; variant++) {
            bool same = true;
            for (int i = 0; i < 9; i++) {
                int y = i / 3 + variant / 6 - 1;
                int x = (variant % 2 ? 2 - i % 3 : i % 3) + variant / 2 % 3 - 1;
                same &= got[i] == (y < 0 || y > 2 || x < 0 || x > 2 ? 0 : 3 * y + x + 1);
            }
            matches += same;
            seen |= (unsigned)same << variant;
        }
        assert_int_equal(matches, 1);
        free(got);
    }
    assert_int_equal(seen, (1 << 18) - 1);
    tg_loader_destroy(loader);
    tg_dataset_destroy(one);
    tg_dataset_destroy(all);
}

static tg_tensor transformed(tg_context *ctx, tg_stored_type type, tg_dims shape, const void *data,
                             const tg_loader_options *options) {
    const tg_array *array = TG_ARRAY(type, shape, data);
    return first_batch(ctx, tg_dataset_arrays(ctx, array, array, NULL), options).inputs;
}

static void resizing_and_cropping_follow_torchvision(void **state) {
    tg_context *ctx = *state;
    const float ramp[] = {0, 7, 14, 21};
    tg_dims row = TG_DIMS(1, 1, 1, 4);
    assert_values_near(transformed(ctx, TG_STORED_F32, row, ramp, TG_LOADER(.resize = TG_DIMS(1, 2))), 1e-6, 5, 16);
    tg_tensor larger = transformed(ctx, TG_STORED_F32, TG_DIMS(1, 1, 2, 1), ramp, TG_LOADER(.resize = TG_DIMS(2)));
    assert_same_bits(larger, TENSOR(ctx, TG_F32, TG_DIMS(1, 1, 4, 2), 0, 0, 1.75, 1.75, 5.25, 5.25, 7, 7));
    assert_values(transformed(ctx, TG_STORED_F32, row, ramp, TG_LOADER(.crop = TG_DIMS(1, 1))), 14);
    assert_values(transformed(ctx, TG_STORED_F32, row, ramp, TG_LOADER(.crop = TG_DIMS(1, 3))), 0, 7, 14);
    assert_values(transformed(ctx, TG_STORED_F32, row, ramp, TG_LOADER(.crop = TG_DIMS(3, 2))), 0, 0, 7, 14, 0, 0);
}

static void values_are_scaled_normalised_and_typed(void **state) {
    tg_context *ctx = *state;
    const uint8_t bytes[] = {0, 51, 255, 102};
    tg_dims shape = TG_DIMS(1, 2, 2);
    for (tg_dtype dtype = TG_F32; dtype <= TG_BF16; dtype++) {
        const tg_loader_options *options =
            TG_LOADER(.dtype = dtype, .mean = TG_PER_CHANNEL(0.5), .std = tg_per_channel_of((double[]){0.5, 0.25}, 2));
        tg_tensor x = transformed(ctx, TG_STORED_U8, shape, bytes, options);
        assert_int_equal(tg_dtype_of(x), dtype);
        assert_values_near(x, tg_dtype_size(dtype) == 2 ? 4e-3 : 1e-7, -1, -0.6, 2, -0.4);
    }
    assert_same_bits(transformed(ctx, TG_STORED_U8, shape, bytes, TG_LOADER(.dtype = TG_I64)),
                     TENSOR(ctx, TG_I64, shape, 0, 51, 255, 102));
    const int64_t ones = 0x0101010101010101;
    const double wanted[] = {0x1.020202p-125,
                             0x1.1010101010101p-1007,
                             257 * 0x1p-24,
                             0x1.02p-125,
                             (double)ones,
                             0x01010101,
                             257,
                             1,
                             (double)ones,
                             0x01010101,
                             257,
                             1,
                             1};
    for (tg_stored_type type = TG_STORED_F32; type <= TG_STORED_BOOL; type++) {
        assert_values(transformed(ctx, type, TG_DIMS(1), &ones, TG_LOADER(.dtype = TG_F64, .raw_bytes = true)),
                      wanted[type]);
        assert_values(transformed(ctx, type, TG_DIMS(1), &ones, TG_LOADER(.raw_bytes = true)), (float)wanted[type]);
    }
}

static void a_split_is_seeded_and_loses_nothing(void **state) {
    tg_context *ctx = *state;
    tg_dataset *all = numbered(ctx, NULL);
    tg_dataset *train, *validation;
    unsigned held_out[3] = {0};
    for (int run = 0; run < 3; run++) {
        assert_int_equal(tg_dataset_split(all, 0.3, run / 2, &train, &validation), TG_OK);
        assert_int_equal(tg_dataset_sample_count(validation), 3);
        tg_tensor targets[] = {first_batch(ctx, validation, NULL).targets, first_batch(ctx, train, NULL).targets};
        double *indices = test_values(tg_concat(targets, 2, 0));
        unsigned seen = 0;
        for (int i = 0; i < LENGTH; i++) {
            seen |= 1U << (int)indices[i];
            held_out[run] = i < 3 ? seen : held_out[run];
        }
        assert_int_equal(seen, (1 << LENGTH) - 1);
        free(indices);
    }
    assert_int_equal(held_out[0], held_out[1]);
    assert_int_not_equal(held_out[0], held_out[2]);
    const double refused[] = {0, 0.01, 1, 20, NAN};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        tg_dataset_split(all, refused[i], 0, &train, &validation);
        assert_null_error(train, ctx, TG_ERROR_ARGUMENT, "fraction");
    }
    assert_null_error(tg_dataset_slice(all, 5, SIZE_MAX), ctx, TG_ERROR_ARGUMENT, "beyond");
    tg_dataset *tail = tg_dataset_slice(all, 5, 6);
    tg_dataset *inner = tg_dataset_slice(tail, 1, 2);
    tg_dataset_destroy(all);
    tg_dataset_destroy(tail);
    assert_values(first_batch(ctx, inner, NULL).targets, 6, 7);
}

static void a_failed_batch_can_be_retried_and_an_old_one_is_refused(void **state) {
    tg_context *ctx = *state;
    size_t failing = 3;
    tg_dataset *dataset = numbered(ctx, &failing);
    tg_loader *loader = tg_loader_create(dataset, TG_LOADER(.batch_size = 2));
    tg_batch first, second;
    assert_true(tg_loader_next(loader, &first));
    assert_false(tg_loader_next(loader, &second));
    assert_false(tg_loader_next(loader, &second));
    assert_error(ctx, TG_ERROR_IO, "sample 3");
    tg_batch_inputs(first);
    assert_error(ctx, TG_ERROR_STATE, "present batch");
    failing = LENGTH;
    assert_values(next_batch(loader).targets, 2, 3);
    tg_loader_destroy(loader);
    tg_dataset_destroy(dataset);
}

static void bad_options_are_named(void **state) {
    const struct {
        const tg_loader_options *options;
        const char *cause;
    } cases[] = {
        {TG_LOADER(.batch_size = -1), "batch_size is -1"},
        {TG_LOADER(.batch_size = 12, .drop_last = true), "no batch of 12"},
        {TG_LOADER(.rank = 2, .rank_count = 2), "rank 2"},
        {TG_LOADER(.dtype = 9), "not a dtype"},
        {TG_LOADER(.dtype = TG_I64, .mean = TG_PER_CHANNEL(1)), "i64"},
        {TG_LOADER(.resize = TG_DIMS(0)), "resize is (0"},
        {TG_LOADER(.crop = TG_DIMS(1, 2, 3)), "crop is (1, 2, 3)"},
        {TG_LOADER(.crop = TG_DIMS(INT64_MAX)), "268435456"},
        {TG_LOADER(.padding = -1), "padding is -1"},
        {TG_LOADER(.random_crop = true), "needs crop"},
        {TG_LOADER(.mean = TG_PER_CHANNEL(1, 2, 3)), "3 entries for 1"},
        {TG_LOADER(.std = TG_PER_CHANNEL(0)), "std[0] is 0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_null_error(numbered_loader(*state, cases[i].options), *state, TG_ERROR_ARGUMENT, cases[i].cause);
}

static void bad_arrays_are_named(void **state) {
    tg_context *ctx = *state;
    const float data[4] = {0};
    const struct {
        tg_array array;
        tg_channel_axis channel_axis;
        const char *cause;
    } cases[] = {
        {{13, TG_DIMS(1), data}, 0, "stored type"},
        {{TG_STORED_F32, TG_DIMS(2, -2), data}, 0, "(2, -2)"},
        {{TG_STORED_F32, TG_DIMS(1), NULL}, 0, "data is NULL"},
        {{TG_STORED_F32, TG_NO_DIMS, data}, 0, "for the samples"},
        {{TG_STORED_F32, TG_DIMS(4), data}, TG_CHANNELS_LAST, "for the channels"},
        {{TG_STORED_F32, TG_DIMS(4), data}, 3, "channel_axis"},
        {{TG_STORED_F32, TG_DIMS(4, 0), data}, 0, "empty"},
        {{TG_STORED_F32, TG_DIMS(1, 65536, 65536), data}, 0, "UInt32"},
        {{TG_STORED_F32, TG_DIMS(1, 1, 1, 1, 1, 1, 1, 1), data}, TG_CHANNELS_ABSENT, "rank 8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_null_error(
            tg_dataset_arrays(ctx, &cases[i].array, NULL, TG_DATASET(.channel_axis = cases[i].channel_axis)), ctx,
            TG_ERROR_ARGUMENT, "inputs", cases[i].cause);
    assert_null_error(tg_dataset_callback(ctx, TG_DATASET_DEFINITION(.sample_count = 1)), ctx, TG_ERROR_ARGUMENT,
                      "read is NULL");
    assert_null_error(tg_dataset_callback(ctx, NULL), ctx, TG_ERROR_ARGUMENT, "definition is NULL");
    assert_null_error(tg_dataset_arrays(ctx, NULL, NULL, NULL), ctx, TG_ERROR_ARGUMENT, "inputs is NULL");

    tg_dataset *flat = tg_dataset_arrays(ctx, TG_ARRAY(TG_STORED_F32, TG_DIMS(1, 2, 2), data), NULL, NULL);
    assert_null_error(tg_loader_create(flat, TG_LOADER(.random_flip = true)), ctx, TG_ERROR_ARGUMENT, "(C, H, W)");
    tg_dataset *none = tg_dataset_slice(flat, 1, 0);
    assert_null_error(tg_loader_create(none, NULL), ctx, TG_ERROR_ARGUMENT, "empty");
    tg_loader *loader = tg_loader_create(flat, NULL);
    next_batch(loader);
    assert_error(ctx, TG_ERROR_STATE, "no targets");
    tg_loader_destroy(loader);
    tg_dataset_destroy(none);
    tg_dataset_destroy(flat);
}

static void the_null_of_a_failure_passes_through(void **state) {
    (void)state;
    tg_batch batch;
    assert_null(tg_loader_create(tg_dataset_slice(NULL, 0, 0), NULL));
    assert_false(tg_loader_next(NULL, &batch));
    assert_false(tg_is_valid(tg_batch_inputs(batch)) || tg_is_valid(tg_batch_targets(batch)));
    assert_int_equal(tg_loader_batch_count(NULL) + tg_loader_sample_count(NULL) + tg_dataset_sample_count(NULL), 0);
    assert_int_not_equal(tg_loader_seek(NULL, tg_loader_position(NULL)), TG_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(an_epoch_ends_with_a_short_batch_unless_it_is_dropped),
        CONTEXT_TEST(shuffling_puts_each_sample_everywhere_equally_often),
        CONTEXT_TEST(ranks_resumed_at_any_position_repeat_one_loader),
        CONTEXT_TEST(a_seed_gives_its_known_order),
        CONTEXT_TEST(augmentation_reaches_every_shift_and_mirror),
        CONTEXT_TEST(resizing_and_cropping_follow_torchvision),
        CONTEXT_TEST(values_are_scaled_normalised_and_typed),
        CONTEXT_TEST(a_split_is_seeded_and_loses_nothing),
        CONTEXT_TEST(a_failed_batch_can_be_retried_and_an_old_one_is_refused),
        CONTEXT_TEST(bad_options_are_named),
        CONTEXT_TEST(bad_arrays_are_named),
        cmocka_unit_test(the_null_of_a_failure_passes_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
