"""The modules around a node, as far as the exporter has recorded them."""

import re

from nncomplexity.frontends.onnx.messages import pb

NAME_SCOPES = "pkg.torch.onnx.name_scopes"


class Scopes:
    def __init__(self, from_pytorch: bool) -> None:
        self._from_pytorch = from_pytorch
        self._by_path: dict[str, tuple[str, ...]] = {}

    def of(self, node: pb.NodeProto, name: str) -> tuple[str, ...]:
        if "/" in name:
            path = name.partition(";")[0].rpartition("/")[0]
            if path not in self._by_path:
                self._by_path[path] = _split(path)
            return self._by_path[path]
        for entry in node.metadata_props if self._from_pytorch else ():
            if entry.key == NAME_SCOPES:
                # "['', 'g_a', 'g_a.0', 'conv2d']": each module by its full name, then the operator.
                modules = re.findall(r"'([^']*)'", str(entry.value))[:-1]
                return tuple(modules[-1].split(".")) if modules and modules[-1] else ()
        return ()


def _split(path: str) -> tuple[str, ...]:
    """TorchScript repeats a container's name in its children: `/body/body.0/conv` is `body.0.conv`."""
    scope: list[str] = []
    parent = ""
    for part in filter(None, path.split("/")):
        scope += (part.removeprefix(f"{parent}.") if parent else part).split(".")
        parent = part
    return tuple(scope)
