"""Files of secrets, and a certificate for the loopback address."""

import secrets
import subprocess
from pathlib import Path

from harness.address import LOOPBACK


def write_secret(path: Path) -> Path:
    """For a cluster secret or a password. The file has no line end."""
    path.write_text(secrets.token_hex(32))
    return path


def write_certificate(directory: Path, name: str = "node") -> dict[str, Path]:
    """Returns the flags that make a node use it. It is its own authority."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-days", "1", "-subj", "/CN=rankd",
                    "-addext", f"subjectAltName=IP:{LOOPBACK}", "-keyout", key,
                    "-out", certificate], check=True, capture_output=True)
    return {"--tls-cert-file": certificate, "--tls-key-file": key}
