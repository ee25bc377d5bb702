"""RFC 3161 requests and replies. asn1crypto reads and writes them; rfc3161-client checks signatures and chains."""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import rfc3161_client
from asn1crypto import cms, core, pem, tsp, x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.x509 import (
    Certificate,
    DuplicateExtension,
    ExtensionNotFound,
    InvalidVersion,
    UnsupportedGeneralNameType,
    load_der_x509_certificate,
)

from custody.errors import BadInput, CheckFailed
from custody.stamps.replies import ALGORITHMS

_CERTIFICATE_BLOCKS = ("CERTIFICATE", "X509 CERTIFICATE")
_SIGNING_CERTIFICATE = ("signing_certificate", "signing_certificate_v2")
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


def read_roots(data: bytes, *, source: str) -> list[x509.Certificate]:
    """Only their names are read here. A system's bundle holds certificates that cryptography frowns on."""
    try:
        blocks = pem.unarmor(data.removeprefix(b"\xef\xbb\xbf"), multiple=True) if pem.detect(data) else None
        encoded = [data] if blocks is None else [der for kind, _, der in blocks if kind in _CERTIFICATE_BLOCKS]
        roots = [x509.Certificate.load(der, strict=True) for der in encoded]
        if not [root.subject.hashable for root in roots]:
            raise ValueError("it holds other things")
        return roots
    except _UNREADABLE as error:
        raise BadInput(f"{source} holds no certificate in PEM or DER: name the authority's root certificate") from error


def authority_of(token: Token, roots: list[x509.Certificate]) -> str:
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
        _require_identified(token, signer)
        if roots:
            _require_signed(token, certificate, _roots_over(token, signer, roots))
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


def _signer(token: Token, roots: list[x509.Certificate]) -> Any:
    signed = _signed(token.data)
    [signature] = signed["signer_infos"]
    named = signature["sid"].chosen
    known = _certificates(signed) | {root.dump(): root for root in roots}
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


def _require_identified(token: Token, signer: Any) -> None:
    """RFC 5816, section 2.2.1: the signature covers the hash of its own certificate, as an ESSCertID or its v2."""
    [signature] = _signed(token.data)["signer_infos"]
    attributes = (each for each in signature["signed_attrs"] or () if each["type"].native in _SIGNING_CERTIFICATE)
    named = [value["certs"][0] for attribute in attributes for value in attribute["values"]]
    if not named:
        raise CheckFailed(f"{token.source} does not name the certificate that signed it (it has no ESSCertID)")
    for each in named:
        algorithm = each["hash_algorithm"]["algorithm"].native if isinstance(each, tsp.ESSCertIDv2) else "sha1"
        same = each["cert_hash"].native == hashlib.new(algorithm, signer.dump()).digest()
        if issued := each["issuer_serial"]:
            issuers = [name.chosen for name in issued["issuer"] if name.name == "directory_name"]
            same &= issued["serial_number"].native == signer.serial_number and signer.issuer in issuers
        if not same:
            raise CheckFailed(
                f"{token.source} was signed for another certificate than the one that comes with it (its ESSCertID "
                f"differs): {signer.subject.human_friendly}"
            )


def _roots_over(token: Token, signer: Any, roots: list[x509.Certificate]) -> list[Certificate]:
    """Those that could be in the signer's chain, by their names."""
    known, names = [*_certificates(_signed(token.data)).values(), *roots], [signer.issuer.hashable]
    for name in names:
        names += {each.issuer.hashable for each in known if each.subject.hashable == name}.difference(names)
    over = (root for root in roots if root.subject.hashable in (*names, signer.subject.hashable))
    return [load_der_x509_certificate(root.dump()) for root in over]


def _require_signed(token: Token, signer: Certificate, roots: list[Certificate]) -> None:
    if not roots:
        raise _no_chain(token, signer, "none of the given certificates is its issuer's")
    verifier = rfc3161_client.VerifierBuilder(tsa_certificate=None if _has_certificates(token) else signer, roots=roots)
    try:
        verifier.build().verify(rfc3161_client.decode_timestamp_response(_in_der_order(token.data)), token.imprint)
    except rfc3161_client.VerificationError as error:
        if chain := re.search(r"Verify error: ?([^\"\n]+)", str(error)):
            raise _no_chain(token, signer, chain[1]) from error
        raise CheckFailed(f"{token.source} has a signature that does not hold: it was changed or forged") from error


def _no_chain(token: Token, signer: Certificate, cause: str) -> CheckFailed:
    return CheckFailed(
        f"{token.source} has no chain to the given root that held at its time ({cause})\n"
        f"  It is signed by {signer.subject.rfc4514_string()}, "
        f"whose certificate is from {signer.issuer.rfc4514_string()}."
    )


def _has_certificates(token: Token) -> bool:
    return bool(_certificates(_signed(token.data)))


def _in_der_order(data: bytes) -> bytes:
    """rfc3161-client takes only a plain grant with sorted certificates. No signature covers either."""
    token = tsp.TimeStampResp.load(data)["time_stamp_token"]
    if certificates := _certificates(token["content"]):
        token["content"]["certificates"] = cms.CertificateSet([certificates[each] for each in sorted(certificates)])
    return bytes(tsp.TimeStampResp({"status": {"status": "granted"}, "time_stamp_token": token}).dump())
