"""A time-stamp authority for tests: `openssl ts -reply` behind a server on 127.0.0.1, with certificates made here.

    with authority.serving(tmp_path / "tsa") as tsa:
        custody.stamp(path, tsa=tsa.url)
        custody.read_stamp(path, tsa_root=tsa.root)

`tsa.queries` lists what it was sent. Set `tsa.answer` to a function of the query to have it misbehave: it returns the
body, or a status, headers and the body, or None to hang up. After the block, `tsa.url` is an authority that is down.
"""

import contextlib
import http.server
import os
import shutil
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

OPENSSL = shutil.which("openssl")
TST_INFO = "1.2.840.113549.1.9.16.1.4"
CONFIG = """
[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = {digests}
ess_cert_id_alg = sha256
accuracy = secs:1, millisecs:500
clock_precision_digits = 3
ordering = yes
tsa_name = yes
"""


def openssl(*arguments, cwd=None, stdin=b""):
    done = subprocess.run([OPENSSL, *map(str, arguments)], cwd=cwd, input=stdin, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


class Authority:
    """`key` is "ecdsa" or "rsa". `lifetime` is how long from now the signer's certificate holds."""

    def __init__(
        self,
        folder,
        *,
        name="Test",
        key="ecdsa",
        intermediate=False,
        lifetime=timedelta(days=1),
        digests="sha1, sha256, sha384, sha512",
    ):
        self.folder, self.name, self.kind = Path(folder), name, key
        self.root, self.certificate = self.folder / "root.pem", self.folder / "tsa.pem"
        self.url, self.queries, self.answer = None, [], self.reply
        self.folder.mkdir(parents=True)
        (self.folder / "tsa.cnf").write_text(CONFIG.format(digests=digests))
        may_issue = x509.BasicConstraints(ca=True, path_length=None)
        self.issuer = self.issue("root", None, may_issue)
        chain = self.root.read_bytes()
        if intermediate:
            self.issuer = self.issue("intermediate", self.issuer, may_issue)
            chain = (self.folder / "intermediate.pem").read_bytes() + chain
        (self.folder / "chain.pem").write_bytes(chain)
        self.issue("tsa", self.issuer, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.TIME_STAMPING]), lifetime=lifetime)

    def issue(self, role, issuer, extension, *, lifetime=timedelta(days=1)):
        """Write ROLE.pem and ROLE.key, and return the name and the key with which it would issue others."""
        key = rsa.generate_private_key(65537, 2048) if self.kind == "rsa" else ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"{self.name} {role}")])
        issuer_name, issuer_key = issuer or (subject, key)
        now = datetime.now(UTC)
        made = x509.CertificateBuilder(
            issuer_name, subject, key.public_key(), x509.random_serial_number(), now - timedelta(days=9), now + lifetime
        )
        certificate = made.add_extension(extension, critical=True).sign(issuer_key, hashes.SHA256())
        pem = serialization.Encoding.PEM
        (self.folder / f"{role}.pem").write_bytes(certificate.public_bytes(pem))
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (self.folder / f"{role}.key").write_bytes(private)
        return subject, key

    def reply(self, query):
        (self.folder / "query.tsq").write_bytes(query)
        words = "ts -reply -config tsa.cnf -queryfile query.tsq -chain chain.pem"
        return openssl(*words.split(), cwd=self.folder)

    def signed_again(self, reply, *, role="tsa", time=None):
        """What `openssl ts` will not make: a reply signed with any certificate, or at another time."""
        from asn1crypto import cms, tsp

        info = tsp.TimeStampResp.load(reply)["time_stamp_token"]["content"]["encap_content_info"]["content"].parsed
        if time:
            info["gen_time"] = time.replace(microsecond=0)
        words = f"cms -sign -binary -nodetach -cades -nosmimecap -outform DER -md sha256 -econtent_type {TST_INFO}"
        keys = f"-signer {role}.pem -inkey {role}.key -certfile chain.pem"
        token = cms.ContentInfo.load(openssl(*words.split(), *keys.split(), cwd=self.folder, stdin=info.dump()))
        return tsp.TimeStampResp({"status": {"status": "granted"}, "time_stamp_token": token}).dump()


@contextlib.contextmanager
def serving(folder, **options):
    """An `Authority` that answers at its `url`. No proxy of the environment comes between."""
    authority = Authority(folder, **options)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            authority.queries.append(self.rfile.read(int(self.headers["Content-Length"])))
            answer = authority.answer(authority.queries[-1])
            if answer is None:
                return
            if isinstance(answer, bytes):
                answer = (200, {"Content-Type": "application/timestamp-reply"}, answer)
            status, headers, body = answer
            self.send_response(status)
            for name, value in {**headers, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server, mock.patch.dict(os.environ, no_proxy="127.0.0.1"):
        authority.url = f"http://127.0.0.1:{server.server_port}/"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield authority
        finally:
            server.shutdown()
            thread.join()
