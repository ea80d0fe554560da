"""The node's simulated GPUs: a device plugin for the real kubelet, and a driver for the real node-agent."""

import asyncio
import json
import shutil
from pathlib import Path

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from google.protobuf.wrappers_pb2 import BytesValue
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.const import Cardinality, Handler
from grpclib.server import Server

from muster.proto import labels
from muster.sandbox.files import write_private
from tests.support import driver

MEMORY_MIB = 40960
UUIDS = [f"GPU-00000000-0000-0000-0000-00000000000{index}" for index in range(4)]

_PLUGINS = Path("/var/lib/kubelet/device-plugins")
# On every service's PYTHONPATH, by values.yaml, but only the agent mounts it.
_DRIVER = Path("/run/muster/agent/driver")


def install_driver():
    set_processes({})
    shutil.copy(driver.__file__, _DRIVER)
    start = f"import driver\ndriver.Driver(file='{_DRIVER / 'gpus.json'}').install()\n"
    (_DRIVER / "sitecustomize.py").write_text(start)


def set_processes(processes):
    """What the driver reports from now on: a list of [pid, MiB] by UUID."""
    gpus = [driver.gpu(uuid, memory=MEMORY_MIB, processes=processes.get(uuid, [])) for uuid in UUIDS]
    write_private(_DRIVER / "gpus.json", json.dumps(gpus))


async def serve_device_plugin(registered):
    server = Server([_DevicePlugin()])
    await server.start(path=str(_PLUGINS / "gpus.sock"))
    async with Channel(path=str(_PLUGINS / "kubelet.sock")) as channel:
        register = UnaryUnaryMethod(channel, "/v1beta1.Registration/Register", Empty, Empty)
        await register(Empty.FromString(_fields("v1beta1", "gpus.sock", labels.GPU)))
    registered()
    await server.wait_closed()


class _DevicePlugin:
    """Every field that it needs is a string or a message, so they travel as the unknown fields of `Empty`."""

    def __mapping__(self):
        methods = {
            "GetDevicePluginOptions": (self._options, Cardinality.UNARY_UNARY),
            "ListAndWatch": (self._list, Cardinality.UNARY_STREAM),
            "Allocate": (self._allocate, Cardinality.UNARY_UNARY),
        }
        return {f"/v1beta1.DevicePlugin/{name}": Handler(*how, Empty, Empty) for name, how in methods.items()}

    async def _options(self, stream):
        await stream.recv_message()
        await stream.send_message(Empty())

    async def _list(self, stream):
        await stream.recv_message()
        await stream.send_message(_repeated(_fields(uuid, "Healthy") for uuid in UUIDS))
        await asyncio.Event().wait()

    async def _allocate(self, stream):
        """Like NVIDIA's, it names a container's devices in a variable."""
        containers = [_values(Empty.FromString(each)) for each in _values(await stream.recv_message())]
        variables = [_fields("NVIDIA_VISIBLE_DEVICES", b",".join(uuids)) for uuids in containers]
        await stream.send_message(_repeated(map(_fields, variables)))


def _fields(*values):
    """A message whose fields, numbered from 1, are these."""
    wrapped = (BytesValue(value=each.encode() if isinstance(each, str) else each) for each in values)
    return b"".join(bytes([number << 3 | 2]) + each.SerializeToString()[1:] for number, each in enumerate(wrapped, 1))


def _repeated(messages):
    return Empty.FromString(b"".join(map(_fields, messages)))


def _values(message):
    return [bytes(field.data) for field in UnknownFieldSet(message)]
