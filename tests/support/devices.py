"""Specs of resource.k8s.io objects, shaped like those of NVIDIA's driver."""

API = "resource.k8s.io/v1"


def gpu_class(driver):
    expression = f"device.driver == '{driver}' && device.attributes['{driver}'].type == 'gpu'"
    return {"selectors": [{"cel": {"expression": expression}}]}


def resource_slice(driver, node, gpus, kind="gpu", generation=1):
    devices = [
        {"name": f"gpu-{index}", "attributes": {"type": {"string": kind}, "uuid": {"string": f"GPU-{node}-{index}"}}}
        for index in range(gpus)
    ]
    pool = {"name": node, "generation": generation, "resourceSliceCount": 1}
    return {"driver": driver, "nodeName": node, "pool": pool, "devices": devices}


def claim(device_class, count=1, **exactly):
    request = {"name": "gpus", "exactly": {"deviceClassName": device_class, "count": count, **exactly}}
    return {"devices": {"requests": [request]}}


def from_template(name):
    return [{"name": "gpus", "resourceClaimTemplateName": name}]
