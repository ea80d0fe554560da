"""Specs of resource.k8s.io objects, shaped like those of NVIDIA's driver."""

API = "resource.k8s.io/v1"


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def gpu_class(driver, kind="gpu"):
    return {"selectors": selectors(f"device.driver == '{driver}' && device.attributes['{driver}'].type == '{kind}'")}


def device(name, memory="80Gi", more=None, **attributes):
    types = {str: "string", int: "int", bool: "bool"}
    attributes = {"type": "gpu"} | attributes
    typed = {
        key: value if isinstance(value, dict) else {types[type(value)]: value} for key, value in attributes.items()
    }
    return {"name": name, "attributes": typed, "capacity": {"memory": {"value": memory}}} | (more or {})


def resource_slice(driver, node, gpus, generation=1):
    """`gpus` is a count, or a list of devices."""
    devices = gpus if isinstance(gpus, list) else [device(f"gpu-{n}", uuid=f"GPU-{node}-{n}") for n in range(gpus)]
    pool = {"name": node, "generation": generation, "resourceSliceCount": 1}
    return {"driver": driver, "nodeName": node, "pool": pool, "devices": devices}


def request(name, device_class, count=1, **exactly):
    amount = {"count": count} if count else {"allocationMode": "All"}
    return {"name": name, "exactly": {"deviceClassName": device_class, **amount, **exactly}}


def claim(device_class, count=1, **exactly):
    return {"devices": {"requests": [request("gpus", device_class, count, **exactly)]}}


def from_template(name):
    return [{"name": "gpus", "resourceClaimTemplateName": name}]


def named(name):
    return [{"name": "gpus", "resourceClaimName": name}]
