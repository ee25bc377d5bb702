"""Stamps, against OpenSSL as the authority and as the other verifier. Nothing here leaves 127.0.0.1."""

import itertools
import shutil
import sys
import urllib.request
from datetime import UTC, datetime, timedelta

import authority
import pytest
from asn1crypto import cms, tsp
from authority import openssl
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID
from hypothesis import given
from hypothesis import strategies as st

from custody import BadInput, CheckFailed, RunFailed, deviate, lock, read_lock, read_stamp, stamp, verify, write_sums
from custody.kit import StampNotRead, compare_sums, now

from . import support
from .support import SAMPLE, listing, mode, sha256, write

prereg = support.prereg
LOCK, REPLY = "PREREG.md.sha256", "PREREG.md.sha256.tsr"


@pytest.fixture(scope="module")
def served(tmp_path_factory, needs):
    needs(authority.OPENSSL, "openssl")
    with authority.serving(tmp_path_factory.mktemp("tsa") / "own", intermediate=True) as tsa:
        yield tsa


@pytest.fixture
def tsa(served):
    served.answer, served.queries = served.reply, []
    return served


@pytest.fixture
def no_extra(monkeypatch):
    """Call it to go on as if the extra were not installed."""

    def remove():
        monkeypatch.delitem(sys.modules, "custody.stamps.tokens")
        monkeypatch.setitem(sys.modules, "rfc3161_client", None)

    return remove


def query_for(file, *options):
    return openssl("ts", "-query", "-data", file, *options)


def fails(path, cause, tsa):
    with pytest.raises(CheckFailed, match=cause):
        read_stamp(path, tsa_root=tsa.root)
    assert not verify(path, tsa_root=tsa.root).ok


@pytest.mark.parametrize("key", ["rsa", "ecdsa"])
@pytest.mark.parametrize("intermediate", [False, True])
@pytest.mark.usefixtures("served")
def test_openssl_accepts_our_stamp_and_we_accept_one_fetched_with_openssl(prereg, tmp_path, key, intermediate):
    with authority.serving(tmp_path / "tsa", key=key, intermediate=intermediate) as tsa:
        before = now()
        made = stamp(prereg / "PREREG.md", tsa=tsa.url)
        assert before <= made.time <= now()
        assert (made.path, made.authority, made.checked) == (prereg / REPLY, "CN=Test tsa", False)
        assert (made.sha256, mode(made.path)) == (sha256(made.path.read_bytes()), 0o444)
        assert b"Verification: OK" in openssl(
            "ts", "-verify", "-data", prereg / LOCK, "-in", made.path, "-CAfile", tsa.root
        )
        assert read_stamp(prereg) == made
        assert read_stamp(prereg, tsa_root=tsa.root).checked
        with urllib.request.urlopen(tsa.url, query_for(prereg / LOCK, "-cert")) as response:
            write(made.path, response.read())
    assert read_stamp(prereg / LOCK, tsa_root=tsa.root).checked


def test_the_authority_is_sent_a_digest_and_a_nonce(prereg, tsa):
    stamp(prereg, tsa=tsa.url)
    [sent] = (tsp.TimeStampReq.load(query).native for query in tsa.queries)
    assert {field for field, value in sent.items() if value} == {"version", "message_imprint", "nonce", "cert_req"}
    assert sent["message_imprint"]["hashed_message"].hex() == read_lock(prereg).lock_sha256


@pytest.mark.parametrize("options", ["-sha384 -cert", "-sha512 -cert -no_nonce"])
def test_other_requests_made_with_openssl_hold(prereg, tsa, options):
    write_sums(prereg)
    write(prereg / REPLY, tsa.reply(query_for(prereg / LOCK, *options.split())))
    found = verify(prereg, tsa_root=tsa.root)
    assert (found.problems(), [each.checked for each in found.stamps]) == ([], [True])


def test_a_reply_without_certificates_holds_once_the_reader_brings_them(prereg, tsa, tmp_path):
    write(prereg / REPLY, tsa.reply(query_for(prereg / LOCK)))
    assert "lacks" in read_stamp(prereg).authority
    fails(prereg, "add that certificate", tsa)
    roots = write(tmp_path / "all.pem", tsa.certificate.read_bytes() + (tsa.folder / "chain.pem").read_bytes())
    assert read_stamp(prereg, tsa_root=roots).authority == "CN=Test tsa"
    with pytest.raises(CheckFailed, match="no chain"):
        read_stamp(prereg, tsa_root=tsa.certificate)


def test_certificates_hold_in_any_order(prereg, tsa):
    data = stamp(prereg, tsa=tsa.url).path.read_bytes()
    certificates = [each.dump() for each in tsp.TimeStampResp.load(data)["time_stamp_token"]["content"]["certificates"]]
    orders = {data.replace(b"".join(certificates), b"".join(each)) for each in itertools.permutations(certificates)}
    assert len(orders) == 6
    for reordered in orders:
        assert read_stamp(write(prereg / REPLY, reordered), tsa_root=tsa.root).checked


def test_a_root_is_pem_or_der(prereg, tsa, tmp_path):
    stamp(prereg, tsa=tsa.url)
    der = write(tmp_path / "root.cer", openssl("x509", "-in", tsa.root, "-outform", "DER"))
    crlf = write(tmp_path / "root.crt", b"\xef\xbb\xbf" + tsa.root.read_bytes().replace(b"\n", b"\r\n"))
    assert [read_stamp(prereg, tsa_root=root).checked for root in (der, crlf)] == [True, True]
    for other in (tsa.folder / "tsa.key", write(tmp_path / "empty", ""), prereg / REPLY):
        with pytest.raises(BadInput, match="holds no certificate"):
            verify(prereg, tsa_root=other)


@pytest.mark.parametrize(
    ("given", "stamped"),
    [
        *[(name, LOCK) for name in ("PREREG.md", LOCK)],
        *[(name, "DEVIATION_1.md") for name in ("DEVIATION_1.md", "DEVIATION_1.md.sha256")],
        *[(name, name) for name in ("SHA256SUMS", "GATE_published.json", "data/items.csv")],
    ],
)
def test_the_released_sample_verifies_as_before_once_any_of_its_files_is_stamped(tmp_path, tsa, given, stamped):
    folder = shutil.copytree(SAMPLE, tmp_path / "copy")
    before = verify(folder)
    assert read_stamp(folder / given) is None
    assert stamp(folder / given, tsa=tsa.url).path == folder / f"{stamped}.tsr"
    after = verify(folder, tsa_root=tsa.root)
    assert (after.ok, after.files, after.locks) == (True, before.files, before.locks)
    assert after.stamps == (read_stamp(folder / given, tsa_root=tsa.root),)
    for name in (given, f"{stamped}.tsr"):
        assert verify(folder / name, tsa_root=tsa.root).stamps == after.stamps


def test_a_file_that_only_has_a_stamps_name_is_extra(prereg):
    write_sums(prereg)
    write(prereg / REPLY, "Anything.")
    assert compare_sums(prereg).extra == (REPLY,)


def test_a_remade_lock_fails(prereg, tsa, cli):
    stamp(prereg, tsa=tsa.url)
    (prereg / LOCK).unlink()
    assert "not this lock's stamp" in cli("custody", "lock", write(prereg / "PREREG.md", "# A better plan\n")).err
    fails(prereg, "lock was made again", tsa)
    assert not verify(prereg).ok
    with pytest.raises(BadInput, match="move it away"):
        stamp(prereg, tsa=tsa.url)


def test_another_files_stamp_fails(prereg, tsa):
    stamp(prereg / "data/items.csv", tsa=tsa.url).path.rename(prereg / REPLY)
    fails(prereg, "another file's stamp", tsa)


def test_a_stamp_shows_that_the_last_deviation_was_removed(prereg, tsa):
    stamp(prereg / deviate(prereg, "A note.", step="one").name, tsa=tsa.url)
    for name in ("DEVIATION_1.md", "DEVIATION_1.md.sha256"):
        (prereg / name).unlink()
    for path in (prereg, prereg / "PREREG.md"):
        assert "DEVIATION_1.md, which is gone" in verify(path).broken[0]


@pytest.mark.parametrize("name", ["Other", "Test"])
def test_another_root_fails_even_under_the_same_name(prereg, tsa, tmp_path, name):
    stamp(prereg, tsa=tsa.url)
    fails(prereg, "no chain to the given root", authority.Authority(tmp_path / "other", name=name))


def test_a_changed_time_fails(prereg, tsa):
    made = stamp(prereg, tsa=tsa.url)
    written = made.time.translate(str.maketrans("", "", "-T:Z"))
    earlier = datetime.fromisoformat(made.time) - timedelta(days=1)
    write(made.path, made.path.read_bytes().replace(written.encode(), f"{earlier:%Y%m%d%H%M%S}".encode()))
    assert read_stamp(prereg).time < made.time
    fails(prereg, "signature that does not hold", tsa)


def test_a_certificate_without_the_purpose_fails(prereg, tsa):
    tsa.issue("web", tsa.issuer, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]))
    tsa.answer = lambda query: tsa.signed_again(tsa.reply(query), role="web")
    with pytest.raises(CheckFailed, match="lacks the time-stamping purpose"):
        stamp(prereg, tsa=tsa.url)
    assert read_stamp(prereg) is None
    write(prereg / REPLY, tsa.answer(query_for(prereg / LOCK, "-cert")))
    fails(prereg, "lacks the time-stamping purpose", tsa)


@pytest.mark.usefixtures("served")
def test_a_certificate_is_held_to_the_stamps_own_time(prereg, tmp_path):
    tsa = authority.Authority(tmp_path / "tsa", lifetime=timedelta(days=-2))
    reply = tsa.reply(query_for(prereg / LOCK, "-cert"))
    write(prereg / REPLY, reply)
    fails(prereg, "certificate has expired", tsa)
    then = datetime.now(UTC) - timedelta(days=3)
    write(prereg / REPLY, tsa.signed_again(reply, time=then))
    found = read_stamp(prereg, tsa_root=tsa.root)
    assert (found.checked, found.time) == (True, f"{then:%Y-%m-%dT%H:%M:%SZ}")


def test_a_weak_digest_fails(prereg, tsa):
    write(prereg / REPLY, tsa.reply(query_for(prereg / LOCK, "-sha1", "-cert")))
    fails(prereg, "stamps a sha1 digest", tsa)


def other_digest(query):
    return query.replace(tsp.TimeStampReq.load(query)["message_imprint"]["hashed_message"].native, bytes(32))


@pytest.mark.parametrize(
    ("answer", "error", "cause"),
    [
        (lambda tsa, query, lock: tsa.reply(query_for(lock, "-cert")), CheckFailed, "wrong nonce"),
        (lambda tsa, query, lock: tsa.reply(other_digest(query)), CheckFailed, "another digest"),
        (lambda tsa, query, lock: tsa.reply(query_for(lock, "-md5")), RunFailed, "is a refusal: rejection.*bad_alg"),
        (lambda tsa, query, lock: b"\n<!DOCTYPE html><title>Log in</title>", RunFailed, "it is HTML"),
        (lambda tsa, query, lock: b"", RunFailed, "it is empty"),
        (lambda tsa, query, lock: tsa.reply(query)[:-9], RunFailed, "it is damaged"),
        (lambda tsa, query, lock: bytes(2**20 + 1), RunFailed, "sent more than"),
        (lambda tsa, query, lock: (503, {}, b"Busy"), RunFailed, "HTTP 503"),
        (lambda tsa, query, lock: (302, {"Location": f"{tsa.url}new"}, b""), RunFailed, "It points to http"),
    ],
    ids=range(9),
)
def test_a_bad_answer_is_named_and_the_lock_can_be_stamped_later(prereg, tsa, answer, error, cause):
    before = listing(prereg)
    tsa.answer = lambda query: answer(tsa, query, prereg / LOCK)
    with pytest.raises(error, match=cause):
        stamp(prereg, tsa=tsa.url)
    assert (listing(prereg), len(tsa.queries)) == (before, 1)
    tsa.answer = tsa.reply
    assert stamp(prereg, tsa=tsa.url) == read_stamp(prereg)


def test_an_authority_that_hangs_up_leaves_the_lock_as_it_was(prereg, tsa, cli):
    tsa.answer = lambda query: None
    done = cli("custody", "stamp", prereg, "--tsa", tsa.url)
    assert (done.code, "no reply from the authority" in done.err, read_stamp(prereg)) == (3, True, None)


def test_nothing_is_sent_for_what_cannot_be_stamped(prereg, tsa, cli):
    for url in ("", tsa.url.removeprefix("http://"), prereg.as_uri(), tsa.url.replace("//", "//me:secret@")):
        done = cli("custody", "stamp", prereg, "--tsa", url)
        assert (done.code, "secret" in done.err) == (2, False)
    assert cli("custody", "stamp", prereg).code == 2
    assert cli("custody", "stamp", prereg / "absent", "--tsa", tsa.url).code == 2
    write_sums(prereg)
    assert "name the locked document" in cli("custody", "stamp", prereg, "--tsa", tsa.url).err
    write(prereg / "data/items.csv", "other")
    assert cli("custody", "stamp", prereg / LOCK, "--tsa", tsa.url).code == 1
    assert tsa.queries == []


def test_the_commands_say_who_vouches_for_which_time(prereg, tsa, cli):
    made = cli("custody", "stamp", "prereg/PREREG.md", "--tsa", tsa.url, "--json").json
    assert "already stamped" in cli("custody", "stamp", "prereg", "--tsa", tsa.url).err
    deviate(prereg, "A note.", step="one")
    assert "the time is unchecked" in cli("custody", "verify", ".").out
    out = cli("custody", "verify", ".", "--tsa-root", tsa.root).out
    assert f"Stamped prereg/{LOCK}: it existed by {made['time']}, vouched for by CN=Test tsa\n" in out
    assert "note: prereg/DEVIATION_1.md is not stamped.\n" in out
    assert cli("custody", "verify", ".", "--tsa-root", tsa.root, "--json").json["stamps"] == [made | {"checked": True}]


def test_a_root_with_no_stamp_to_vouch_for_fails(prereg, tsa):
    assert "nothing here is stamped" in verify(prereg, tsa_root=tsa.root).broken[0]


def test_without_the_extra_hashes_verify_and_the_stamp_is_said_to_be_unread(prereg, tsa, cli, no_extra):
    write_sums(prereg)
    stamp(prereg / LOCK, tsa=tsa.url)
    no_extra()
    done = cli("custody", "verify", prereg)
    assert (done.code, f"{REPLY} was not read" in done.out, "Stamped" in done.out) == (0, True, False)
    assert cli("custody", "verify", prereg, "--tsa-root", tsa.root).code == 2
    for action in (lambda: read_stamp(prereg / LOCK), lambda: stamp(prereg / "SHA256SUMS", tsa=tsa.url)):
        with pytest.raises(StampNotRead, match="`stamp` extra"):
            action()
    (prereg / LOCK).unlink()
    assert "is no stamp of" in verify(lock(prereg / "PREREG.md").path).broken[0]


def test_a_certificate_of_an_unknown_version_is_refused(prereg, tsa):
    made = stamp(prereg, tsa=tsa.url)
    damaged = made.path.read_bytes().replace(b"\xa0\x03\x02\x01\x02", b"\xa0\x03\x02\x01\x03")
    with pytest.raises(CheckFailed, match="is a damaged time-stamp reply"):
        read_stamp(write(made.path, damaged), tsa_root=tsa.root)


@pytest.mark.filterwarnings("ignore:Parsed a serial number")  # cryptography's, when the damage makes one negative
def test_a_damaged_reply_is_refused_or_says_the_same(prereg, tsa):
    made = stamp(prereg, tsa=tsa.url)
    data = made.path.read_bytes()

    @given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
    def check(share, change):
        damaged = bytearray(data)
        damaged[int(share * len(data))] ^= change
        try:
            found = read_stamp(write(made.path, bytes(damaged)), tsa_root=tsa.root)
        except CheckFailed:
            return
        assert (found.time, found.authority) == (made.time, made.authority)

    check()


@pytest.mark.filterwarnings("error")
def test_a_bundle_of_roots_holds_though_one_of_them_has_the_serial_number_zero(prereg, tsa, tmp_path):
    """As several in a system's bundle have."""
    stamp(prereg, tsa=tsa.url)
    odd = openssl("req", "-x509", "-key", tsa.folder / "tsa.key", "-subj", "/CN=Old root", "-set_serial", "0")
    bundle = write(tmp_path / "bundle.crt", b"# Old root\n" + odd + b"\n# Ours\n" + tsa.root.read_bytes())
    assert read_stamp(prereg, tsa_root=bundle).checked
    with pytest.raises(CheckFailed, match="no chain"):
        read_stamp(prereg, tsa_root=write(bundle, odd))


@pytest.mark.parametrize("algorithm", ["sha1", "sha256", "sha512"])
@pytest.mark.usefixtures("served")
def test_a_twin_of_the_signers_certificate_fails_as_it_does_with_openssl(prereg, tmp_path, algorithm):
    """The twin has the same issuer, serial number and key. SHA-1 gives an ESSCertID, and the others its v2."""
    tsa = authority.Authority(tmp_path / "tsa")
    config = tsa.folder / "tsa.cnf"
    config.write_text(config.read_text().replace("ess_cert_id_alg = sha256", f"ess_cert_id_alg = {algorithm}"))
    reply = write(prereg / REPLY, tsa.reply(query_for(prereg / LOCK))).read_bytes()
    own = x509.load_pem_x509_certificate(tsa.certificate.read_bytes())
    name = x509.Name.from_rfc4514_string("CN=Someone else")
    made = x509.CertificateBuilder(
        own.issuer, name, own.public_key(), own.serial_number, own.not_valid_before_utc, own.not_valid_after_utc
    )
    twin = made.add_extension(own.extensions[0].value, critical=True).sign(tsa.issuer[1], own.signature_hash_algorithm)
    roots = tmp_path / "roots.pem"
    assert read_stamp(prereg, tsa_root=write(roots, tsa.certificate.read_bytes() + tsa.root.read_bytes())).checked
    write(roots, twin.public_bytes(Encoding.PEM) + tsa.root.read_bytes())
    with pytest.raises(CheckFailed, match="its ESSCertID differs"):
        read_stamp(prereg, tsa_root=roots)
    words = ("ts", "-verify", "-data", prereg / LOCK, "-in", write(tmp_path / "reply", reply), "-CAfile", tsa.root)
    with pytest.raises(AssertionError, match=r"(?i)ess cert id"):
        openssl(*words, "-untrusted", roots)


def test_a_reply_that_does_not_name_its_certificate_fails(prereg, tsa):
    reply = tsp.TimeStampResp.load(tsa.reply(query_for(prereg / LOCK, "-cert")))
    info = reply["time_stamp_token"]["content"]["encap_content_info"]["content"].parsed.dump()
    words = (
        f"cms -sign -binary -nodetach -outform DER -econtent_type {authority.TST_INFO} -signer tsa.pem -inkey tsa.key"
    )
    token = cms.ContentInfo.load(openssl(*words.split(), "-certfile", "chain.pem", cwd=tsa.folder, stdin=info))
    write(prereg / REPLY, tsp.TimeStampResp({"status": {"status": "granted"}, "time_stamp_token": token}).dump())
    fails(prereg, "it has no ESSCertID", tsa)
