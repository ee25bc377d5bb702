"""RFC 3161 requests and replies. asn1crypto reads and writes them; rfc3161-client checks signatures and chains."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import rfc3161_client
from asn1crypto import cms, core, tsp, x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import (
    Certificate,
    DuplicateExtension,
    ExtensionNotFound,
    InvalidVersion,
    UnsupportedGeneralNameType,
    load_der_x509_certificate,
    load_pem_x509_certificates,
)

from custody.errors import BadInput, CheckFailed
from custody.stamps.replies import ALGORITHMS

_GRANTED = ("granted", "granted_with_mods")
# cryptography's own errors have no common base.
_BAD_CERTIFICATE = (
    InvalidVersion,
    DuplicateExtension,
    ExtensionNotFound,
    UnsupportedGeneralNameType,
    UnsupportedAlgorithm,
)
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, *_BAD_CERTIFICATE)


@dataclass(frozen=True)
class Token:
    """What a reply says, none of it checked yet. Messages about it begin with `source`."""

    source: str
    data: bytes
    algorithm: str
    imprint: bytes
    nonce: int | None
    time: datetime


def request(sha256: bytes, nonce: int) -> bytes:
    """It asks for the authority's certificates, so that the reply can be checked with a root alone."""
    imprint = {"hash_algorithm": {"algorithm": "sha256"}, "hashed_message": sha256}
    return bytes(tsp.TimeStampReq({"version": 1, "message_imprint": imprint, "nonce": nonce, "cert_req": True}).dump())


def read_token(data: bytes, *, source: str) -> Token:
    try:
        _require_granted(data, source)
        content = _signed(data)["encap_content_info"]
        if content["content_type"].native != "tst_info":
            raise ValueError("it signs something else")
        info = content["content"].parsed
        imprint = info["message_imprint"].native
        time = info["gen_time"].native
        if time.tzinfo is None:
            raise ValueError("its time has no zone")
        algorithm = imprint["hash_algorithm"]["algorithm"]
        token = Token(source, data, algorithm, imprint["hashed_message"], info["nonce"].native, time.astimezone(UTC))
    except _UNREADABLE as error:
        raise CheckFailed(f"{source} is not a time-stamp reply: {_what_it_is(data)}") from error
    if algorithm not in ALGORITHMS:
        raise CheckFailed(f"{source} stamps a {algorithm} digest: ask for one of {', '.join(ALGORITHMS)}")
    return token


def read_roots(data: bytes, *, source: str) -> list[Certificate]:
    try:
        return load_pem_x509_certificates(data) if b"-----BEGIN" in data else [load_der_x509_certificate(data)]
    except _UNREADABLE as error:
        raise BadInput(f"{source} holds no certificate in PEM or DER: name the authority's root certificate") from error


def authority_of(token: Token, roots: list[Certificate]) -> str:
    """Who signed it. With `roots`, its signature and its chain must hold at its own time."""
    try:
        signer = _signer(token, roots)
        if signer is None and not roots:
            return "an authority whose certificate the reply lacks"
        if signer is None:
            raise CheckFailed(
                f"{token.source} lacks its authority's certificate, as when `openssl ts -query` has no -cert: "
                "add that certificate, and any intermediate one, to the file of roots"
            )
        _require_purpose(token, signer)
        certificate = load_der_x509_certificate(signer.dump())
        if roots:
            _require_signed(token, certificate, roots)
        return certificate.subject.rfc4514_string()
    except _UNREADABLE as error:
        raise CheckFailed(f"{token.source} is a damaged time-stamp reply: {error}") from error


def _signed(data: bytes) -> Any:
    return tsp.TimeStampResp.load(data, strict=True)["time_stamp_token"]["content"]


def _require_granted(data: bytes, source: str) -> None:
    """A refusal has no token, which asn1crypto's `TimeStampResp` requires, so its status is read on its own."""
    status = tsp.PKIStatusInfo.load(core.Sequence.load(data, strict=True)[0].dump()).native
    if status["status"] not in _GRANTED:
        reasons = [status["status"], *(status["status_string"] or ()), *(status["fail_info"] or ())]
        raise CheckFailed(f"{source} is a refusal: {'; '.join(map(str, reasons))[:300]}")


def _what_it_is(data: bytes) -> str:
    if data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return "it is HTML, as from an authority's home page, a proxy or a login page"
    if not data:
        return "it is empty"
    return "it is damaged, or another kind of file, such as a request or the bare token of `openssl ts -token_out`"


def _certificates(signed: Any) -> dict[bytes, Any]:
    """By their bytes, since authorities repeat some."""
    return {each.chosen.dump(): each.chosen for each in signed["certificates"] or () if each.name == "certificate"}


def _signer(token: Token, roots: list[Certificate]) -> Any:
    signed = _signed(token.data)
    [signature] = signed["signer_infos"]
    named = signature["sid"].chosen
    given = {root.public_bytes(Encoding.DER) for root in roots}
    known = _certificates(signed) | {data: x509.Certificate.load(data) for data in given}
    matches = [
        certificate
        for certificate in known.values()
        if certificate.serial_number == named["serial_number"].native and certificate.issuer == named["issuer"]
    ]
    if len(matches) > 1:
        raise ValueError("two certificates claim to be its signer's")
    return matches[0] if matches else None


def _require_purpose(token: Token, signer: Any) -> None:
    """RFC 3161, section 2.3."""
    purposes = signer.extended_key_usage_value
    if not purposes or purposes.native != ["time_stamping"] or "extended_key_usage" not in signer.critical_extensions:
        raise CheckFailed(
            f"{token.source} is signed with a certificate that lacks the time-stamping purpose, "
            f"as its only and critical one: {signer.subject.human_friendly}"
        )


def _require_signed(token: Token, signer: Certificate, roots: list[Certificate]) -> None:
    verifier = rfc3161_client.VerifierBuilder(tsa_certificate=None if _has_certificates(token) else signer, roots=roots)
    try:
        verifier.build().verify(rfc3161_client.decode_timestamp_response(_in_der_order(token.data)), token.imprint)
    except rfc3161_client.VerificationError as error:
        if chain := re.search(r"Verify error: ?([^\"\n]+)", str(error)):
            raise CheckFailed(
                f"{token.source} has no chain to the given root that held at its time ({chain[1]})\n"
                f"  It is signed by {signer.subject.rfc4514_string()}, "
                f"whose certificate is from {signer.issuer.rfc4514_string()}."
            ) from error
        raise CheckFailed(f"{token.source} has a signature that does not hold: it was changed or forged") from error


def _has_certificates(token: Token) -> bool:
    return bool(_certificates(_signed(token.data)))


def _in_der_order(data: bytes) -> bytes:
    """rfc3161-client takes only a plain grant with sorted certificates. No signature covers either."""
    token = tsp.TimeStampResp.load(data)["time_stamp_token"]
    if certificates := _certificates(token["content"]):
        token["content"]["certificates"] = cms.CertificateSet([certificates[each] for each in sorted(certificates)])
    return bytes(tsp.TimeStampResp({"status": {"status": "granted"}, "time_stamp_token": token}).dump())
