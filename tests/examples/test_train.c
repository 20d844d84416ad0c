/* tapegrad train and predict, and the segmentation example, on generated images. */
#include "programs.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <tapegrad/onnx.h>
#include <tapegrad/tapegrad.h>
#include <unistd.h>

enum { SIDE = 24, PHOTOS_PER_CLASS = 20, SCENES = 60 };

#define TOOL(status, ...) RUN(status, "tapegrad", __VA_ARGS__, "--device", test_device(), "--threads", "1")
#define TRAIN(status, out, ...)                                                                                        \
    TOOL(status, "train", "classifier.onnx", "--data", "photos", "--size", "12", "--batch", "8", "--out", out,         \
         __VA_ARGS__)

#ifdef _WIN32 /* There a folder's name cannot hold a quote. */
#define GREEN "grün a, b"
#define GREEN_IN_JSON GREEN
#define GREEN_IN_CSV GREEN
#else
#define GREEN "grün \"a\", b"
#define GREEN_IN_JSON "grün \\\"a\\\", b"
#define GREEN_IN_CSV "grün \"\"a\"\", b"
#endif

static const char *const classes[] = {"=blue", GREEN, "red"};

static double number_after(const char *text, const char *label) {
    assert_contains(text, label);
    return strtod(strstr(text, label) + strlen(label), NULL);
}

static void write_photo(tg_context *ctx, const char *path, int label, int number) {
    tg_tensor noise = tg_rand(ctx, TG_F32, TG_DIMS(3, 14 + number % 5, 18 - number % 3), tg_next_key(ctx));
    tg_tensor tint = TENSOR(ctx, TG_F32, TG_DIMS(3, 1, 1), label == 2, label == 1, label == 0);
    test_write_file(path, "", 0);
    tg_image_grid_save(tg_mul(noise, tg_shift(tg_scale(tint, 0.7), 0.3)), path, NULL);
}

/* A reddish disc and a bluish square in noise. The top row of the mask is unlabelled. */
static void write_scene(tg_context *ctx, int number) {
    float pixels[3][SIDE][SIDE];
    int64_t labels[SIDE][SIDE];
    int places[4];
    for (uint64_t i = 0; i < 4; i++)
        places[i] = 4 + (int)(tg_derive_key((tg_key)number, i) % (SIDE - 8));
    for (int i = 0; i < SIDE * SIDE; i++) {
        int y = i / SIDE, x = i % SIDE;
        int label = hypot(y - places[0], x - places[1]) < 6            ? 1
                    : abs(y - places[2]) < 5 && abs(x - places[3]) < 5 ? 2
                                                                       : 0;
        labels[y][x] = y == 0 ? 255 : label;
        for (int channel = 0; channel < 3; channel++) {
            uint64_t noise = tg_derive_key(tg_derive_key((tg_key)number, 9 + (uint64_t)channel), (uint64_t)i) % 50;
            pixels[channel][y][x] = (float)noise / 100 + (label && channel == 2 * label - 2 ? 0.4F : 0);
        }
    }
    tg_image_grid_save(tg_from_host(ctx, TG_F32, TG_DIMS(3, SIDE, SIDE), pixels),
                       test_path("scenes/images/%d.png", number), NULL);
    tg_mask_save(tg_from_host(ctx, TG_I64, TG_DIMS(SIDE, SIDE), labels), test_path("scenes/masks/%d.png", number));
}

static tg_layer *trunk(tg_context *ctx, int64_t stride) {
    tg_layer *model = tg_nn_sequential(ctx, NULL, 0);
    tg_layer_add(model, "trunk",
                 tg_nn_conv(ctx, 3, 8, TG_DIMS(3, 3), TG_NN_CONV(.padding = TG_DIMS(1), .stride = TG_DIMS(stride))));
    tg_layer_add(model, "norm", tg_nn_batch_norm(ctx, 8, NULL));
    tg_layer_add(model, NULL, tg_nn_relu(ctx));
    return model;
}

/* It takes the model over. */
static void publish(tg_layer *model, int64_t side, const tg_graph_record_options *options, const char *path) {
    tg_tensor example = tg_zeros(tg_layer_context(model), TG_F32, TG_DIMS(1, 3, side, side));
    tg_layer_eval(model);
    tg_layer *graph = tg_graph_record(model, &example, 1, options);
    tg_onnx_save(graph, path);
    tg_layer_destroy(graph);
    tg_layer_destroy(model);
}

static void write_models(tg_context *ctx) {
    const tg_free_axis axes[] = {{0, 0, "batch"}, {0, 2, "height"}, {0, 3, "width"}};
    for (int is_fixed = 0; is_fixed < 2; is_fixed++) {
        tg_layer *model = trunk(ctx, 2);
        tg_layer_add(model, NULL, tg_nn_adaptive_avg_pool(ctx, TG_POOL(.output = TG_DIMS(1, 1))));
        if (!is_fixed) {
            tg_layer_add(model, NULL, tg_nn_flatten(ctx));
            tg_layer_add(model, NULL, tg_nn_dropout(ctx, 0.05));
            tg_layer_add(model, "fc", tg_nn_linear(ctx, 8, 10, NULL));
            publish(model, 12,
                    TG_GRAPH_RECORD(.free_axes = axes, .free_axis_count = 3, .input_names = (const char *[]){"photo"}),
                    "classifier.onnx");
        } else {
            tg_layer_add(model, "fc", tg_nn_conv(ctx, 8, 10, TG_DIMS(1, 1), NULL));
            tg_layer_add(model, NULL, tg_nn_softmax(ctx, 1));
            publish(model, 10, TG_GRAPH_RECORD(.fixed_sizes = true), "softmax.onnx");
        }
    }
    tg_layer *model = trunk(ctx, 2);
    tg_layer_add(model, "head", tg_nn_conv(ctx, 8, 21, TG_DIMS(1, 1), NULL));
    publish(model, SIDE, NULL, "segmenter.onnx");
}

static int write_data(void **state) {
    (void)state;
    test_write_file(test_path("scenes/images/.DS_Store"), "", 0);
    test_write_file(test_path("scenes/masks/.DS_Store"), "", 0);
    assert_int_equal(chdir(test_path(".")), 0);
    tg_context *ctx = test_context(TG_CONTEXT(.device = "cpu"));
    for (int i = 0; i < 3 * PHOTOS_PER_CLASS; i++)
        write_photo(ctx, test_path("photos/%s/%d.png", classes[i % 3], i), i % 3, i);
    for (int i = 0; i < SCENES; i++)
        write_scene(ctx, i);
    write_models(ctx);
    assert_ok(ctx);
    tg_context_destroy(ctx);
    return 0;
}

static size_t count_in_file(const char *path, const char *word) {
    char *text = test_read_file(path, NULL);
    size_t count = 0;
    for (const char *at = text; (at = strstr(at, word)); at++)
        count++;
    free(text);
    return count;
}

static void a_folder_becomes_a_model_that_predicts(void **state) {
    tg_context *ctx = *state;
    const char *output =
        TRAIN(0, "tuned.onnx", "--epochs", "8", "--rate", "0.05", "--mean", "0.5,0.4,0.3", "--std", "0.25");
    assert_contains(output, "training on 48 images and validating on 12", "epoch 8/8", "left in all",
                    "validation accuracy 100.0%");
    tg_layer *tuned = tg_onnx_load(ctx, "tuned.onnx");
    assert_string_equal(tg_graph_metadata(tuned, "classes"), "[\"=blue\", \"" GREEN_IN_JSON "\", \"red\"]");
    assert_string_equal(tg_graph_metadata(tuned, "preparation"),
                        "{\"resize\": [12], \"crop\": [12, 12], \"mean\": [0.5, 0.4, 0.3], \"std\": [0.25]}");
    assert_int_equal(tg_graph_find(tuned, "photo"), tg_graph_input(tuned, 0));
    assert_int_equal(count_in_file("tuned-report/metrics.csv", "\n"), 9);
    assert_int_equal(count_in_file("tuned-report/curves.svg", "</svg>"), 1);
    assert_int_equal(count_in_file("tuned-report/confusion.svg", "accuracy 100.0%"), 1);
    assert_int_not_equal(access("tuned-report/checkpoint.safetensors", F_OK), 0);

    /* The metadata is all that another program needs. */
    tg_dataset *one = tg_dataset_image_files(ctx, (const char *[]){"photos/red/2.png"}, 1, NULL);
    tg_loader *loader =
        tg_loader_create(one, TG_LOADER(.resize = TG_DIMS(12), .crop = TG_DIMS(12), .std = TG_PER_CHANNEL(0.25),
                                        .mean = TG_PER_CHANNEL(0.5, 0.4, 0.3)));
    tg_batch batch;
    assert_true(tg_loader_next(loader, &batch));
    double red = tg_item(tg_select(tg_softmax(tg_forward(tuned, tg_batch_inputs(batch)), 1), 1, 2));
    output = TOOL(0, "predict", "tuned.onnx", "photos/red/2.png", "--json", "--top", "9");
    assert_near(
        number_after(
            output,
            "{\"file\": \"photos/red/2.png\", \"ok\": true, \"classes\": [{\"name\": \"red\", \"probability\": "),
        red, 1e-4);
    assert_contains(output, "\"" GREEN_IN_JSON "\"", "\"=blue\"", "}]}\n");
    assert_contains(TOOL(0, "predict", "tuned.onnx", "photos", "--csv"),
                    "file,class,probability\nphotos/=blue/0.png,'=blue,0.",
                    "\n\"photos/" GREEN_IN_CSV "/1.png\",\"" GREEN_IN_CSV "\",0.");
    assert_int_equal(count_in_file("output", ",red,"), PHOTOS_PER_CLASS);
    const char *green = "photos/" GREEN "/1.png";
    assert_contains(TOOL(0, "predict", "tuned.onnx", green), "photos/" GREEN "/1.png: " GREEN " ");
    test_write_file("cut.png", "\x89PNG\r\n\x1a\n", 8);
    assert_contains(TOOL(1, "predict", "tuned.onnx", "photos/red/2.png", "cut.png", "absent", "photos/red/5.png"),
                    "photos/red/2.png: red ", "tapegrad: cut.png: ", "tapegrad: absent: ", "photos/red/5.png: red ");
    tg_loader_destroy(loader);
    tg_dataset_destroy(one);
    tg_layer_destroy(tuned);
}

static void a_frozen_trunk_stays_and_a_softmax_is_seen_through(void **state) {
    tg_context *ctx = *state;
    const char *output = TOOL(0, "train", "softmax.onnx", "--data", "photos", "--out", "frozen.tape", "--freeze",
                              "--balance", "--epochs", "10", "--batch", "8", "--rate", "0.3", "--augment", "strong");
    assert_contains(output, "10×10 pixels", "validation accuracy 100.0%");
    tg_layer *given = tg_onnx_load(ctx, "softmax.onnx"), *tuned = tg_graph_load(ctx, "frozen.tape");
    assert_same_bits(tg_layer_tensor(tuned, "trunk.weight"), tg_layer_tensor(given, "trunk.weight"));
    assert_same_bits(tg_layer_tensor(tuned, "norm.running_mean"), tg_layer_tensor(given, "norm.running_mean"));
    /* The softmax of three probabilities is at most 57.6%. */
    assert_true(number_after(TOOL(0, "predict", "frozen.tape", "photos/red/2.png"), ": red ") > 65);
    tg_layer_destroy(tuned);
    tg_layer_destroy(given);
}

static void the_worst_mistake_is_drawn_first(void **state) {
    for (int i = 0; i < 30; i++)
        write_photo(*state, test_path("muddled/%s/%s%d.png", i % 2 ? "green" : "blue", i < 6 ? "stray" : "", i),
                    (i + (i < 6)) % 2, i);
    TOOL(0, "train", "classifier.onnx", "--data", "muddled", "--size", "12", "--out", "muddled.onnx", "--report", "a/b",
         "--validation", "0.4", "--epochs", "10", "--batch", "6", "--rate", "0.05");
    size_t strays = count_in_file("a/b/mistakes.svg", ">stray");
    assert_true(strays > 0 && strays == count_in_file("a/b/mistakes.svg", "<image"));
    char *page = test_read_file("a/b/mistakes.svg", NULL);
    double sureness = 100;
    for (const char *at = page; (at = strstr(at, " >")); at++) {
        char *end;
        double percent = strtod(at + 2, &end);
        assert_true(*end != '%' || percent <= sureness);
        sureness = *end == '%' ? percent : sureness;
    }
    assert_true(sureness >= 50 && sureness < 100);
    free(page);
}

#define TRAIN_ON(status, ...) TRAIN(status, "rare.onnx", "--epochs", "1", "--data", __VA_ARGS__)

static void no_class_is_held_out_whole(void **state) {
    for (int i = 0; i < 16; i++)
        write_photo(*state, test_path("rare/%d/%d.png", i < 6 ? i : 6 + i % 2, i), i % 3, i);
    /* Six classes have one image, and two have five. */
    for (char seed[] = "0"; *seed < '3'; ++*seed)
        assert_contains(TRAIN_ON(0, "rare", "--seed", seed, "--balance"), "on 14 images and validating on 2");
    assert_contains(TRAIN_ON(0, "rare", "--validation", "0.99"), "on 8 images and validating on 8");
    assert_contains(TRAIN_ON(0, "rare", "--validation", "0.01"), "on 16 images and validating on 0");
    assert_contains(TOOL(0, "train", "segmenter.onnx", "--data", "scenes", "--out", "rare.onnx", "--epochs", "1",
                         "--validation", "0.999"),
                    "on 1 images and validating on 59");
}

static void a_folder_that_comes_split_keeps_its_parts(void **state) {
    for (int i = 0; i < 30; i++)
        write_photo(*state, test_path("split/Train/%s/%d.png", classes[i % 3], i), i % 3, i);
    for (int i = 0; i < 4; i++) /* Numbered on their own, these two classes would be 0 and 1. */
        write_photo(*state, test_path("split/valid/%s/%d.png", classes[1 + i % 2], i), 1 + i % 2, i);
    test_write_file("split/test/unlabelled.png", "never read", 10);
    assert_contains(TRAIN_ON(0, "split/", "--epochs", "8", "--rate", "0.05", "--balance"), "split/test is not used",
                    "on 30 images and validating on 4", "validation accuracy 100.0%");
    assert_contains(TRAIN_ON(0, "split", "--validation", "0.1"), "split/valid is not used",
                    "on 27 images and validating on 3");
    write_photo(*state, "split/valid/pink/0.png", 0, 0);
    assert_contains(TRAIN_ON(1, "split"), "split/valid: the class 'pink' has no images to train on");
    assert_int_equal(rename("split/valid", "split/.valid"), 0);
    assert_contains(TRAIN_ON(0, "split"), "on 24 images and validating on 6");

    /* What a Mac adds to an archive is no further part, and no class. */
    assert_int_equal(rename("split/test", "split/__MACOSX"), 0);
    assert_contains(TRAIN_ON(0, "split"), "30 images of 3 classes", "on 24 images and validating on 6");
    write_photo(*state, "split/bus/0.png", 0, 0);
    assert_contains(TRAIN_ON(0, "split"), "31 images of 2 classes");

    for (int i = 0; i < 2; i++)
        write_photo(*state, i ? "words/train/0.png" : "words/test/0.png", i, i);
    test_write_file("words/train/@eaDir/0.png/thumbnail.bmp", "", 0); /* A file server's. */
    const char *output = TRAIN_ON(0, "words");
    assert_contains(output, "2 images of 2 classes");
    assert_null(strstr(output, "leaves out"));
}

static void copy_file(const char *from, const char *to) {
    size_t size;
    char *bytes = test_read_file(from, &size);
    test_write_file(to, bytes, size);
    free(bytes);
}

#define SEGMENT(status, ...)                                                                                           \
    TOOL(status, "train", "segmenter.onnx", "--out", "parted.onnx", "--epochs", "1", "--data", __VA_ARGS__)

static void masks_may_come_split_in_either_way(void **state) {
    for (int i = 0; i < 10; i++) {
        const char *kind = i % 2 ? "masks" : "images", *part = i < 6 ? "train" : "val";
        copy_file(test_path("scenes/%s/%d.png", kind, i / 2), test_path("outer/%s/%s/%d.png", part, kind, i / 2));
        copy_file(test_path("scenes/%s/%d.png", kind, i / 2), test_path("inner/%s/%s/%d.png", kind, part, i / 2));
    }
    assert_contains(SEGMENT(0, "outer"), "on 3 images and validating on 2");
    assert_contains(SEGMENT(0, "inner"), "on 3 images and validating on 2");
    assert_contains(SEGMENT(0, "inner/images", "--masks", "inner/masks"), "on 3 images and validating on 2");

    /* Here 255 is unlabelled, as in the training masks, so one image has no pixel to be wrong about. */
    tg_tensor blank = tg_pad(tg_full(*state, TG_I64, TG_DIMS(1, SIDE), 255), TG_DIMS(0, 0), TG_DIMS(SIDE - 1, 0));
    tg_mask_save(blank, "outer/val/masks/3.png");
    tg_mask_save(tg_full_like(blank, 255), "outer/val/masks/4.png");
    SEGMENT(0, "outer");
    assert_int_equal(count_in_file("parted-report/mistakes.svg", "<image"), 1);
    tg_mask_save(tg_full_like(blank, 3), "outer/val/masks/4.png");
    assert_contains(SEGMENT(1, "outer"), "a mask in val holds the label 3, and there are 3 classes");

    assert_int_equal(rename("outer/val", "outer/.val"), 0);
    assert_contains(SEGMENT(0, "outer"), "on 2 images and validating on 1");
    assert_int_equal(rename("inner/images/val", "inner/images/.val"), 0);
    copy_file("scenes/images/9.png", "inner/images/9.png");
    copy_file("scenes/masks/9.png", "inner/masks/9.png");
    assert_contains(SEGMENT(0, "inner"), "checking 4 images");
}

static void what_is_no_class_or_no_image_is_told_apart(void **state) {
    for (int i = 0; i < 2; i++)
        write_photo(*state, test_path("pair/%d/0.png", i), i, i);
    test_write_file("pair/0/._phone.HEIC", "", 0);
    test_write_file("pair/0/phone.HEIC", "", 0);
    for (int run = 0; run < 2; run++)
        assert_contains(TRAIN_ON(0, "pair/", "--out", "./pair/tuned.onnx"), "leaves out 1 image: pair/0/phone.HEIC",
                        "2 images of 2 classes", "the report is in ./pair/.tuned-report");
    assert_contains(TOOL(0, "predict", "pair/tuned.onnx", "pair"), "leaves out 1 image: pair/0/phone.HEIC");
    assert_contains(TRAIN_ON(1, "pair", "--report", "pair/report/"), "taken for a class");
}

#ifndef _WIN32 /* It has no terminal that a test can read, and no signal for a single child. */
#define LONG_RUN "--epochs", "5", "--batch", "2", "--augment", "light"

/* On a terminal the bar appears after an epoch's first step. Returns whether the signal came before that epoch ended.
 */
static bool signal_in_mid_epoch(int signal_number) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    assert_true(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    int screen = open(ptsname(terminal), O_WRONLY | O_NOCTTY);
    remove("broken-report/checkpoint.safetensors");
    remove("broken.onnx");
    test_child child = start_program(screen, TEST_WORDS("tapegrad", "train", "classifier.onnx", "--data", "photos",
                                                        "--size", "12", LONG_RUN, "--out", "broken.onnx", "--device",
                                                        test_device(), "--threads", "1"));
    close(screen);
    static char text[1 << 16];
    size_t length = 0;
    bool is_sent = false;
    for (ssize_t got; (got = read(terminal, text + length, sizeof text - 1 - length)) > 0;) {
        text[length += (size_t)got] = '\0';
        is_sent = is_sent || (strstr(text, "epoch 3/5") && kill((pid_t)child, signal_number) == 0);
    }
    close(terminal);
    int status = test_wait(child);
    assert_contains(text, "epoch 3/5");
    if (strstr(strstr(text, "epoch 3/5"), "100%"))
        return false;
    assert_int_equal(status, signal_number == SIGKILL ? TEST_KILLED : 128 + signal_number);
    return true;
}

static void assert_same_files(const char *got_path, const char *want_path) {
    size_t got_size, want_size;
    char *got = test_read_file(got_path, &got_size), *want = test_read_file(want_path, &want_size);
    assert_int_equal(got_size, want_size);
    assert_memory_equal(got, want, want_size);
    free(got);
    free(want);
}

static void a_killed_run_resumes_to_the_unbroken_runs_weights(void **state) {
    (void)state;
    assert_contains(TRAIN(0, "unbroken.onnx", LONG_RUN, "--resume"), "starts anew");
    const int signals[] = {SIGKILL, SIGINT};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        for (int tries = 0; !signal_in_mid_epoch(signals[i]); tries++)
            assert_true(tries < 100);
        assert_int_not_equal(access("broken.onnx", F_OK), 0);
        assert_contains(TRAIN(1, "broken.onnx", LONG_RUN), "add --resume");
        assert_contains(TRAIN(1, "broken.onnx", LONG_RUN, "--resume", "--no-flip"), "loader differs",
                        "options of the first run");
        assert_contains(TRAIN(1, "broken.onnx", LONG_RUN, "--resume", "--rate", "0.01"), "--rate differs");
        assert_contains(TRAIN(1, "broken.onnx", LONG_RUN, "--resume", "--balance"), "--balance differs");
        assert_int_equal(rename("photos/red", "photos/rot"), 0);
        assert_contains(TRAIN(1, "broken.onnx", LONG_RUN, "--resume"), "--data differs");
        assert_int_equal(rename("photos/rot", "photos/red"), 0);
        assert_int_equal(access("broken-report/curves.svg", F_OK), 0);
        const char *output = TRAIN(0, "broken.onnx", LONG_RUN, "--resume", "--data", "./photos/");
        assert_true(strstr(output, "epoch 3/5") && !strstr(output, "epoch 2/5"));
        assert_same_files("broken.onnx", "unbroken.onnx");
        assert_same_files("broken-report/metrics.csv", "unbroken-report/metrics.csv");
    }
}
#endif

#ifdef _WIN32
#define BELOW_A_FILE "No such file or directory"
#else
#define BELOW_A_FILE "Not a directory"
#endif

static void faults_are_named_before_the_first_step(void **state) {
    (void)state;
    test_write_file("photos/red/zz.jpg", "<html>", 6);
    const char *output = TRAIN(1, "never.onnx", "--epochs", "1");
    remove("photos/red/zz.jpg");
    assert_contains(output, "photos/red/zz.jpg");
    assert_null(strstr(output, "training on"));
    assert_contains(TRAIN(1, "./classifier.onnx", "--epochs", "1"), "would replace the one that it starts from");
    assert_contains(TRAIN(1, "absent/never.onnx", "--epochs", "1"), "absent/never.onnx: cannot create");
    output = TRAIN(1, "classifier.onnx/never.onnx", "--report", "never-report");
    assert_contains(output, "never.onnx: cannot create: " BELOW_A_FILE);
    assert_null(strstr(output, "training on"));
    assert_contains(TRAIN(1, "never.onnx", "--data", "scenes"), "cannot learn from masks");
    assert_contains(TOOL(1, "train", "segmenter.onnx", "--data", "photos", "--out", "never.onnx"), "images and masks");
    assert_contains(TOOL(1, "train", "segmenter.onnx", "--data", "scenes", "--classes", "a,b", "--out", "never.onnx"),
                    "names 2 classes", "label 2");
    assert_contains(TOOL(1, "train", "softmax.onnx", "--data", "photos", "--size", "12", "--out", "never.onnx"),
                    "only images of (10, 10)");
    assert_contains(TOOL(1, "predict", "absent.onnx", "photos"), "absent.onnx");
    assert_contains(TRAIN(2, "never.safetensors", "--epochs", "1"), ".onnx or .tape");
    assert_contains(TOOL(2, "train", "classifier.onnx", "--out", "never.onnx"), "--data");
    assert_contains(TOOL(2, "predict", "segmenter.onnx", "photos"), "--out DIR");
    const char *const wrong[][2] = {
        {"--mean", "0,485,0,456,0,406"}, {"--mean", "1,2"},    {"--std", "1,0,1"}, {"--size", "12x"},
        {"--validation", "20"},          {"--augment", "all"}, {"--epochs", "0"},  {"--rate", "0"}};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_contains(TRAIN(2, "never.onnx", wrong[i][0], wrong[i][1]), wrong[i][0], wrong[i][1]);
    assert_int_not_equal(access("never-report", F_OK), 0);
}

static tg_tensor first_mask(tg_context *ctx, const char *images, const char *masks) {
    tg_dataset *pairs = tg_dataset_mask_folders(ctx, images, masks, NULL);
    tg_loader *loader = tg_loader_create(pairs, TG_LOADER(.batch_size = 1));
    tg_batch batch;
    tg_loader_next(loader, &batch);
    tg_tensor mask = tg_batch_targets(batch);
    tg_loader_destroy(loader);
    tg_dataset_destroy(pairs);
    return mask;
}

static void a_model_with_a_score_per_pixel_learns_masks(void **state) {
    tg_context *ctx = *state;
    const char *output = TOOL(0, "train", "segmenter.onnx", "--data", "scenes", "--out", "masker.onnx", "--epochs", "8",
                              "--rate", "0.05", "--classes", "ground,disc,square", "--balance");
    assert_contains(output, "IoU    Dice", "%  disc\n");
    assert_true(number_after(output, "validation mean IoU") > 75);
    assert_int_equal(count_in_file("masker-report/mistakes.svg", "<image"), SCENES / 5);

    /* The mask has the size of the image, and not of the model's input. */
    tg_tensor scene = tg_unsqueeze(tg_image_load(ctx, "scenes/images/0.png", NULL), 0);
    test_write_file("wide/0.png", "", 0);
    tg_image_grid_save(tg_squeeze(tg_interpolate(scene, TG_INTERPOLATE(.scale = {1, 2})), 0), "wide/0.png", NULL);
    assert_contains(TOOL(0, "predict", "masker.onnx", "wide", "--out", "found"), "wide/0.png: ground ", "disc ");
    assert_shape(tg_image_load(ctx, "found/0.overlay.png", NULL), TG_DIMS(3, SIDE, 2 * SIDE));
    assert_true(remove("found/0.overlay.png") == 0 && rename("found/0.mask.png", "found/0.png") == 0);
    tg_tensor found = tg_slice(first_mask(ctx, "wide", "found"), 2, 0, (int64_t)2 * SIDE, 2);
    tg_tensor agrees = tg_eq(found, first_mask(ctx, "scenes/images", "scenes/masks"));
    assert_true(tg_item(tg_sum(agrees, TG_NO_DIMS, false)) > 0.85 * SIDE * SIDE);
    assert_contains(TOOL(1, "predict", "masker.onnx", "wide", "scenes/images/0.png", "--out", "found"),
                    "both be written as found/0.mask.png");

    const char *const taken[] = {"wide/0.mask.png", "wide/0.overlay.png"};
    for (size_t i = 0; i < COUNT_OF(taken); i++) {
        copy_file("scenes/images/1.png", taken[i]);
        assert_contains(TOOL(1, "predict", "masker.onnx", "wide", "--out", "./wide/"), taken[i], "would replace");
        assert_shape(tg_image_load(ctx, taken[i], NULL), TG_DIMS(3, SIDE, SIDE));
        TOOL(0, "predict", "masker.onnx", "wide", "--out", "found");
        assert_int_equal(remove(taken[i]), 0);
    }
    TOOL(0, "predict", "masker.onnx", "wide", "--out", "wide");
}

static void the_segmentation_example_reaches_a_mean_iou_of_90(void **state) {
    const char *output = RUN(0, "segmentation", "--data", "scenes", "--size", "24", "--epochs", "6", "--threads", "1");
    assert_true(number_after(output, "validation mean IoU") > 90);
    assert_shape(tg_image_load(*state, "masks.png", NULL), TG_DIMS(3, 2 + 2 * (SIDE + 2), 2 + 8 * (SIDE + 2)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(a_folder_becomes_a_model_that_predicts),
        CONTEXT_TEST(a_frozen_trunk_stays_and_a_softmax_is_seen_through),
        CONTEXT_TEST(the_worst_mistake_is_drawn_first),
        CONTEXT_TEST(no_class_is_held_out_whole),
        CONTEXT_TEST(a_folder_that_comes_split_keeps_its_parts),
        CONTEXT_TEST(masks_may_come_split_in_either_way),
        CONTEXT_TEST(what_is_no_class_or_no_image_is_told_apart),
#ifndef _WIN32
        cmocka_unit_test(a_killed_run_resumes_to_the_unbroken_runs_weights),
#endif
        cmocka_unit_test(faults_are_named_before_the_first_step),
        CONTEXT_TEST(a_model_with_a_score_per_pixel_learns_masks),
        CONTEXT_TEST(the_segmentation_example_reaches_a_mean_iou_of_90),
    };
    return cmocka_run_group_tests(tests, write_data, NULL);
}
