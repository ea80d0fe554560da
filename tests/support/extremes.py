"""Extreme values, and pods that Kubernetes accepts with lists at or past Muster's limits."""

from typing import NamedTuple

from muster.proto import labels

HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

NUMBERS = (0, -1, 1, 2, 1000, 2**31 - 1, -(2**31), 2**53, 2**63 - 1, -(2**63), 0.5, 1e-300, 1e308)
TEXTS = (
    *(
        "",
        " ",
        "0",
        "-1",
        "0.0001",
        "1e99",
        "1e-99",
        "nan",
        "inf",
        "9" * 19,
        "9" * 5000,
        "8Ei",
        "100%",
        "\u0663",
        "\u00b2",
    ),
    *("\0", "\n", "a/b", "../..", "*", "{}", "[" * 5000, "x" * 254, "x" * 200_000, "a," * 50_000, "0-999999999"),
    *("5200w", "-1s", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00+23:59", "true", "Required"),
)
TAGS = sorted({each for each in vars(labels).values() if isinstance(each, str) and len(each) < 80 and " " not in each})


class Limit(NamedTuple):
    most: int
    spec: object
    """Makes part of a pod's spec from a length, and a word that makes it unlike other pods'."""


def _container(name="main", **fields):
    return {"name": name, "image": "none", **fields}


def _absent(count, word, values=1):
    """Expressions that everything meets, so that none is skipped."""
    return [
        {"key": f"{word}-{n}", "operator": "NotIn", "values": [f"v{v}" for v in range(values)]} for n in range(count)
    ]


def _nodes(terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def _term(expressions, **more):
    return {"topologyKey": HOST, "labelSelector": {"matchExpressions": expressions}, **more}


def _dislikes(terms):
    return {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term} for term in terms]}}}


def _ports(count):
    return [{"containerPort": 1024 + n, "hostPort": 1024 + n} for n in range(count)]


def _spread(count, word, expressions=1, values=1):
    soft = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    keys = [HOST, *(f"key-{n}" for n in range(1, count))]
    return [soft | _term(_absent(expressions, f"{word}-{n}", values), topologyKey=key) for n, key in enumerate(keys)]


def _tolerations(count, word):
    return [{"key": f"{word}-{n}", "operator": "Exists"} for n in range(count)]


def _volumes(count):
    return [{"name": f"v{n}", "emptyDir": {}} for n in range(count)]


LIMITS = {
    "containers": Limit(256, lambda n, _: {"containers": [_container(f"c{i}") for i in range(n)]}),
    "ports": Limit(1024, lambda n, _: {"containers": [_container(ports=_ports(n))]}),
    "resources": Limit(
        32, lambda n, _: {"containers": [_container(resources={"limits": {f"a.io/r{i}": "0" for i in range(n)}})]}
    ),
    "node selector": Limit(64, lambda n, word: {"nodeSelector": {f"{word}-{i}": "" for i in range(n)}}),
    "tolerations": Limit(128, lambda n, word: {"tolerations": _tolerations(n, word)}),
    "volumes": Limit(512, lambda n, _: {"volumes": _volumes(n)}),
    "claims": Limit(
        32, lambda n, _: {"resourceClaims": [{"name": f"c{i}", "resourceClaimName": "c"} for i in range(n)]}
    ),
    "gates": Limit(64, lambda n, _: {"schedulingGates": [{"name": f"g{i}"} for i in range(n)]}),
    "node terms": Limit(256, lambda n, word: _nodes([{"matchExpressions": [each]} for each in _absent(n, word)])),
    "node expressions": Limit(512, lambda n, word: _nodes([{"matchExpressions": _absent(n, word)}])),
    "node values": Limit(5000, lambda n, word: _nodes([{"matchExpressions": _absent(1, word, n)}])),
    "pod terms": Limit(32, lambda n, word: _dislikes([_term([each]) for each in _absent(n, word)])),
    "pod terms for other namespaces": Limit(
        8, lambda n, word: _dislikes([_term([each], namespaceSelector={}) for each in _absent(n, word)])
    ),
    "namespaces": Limit(256, lambda n, word: _dislikes([_term([], namespaces=[f"{word}-{i}" for i in range(n)])])),
    "pod expressions": Limit(128, lambda n, word: _dislikes([_term(_absent(n, word))])),
    "pod values": Limit(512, lambda n, word: _dislikes([_term(_absent(1, word, n))])),
    "spread constraints": Limit(16, lambda n, word: {"topologySpreadConstraints": _spread(n, word)}),
    "spread expressions": Limit(128, lambda n, word: {"topologySpreadConstraints": _spread(1, word, n)}),
    "spread values": Limit(512, lambda n, word: {"topologySpreadConstraints": _spread(1, word, 1, n)}),
}


def worst_spec(word, resources=None):
    """Every list that costs the scheduler time per node or per pod, at its limit. Only the ports rule out a node."""
    preferred = [{"weight": 1, "preference": {"matchExpressions": _absent(2, f"{word}-{n}", 9)}} for n in range(255)]
    terms = [_term(_absent(4, f"{word}-{n}", 4)) for n in range(32)]
    required = {"nodeSelectorTerms": [{"matchExpressions": _absent(2, word, 205)}]}
    return {
        "containers": [
            _container(ports=_ports(1024), resources=resources or {}),
            *(_container(f"c{n}") for n in range(255)),
        ],
        "tolerations": _tolerations(120, word),  # Kubernetes adds a few of its own.
        "volumes": _volumes(500),
        "automountServiceAccountToken": False,
        "affinity": _dislikes(terms)["affinity"] | {"nodeAffinity": {REQUIRED: required, PREFERRED: preferred}},
        "topologySpreadConstraints": _spread(16, word, 8, 4),
    }
