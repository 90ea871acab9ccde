import shutil
import signal
import time

from tests.support.console import Operator, words
from tests.support.daemon import RULES_ONLY, verdictd
from tests.support.load import steady_requests
from tests.support.needs import eventually
from tests.support.quality import vaping_model
from verdictd.model.artefact import save_model


def blocking(*hosts):
    return f"{RULES_ONLY}blacklist: [always.example, {', '.join(hosts)}]\n"


def wait_until_blocked(daemon, host):
    eventually(lambda: daemon.decide(host)["verdict"] == "BLOCK")


def test_every_way_of_saving_takes_effect_and_drops_nothing(serve, tmp_path):
    (tmp_path / "list.txt").write_text("")
    daemon = serve(blocking(), "--workers", 2)
    with steady_requests(daemon.port, "always.example") as outcomes:
        (tmp_path / "new").write_text(blocking("renamed.example"))
        (tmp_path / "new").replace(daemon.policy)
        wait_until_blocked(daemon, "renamed.example")

        with daemon.policy.open("w") as file:
            time.sleep(0.5)
            file.write(blocking("rewritten.example", "{file: list.txt}"))
        wait_until_blocked(daemon, "rewritten.example")

        (tmp_path / "list.txt").write_text("listed.example\n")
        wait_until_blocked(daemon, "listed.example")

        for version in ("one", "two"):  # as Kubernetes updates a ConfigMap
            (tmp_path / version).mkdir()
            (tmp_path / version / "policy.yaml").write_text(blocking(f"{version}.example"))
            (tmp_path / "link").symlink_to(version)
            (tmp_path / "link").replace(tmp_path / "..data")
            if version == "one":
                (tmp_path / "link").symlink_to("..data/policy.yaml")
                (tmp_path / "link").replace(daemon.policy)
            wait_until_blocked(daemon, f"{version}.example")

        reloads = daemon.metric("verdictd_policy_reloads_total")
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: daemon.metric("verdictd_policy_reloads_total") > reloads)
    assert set(outcomes) == {"BLOCK"}


def test_a_bad_edit_leaves_the_last_good_policy(serve, tmp_path):
    daemon = serve(blocking())
    failing_test = "tests: [{url: always.example, verdict: BLOCK}]\n" + RULES_ONLY
    for text in ("blaclist: []", "", failing_test, "blacklist: [{file: later.txt}]"):
        daemon.edit(text)
        check = verdictd("policy", "check", daemon.policy)
        assert check.returncode == 1
        assert check.stderr.removeprefix("verdictd: ") in daemon.log
        assert daemon.metric("verdictd_policy_valid") == 0
        assert daemon.decide("always.example")["reason"] == "blacklist"
    (tmp_path / "later.txt").write_text("later.example")
    wait_until_blocked(daemon, "later.example")
    assert daemon.metric("verdictd_policy_valid") == 1
    assert daemon.metric("verdictd_policy_info", version=daemon.decide("a.example")["policy"]) == 1


def test_a_restart_on_a_broken_policy_serves_the_last_good_one_or_nothing(serve, tmp_path):
    (tmp_path / "list.txt").write_text("listed.example\n")
    daemon = serve(blocking("{file: list.txt}"))
    version = daemon.decide("listed.example")["policy"]
    daemon.stop()
    (tmp_path / "list.txt").unlink()
    daemon.policy.write_text("blacklist: [")
    daemon.start()
    assert daemon.decide("listed.example")["reason"] == "blacklist"
    assert daemon.decide("listed.example")["policy"] == version
    assert daemon.metric("verdictd_policy_valid") == 0
    assert "REFUSED" in daemon.log

    (daemon.state / "overrides.yaml").write_text("whitelist: [www.listed.example]")
    eventually(lambda: daemon.decide("www.listed.example")["reason"] == "whitelist")

    daemon.stop()
    shutil.rmtree(daemon.state / "tables")
    daemon.launch()
    assert daemon.process.wait(60) == 1
    assert "policy.yaml:1: not valid YAML" in daemon.log


def test_damaged_caches_are_rebuilt(serve, tmp_path):
    (tmp_path / "list.txt").write_text("listed.example\n")
    daemon = serve(blocking("{file: list.txt}"))
    receipt = daemon.decide("listed.example")["id"]
    daemon.stop()
    caches = [*daemon.state.glob("tables/*"), *daemon.state.glob("models/*")]
    for path in (*caches, daemon.state / "signing.key", daemon.state / "last-good-policy.json"):
        path.write_bytes(path.read_bytes()[:-5][::-1])
    daemon.start()
    assert daemon.decide("listed.example")["reason"] == "blacklist"
    assert (
        daemon.post("/v1/feedback", {"url": "listed.example", "label": "adult", "id": receipt}).status == 200
    )


def test_a_model_s_own_category_shows_and_a_rollback_spoils_no_policy(serve, tmp_path):
    daemon, model, refusing = serve(), vaping_model(), "blacklist: [lure.example]\n"
    shipped, operator = daemon.decide("a.example")["model"], Operator(daemon)

    def switch(version, *command):
        assert verdictd("models", *command, "--state", daemon.state).returncode == 0
        eventually(lambda: daemon.metric("verdictd_model_info", version=version))

    assert daemon.metric("verdictd_decisions_total", category="vaping") is None
    save_model(model, tmp_path / "vaping.safetensors")
    switch(model.version, "promote", tmp_path / "vaping.safetensors", "--override=test")
    assert daemon.metric("verdictd_decisions_total", category="vaping", verdict="BLOCK") == 0
    daemon.edit(refusing + "categories: {vaping: {enabled: false}}")
    assert "vaping off" in words(operator.get("lookup", url="a.example"))

    switch(shipped, "rollback")
    operator.lift("www.lure.example")
    daemon.stop()
    (daemon.state / "last-good-policy.json").unlink()
    assert daemon.start().decide("www.lure.example")["reason"] == "whitelist"
    assert daemon.metric("verdictd_policy_valid") == 1
    assert "`vaping` does nothing" in daemon.log
