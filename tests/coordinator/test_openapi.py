import subprocess
import sys
from pathlib import Path


def test_generated_requests_get_the_documented_answers(serve, tmp_path):
    daemon = serve("blacklist: [{regex: 'a'}]\ngroups: [{clients: ['user:0'], mode: monitor}]")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{daemon.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {daemon.token}", "--seed", "1", "--max-examples", "25"]
    command += ["--checks", f"{checks},response_headers_conformance", "--phases", "examples,fuzzing"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
