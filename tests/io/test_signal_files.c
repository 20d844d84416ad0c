/* .npz and WAV files. */
#include "io_support.h"
#include "signal_files.h"

#define assert_bad_file(tensor, ...)                                                                                   \
    do {                                                                                                               \
        assert_false(tg_is_valid(tensor));                                                                             \
        assert_error(ctx, TG_ERROR_FORMAT, __VA_ARGS__);                                                               \
    } while (0)

static const char *floats_npy(void) {
    return write_npy(test_path("x.npy"), 1, NPY_HEADER("<f4", "True", "(2, 2)"), ELEMENTS(float, 1, 2, 3, 4));
}

static void arrays_are_read_by_name(void **state) {
    tg_context *ctx = *state;
    const char *y = write_npy(test_path("y.npy"), 2, NPY_HEADER(">u2", "False", "(2,)"), BYTES("\0\4\0\1"));
    const char *path = write_zip(test_path("a.npz"),
                                 ZIP_ENTRIES({"x.npy", floats_npy(), 8, 0}, {"notes", y, 0, 0}, {"y.npy", y, 0, 0}));
    assert_values(tg_npz_load(ctx, path, "x"), 1, 3, 2, 4);
    assert_same_bits(tg_npz_load(ctx, path, "y"), VECTOR(ctx, TG_I64, 4, 1));
    tg_dataset *dataset = tg_dataset_npz(ctx, path, "x", "y", TG_DATASET(.channel_axis = TG_CHANNELS_ABSENT));
    assert_int_equal(tg_dataset_class_count(dataset), 5);
    tensor_pair batch = first_batch(ctx, dataset, NULL);
    assert_same_bits(batch.inputs, TENSOR(ctx, TG_F32, TG_DIMS(2, 1, 2), 1, 3, 2, 4));
    assert_values(batch.targets, 4, 1);
    assert_bad_file(tg_npz_load(ctx, path, "z"), "a.npz", "no array is named 'z'", "2: 'x', 'y'");
    assert_bad_file(tg_npz_load(ctx, path, NULL), "name one of its 2 arrays");
    assert_null_error(tg_dataset_npz(ctx, path, "x", "labels", NULL), ctx, TG_ERROR_FORMAT, "'labels'");
    write_zip(path, ZIP_ENTRIES({"arr_0.npy", y, 8, 0}, {"notes", y, 0, 0}));
    assert_values(tg_npz_load(ctx, path, NULL), 4, 1);
    write_zip(path, ZIP_ENTRIES({"x.npy", floats_npy(), 8, 0}, {"x.npy", y, 0, 0}, {"z.npy", floats_npy(), 0, 0}));
    assert_values(tg_npz_load(ctx, path, "x"), 4, 1); /* As after an array is appended under its old name. */
}

static void damaged_archives_are_named(void **state) {
    tg_context *ctx = *state;
    const char *path = test_path("b.npz");
    const char *x = floats_npy();
    assert_bad_file(tg_npz_load(ctx, x, "x"), "not a .npz file: it is a .npy file");
    assert_bad_file(tg_npz_load(ctx, write_zip(path, ZIP_ENTRIES({"data.pkl", x, 0, 0})), "x"), "without .npy files");
    assert_bad_file(tg_npz_load(ctx, write_zip(path, ZIP_ENTRIES({"x.npy", x, 12, 0})), "x"), "method 12");
    assert_bad_file(tg_npz_load(ctx, cut_file(write_zip(path, ZIP_ENTRIES({"x.npy", x, 0, 0})), 30), "x"), "cut short");
    size_t size;
    char *bytes = test_read_file(write_zip(path, ZIP_ENTRIES({"x.npy", x, 0, 0})), &size);
    bytes[size - 75] ^= 1; /* In the last element. */
    assert_bad_file(tg_npz_load(ctx, write_bytes(path, bytes, size), "x"), "b.npz: x: ", "checksum");
    free(bytes);
    write_npy(x, 1, NPY_HEADER("<f4", "False", "(1,)"), ELEMENTS(float, 1, 2));
    assert_bad_file(tg_npz_load(ctx, write_zip(path, ZIP_ENTRIES({"x.npy", x, 8, 0})), "x"),
                    "more bytes than the shape");
    write_npy(x, 1, NPY_HEADER("<f4", "False", "(100000000,)"), NULL, 0);
    assert_bad_file(tg_npz_load(ctx, write_zip(path, ZIP_ENTRIES({"x.npy", x, 8, 500000000})), "x"), "claims more");
    write_npy(x, 1, NPY_HEADER("|O", "False", "(1,)"), NULL, 0);
    assert_bad_file(tg_npz_load(ctx, write_zip(path, ZIP_ENTRIES({"x.npy", x, 8, 0})), "x"), "b.npz: x: ", "'|O'");
}

static tg_tensor sound_of(tg_context *ctx, wav_sample sample, const void *data, size_t size) {
    return tg_audio_load(ctx, write_wav(test_path("a.wav"), sample, data, size), NULL);
}

static void every_encoding_is_scaled(void **state) {
    tg_context *ctx = *state;
    assert_values(sound_of(ctx, (wav_sample){WAV_PCM, 1, 8, 0}, BYTES("\0\x80\xc0")), -1, 0, 0.5);
    assert_values(sound_of(ctx, (wav_sample){WAV_PCM, 1, 16, 0}, ELEMENTS(int16_t, -32768, 1)), -1, 0x1p-15);
    assert_values(sound_of(ctx, (wav_sample){WAV_PCM, 1, 24, 0}, BYTES("\0\0\x80\1\0\0")), -1, 0x1p-23);
    assert_values(sound_of(ctx, (wav_sample){WAV_PCM, 1, 32, 0}, ELEMENTS(int32_t, INT32_MIN, 1)), -1, 0x1p-31);
    assert_values(sound_of(ctx, (wav_sample){WAV_FLOAT, 1, 32, 0}, ELEMENTS(float, -7, 0.25F)), -7, 0.25);
    assert_values(sound_of(ctx, (wav_sample){WAV_FLOAT, 1, 64, 0}, ELEMENTS(double, -7, 0.25)), -7, 0.25);
    assert_values(sound_of(ctx, (wav_sample){WAV_MU_LAW, 1, 8, 0}, BYTES("\xff\x80")), 0, 32124 / 32768.0);
}

static void channels_come_first(void **state) {
    tg_context *ctx = *state;
    static float samples[3 * 5000];
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        samples[i] = (float)i;
    int64_t rate;
    const char *path = write_wav(test_path("a.wav"), (wav_sample){WAV_FLOAT, 3, 32, 0}, samples, sizeof samples);
    assert_same_bits(tg_audio_load(ctx, path, &rate),
                     tg_transpose(tg_from_host(ctx, TG_F32, TG_DIMS(5000, 3), samples), 0, 1));
    assert_int_equal(rate, WAV_RATE);
}

static void a_cut_sound_is_refused_and_a_piped_one_is_read(void **state) {
    tg_context *ctx = *state;
    static const uint32_t unknown_lengths[] = {UINT32_MAX, 0x7FFFF000, 0x80000000};
    for (size_t i = 0; i < COUNT_OF(unknown_lengths); i++)
        assert_values(sound_of(ctx, (wav_sample){WAV_PCM, 1, 16, unknown_lengths[i]}, BYTES("\0\x40\0\xc0")), 0.5,
                      -0.5);
    assert_bad_file(sound_of(ctx, (wav_sample){WAV_PCM, 1, 16, 6}, BYTES("abcd")), "cut short", "2 of 3 steps");
    assert_bad_file(sound_of(ctx, (wav_sample){WAV_PCM, 1, 16, 1 << 30}, BYTES("abcd")), "cut short");
    assert_bad_file(sound_of(ctx, (wav_sample){WAV_PCM, 1, 16, 0}, BYTES("")), "no samples");
    assert_bad_file(sound_of(ctx, (wav_sample){WAV_PCM, 1025, 8, 0}, BYTES("ab")), "a.wav", "channels");
    int64_t rate = 1;
    assert_bad_file(tg_audio_load(ctx, write_bytes(test_path("a.wav"), BYTES("fLaC")), &rate), "it is FLAC");
    assert_int_equal(rate, 0);
    assert_bad_file(tg_audio_load(ctx, write_bytes(test_path("a.wav"), BYTES("")), NULL), "empty");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CAPPED_TEST(arrays_are_read_by_name),
        CAPPED_TEST(damaged_archives_are_named),
        CAPPED_TEST(every_encoding_is_scaled),
        CAPPED_TEST(channels_come_first),
        CAPPED_TEST(a_cut_sound_is_refused_and_a_piped_one_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
