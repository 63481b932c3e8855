"""The Vulkan device: which one, what it can do, and its pipelines."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from opmatrix.opdb.dtypes import FLOAT16, FLOAT32
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.backends import require
from opmatrix.runners.isolation.tracebacks import one_line

_PREFERRED = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")
_FEATURES = {"shader-f16", "timestamp-query"}
# lavapipe leaves every loop early, with no error, once a thread has made this many passes in all.
_LAVAPIPE_STEPS = 65535
_REMEDY = (
    "install your GPU's Vulkan driver, or to run without a GPU "
    "`apt-get install mesa-vulkan-drivers`"
)


def choose(adapters: Iterable[Any]) -> Any:
    """Mesa offers llvmpipe through OpenGL too, under the same name."""
    usable = [adapter for adapter in adapters if adapter.info["backend_type"] == "Vulkan"]
    if not usable:
        raise BackendUnavailable(f"there is no Vulkan device; {_REMEDY}")
    return min(usable, key=lambda adapter: _PREFERRED.index(adapter.info["adapter_type"]))


class Device:
    def __init__(self, adapter: Any) -> None:
        wanted = sorted(adapter.features & _FEATURES)
        self.handle = adapter.request_device_sync(required_features=wanted)
        self.name: str = adapter.info["device"]
        self.driver: str = adapter.info["description"]
        self.dtypes = (FLOAT32, FLOAT16) if "shader-f16" in wanted else (FLOAT32,)
        self.has_timestamps = "timestamp-query" in wanted
        self.limits: Mapping[str, int] = self.handle.limits
        self.most_steps = _LAVAPIPE_STEPS if self.name.startswith("llvmpipe") else None
        self.pipelines: dict[str, tuple[Any, Any]] = {}

    def within(self, limit: str, needed: int) -> None:
        if needed > self.limits[limit]:
            raise NotImplementedError(
                f"needs {needed:,} of the device's {limit}, which is {self.limits[limit]:,}"
            )

    def pipeline(self, name: str, source: str, reads: int, writes: int) -> tuple[Any, Any]:
        """With the layout of its bindings: the numbers, then what it reads, then what it writes."""
        if source not in self.pipelines:
            self.within("max-storage-buffers-per-shader-stage", reads + writes)
            kinds = ["uniform", *["read-only-storage"] * reads, *["storage"] * writes]
            layout = self.handle.create_bind_group_layout(
                entries=[
                    {"binding": binding, "visibility": "COMPUTE", "buffer": {"type": kind}}
                    for binding, kind in enumerate(kinds)
                ]
            )
            module = self.handle.create_shader_module(label=name, code=source)
            pipeline = self.handle.create_compute_pipeline(
                label=name,
                layout=self.handle.create_pipeline_layout(bind_group_layouts=[layout]),
                compute={"module": module, "entry_point": "main"},
            )
            self.pipelines[source] = pipeline, layout
        return self.pipelines[source]


@cache
def find_adapter() -> Any:
    install = "pip install wgpu"
    wgpu = require("wgpu", title="wgpu", install=install)
    extras = require("wgpu.backends.wgpu_native.extras", title="wgpu", install=install)
    # Otherwise timestamps count ticks, whose length wgpu does not tell Python.
    extras.set_instance_extras(backends=["Vulkan"], flags=["AutomaticTimestampNormalization"])
    return choose(wgpu.gpu.enumerate_adapters_sync())


@cache
def open_device() -> Device:
    adapter = find_adapter()
    try:
        return Device(adapter)
    except RuntimeError as error:
        raise BackendUnavailable(
            f"{adapter.info['device']} does not open ({one_line(str(error))}); {_REMEDY}"
        ) from None
