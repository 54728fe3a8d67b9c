"""Writes the seeds in corpus/. It needs NumPy, Pillow and onnx.

The targets' definitions say what their inputs are. Names start with good- if the product must
accept the input, and else with bad-. The corpus's other files came from the fuzzer.
"""

import gzip
import io
import struct
import tarfile
from pathlib import Path

import numpy as np
import onnx.parser
from PIL import Image

Seeds = dict[str, str | bytes]


def varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def text(data: bytes) -> bytes:
    return varint(len(data)) + data


def field(number: int, data: bytes) -> bytes:
    return varint(number << 3 | 2) + text(data)


def table() -> Seeds:
    return {
        "good-quotes": 'pack=gzip\nid,name\r\n1,"a ""b""\nc"\r\n\r\n2,d,,\r\n@@@name,id\ne,3',
        "good-types": "columns=a:int8,b:float16,c:bool,d:uint64[],e:float32[2][2]&missing=0&hold\n"
        "A,b,c,d,e\n+3,1e2,true,1 2 3,1 2 3 4\nNA,nan,0,,0.5 -1 inf 7\n",
        "good-title": "columns=p=price|cost:float64,n:int32&read=7\n\ufeffsep=;\nSales\n\n"
        "n;price\n1 234;1.234,5\n3,0;2,5\nn;price\n",
        "good-options": "header=false&columns=_,x:bfloat16,y:string[]&delimiter=|&quote='"
        "&decimal=.&skip_rows=1&max_record_bytes=40\ntitle\na|1,234.5|'b c'\n",
        "good-tsv": 'format=tsv&pack=zstd&on_error=skip\n"a"\t"b"\rx\t"27"" tv"\r',
        "good-text": "format=text&blank_lines=keep&encoding=latin1\none\n\ntwo",
        "good-utf16": b"format=\n" + "a , b\n\u00e9 , \U0001f600\n".encode("utf-16"),
        "good-utf32": b"encoding=UTF-32BE\n" + "a,b\nc,d\n".encode("utf-32-be"),
        "good-gzip": b"hold\n"
        + gzip.compress(b"a,b\nc,", mtime=0)
        + gzip.compress(b"d\n", mtime=0),
        "good-zip": "zip=d/1&zip.format=text&zip.encoding=binary\na,b\nc,d\ne,f\n@@@x\ny\n",
        "good-ranges": "columns=p{0..1}:int8[]&list_delimiter=;\np0,p1\n1;2,3\n",
        "bad-records": "columns=a:uint8,b:int64\na,b\n256,1\n1,9223372036854775808\n1\n2,3\n",
        "bad-quote": '\na,b\n"c,d\n',
    }


def jsonl() -> Seeds:
    return {
        "good-guessed": 'pack=gzip\n{"a":1,"b":[1.5,NaN],"c":"\\u00e9\\n","d":{"e":null}}\n\n'
        '{"a":18446744073709551615,"b":[],"c":"","d":[1,"x"]}\r\n',
        "good-dense": '\n{"m":[[1,2],[3,4]],"f":[true],"s":["x"]}\n@@@'
        '{"s":[],"f":[],"m":[[5,6],[7,8]]}',
        "good-columns": "columns=id=user.id|key:int16,x:float16[2],t:string[]&missing=-1&read=5\n"
        '{"user":{"id":"7"},"x":[-Infinity,"NaN"],"t":["a"]}\n{"key":3.0,"x":null}\n',
        "good-utf16": b"format=\n" + '{"a":-1e5}\n'.encode("utf-16"),
        "bad-records": 'max_record_bytes=99\n{"a":1}\n{"a":"x"}\n[1]\n{"a":1,"a":2}\n{"b":',
    }


def tfrecord() -> Seeds:
    def example(**features: bytes) -> bytes:
        entries = (field(1, key.encode()) + field(2, value) for key, value in features.items())
        return field(1, b"".join(field(1, entry) for entry in entries))

    packed = example(
        n=field(3, field(1, varint(7))),
        x=field(2, field(1, struct.pack("<2f", 1, 2))),
        s=field(1, field(1, b"a") + field(1, b"\xff")),
    )
    loose = example(n=field(3, b"\x08" + varint(-1)), x=field(2, b"\x0d\0\0\x80\x3f" * 2), s=b"")
    return {
        "good-guessed": b"mend&pack=gzip\n" + packed + b"@@" + loose,
        "good-columns": b"mend&columns=n:int8,y=x|z:float64[2],s:string[]&missing=0\n" + loose,
        "good-raw": b"mend&raw=true&format=&read=3\nabc@@@de",
        "bad-example": b"mend\n" + packed + b"@@" + packed[:-1],
        "bad-checksum": b"\n" + struct.pack("<QI", 1, 0) + b"x\0\0\0\0",
    }


def tar() -> Seeds:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.PAX_FORMAT) as writer:
        writer.addfile(tarfile.TarInfo("\u00e9.txt"))
    members = "name=a.cls\n1\n@@name=a.TXT\nx@@name=._a\n@@name=b.cls\n2@@name=b.txt\ny"
    return {
        "good-members": "mend&pack=zstd\n" + members,
        "good-columns": "mend&columns=cls:int64[],t=txt|md&missing=0&hold\n" + members,
        "good-long-name": "mend\nname=d&type=5\n@@name=x&type=L\nd/a.b@@name=y\nz",
        "good-extended": "mend\nname=x&type=x\n12 path=a.b\n10 size=1\n@@name=y\nz",
        "good-python": b"format=\n" + archive.getvalue()[:2560],
        "bad-link": "mend\nname=a.b\nx@@name=c.b&type=2a.b\n",
        "bad-size": "mend\nname=a.b&size=77777777777\nx",
    }


def arrays() -> Seeds:
    saved = io.BytesIO()
    np.save(saved, np.arange(6, dtype=np.uint8).reshape(3, 2))
    header = "{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }@@"
    return {
        "good-npy": b"map&format=&pack=gzip\n" + saved.getvalue(),
        "good-fortran": "mend&map\n" + header % (">i2", True, "2, 3, 1") + "abcdefghijkl",
        "good-shards": "mend&columns=y=data\n"
        + "@@@".join([header % ("|b1", False, "1,") + "\1"] * 2),
        "good-idx": b"format=idx&hold\n\0\0\x0d\2" + struct.pack(">2I2f", 2, 1, 0.5, 2),
        "good-safetensors": 'mend&format=safetensors&columns=a,c=b\n{"a":{"dtype":"F16",'
        '"shape":[2],"data_offsets":[0,4]},"b":{"dtype":"U8","shape":[2,1],'
        '"data_offsets":[4,6]}}@@abcdef',
        "good-scaled": b"mean=0.5&std=0.25\n" + saved.getvalue(),
        "bad-short": "mend\n" + header % ("<f8", False, "1000000000, 4") + "abcdefgh",
    }


def picture(mode: str, kind: str, **options: object) -> bytes:
    pixels = np.random.default_rng(0).integers(0, 256, (18, 35, 3), dtype=np.uint8)
    pixels[:, 12:] //= 32
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, kind, **options)
    return file.getvalue()


def images() -> Seeds:
    exif = Image.Exif()
    exif[0x112] = 6
    return {
        "good-turned": b"size=8x6&crop=random&flip=true&crop_area=0.5,1&crop_ratio=0.5,2\n"
        + picture("RGB", "JPEG", exif=exif, optimize=True, quality=20),
        "good-inks": b"size=4&crop=center&resize=5&reduced_decode=true&normalize=imagenet\n"
        + picture("CMYK", "JPEG", progressive=True, quality=10),
        "good-png": b"ragged=true&resize=3&filter=bicubic&layout=chw&mean=0.5&std=1,2,3\n"
        + picture("1", "PNG", exif=exif),
        "good-webp": b"size=4\n" + picture("RGB", "WEBP", exif=exif),
        "good-bmp": b"ids=true\n" + picture("1", "BMP"),
        "good-gif": b"size=4&crop=random\n" + picture("P", "GIF"),
        "good-tiff": b"depth=16\n" + picture("1", "TIFF", compression="tiff_lzw"),
        "bad-one-of-two": b"size=2\n@@@" + picture("1", "PNG"),
        "bad-cut": b"\n" + picture("L", "JPEG", optimize=True)[:-20],
    }


def jpeg_scan() -> Seeds:
    crop = b"left=17&right=1&top=9&bottom=2&halve=0&strips\n"
    return {
        "good-colour": crop + picture("RGB", "JPEG", quality=90),
        "good-grey": b"halve=1\n" + picture("L", "JPEG", quality=100, optimize=True),
        "good-full-colour": crop + picture("RGB", "JPEG", subsampling=0, optimize=True),
        "bad-cut": b"\n" + picture("L", "JPEG", optimize=True)[:-20] + b"\xff\xd9",
    }


def sequences() -> Seeds:
    rows = "\nw\tn\na b c\t1\nb\t2\n"
    return {
        "good-lines": "sequence=w&vocab=d/1&split=true&unknown_id=0&max_length=2&truncate=front"
        "&pad=front&pad_token=b&n.tokens=1,2" + rows + "@@@\ufeffa\r\nb\r\n",
        "good-object": "w.vocab=d/1&w.split=true&w.unknown_id=9&w.pad_to=longest&w.pad=back"
        "&w.pad_multiple=4&max_tokens=8&buckets=2,4" + rows + '@@@{"a": 0, "b": 5}',
        "good-numbers": "columns=n:int8[]&max_length=3&pad_value=-1&lengths=k" + rows,
        "bad-repeated": "w.vocab=d/1" + rows + '@@@["a", "a"]',
    }


def timeline() -> Seeds:
    file = (
        '[\n{"ph":"M","name":"stoker_timeline","args":{"version":1,"events":1,"dropped_events":0,"start_unix_ns":%d}},\n'
        '{"ph":"X","tid":2,"ts":1.5,"dur":3,"name":"\\u00e9","args":{"n":[1]}}'
    )
    return {
        "good-two": file % 5 + "\n]\n@@@" + file % 1700000000000000000 + ',\n{"ph":',
        "bad-time": file % 5 + ',\n{"ts":-1}\n]\n',
    }


def messages(*parts: bytes) -> bytes:
    return b"".join(bytes([len(part)]) + part for part in parts)


def negotiation() -> Seeds:
    def offer(name: bytes, kind: int, root: int, *shape: int) -> bytes:
        request = text(name) + bytes([kind, 0, 0, root, 0, 1, 9, len(shape), *shape])
        return b"\2\0" + text(request)

    both = b"\0\x40" + offer(b"a", 0, 0, 2, 3) + offer(b"b", 2, 0, 4)
    cached, join, leave = b"\0\x40\0\1", b"\1\x40", b"\2\x40"
    refused = b"\0\x40\0\0" + text(text(b"c") + b"\1" + text(b"why"))
    roots = [b"\0\x20" + offer(b"c", 1, root, 5) for root in (0, 1)]
    return {
        "good-cached": messages(both, both, both, cached, cached, join, join, join, leave),
        "good-disagreed": messages(*roots, roots[0], refused, *roots),
        "bad-cache-number": messages(both, cached, both),
    }


def store_server() -> Seeds:
    hello = b"\1" + text(b"challenge") + b"\1\2" + text(b"host") + b"\7\x64"
    end = b"\x09\x0a" + text(b"end") + b"\1\2"
    talk = (b"\6", b"\x08" + text(b"all"), end)
    return {
        "good-job": messages(b"token", hello, *talk),
        "bad-token": messages(b"other", hello, *talk),
    }


def store_client() -> Seeds:
    greeting = b"\0" + text(b"stoker store") + b"\3\5" + text(b"challenge") + b"\0"
    welcome, message = b"\3" + text(b"host") + b"\7", b"\x08\0" + text(b"all")
    start = (welcome, b"\4" + text(b"rank 2"), b"\5\1\2" + text(b"here"))
    end = b"\x09\x0a" + text(b"end") + b"\1\1"
    talk = (b"\6\0", b"\7" + text(b"slow"), message, end)
    return {
        "good-job": messages(greeting, *start, *talk),
        "bad-refused": messages(greeting, b"\2" + text(b"why")),
        "bad-local-rank": messages(greeting, welcome, b"\5\1\0" + text(b"here"), message),
        "bad-message-before-start": messages(greeting, welcome, message),
    }


def job_file() -> Seeds:
    pictures = """version = 1
epochs = 2
batch_size = 4
threads = "auto"
timeout = 60.5
layers = [
  { type = "normalize", mean = 100, std = 60 }, { type = "reshape", shape = [1, 4, -1] },
  { type = "conv", filters = 2, size = 3, stride = 1, padding = 1, dilation = 1, groups = 1 },
  { type = "batch_norm", momentum = 0.1 }, { type = "max_pool", size = 2, padding = 0 },
  { type = "average_pool", size = 1, stride = 1 }, { type = "global_average_pool" },
  { type = "dropout", ratio = 0.2 }, { type = "fc", units = 2, name = "out" },
]
train = { data = "x.idx", labels = "y.idx" }
evaluation = { split = 0.5, split_seed = 1, every = 2 }
optimizer = { learning_rate = 0.1, momentum = 0.9, nesterov = true }
schedule = { type = "step", step_size = 3, gamma = 0.5, warmup_steps = 1 }
gpu = { pinned_mib = 64, batches_ahead = 2 }
"""
    words = """version = 1
input = "words"
[[layers]]
type = "embedding"
rows = 3
units = 2
pool = "mean"
padding_id = 0
[train]
mix = [{ path = "t.csv", weight = 3 }, { path = ["t*.csv"], format = "csv" }]
run_out = "stop"
options = { columns = "words,label:int64", words = { vocab = "vocab.txt", max_length = 2 } }
[optimizer]
type = "adamw"
learning_rate = 1e-3
"""
    model = """model = "net.onnx"
batch_size = 1
inputs.image = { mean = [120, 110, 100], std = 60 }
train = { path = "images", options = { size = 4, layout = "chw", crop = "random", flip = true } }
evaluation = { path = "images", options = { size = 4, layout = "chw" } }
optimizer.learning_rate = 0.01
"""
    overrides = (
        '@@layers=[{type="rescale",scale=2},{type="tanh"},{type="fc",units=3}]@@layers[2].units=2'
        '@@train={path="x.idx",zip={path="y.idx",options={columns="label=data"}}}@@seed=7'
    )
    return {
        "good-pictures": pictures,
        "good-words": words.replace("\n", "\r\n"),
        "good-model": model,
        "good-overrides": pictures + overrides,
        "bad-utf16": "version = 1\nepcohs = 2\n".encode("utf-16"),
    }


def models() -> Seeds:
    graphs = {
        "good-layers": """g (float[n, 1, 4, 4] x) => (float[n, 2] y)
            <float[2, 1, 1, 1] w = {1, 2}, float[2] b = {1, 2}> {
            c = Conv <strides = [1, 1], pads = [0, 1, 0, 1], dilations = [1, 1], group = 1> (x, w)
            d = BatchNormalization (c, b, b, b, b)
            p = MaxPool <kernel_shape = [2, 2], ceil_mode = 1> (d)
            q = GlobalAveragePool (p)
            y = Flatten <axis = 1> (q) }""",
        "good-untrue-output-shape": """g (float[3, 2, 2] x, int64[n] axes) => (float[7, 7] y) {
            y = ReduceSum <keepdims = 0> (x, axes) }""",
        "good-layout": """g (float[2, 3] x, int64[2] i) => (float[n, m] y)
            <int64[1] zero = {0}, int64[1] two = {2}, int64[2] s = {-1, 2},
             int64[4] p = {1, 0, 0, 1}> {
            a = Pad (x, p)
            b = Slice (a, zero, two, zero, two)
            c = Reshape (b, s)
            d = Gather <axis = 0> (a, i)
            e = MatMul (c, d)
            y = ReduceSum <keepdims = 1> (e, zero) }""",
        "good-loop": """g (float[2] x, int64 n, bool c) => (float[2] y, float[k, 2] all) {
            y, all = Loop (n, c, x) <body = b (int64 i, bool go, float[2] v)
                => (bool on, float[2] w, float[2] each) {
                on = Identity (go)
                w = Add (v, x)
                each = Softmax <axis = -1> (w) }> }""",
        "good-function": """g (float[2] x) => (float[2] y) { y = own.Leak <a = 0.5> (x) }
            <domain: "own", opset_import: ["" : 17]>
            Leak <a> (v) => (w) { w = LeakyRelu <alpha: float = @a> (v) }""",
        "bad-operator": "g (float[2] x) => (float[2] y) { y = Unheard (x) }",
    }
    start = '<ir_version: 8, opset_import: ["" : 17, "own" : 1]>'
    return {
        name: onnx.parser.parse_model(start + graph).SerializeToString()
        for name, graph in graphs.items()
    }


STATE = "stoker-data-state version=1 fingerprint=7 size=0 seed=1 shuffle=1 epoch=2 position=8"
TENSORS = (
    '{"__metadata__":{"k":"v"},"a":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]},'
    '"b":{"dtype":"I16","shape":[2,0],"data_offsets":[1,1]}}@@'
)
SEEDS: dict[str, Seeds] = {
    "arrays": arrays(),
    "checkpoint": {
        "good-changed": "stoker.samples=9&stoker.job.epochs=5&epoch=0&position=4&step=1",
        "good-later": "stoker.step=2&stoker.job.optimizer=sgd",
        "bad-seed": "stoker.job.seed=3&stoker.checkpoint=1&size=8&fc1.bias=0",
    },
    "images": images(),
    "index_cache": {
        "good-held": "hold&convert\n3 2 4 8 16 2 4 9 2",
        "good-read": "\n3 2 4 8 16 2 4 9 2",
        "good-jsonl": "format=jsonl\n3 2 0 8 12 1 0 8 1",
        "good-tar": "format=tar&hold\n3 2 0 1024 2048 0 0 1024 0",
        "good-tfrecord": "format=tfrecord\n3 2 0 17 34 0 0 16 0",
        "bad-count": "\n300 2 4 8 16 2 4 9 2",
    },
    "job_file": job_file(),
    "jpeg_scan": jpeg_scan(),
    "json": {
        "good-all": ' {"a" : [1, -0.5e+3, true, null, {}], "\\ud83d\\ude00\\n": "\u00e9\\/"}',
        "bad-surrogate": '["\\ud83d"]',
    },
    "jsonl": jsonl(),
    "negotiation": negotiation(),
    "onnx": models(),
    "resume": {
        "good-indexed": "indexed&shuffle&after=2&peers=1&rank=1&epoch=0&position=8",
        "good-stream": "shuffle&after=2&convert&endless&3=0",
        "good-files": "after=2&2=4",
        "good-mix": "mix=2&buckets&after=3&peers=2&rank=1&1=1&2=0&3=0",
        "bad-cursor": "shuffle&mix=1&after=1&4=3&8=2&10=5&11=0&13=9&17=4&ranks=1",
    },
    "safetensors": {"good-small": TENSORS + "\1", "bad-short": TENSORS},
    "sequences": sequences(),
    "state_text": {
        "good-cursors": STATE + " ranks=2 cursor1=AQID",
        "bad-check": STATE + " check=1",
    },
    "store_client": store_client(),
    "store_server": store_server(),
    "table": table(),
    "tar": tar(),
    "tfrecord": tfrecord(),
    "timeline": timeline(),
}

for target, seeds in SEEDS.items():
    folder = Path(__file__).parent / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for name, seed in seeds.items():
        (folder / name).write_bytes(seed.encode() if isinstance(seed, str) else seed)
