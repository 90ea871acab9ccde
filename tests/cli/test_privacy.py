"""`verdictd tokens` and `verdictd log`, beside a running daemon."""

import pytest

from tests.support.daemon import RULES_ONLY, verdictd
from tests.support.needs import eventually
from verdictd.base.errors import UserError
from verdictd.features.tokens.table import create_token, digest_of, named_holders, revoke_token, rotate_token


def test_a_new_token_works_and_is_stored_as_a_digest(serve):
    daemon = serve()
    token = verdictd("tokens", "create", "Ann", "--role", "Viewer", "--state", daemon.state).stdout.strip()
    bearer = {"Authorization": f"Bearer {token}"}
    eventually(lambda: daemon.get("/v1/quality", bearer).status == 200)
    assert daemon.get("/v1/audit", bearer).status == 403
    listing = verdictd("tokens", "list", "--state", daemon.state).stdout
    assert [line.split()[:2] for line in listing.splitlines()[3:5]] == [["owner", "admin"], ["ann", "viewer"]]
    assert not any(token.encode() in path.read_bytes() for path in daemon.state.glob("verdictd.db*"))


def test_tokens_in_either_database(database):
    create_token(database, "ann", "labeller", "test")
    for name, role, cause in (
        ("ANN", "admin", "already"),
        ("owner", "viewer", "already"),
        ("bob", "boss", "no role"),
        ("a b", "viewer", "no name"),
    ):
        with pytest.raises(UserError, match=cause):
            create_token(database, name, role, "test")
    token = rotate_token(database, "Ann", "test")
    with database.read() as connection:
        assert named_holders(connection) == {digest_of(token): ("ann", "labeller")}
    revoke_token(database, "ann", "test")
    with pytest.raises(UserError, match="no token is named 'ann'"):
        revoke_token(database, "ann", "test")


def test_export_and_erase(serve, tmp_path):
    daemon = serve(f"{RULES_ONLY}blacklist: [lure.example]")
    daemon.decide("https://name:password@lure.example/page?secret=1", client="192.0.2.1")
    daemon.decide("https://allowed.example/", client="192.0.2.1")
    daemon.decide("https://lure.example/other", client="192.0.2.2")

    def rows(client):
        return verdictd("log", "export", "--client", client, "--state", daemon.state).stdout.splitlines()[1:]

    [row] = eventually(lambda: rows("192.0.2.1"))
    assert row.split(",")[1:3] == ["https://lure.example/page", "192.0.2.1"]
    erased = verdictd("log", "erase", "--client", "192.0.2.1", "--state", daemon.state)
    assert (erased.stdout, rows("192.0.2.1")) == ("Rows erased from the log: 1\n", [])
    verdictd("log", "export", "--client", "192.0.2.2", "--state", daemon.state, "-o", tmp_path / "out.csv")
    assert "/other" in (tmp_path / "out.csv").read_text()
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600


def test_a_wrong_state_folder_does_not_read_as_an_empty_log(tmp_path):
    done = verdictd("log", "erase", "--client", "192.0.2.1", "--state", tmp_path / "typo")
    assert (done.returncode, "holds no database" in done.stderr) == (1, True)
    assert not (tmp_path / "typo").exists()
