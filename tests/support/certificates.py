"""A certificate authority as people make one by hand."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def home_made(folder):
    """A server's context and its authority's file, without the extensions that strict verification asks for."""

    def certificate(name, key, extension):
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={one}") for one in (name, "authority"))
        start = datetime.now(UTC) - timedelta(days=1)
        made = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), start, start + timedelta(days=9)
        )
        return made.add_extension(extension, critical=False).sign(signer, hashes.SHA256()).public_bytes(pem)

    pem, (signer, own) = serialization.Encoding.PEM, (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    (folder / "ca.pem").write_bytes(certificate("authority", signer, x509.BasicConstraints(True, None)))
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    key = own.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "server.pem").write_bytes(certificate("server", own, address) + key)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(folder / "server.pem")
    return context, folder / "ca.pem"
