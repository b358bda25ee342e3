"""Artifacts of every released format version still open and run. Their files never change."""

import json
import re
import struct
import subprocess
from pathlib import Path

import pytest
import zstandard
from core.compiler.text.test_language import assert_outputs
from format.values import decode

import lithe

VERSIONS = sorted(Path(__file__).parent.glob("[0-9]*"), key=lambda directory: int(directory.name))
SAMPLES = [sample for version in VERSIONS for sample in sorted(version.glob("*.lithe"))]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_sample_matches_expected_outputs(sample):
    signer = (sample.parent / "signer").read_text().strip()
    model = lithe.load(sample, trust=signer, plugin_path=[sample.parent])
    calls = json.loads(sample.with_suffix(".json").read_text())
    assert calls
    for call in calls:
        feed = {name: decode(value) for name, value in call["inputs"].items()}
        assert_outputs(model, feed, decode(call["outputs"]))


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_the_schema_has_only_grown(repository, version):
    schemas = [version / "program.fbs", repository / "schema/program.fbs"]
    subprocess.run(["flatc", "--conform", *schemas], check=True)


def read_program(sample, directory):
    data = sample.read_bytes()
    compressed, start = struct.unpack_from("<IQ", data, 12)
    (directory / "program").write_bytes(
        zstandard.decompress(data[start:]) if compressed else data[start:]
    )
    options = ["--json", "--strict-json", "--defaults-json", "--allow-non-utf8"]
    call = ["flatc", *options, sample.parent / "program.fbs", "--", "program"]
    subprocess.run(call, check=True, cwd=directory)
    return json.loads((directory / "program.json").read_text())


def test_newest_samples_cover_every_opcode_codec_and_operator(cli, repository, tmp_path):
    samples = list(VERSIONS[-1].glob("*.lithe"))
    listings = "".join(cli("inspect", sample, "--bytecode").stdout for sample in samples)
    opcodes = re.findall(r"X\((\w+),", (repository / "schema/opcodes.h").read_text())
    assert set(re.findall(r"^ +\d+  ([A-Z]\w+) ", listings, re.MULTILINE)) == set(opcodes)

    programs = [read_program(sample, tmp_path) for sample in samples]
    schema = (repository / "schema/program.fbs").read_text()
    codecs = re.findall(r"^  (\w+),", re.search(r"enum Codec .*?}", schema, re.DOTALL)[0], re.M)
    assert {chunk["codec"] for p in programs for chunk in p["weights"]["chunks"]} == set(codecs)

    sources = "".join(path.read_text() for path in repository.glob("plugins/standard/*.cc"))
    sites = [site for p in programs for site in p.get("operator_sites", [])]
    used = {site["name"] for site in sites if site["domain"] == "lithe"}
    assert used == set(re.findall(r'\(kDomain, "(\w+)"\)', sources))
