"""Passwords, keys and certificates. Each is made once and kept in a file that only its owner can read."""

import secrets
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from muster.sandbox.files import write_private
from muster.sandbox.loopback import HOST


def password(path: Path) -> str:
    if not path.exists():
        write_private(path, secrets.token_hex(24))
    return path.read_text()


def private_key(path: Path) -> Path:
    if not path.exists():
        pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        write_private(path, pem.decode())
    return path


def certificate(stem: Path, *addresses: str) -> tuple[Path, Path]:
    """The paths of a certificate for 127.0.0.1 and `addresses` that is its own authority, and of its key."""
    path, key_path = stem.with_suffix(".crt"), private_key(stem.with_suffix(".key"))
    if not path.exists():
        key = serialization.load_pem_private_key(key_path.read_bytes(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"muster-sandbox-{stem.name}")])
        now, hosts = datetime.now(UTC), [x509.IPAddress(ip_address(each)) for each in (HOST, *addresses)]
        signed = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=3650))
            .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .sign(key, hashes.SHA256())
        )
        write_private(path, signed.public_bytes(serialization.Encoding.PEM).decode())
    return path, key_path
