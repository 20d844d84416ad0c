/* Writes the first inputs of the fuzzers below the current folder, each into a folder named after its fuzzer. */
#include "../io/sample_files.h"
#include "../io/signal_files.h"
#include "../onnx/messages.h"
#include <png.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static const char *next_path(const char *fuzzer) {
    static char path[64];
    static int count;
    snprintf(path, sizeof path, "fuzz_%s/seed-%d", fuzzer, count++);
    return path;
}

/* Each is node 4, over the leaves of write_tape(). */
static const char *const nodes[] = {
    "{'op':'conv','inputs':[0,1,2],'attrs':{'stride':[1,2],'padding':[1,0],'dilation':[2,1],'groups':1}}",
    "{'op':'conv_transpose','inputs':[0,1,null],'attrs':{'stride':[2,2],'output_padding':[1,0],'activation':'gelu'}}",
    "{'op':'max_pool','inputs':[0],'attrs':{'kernel':[2,3],'stride':[1,2],'padding':[1,1],'ceil_mode':true}}",
    "{'op':'avg_pool','inputs':[0],'attrs':{'kernel':[1,2,2],'count_include_pad':false}}",
    "{'op':'smooth_max_pool','inputs':[0],'attrs':{'kernel':[2,2],'beta':-1.5}}",
    "{'op':'lp_pool','inputs':[0],'attrs':{'kernel':[2,2],'p':3}}",
    "{'op':'adaptive_max_pool','inputs':[0],'attrs':{'output':[3,5]}}",
    "{'op':'batch_norm','inputs':[0,2,2,null,null,0],'attrs':{'training':true,'eps':1e-5}}",
    "{'op':'group_norm','inputs':[0,2,2],'attrs':{'groups':2}}",
    "{'op':'matmul','inputs':[0,0]}",
    "{'op':'index_select','inputs':[1,3],'attrs':{'axis':-1}}",
    "{'op':'slice','inputs':[0],'attrs':{'axis':2,'start':1,'stop':4,'step':2}}",
    "{'op':'concat','inputs':[0,0,0],'attrs':{'axis':1}}",
    "{'op':'permute','inputs':[1],'attrs':{'axes':[3,0,2,1]}}",
    "{'op':'reshape','inputs':[0],'attrs':{'shape':[-1,8]}}",
    "{'op':'pad','inputs':[0],'attrs':{'before':[1,0],'after':[0,2]}}",
    "{'op':'upsample','inputs':[0],'attrs':{'scale':[2,3]}}",
    "{'op':'clamp','inputs':[0],'attrs':{'min':'-inf','max':3.5}}",
    "{'op':'topk_mask','inputs':[0],'attrs':{'k':2}}",
    "{'op':'cast','inputs':[0],'attrs':{'dtype':'f16'}}",
};

static void write_tapes(void) {
    for (size_t i = 0; i < sizeof nodes / sizeof *nodes; i++) {
        char json[512];
        snprintf(json, sizeof json, TAPE_OF("%s,{'op':'sum','inputs':[4]}"), nodes[i]);
        write_bytes(next_path("tape"), json, strlen(json));
        snprintf(json, sizeof json, " " TAPE_OF("%s,{'op':'mul','inputs':[4,4]},{'op':'sum','inputs':[5]}"), nodes[i]);
        write_bytes(next_path("tape"), json, strlen(json));
    }
}

static void write_graphs(void) {
    static const char *const graphs[] = {
        GRAPH_OF("{'op':'split','inputs':[0],'attrs':{'axis':1}},{'op':'further_output','name':'b'}"),
        GRAPH_OF("{'op':'reshape','inputs':[3],'attrs':{'shape':{'node':3}}}"),
        GRAPH_OF("{'op':'einsum','inputs':[0],'attrs':{'equation':{'word':'...inf'}}}"),
        GRAPH_OF("{'op':'parameter','name':'v','tied_to':1},{'op':'random_state'},{'op':'dropout','inputs':[4,5]}"),
        "{'version':2,'nodes':[{'op':'input','name':'x','shape':[1,2,4,4]},{'op':'input','name':'z','shape':[1,2]},"
        "{'op':'parameter','name':'v'},{'op':'reshape','inputs':[2],'attrs':{'shape':[1,2]}},"
        "{'op':'concat','inputs':[3,1],'attrs':{'axis':1}},{'op':'reshape','inputs':[4],'attrs':{'shape':[1,2,2]}},"
        "{'op':'output','name':'y','inputs':[5]}]}",
    };
    for (size_t i = 0; i < sizeof graphs / sizeof *graphs; i++)
        write_bytes(next_path("graph"), graphs[i], strlen(graphs[i]));
    for (size_t i = 0; i < sizeof nodes / sizeof *nodes; i++) {
        char json[1024];
        snprintf(json, sizeof json, i % 4 ? GRAPH_OF("%s") : TAPE_OF("%s"), nodes[i]);
        write_bytes(next_path("graph"), json, strlen(json));
    }
}

static void write_images(void) {
    static const unsigned char pixels[9 * 9 * 8] = {1, 2, 0, 1, 2};
    static const int kinds[][2] = {{PNG_COLOR_TYPE_GRAY, 1}, {PNG_COLOR_TYPE_PALETTE, 8}, {PNG_COLOR_TYPE_RGBA, 16}};
    for (int i = 0; i < 6; i++) {
        write_png(next_path("image"), (png_sample){9, 5, kinds[i / 2][0], kinds[i / 2][1], i % 2, pixels});
        write_jpeg(next_path("image"),
                   (jpeg_sample){5, 9, i < 2 ? 1 : 2 + i / 2, i % 2, (unsigned char)(i + 2), i % 2, pixels});
        write_webp(next_path("image"), (webp_sample){9, 5, i % 2, i >= 4, (unsigned char)(i / 2 * 3), pixels});
    }
}

static void write_tables_and_signals(void) {
    write_bytes(next_path("table"), BYTES("a,b,c\n1.5e-3,\"x,\"\"\n\",true\n\"1,234\",NA,-2\nTotal,,\n"));
    write_bytes(next_path("table"), BYTES("\xef\xbb\xbfsep=;\r\nTitle;\r\n;\r\na;B b\r\n1.234,5;x\r\n1\xc2\xa0"
                                          "234;X\r\n"));
    write_bytes(next_path("table"), BYTES("# note\ra\tb\r\xe2\x88\x92.5\t9223372036854775807\r1'000\t1e18"));
    const char *array = write_npy("seed.npy", 1, NPY_HEADER("<f4", "False", "(2,)"), ELEMENTS(float, 1, 2));
    write_zip(next_path("signal"), ZIP_ENTRIES({"x.npy", array, 0, 0}, {"y.npy", array, 8, 0}));
    write_wav(next_path("signal"), (wav_sample){WAV_PCM, 2, 24, 0}, BYTES("abcdefghijkl"));
    write_wav(next_path("signal"), (wav_sample){WAV_FLOAT, 1, 32, UINT32_MAX}, ELEMENTS(float, 1, 2));
}

/* Each op that can be read, on several sets of inputs. Most ops accept one of them. */
static void write_onnx_files(void) {
    static const char *const inputs[] = {"x", "x w", "x i", "x i i", "x v v v v"};
    enum { SETS = sizeof inputs / sizeof *inputs };
    for (size_t i = 0; tg_onnx_op_at(i / SETS).name; i++) {
        const char *op = tg_onnx_op_at(i / SETS).name;
        FILE *graph = begin_graph();
        put_input(graph, "x", TG_DIMS(TG_ANY_SIZE, 2, 2, 2));
        put_weights(graph, "w", TG_DIMS(2, 2, 2, 2));
        put_weights(graph, "v", TG_DIMS(2));
        put_integers(graph, "i", TG_DIMS(1));
        if (strstr(op, "Conv") || (strstr(op, "Pool") && !strstr(op, "Global")))
            put_node_with(graph, op, inputs[i % SETS], "y", "kernel_shape", TG_DIMS(2, 2));
        else
            put_node(graph, op, inputs[i % SETS], "y");
        put_output(graph, "y");
        save_graph(graph, write_bytes(next_path("onnx"), "", 0)); /* That makes the folder. */
    }
    save_small_network(next_path("onnx"));
}

/* Any bytes are a sequence of calls. Long ones spare the fuzzer its slow growth from a single byte. */
static void write_noise(const char *fuzzer) {
    uint64_t state = 1;
    for (int file = 0; file < 100; file++) {
        unsigned char bytes[400];
        for (size_t i = 0; i < sizeof bytes; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            bytes[i] = (unsigned char)(state >> 56);
        }
        write_bytes(next_path(fuzzer), bytes, sizeof bytes);
    }
}

int main(void) {
    write_tapes();
    write_graphs();
    write_images();
    write_tables_and_signals();
    write_onnx_files();
    write_tape(next_path("safetensors"), "{}");
    write_bytes(next_path("safetensors"), BYTES("{'a':{'dtype':'U16','shape':[2,1],'data_offsets':[0,4]},"
                                                "'b':{'dtype':'BF16','shape':[0],'data_offsets':[4,4]}}\0abcd"));
    write_npy(next_path("npy"), 1, NPY_HEADER("<f4", "False", "(2, 1, 1)"), ELEMENTS(float, 1, 2));
    write_npy(next_path("npy"), 3, NPY_HEADER(">u2", "True", "(1L, 2, 2, 3)"), BYTES("abcdefghijklmnopqrstuvwx"));
    write_bytes(next_path("idx"), BYTES("\0\0\15\1\0\0\0\1abcd"));
    for (int zipped = 0; zipped < 2; zipped++)
        (zipped ? write_gzip : write_bytes)(next_path("idx"), BYTES("\0\0\10\3\0\0\0\2\0\0\0\1\0\0\0\2wxyz"));
    write_noise("api");
    write_noise("dist");
    write_noise("flat");
    return 0;
}
