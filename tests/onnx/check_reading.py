#!/usr/bin/env python3
"""Small files that the importer must refuse with their cause, or must read by the meaning of their opset."""

import os
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.helper import make_node as node
from running import Refused, Tensors, require_close, run, run_checks, run_peer

X = np.arange(-2, 4, dtype=np.float32).reshape(2, 3)
W = np.float32([1, 2, 3])


def model_of(nodes, stored: Tensors | None = None, *, x=X, opset=18, functions=(), listed=()) -> onnx.ModelProto:
    """From "x" to "y". `listed` names initializers that are inputs too."""
    stored = stored or {}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in [("x", x), *((name, stored[name]) for name in listed)]
    ]
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in stored.items()]
    graph = helper.make_graph(nodes, "test", inputs, [helper.make_empty_tensor_value_info("y")], tensors)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)


def saved(folder: Path, model: onnx.ModelProto | bytes) -> Path:
    path = folder / "model.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return path


def require_refusal(path: Path, *words: str, x=X) -> None:
    """The process may take 512 MiB, so whatever the tool attempts beyond that gives another message."""
    try:
        run(path, {"x": x}, most_bytes=512 << 20)
    except Refused as refusal:
        assert all(word in str(refusal) for word in words), f"{words} are not all in: {refusal}"
    else:
        raise AssertionError(f"it was accepted, and not refused with {words}")


def require_result(path: Path, want: np.ndarray) -> None:
    require_close(run(path, {"x": X}), {"y": want})


def require_as_peer(folder: Path, nodes, stored=None, *, x=X, **options) -> None:
    path = saved(folder, model_of(nodes, stored, x=x, **options))
    require_close(run(path, {"x": x}), run_peer(path, {"x": x}))


def gradients(path: Path, x=X) -> Tensors:
    seed = np.ones_like(run(path, {"x": x})["y"])
    got = run(path, {"x": x, "seed.y": seed}, "--train")
    return {name.removeprefix("grad."): value for name, value in got.items() if name != "y"}


def function(name: str, nodes, attributes: Sequence[str] = (), defaults=()) -> onnx.FunctionProto:
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, attributes, defaults)


def call(callee: str, given: str, result: str, **options) -> onnx.NodeProto:
    return node(callee, [given], [result], domain="local", **options)


def referring(user: onnx.NodeProto, name: str, source: str) -> onnx.NodeProto:
    user.attribute.append(onnx.AttributeProto(name=name, ref_attr_name=source, type=onnx.AttributeProto.FLOAT))
    return user


def check_missing_ops(folder: Path) -> None:
    nodes = [
        node("StringSplit", ["x"], ["a"], "first"),
        node("StringSplit", ["a"], ["b"], "again"),
        node("Relu", ["b"], ["c"], "foreign", domain="com.example"),
        call("F", "c", "y"),
    ]
    inner = function("F", [node("ImageDecoder", ["a"], ["b"], "inner")])
    words = 'StringSplit (node "first" and 1 more)', 'com.example.Relu (node "foreign")', 'ImageDecoder (node "inner")'
    require_refusal(saved(folder, model_of(nodes, functions=[inner])), *words)


def check_refused_attributes(folder: Path) -> None:
    for bad, word in [
        (node("Relu", ["x"], ["y"], "bad", leak=0.5), '"leak" is not supported'),
        (node("Add", ["x", "x"], ["y"], "bad", broadcast=1), '"broadcast" is not supported'),
        (node("Softmax", ["x"], ["y"], "bad", axis=0.5), "must be an integer"),
        (node("Gelu", ["x"], ["y"], "bad", approximate="sigmoid"), "sigmoid"),
        (node("Cast", ["x"], ["y"], "bad", to=onnx.TensorProto.STRING), "text"),
        (referring(node("Elu", ["x"], ["y"], "bad"), "alpha", "slope"), "outside a function"),
    ]:
        require_refusal(saved(folder, model_of([bad])), '"bad"', word)


def check_broken_structure(folder: Path) -> None:
    for nodes, word in [
        ([node("Add", ["x", "y"], ["a"], "bad"), node("Relu", ["a"], ["y"], "bad")], "cycle"),
        ([node("Relu", ["y"], ["y"], "bad")], "cycle"),
        ([node("Add", ["x", "ghost"], ["y"], "bad")], '"ghost"'),
        ([node("Relu", ["x"], ["y"]), node("Relu", ["x"], ["y"], "bad")], "twice"),
        ([node("Add", ["x"], ["y"], "bad")], "at least 2"),
    ]:
        require_refusal(saved(folder, model_of(nodes)), '"bad"', word)
    require_refusal(saved(folder, model_of([node("Relu", ["x"], ["z"])])), 'output "y"')
    require_refusal(saved(folder, model_of([node("Relu", ["x"], ["y"])], opset=1000)), "opset is 1000")


def check_wrong_sizes(folder: Path) -> None:
    stored = {"w": np.ones((4, 4), np.float32), "shape": np.int64([5])}
    inner = function("F", [node("MatMul", ["a", "a"], ["b"], "inner")])
    for bad, word in [
        (node("MatMul", ["x", "w"], ["y"], "bad"), '"bad"'),
        (node("Less", ["x", "w"], ["y"], "bad"), '"bad"'),
        (node("Less", ["x", "w"], ["y"]), '"y"'),
        (node("Reshape", ["x", "shape"], ["y"], "bad"), '"bad"'),
        (call("F", "x", "y", name="bad"), '"bad/inner"'),
    ]:
        require_refusal(saved(folder, model_of([bad], stored, functions=[inner])), word)
    model = model_of([node("Add", ["x", "w"], ["y"], "bad")], {"w": W})
    model.graph.initializer[0].dims[0] = 1 << 30
    require_refusal(saved(folder, model), '"bad"', '"w"', "12 bytes")
    require_refusal(saved(folder, model_of([node("Gather", ["x", "i"], ["y"])], {"i": np.int64([-3])})), "index")


def check_unsorted_nodes(folder: Path) -> None:
    nodes = [node("Add", ["a", "b"], ["y"]), node("Neg", ["a"], ["c"]), node("Exp", ["c"], ["b"])]
    require_result(saved(folder, model_of([*nodes, node("Abs", ["x"], ["a"])])), abs(X) + np.exp(-abs(X)))


def check_functions(folder: Path) -> None:
    leak = [referring(node("LeakyRelu", ["a"], ["b"]), "alpha", "slope")]
    functions = [
        function("Leak", leak, defaults=[helper.make_attribute("slope", 0.5)]),
        function("Bare", leak, ["slope"]),
        function("Outer", [referring(call("Leak", "a", "b"), "slope", "by")], ["by"]),
    ]
    for caller, slope in [
        (call("Outer", "x", "y", by=0.25), 0.25),
        (call("Outer", "x", "y"), 0.5),
        (call("Bare", "x", "y"), 0.01),
    ]:
        require_result(saved(folder, model_of([caller], functions=functions)), np.where(X < 0, slope * X, X))


def tower(height: int, calls: int, bottom=None) -> onnx.ModelProto:
    """Each function calls the one below it several times."""
    names = ["a", *(f"t{i}" for i in range(calls - 1)), "b"]
    functions = [function("F0", bottom or [node("Neg", ["a"], ["b"])])]
    for level in range(1, height):
        functions.append(function(f"F{level}", [call(f"F{level - 1}", *names[i : i + 2]) for i in range(calls)]))
    return model_of([call(f"F{height - 1}", "x", "y")], functions=functions)


def check_limits_on_functions(folder: Path) -> None:
    require_result(saved(folder, tower(32, 1)), -X)
    require_refusal(saved(folder, tower(33, 1)), "32 calls deep")
    require_refusal(saved(folder, tower(30, 10)), "more than 1048576 nodes")
    long = "n" * (1 << 20)
    bottom = [node("Neg", ["a"], [long]), node("Neg", [long], ["b"])]
    require_refusal(saved(folder, tower(6, 10, bottom)), "more than 1048576 nodes")
    ring = [function("F", [call("G", "a", "b")] * 9), function("G", [call("F", "a", "b")] * 9)]
    require_refusal(saved(folder, model_of([call("F", "x", "y")], functions=ring)), "calls itself")


def check_nested_graphs(folder: Path) -> None:
    def field(key: bytes, content: bytes) -> bytes:
        return key + bytes(len(content) >> shift & 127 | 128 * (shift < 21) for shift in (0, 7, 14, 21)) + content

    graph = b""
    for _ in range(10000):  # A node, its attribute, and that one's graph.
        graph = field(b"\x0a", field(b"\x22", b"If") + field(b"\x2a", field(b"\x32", graph)))
    require_refusal(saved(folder, model_of([]).SerializeToString() + field(b"\x3a", graph)), "lacks: If")


def check_hostile_sizes(folder: Path) -> None:
    for size, word in [(1 << 30, "256 MiB"), (1 << 40, ""), (1 << 62, "")]:
        stored = {"size": np.int64([size]), "one": np.int64([1]), "end": np.int64(size), "step": np.int64(1)}
        for op, inputs in [
            ("ConstantOfShape", ["size"]),
            ("Expand", ["one", "size"]),
            ("Tile", ["one", "size"]),
            ("Range", ["step", "end", "step"]),
        ]:
            require_refusal(saved(folder, model_of([node(op, inputs, ["y"], "bad")], stored)), '"bad"', word)
    for op, sizes in [("Expand", [1 << 40, 2, 3]), ("Tile", [1 << 20, 1 << 20])]:
        model = model_of([node(op, ["x", "sizes"], ["y"], "bad")], {"sizes": np.int64(sizes)})
        require_refusal(saved(folder, model), '"bad"')


def check_many_folded_values(folder: Path) -> None:
    nodes = [node("ConstantOfShape", ["size"], [f"c{i}"]) for i in range(2000)]
    model = model_of([*nodes, node("Relu", ["x"], ["y"])], {"size": np.int64([4096, 4096])})
    require_refusal(saved(folder, model), "1024 MiB in all")


def with_external_data(folder: Path, location: str, **entries: str) -> Path:
    model = model_of([node("Mul", ["x", "w"], ["y"])], {"w": W})
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=value)
    return saved(folder, model)


def check_external_data(folder: Path) -> None:
    (folder / "below").mkdir()
    (folder / "w.bin").write_bytes(W.tobytes())
    (folder / "below/w.bin").write_bytes(bytes(5) + W.tobytes() + bytes(3))
    require_result(with_external_data(folder, "w.bin"), X * W)
    require_result(with_external_data(folder, "below/w.bin", offset="5", length="12"), X * W)
    require_refusal(with_external_data(folder, "w.bin", offset="4"), '"w"', "ends at 16")
    require_refusal(with_external_data(folder, "w.bin", offset="-4"), '"w"', "offset")
    require_refusal(with_external_data(folder, "w.bin", length="8"), '"w"', "8 bytes")
    require_refusal(with_external_data(folder, "lost.bin"), '"w"', "lost.bin")
    os.mkfifo(folder / "pipe")
    require_refusal(with_external_data(folder, "pipe"), '"w"', "pipe")


def check_external_data_stays_inside(folder: Path) -> None:
    inside, outside = folder / "model", folder / "model2"
    inside.mkdir()
    outside.mkdir()
    (outside / "w.bin").write_bytes(W.tobytes())
    (inside / "link.bin").symlink_to(outside / "w.bin")
    (inside / "linked").symlink_to(outside)
    for location in [str(outside / "w.bin"), "../model2/w.bin", "a/../../model2/w.bin", "link.bin", "linked/w.bin"]:
        require_refusal(with_external_data(inside, location), "outside the model's folder")
    # As in a model hub's cache, where the model is a link into that folder too.
    with_external_data(inside, "link.bin").rename(outside / "model.onnx")
    (inside / "model.onnx").symlink_to(outside / "model.onnx")
    require_result(inside / "model.onnx", X * W)


def check_initializers_among_inputs(folder: Path) -> None:
    path = saved(folder, model_of([node("Mul", ["x", "w"], ["y"])], {"w": W}, opset=9, listed=["w"]))
    require_result(path, X * W)
    require_close(gradients(path), {"w": X.sum(0)})


def check_equal_tensors_stored_once(folder: Path) -> None:
    nodes = [node("Identity", ["a.w"], ["b.w"]), node("Mul", ["x", "a.w"], ["t"]), node("Add", ["t", "b.w"], ["y"])]
    require_close(gradients(saved(folder, model_of(nodes, {"a.w": W}))), {"a.w": X.sum(0), "b.w": np.full(3, 2)})
    norm = node("BatchNormalization", ["x", "ones", "zeros", "zeros", "ones"], ["y"])
    path = saved(folder, model_of([norm], {"ones": np.ones_like(W), "zeros": np.zeros_like(W)}))
    require_result(path, X)
    got = gradients(path)
    assert sorted(got) == ["ones", "zeros"], sorted(got)
    require_close(got, {"zeros": np.full(3, 2)})


def check_plain_constants_do_not_train(folder: Path) -> None:
    nodes = [
        node("Mul", ["x", "w"], ["a"]),
        node("Mul", ["a", "half"], ["b"]),
        node("Concat", ["kept", "doubled"], ["scales"], axis=0),
        node("Resize", ["b", "", "scales"], ["y"]),
    ]
    stored = {"w": W, "half": np.float32(0.5), "kept": np.float32([1]), "doubled": np.float32([2])}
    got = gradients(saved(folder, model_of(nodes, stored)))
    assert sorted(got) == ["w"], sorted(got)


def check_group_norm_has_no_further_weights(folder: Path) -> None:
    nodes = [node("InstanceNormalization", ["x", "val_1", "val_2"], ["n"]), node("Mul", ["n", "w"], ["y"])]
    stored = {"w": W, "val_1": np.float32([1, 1]), "val_2": np.float32([0, 0])}
    assert list(gradients(saved(folder, model_of(nodes, stored, x=X[None])), X[None])) == ["w"]


def check_statistics_in_a_function(folder: Path) -> None:
    inner = [node("Constant", [], ["c"], value_floats=W), node("BatchNormalization", ["a", *"cccc"], ["b"])]
    require_as_peer(folder, [call("F", "x", "y")], functions=[function("F", inner)])


def check_other_kinds_of_file(folder: Path) -> None:
    whole = model_of([node("Softmax", ["x"], ["y"])])
    with zipfile.ZipFile(folder / "model.zip", "w") as archive:
        archive.writestr("model.onnx", whole.SerializeToString())
    for content, word in [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n", "Git LFS"),
        (b"<!DOCTYPE html>\n<html><body>Not found</body></html>\n", "web page"),
        ((folder / "model.zip").read_bytes(), "ZIP"),
        (b"", "empty"),
        (whole.SerializeToString()[:30], "cut short"),
    ]:
        require_refusal(saved(folder, content), word)
    whole.ClearField("opset_import")  # It follows the graph, so a file that ends there is still a whole message.
    require_refusal(saved(folder, whole), "cut short")


def check_older_meanings(folder: Path) -> None:
    x = np.random.default_rng(0).standard_normal((2, 3, 5, 7), np.float32)
    for opset in (9, 11, 13):
        require_as_peer(folder, [node("Softmax", ["x"], ["y"], axis=1)], x=x, opset=opset)
        require_as_peer(folder, [node("LogSoftmax", ["x"], ["y"])], x=x, opset=opset)
    for old in [
        node("Slice", ["x"], ["y"], starts=[1, -3], ends=[9, -1], axes=[1, 3]),
        node("Pad", ["x"], ["y"], pads=[0, 0, 1, 2, 0, 0, 2, -1], value=3.0),
        node("Clip", ["x"], ["y"], max=0.5),
        node("TopK", ["x"], ["y", "i"], k=2, axis=1),
        node("Split", ["x"], ["z", "y"], split=[1, 2], axis=1),
        node("ReduceSum", ["x"], ["y"], axes=[0, 2]),
    ]:
        require_as_peer(folder, [old], x=x, opset=9)
    for op, opset, heights in [("Upsample", 9, 1.5), ("Resize", 10, 1.5), ("Resize", 10, 0.6)]:
        for mode in ("nearest", "linear"):
            stored = {"scales": np.float32([1, 1, heights, 2.5])}
            require_as_peer(folder, [node(op, ["x", "scales"], ["y"], mode=mode)], stored, x=x, opset=opset)


def check_opsets_before_9(folder: Path) -> None:
    x = np.random.default_rng(0).standard_normal((2, 3, 4, 4), np.float32)
    stored = {"w": W, "k": x.reshape(3, 2, 4, 4)[:, :, :2, :2], "n": np.int64(1)}
    for old in [
        node("AveragePool", ["x"], ["y"], kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        node("BatchNormalization", ["x", *"wwww"], ["y"], spatial=1),
        node("ConvTranspose", ["x", "k"], ["y"], strides=[2, 2], output_shape=[7, 7]),
        node("ConvTranspose", ["x", "k"], ["y"], auto_pad="SAME_UPPER"),
        node("Dropout", ["x"], ["y"], ratio=0.25),
        node("Selu", ["x"], ["y"]),
        node("Softmax", ["x"], ["y"]),
    ]:
        require_as_peer(folder, [old], stored, x=x, opset=7)
    for opset, bad, word in [
        (1, node("Pad", ["x"], ["y"], paddings=[0, 0, 1, 1]), "from opset 2"),
        (1, node("Split", ["x", "w"], ["y"]), "from opset 2"),
        (1, node("LpPool", ["x"], ["y"], p=2.0), '"p"'),
        (3, node("Concat", ["x", "x"], ["y"]), '"axis"'),
        (4, node("Reshape", ["x"], ["y"], shape=[6]), "from opset 5"),
        (5, node("Cast", ["x"], ["y"], to="FLOAT"), '"to"'),
        (5, node("Relu", ["x"], ["y"], consumed_inputs=[0]), '"consumed_inputs"'),
        (5, node("Selu", ["x"], ["y"]), "from opset 6"),
        (5, node("Tile", ["x", "n", "n"], ["y"]), "from opset 6"),
        (6, node("Mul", ["x", "w"], ["y"], axis=1, broadcast=1), '"axis"'),
        (6, node("BatchNormalization", ["x", *"wwww"], ["y"], is_test=1), '"is_test"'),
        (6, node("PRelu", ["x", "w"], ["y"]), "from opset 7"),
        (8, node("BatchNormalization", ["x", *"wwww"], ["y"], spatial=0), '"spatial"'),
        (8, node("Upsample", ["x"], ["y"], scales=[1.0, 2.0]), "from opset 9"),
    ]:
        require_refusal(saved(folder, model_of([bad], stored, opset=opset)), f"({bad.op_type})", word)


def check_no_opset_is_guessed(folder: Path) -> None:
    model = model_of([node("Softmax", ["x"], ["y"])])
    del model.opset_import[0]
    require_refusal(saved(folder, model), "(Softmax)", "no opset")
    model = model_of([call("F", "x", "y")], functions=[function("F", [node("Neg", ["a"], ["b"])])])
    del model.opset_import[0]
    require_result(saved(folder, model), -X)


def check_no_attribute_is_passed_over(folder: Path) -> None:
    words = np.int64([1, 9])
    path = saved(folder, model_of([node("Clip", ["x"], ["y"], max=5.0)], x=words, opset=9))
    require_refusal(path, "(Clip)", '"max"', x=words)
    long = node("RNN", ["x", "x", "x"], ["y"], activations=["Tanh"] * 3)
    require_refusal(saved(folder, model_of([long])), "(RNN)", "3 activations")
    defaults = [helper.make_attribute(f"slope{i}", 0.5) for i in range(65)]

    def leaking(count: int) -> Path:
        leak = referring(node("LeakyRelu", ["a"], ["b"]), "alpha", f"slope{count - 1}")
        leaks = function("F", [leak], defaults=defaults[:count])
        return saved(folder, model_of([call("F", "x", "y")], functions=[leaks]))

    require_result(leaking(64), np.where(X < 0, X / 2, X))
    require_refusal(leaking(65), "65 attributes")


def check_unnamed_parts_count(folder: Path) -> None:
    for opset, split in [
        (13, node("Split", ["x"], ["y", "", ""], axis=1)),
        (13, node("Split", ["x", "sizes"], ["y", ""], axis=1)),
        (18, node("Split", ["x"], ["y", "", ""], axis=1, num_outputs=3)),
    ]:
        require_result(saved(folder, model_of([split], {"sizes": np.int64([1, 2])}, opset=opset)), X[:, :1])


def check_parts_of_a_split(folder: Path) -> None:
    def nodes(stored: Tensors, keepdims: int = 1) -> list[onnx.NodeProto]:
        split = node("SplitToSequence", ["x", *stored.keys() & {"sizes"}], ["s"], axis=-1, keepdims=keepdims)
        return [split, node("SequenceAt", ["s", "at"], ["y"])]

    for sizes in ({}, {"sizes": np.int64(2)}, {"sizes": np.int32([1, 2])}):
        for at, keepdims in [(0, 1), (1, 0), (-1, 1)]:
            require_as_peer(folder, nodes(sizes, 1 if sizes else keepdims), {"at": np.int64(at), **sizes})
        require_refusal(saved(folder, model_of(nodes(sizes), {"at": np.int64(3), **sizes})), "index 3 is outside")
    require_refusal(saved(folder, model_of([nodes({})[0], node("Relu", ["s"], ["y"])])), "only SequenceAt")


def check_one_hot(folder: Path) -> None:
    stored = {"depth": np.int64([3]), "values": np.float32([-1, 5])}
    require_as_peer(folder, [node("OneHot", ["x", "depth", "values"], ["y"])], stored, x=np.int64([[0, 2], [-1, 3]]))


def check_edges_of_ops(folder: Path) -> None:
    nodes = [node("Sign", ["x"], ["z"]), node("IsNaN", ["z"], ["n"]), node("Where", ["n", "seven", "z"], ["y"])]
    require_as_peer(folder, nodes, {"seven": np.float32(7)}, x=np.array([np.nan, -2, 0], np.float32))
    require_as_peer(folder, [node("Clip", ["x", "low", "high"], ["y"])], {"low": np.float32(2), "high": np.float32(1)})
    for dtype in (np.uint8, np.int8, np.uint16):
        for op in ("Add", "Sub", "Mul"):
            nodes = [node(op, ["x", "w"], ["z"]), node("Cast", ["z"], ["y"], to=onnx.TensorProto.FLOAT)]
            require_as_peer(folder, nodes, {"w": np.array([127, 100], dtype)}, x=np.array([3, 120], dtype))


if __name__ == "__main__":
    sys.exit(run_checks([check for name, check in list(globals().items()) if name.startswith("check_")]))
