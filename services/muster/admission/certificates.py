"""The TLS certificates that all replicas share, in a Secret.

When the newest is half spent, whichever replica writes first adds another. It is trusted at once, served once it is a
tenth spent, and dropped when it expires. So whatever any replica serves, the API server has long trusted.
"""

import asyncio
import ipaddress
import ssl
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import structlog
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID

from muster.infra.kube import ApiError
from muster.infra.runtime import Runtime
from muster.infra.waiting import wait_at_most
from muster.proto.k8s.meta import Kind, Object

RENEW_AT, SERVE_AT = 0.5, 0.1

log = structlog.get_logger()
_CLOCK_SKEW = timedelta(minutes=10)
_KEY_USES = ("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
_SIGNS_CERTIFICATES = x509.KeyUsage(
    key_cert_sign=True, crl_sign=False, encipher_only=False, decipher_only=False, **dict.fromkeys(_KEY_USES, False)
)


class Generation(NamedTuple):
    issued: float
    expires: float
    pem: bytes
    """The certificate, its authority's, and its key."""
    authority: bytes

    def age(self, now: float) -> float:
        """From 0 when it is issued to 1 when it expires."""
        return (now - self.issued) / (self.expires - self.issued)


class _Secret(Object, kw_only=True):
    KIND = Kind("v1", "Secret", "secrets", namespaced=True)
    data: dict[str, bytes] = {}


class Certificates:
    def __init__(self, runtime: Runtime, namespace: str, name: str, host: str, seconds: float) -> None:
        self.name, self.synced = "certificate", asyncio.Event()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.on_change: Callable[[], object] = lambda: None
        self._kube, self._key, self._host, self._seconds = runtime.kube, f"{namespace}/{name}", host, seconds
        self._generations: list[Generation] = []
        self._served: Generation | None = None
        self._error = "loading"
        self._changed = asyncio.Event()
        self._secret = runtime.cache(
            _Secret, lambda _: self._changed.set(), namespace=namespace, fields=f"metadata.name={name}"
        )

    @property
    def bundle(self) -> bytes:
        return b"".join(each.authority for each in self._generations)

    @property
    def problem(self) -> str:
        return "" if self._served and self._served.expires > time.time() else self._error or "expired"

    async def run(self) -> None:
        await self._secret.synced.wait()
        while True:
            self._changed.clear()
            try:
                await self._renew(time.time())
                self._error = ""
            except ApiError as error:
                if error.status != 409 and str(error) != self._error:  # In a conflict, another replica did it.
                    log.warning("cannot store a certificate", error=str(error))
                self._error = str(error)
            self._serve(time.time())
            await wait_at_most(self._changed, min(self._seconds / 50, 2 if self._error else 60))

    async def _renew(self, now: float) -> None:
        if not (secret := self._secret.objects.get(self._key)):
            raise ApiError(404, "NotFound", f"there is no Secret {self._key}; the Helm chart makes it")
        stored = list(filter(None, (_read(pem, self._host) for pem in secret.data.values())))
        # If the Secret was emptied, what is being served goes back in.
        live = sorted(each for each in stored or self._generations if each.expires > now)
        if not live or live[-1].age(now) >= RENEW_AT:
            pem = _issue(self._host, now, self._seconds)
            live += filter(None, [_read(pem, self._host)])
        data = {f"{index}.pem": each.pem for index, each in enumerate(live)}
        if data != secret.data:
            version = {"resourceVersion": secret.metadata.resource_version}
            patch = {"metadata": version, "data": dict.fromkeys(secret.data) | data}
            await self._kube.merge_patch(_Secret, self._key, patch)
        if live != self._generations:
            self._generations = live
            self.on_change()

    def _serve(self, now: float) -> None:
        if not self._generations:
            return
        chosen = max((each for each in self._generations if each.age(now) >= SERVE_AT), default=self._generations[0])
        if chosen != self._served:
            with tempfile.NamedTemporaryFile() as file:  # The ssl module reads keys only from files.
                file.write(chosen.pem)
                file.flush()
                self.tls.load_cert_chain(file.name)
            self._served = chosen
            self.synced.set()
            log.info("serving a certificate", seconds_left=round(chosen.expires - now))


def _issue(host: str, now: float, seconds: float) -> bytes:
    """Each certificate has its own CA, whose key is thrown away after signing."""
    signer, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    issuer, start = _name(f"muster-admission-ca-{now:.0f}"), datetime.fromtimestamp(now, UTC)

    def signed(subject: x509.Name, public: ec.EllipticCurvePublicKey, *extensions: x509.ExtensionType) -> bytes:
        period = start - _CLOCK_SKEW, start + timedelta(seconds=seconds)
        builder = x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number(), *period)
        own = x509.SubjectKeyIdentifier.from_public_key(public)
        for extension in (own, x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), *extensions):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM)

    serves = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    return (
        signed(_name("muster-admission"), key.public_key(), x509.SubjectAlternativeName([_address(host)]), serves)
        + signed(issuer, signer.public_key(), x509.BasicConstraints(ca=True, path_length=0), _SIGNS_CERTIFICATES)
        + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )


def _read(pem: bytes, host: str) -> Generation | None:
    """None unless it is whole and names `host`."""
    try:
        leaf, authority = x509.load_pem_x509_certificates(pem)
        key = load_pem_private_key(pem, None)
        names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, UnsupportedAlgorithm, x509.ExtensionNotFound):
        return None
    issued, expires = (leaf.not_valid_before_utc + _CLOCK_SKEW).timestamp(), leaf.not_valid_after_utc.timestamp()
    if _address(host) not in names or key.public_key() != leaf.public_key() or expires <= issued:
        return None
    return Generation(issued, expires, pem, authority.public_bytes(Encoding.PEM))


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _address(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
