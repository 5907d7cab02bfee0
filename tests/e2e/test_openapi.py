"""Every route against the agent's own OpenAPI document."""

import sys
from pathlib import Path

from tests.e2e import lab


def test_schemathesis_finds_no_server_error_and_no_reply_off_its_schema(start_agent, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    url = start_agent().url + "/openapi.json"
    command = [Path(sys.executable).with_name("schemathesis"), "run", url, "--checks", checks]
    command += ["--max-examples=40", "--seed=1", "--suppress-health-check=all", "--no-color"]
    print(lab.on_node("node-v1", "env", "-C", tmp_path, *command))
