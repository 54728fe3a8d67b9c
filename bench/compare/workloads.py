"""What is compared with what. docs/performance.md describes the workloads."""

import dataclasses

from programs import AllreducePeer, Benchmark, Libtorch, Profile, Program, PythonPeer, Start


@dataclasses.dataclass(frozen=True)
class Reading:
    """One number of a program's."""

    program: Program
    key: str


@dataclasses.dataclass(frozen=True)
class Rival:
    """A peer in several settings, of which the best counts. Or else a yardstick of our own."""

    name: str
    settings: list[Reading]
    is_peer: bool = True


@dataclasses.dataclass(frozen=True)
class Workload:
    group: str  # For the command line.
    title: str
    unit: str
    ours: Reading
    rivals: list[Rival]
    lower_is_better: bool = False


def python_peer(name: str, peer: str, *cases: str, tuned_malloc: bool = False) -> Rival:
    program = PythonPeer(peer, cases, tuned_malloc)
    return Rival(name, [Reading(program, case) for case in cases])


def libtorch(workload: str, *workers: int) -> Rival:
    return Rival("libtorch", [Reading(Libtorch(workload, count), "value") for count in workers])


def yardstick(name: str, *settings: Reading) -> Rival:
    return Rival(name, list(settings), is_peer=False)


def workers(name: str, key: str) -> Reading:
    return Reading(Benchmark("data_workers", name), key)


def loading() -> list[Workload]:
    def handoff(threads: int) -> Reading:
        return workers(f"Handoff/threads:{threads}", "batches/s")

    def reader(name: str, key: str, stretch: int = 1) -> Reading:
        return Reading(Benchmark("readers", f"{name}/threads:2", stretch), key)

    handoff_rivals = [
        libtorch("handoff", 1),
        python_peer("tf.data", "tf", "handoff"),
        python_peer("PyTorch", "torch", "handoff"),
    ]
    crowd_rivals = [yardstick("Stoker, 1 or 2 threads", handoff(1), handoff(2))]
    collate_rivals = [
        python_peer("PyTorch, tuned malloc", "torch", "collate", tuned_malloc=True),
        python_peer("tf.data", "tf", "collate:0", "collate:2"),
        libtorch("collate", 2),
        Rival("libtorch, tuned malloc", [Reading(Libtorch("collate", 2, True), "value")]),
        yardstick("memcpy on two threads", workers("CollateByMemcpy/real_time/threads:2", "GB/s")),
    ]
    fashion_rivals = [
        libtorch("fashion", 1, 2),
        python_peer("PyTorch", "torch", "fashion"),
        python_peer("tf.data", "tf", "fashion:-1"),
    ]
    jpeg_rivals = [
        python_peer("tf.data, not antialiased", "tf", "jpeg:-1"),
        python_peer("DALI", "dali", "jpeg:2"),
        python_peer("torchvision", "torch", "jpeg:2"),
    ]
    tsv_rivals = [python_peer("PyTorch", "torch", "tsv"), python_peer("tf.data", "tf", "tsv:-1")]
    fresh = workers("HandoffPooled/threads:1", "batches/s")
    collate = workers("Collate/threads:2", "GB/s")
    fashion, jpeg = reader("Fashion", "samples/s"), reader("Jpeg/float32", "images/s", 2)
    return [
        Workload("handoff", "Handoff", "batches/s", handoff(1), handoff_rivals),
        Workload("handoff", "Handoff, ours written afresh", "batches/s", fresh, handoff_rivals[:1]),
        Workload("handoff", "Handoff on 16 threads", "batches/s", handoff(16), crowd_rivals),
        Workload("collate", "Collate", "GB/s", collate, collate_rivals),
        Workload("fashion", "Fashion-MNIST", "samples/s", fashion, fashion_rivals),
        Workload("jpeg", "JPEG", "images/s", jpeg, jpeg_rivals),
        Workload("tsv", "TSV, indexed", "MB/s", reader("Tsv/indexed", "MB/s"), tsv_rivals),
        Workload("tsv", "TSV, streamed", "MB/s", reader("Tsv/streamed", "MB/s"), tsv_rivals[:1]),
    ]


def allreduces() -> list[Workload]:
    def row(title: str, case: str, processes: bool, *peer_cases: str) -> Workload:
        ours = Benchmark("collectives", f"Allreduce/{case}/ranks:2/processes:{processes:d}")
        peer = AllreducePeer("torch" if processes else "horovod")
        name = "torch.distributed" if processes else "Horovod, whose ranks are processes"
        rival = Rival(name, [Reading(peer, key) for key in peer_cases or [case]])
        title = f"Allreduce, {'processes' if processes else 'threads'}, {title}"
        return Workload("allreduce", title, "µs", Reading(ours, "us"), [rival], True)

    return [
        row("4 KB", "4KB", False),
        row("64 MB", "64MB", False),
        row("100 named tensors", "named", False, "named", "grouped"),
        row("4 KB", "4KB", True),
        row("64 MB", "64MB", True),
        row("100 fused tensors", "grouped", True, "named", "grouped"),
    ]


def training() -> list[Workload]:
    def row(net: str, *peer_nets: str) -> list[Workload]:
        ours = Benchmark("training", f"Train/{net}/ranks:1/fetchers:0/compute:0")
        cases = [f"train:{peer_net}" for peer_net in peer_nets]
        rivals = [
            python_peer("PyTorch", "torch", *cases),
            python_peer("PyTorch, tuned malloc", "torch", *cases, tuned_malloc=True),
        ]
        title = f"{net.upper()} training"
        return [
            Workload(net, title, "samples/s", Reading(ours, "samples/s"), rivals),
            Workload(net, f"{title}, waiting for data", "%", Reading(ours, "data_wait_%"), []),
        ]

    return row("mlp", "mlp") + row("cnn", "cnn", "cnn_channels_last")


def start() -> list[Workload]:
    peers = {
        "libtorch": Start(Libtorch("first_batch", 1)),
        "PyTorch": Start(PythonPeer("torch", ("first_batch",))),
        "tf.data": Start(PythonPeer("tf", ("first_batch",))),
    }

    def row(title: str, unit: str) -> Workload:
        rivals = [Rival(name, [Reading(program, unit)]) for name, program in peers.items()]
        return Workload("start", title, unit, Reading(Start(), unit), rivals, True)

    return [row("Time to the first batch", "ms"), row("Memory at the first batch", "MiB")]


def overheads() -> list[Workload]:
    def waiting(threads: int) -> Reading:
        return workers(f"WaitingFetcher/threads:{threads}", "batches/s")

    def row(title: str, unit: str, ours: Reading, *rivals: Rival) -> Workload:
        return Workload("overheads", title, unit, ours, list(rivals))

    timeline = Benchmark("training", "TimelineInTraining", 4)
    one_thread = yardstick("Stoker, 1 thread", waiting(1))
    return [
        row("Fetches of 10 ms on 64 threads", "batches/s", waiting(64), one_thread),
        row("16 workers at a full queue", "% of a core", workers("Resting/full", "core_%")),
        row("16 workers after the data's end", "% of a core", workers("Resting/ended", "core_%")),
        row("MLP training, cost of the timeline when on", "%", Reading(timeline, "on_%")),
        row(
            "MLP training, cost of the timeline when off (estimated)",
            "%",
            Reading(timeline, "off_%"),
        ),
    ]


def parquet() -> list[Workload]:
    def row(name: str, title: str, batch_size: int) -> Workload:
        def peer(rival: str, case: str, *ways: str) -> Rival:
            return python_peer(rival, "loaders", *(f"{case}:{name}:{way}" for way in ways))

        ours = Profile(f"{name}.parquet", f"--batch-size {batch_size}", stretch=2)
        rivals = [
            peer("pyarrow, reading only", "pyarrow", "table", "groups", "batches"),
            peer("datasets, streaming", "datasets", "lists", "numpy"),
            peer("datasets, streaming Arrow tables", "datasets", "arrow"),
        ]
        return Workload("parquet", title, "rows/s", Reading(ours, "samples/s"), rivals)

    return [row("text", "Parquet, text", 256), row("numbers", "Parquet, 29 numbers", 1024)]


def remote() -> list[Workload]:
    def options(*pairs: str) -> str:
        return " ".join(f"--option {pair}" for pair in pairs)

    def late(title: str, unit: str, ours: Reading, *rivals: Rival) -> Workload:
        return Workload("latency", f"S3 at 20 ms, {title}", unit, ours, list(rivals), unit == "ms")

    def opening(path: str, key: str) -> Reading:
        return Reading(Profile(f"{bucket}/{path}", f"{recipe} --batches 1", delayed=True), key)

    def memory(title: str, once: str, tenfold: str, delayed: bool) -> Workload:
        small, large = (Reading(Profile(path, "", 0, delayed), "MiB") for path in (once, tenfold))
        rival = yardstick("Stoker, a tenth of the data", small)
        return Workload("memory", f"Peak memory, {title}", "MiB", large, [rival], True)

    bucket = "s3://compare"
    shards = f"{bucket}/shards"
    recipe = options("size=224", "crop=random", "flip=true", "normalize=imagenet")
    direct, delayed = Profile(shards, recipe, 4), Profile(shards, recipe, 10, delayed=True)
    disk = yardstick("Stoker, from disk", Reading(Profile("shards", recipe, 10), "samples/s"))
    peers = [
        python_peer("LitData", "loaders", "litdata:2"),
        python_peer("WebDataset", "loaders", "webdataset:2"),
    ]
    aside = Reading(delayed, "samples/s, servers aside")
    return [
        Workload("s3", "JPEG shards from S3", "images/s", Reading(direct, "samples/s"), peers),
        late("JPEG shards", "images/s", Reading(delayed, "samples/s"), disk),
        late("JPEG shards, the servers' CPU aside", "images/s", aside, disk),
        late("opening 1,000 images", "ms", opening("classes", "ms to open")),
        late("first batch of 1,000 shards", "ms", opening("small_shards", "ms to the first batch")),
        memory("Parquet", "text.parquet", "text_x10.parquet", False),
        memory("shards from S3 at 20 ms", f"{shards}/{{0000..0007}}.tar", shards, True),
    ]


WORKLOADS = loading() + parquet() + remote() + allreduces() + training() + start() + overheads()
