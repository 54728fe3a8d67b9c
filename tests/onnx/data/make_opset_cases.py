"""Writes exporter_marks.onnx, and opsets/: small models with the reference evaluator's results.

They cover what opsets 18 to 29 changed, the older forms that import converts, control flow, and
edges that ONNX's own tests leave out. Needs onnx 1.24 or later, NumPy and safetensors.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.inliner import inline_local_functions
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import save_file

# The opset, the graph's inputs, and its operators. Outputs are the names that start with "y".
CASES: dict[str, tuple[int, str, str]] = {
    "reduce_axes_input": (
        18,
        "float[2,3,4] x",
        """a = Constant<value_ints = [0, -1]>()
        y1 = ReduceMean(x, a)
        y2 = ReduceMax<keepdims = 0>(x, a)
        y3 = ReduceMin(x, a)
        y4 = ReduceProd(x, a)
        y5 = ReduceL2(x, a)
        y6 = ReduceLogSumExp(x, a)
        y7 = ReduceMean<noop_with_empty_axes = 1>(x)
        y8 = ReduceSumSquare(x)  y9 = ReduceL1(x, a)""",
    ),
    "split_num_outputs": (18, "float[2,7] x", "y1, y2, y3 = Split<axis = 1, num_outputs = 3>(x)"),
    "pad_axes": (
        18,
        "float[2,3,4] x",
        """p = Constant<value_ints = [1, 0, 2, 1]>()  a = Constant<value_ints = [-1, 0]>()
        v = Constant<value_float = 1.5>()  y = Pad(x, p, v, a)""",
    ),
    "scatter_extremes": (
        18,
        "float[3,2] x, float[2,2] u",
        """i = Constant<value = int64[2,2] {0, 2, 0, 1}>()
        y1 = ScatterElements<reduction = "max">(x, i, u)
        j = Constant<value = int64[2,1] {1, 1}>()  y2 = ScatterND<reduction = "min">(x, j, u)""",
    ),
    "mish": (18, "float[2,5] x", "y = Mish(x)"),
    "bitwise": (
        18,
        "int32[6] a, int32[6] b",
        "y1 = BitwiseAnd(a, b)  y2 = BitwiseOr(a, b)  y3 = BitwiseXor(a, b)  y4 = BitwiseNot(a)",
    ),
    "pad_wrap": (
        19,
        "float[2,3] x",
        'p = Constant<value_ints = [1, 2, 1, 1]>()  y = Pad<mode = "wrap">(x, p)',
    ),
    "average_pool_dilations": (
        19,
        "float[1,2,7,7] x",
        "y = AveragePool<kernel_shape = [2, 3], dilations = [2, 2], strides = [1, 2]>(x)",
    ),
    "cast_saturate": (
        19,
        "int32[4] a",
        "y1 = Cast<to = 1, saturate = 1>(a)  y2 = CastLike<saturate = 0>(a, y1)",
    ),
    "gelu": (20, "float[3,5] x", 'y1 = Gelu(x)  y2 = Gelu<approximate = "tanh">(x)'),
    "reduce_booleans": (
        20,
        "float[4,3] x",
        """z = Constant<value_float = 0.0>()  b = Greater(x, z)  a = Constant<value_ints = [1]>()
        y1 = ReduceMax(b, a)  y2 = ReduceMin(b, a)""",
    ),
    "group_normalization": (
        21,
        "float[2,6,3] x, float[6] s, float[6] b",
        "y = GroupNormalization<num_groups = 3>(x, s, b)",
    ),
    "pool_ceil_mode": (
        22,
        "float[1,1,2,2] x",
        """y1 = MaxPool<kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1>(x)
        y2 = AveragePool<kernel_shape = [3, 3], strides = [3, 3], pads = [1, 1, 1, 1],
                         ceil_mode = 1>(x)""",
    ),
    "rms_normalization": (23, "float[2,3,4] x, float[4] s", "y = RMSNormalization(x, s)"),
    "attention": (
        23,
        "float[2,4,3,8] q, float[2,2,5,8] k, float[2,2,5,8] v, float[3,5] m",
        """y1 = Attention(q, k, v)  y2 = Attention<scale = 0.3>(q, k, v, m)
        y3 = Attention<is_causal = 1>(q, q, q)""",
    ),
    "old_axes_attributes": (
        11,
        "float[2,1,6] x",
        """y1 = Squeeze<axes = [1]>(x)
        y2 = Unsqueeze<axes = [0, -1]>(x)
        y3, y4 = Split<axis = 2, split = [2, 4]>(x)
        y5 = ReduceSum<axes = [0], keepdims = 0>(x)  y6 = Dropout<ratio = 0.3>(x)""",
    ),
    "older_attributes": (
        9,
        "float[3,4] x",
        """y1 = Clip<max = 0.2>(x)  y2 = Pad<pads = [0, 1, 1, 0], value = 2.0>(x)
        y3 = Slice<starts = [1], ends = [-1], axes = [1]>(x)  y4, y5 = TopK<k = 2>(x)""",
    ),
    "nested_loops": (
        18,
        "float[3] x",
        """n = Constant<value_int = 4>()  yes = Constant<value = bool {1}>()
        y1, y2 = Loop(n, yes, x) <
          body = outer (int64 i, bool c, float[3] h) => (bool d, float[3] g, float[3] s) {
            d = Identity(c)
            g = Loop(n, yes, h) <
              body = inner (int64 j, bool e, float[3] k) => (bool f, float[3] m) {
                f = Less(j, i)  t = Tanh(k)  m = Add(t, x)
            }>
            s = Neg(g)
        }>""",
    ),
    "branch_on_shape": (
        18,
        "float[2,1] x",
        """s = Shape<start = 1>(x)  one = Constant<value_ints = [1]>()  c = Equal(s, one)
        y = If(c) <then_branch = a () => (float[] p) { p = Squeeze(x, one) },
                   else_branch = b () => (float[] q) { q = Identity(x) }>""",
    ),
    "functions": (18, "float[2,3] x", "y1 = local.Twice<slope = 0.25>(x)  y2 = local.Leak(x)"),
    "newest_opset": (
        29,
        "int8[8] a, float[6] x, float[6] b, float[1,1,2,2] image",
        """n = Constant<value = int8[8] {0, 1, 7, 8, 64, -1, 100, -100}>()
        y1 = BitShift<direction = "RIGHT">(a, n)  y2 = BitShift<direction = "LEFT">(a, n)
        y3 = Mod(x, b)  z = Mod(x, x)  y4 = Reciprocal(z)
        y5 = Cast<to = 10, round_mode = "up">(x)
        one = Constant<value_float = 1.0>()  four = Constant<value_float = 4.0>()
        y6 = Range<stash_type = 1>(one, four, one)
        y7 = SpaceToDepth<blocksize = 2, mode = "CRD">(image)""",
    ),
    "edges": (
        22,
        "int32[2,0] none, float[1,3] row, float[3,1] column, float[1,1,3,3] image,"
        " float[2,3,1] left, float[1,3,2] right",
        """a = Constant<value_ints = [1]>()  y1 = ReduceMax(none, a)  y2 = ReduceMin(none, a)
        large = Constant<value_floats = [3e38, -3e38, 1.0]>()  y3 = HardSwish(large)
        roots = Sqrt(large)  y4 = ThresholdedRelu(roots)
        y5 = Gemm<beta = 0.0>(column, row, roots)
        y6 = Einsum<equation = "ij,ij->">(row, column)
        y7 = Einsum<equation = "bij,ijk->bk">(left, right)
        y8 = MaxPool<kernel_shape = [2, 2], auto_pad = "VALID", pads = [0, 0, 0, 0]>(image)""",
    ),
}

FUNCTIONS = """
<domain: "local", opset_import: ["" : 18]>
Leak <alpha: float = 0.5> (x) => (y) { t = Neg(x)  y = LeakyRelu<alpha: float = @alpha>(t) }
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Twice <slope> (x) => (y) {
    t = local.Leak<alpha: float = @slope>(x)  y = local.Leak<alpha = 2.0>(t)
}
"""


def make_model(name: str, opset: int, inputs: str, nodes: str) -> onnx.ModelProto:
    functions = FUNCTIONS if "local." in nodes else ""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
        f" {name} ({inputs}) => () {{ {nodes} }} {functions}"
    )
    for node in model.graph.node:
        model.graph.output.extend(
            onnx.ValueInfoProto(name=blob) for blob in node.output if blob.startswith("y")
        )
    return model


def make_marked_model() -> onnx.ModelProto:
    """Has the notes that torch.onnx.export(dynamo=True) leaves on nodes and initializers."""
    nodes = """a = Mul(x, w)  b = Mul(a, w)  c = Mul(b, w)
        d = Sub(c, mean)  e = Add(d, val_1)  y = Add(e, val_2)"""
    model = make_model("marks", 20, "float[2] x", nodes.replace("w)", '"first.weight")'))
    for node, module in zip(model.graph.node, ["first", "second", "first"], strict=False):
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(["", module, "mul"]))
    marks = {
        "first.weight": ("pkg.torch.export.graph_signature.InputSpec.kind", "PARAMETER"),
        "mean": ("pkg.torch.export.graph_signature.InputSpec.kind", "BUFFER"),
        "val_1": ("pkg.onnxscript.optimizer.folded_from", "['val_0']"),
        "val_2": ("pkg.onnxscript.optimizer.folded_from", "['last.bias', 'val_0']"),
    }
    for name, (key, value) in marks.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, np.float32), name))
        model.graph.value_info.add(name=name).metadata_props.add(key=key, value=value)
    return model


def main() -> None:
    onnx.save(make_marked_model(), Path(__file__).parent / "exporter_marks.onnx")
    folder = Path(__file__).parent / "opsets"
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(1)
    for name, (opset, inputs, nodes) in CASES.items():
        model = make_model(name, opset, inputs, nodes)
        tensors: dict[str, Any] = {}
        for value in model.graph.input:
            kind = value.type.tensor_type
            dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
            scale = 1 if dtype.kind == "f" else 100
            tensors[value.name] = (
                scale * rng.normal(size=[dim.dim_value for dim in kind.shape.dim])
            ).astype(dtype)
        # The inliner ignores a function's default attributes, so the oracle gets them spelled out.
        spelled = make_model(
            name, opset, inputs, nodes.replace("local.Leak(", "local.Leak<alpha = 0.5>(")
        )
        results = ReferenceEvaluator(inline_local_functions(spelled)).run(None, tensors)
        for value, result in zip(model.graph.output, results, strict=True):
            tensors[value.name] = np.array(result, order="C")
        onnx.save(model, folder / f"{name}.onnx")
        save_file(tensors, folder / f"{name}.safetensors")


if __name__ == "__main__":
    main()
