"""The examples of the README and the Python page run, and the docs' links resolve."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


def find_code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [pytest.param("README.md", marks=pytest.mark.slow), "docs/python.md"]
)
def test_examples(repository, build_dir, tmp_path, page):
    text = (repository / page).read_text()
    directories = [str(build_dir / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": os.pathsep.join(directories)}}
    for script in find_code_blocks(text, "sh"):
        if not script.startswith("tools/"):  # those set up the checkout that this runs in
            subprocess.run(["bash", "-ec", script], check=True, **options)
    program = "\n".join(find_code_blocks(text, "python"))
    assert "assert" in program
    subprocess.run([sys.executable, "-c", program], check=True, **options)


def test_links_resolve_and_readme_lists_every_page(repository):
    def find_link_targets(page):
        prose = re.sub(r"(`+).*?\1", "", page.read_text(), flags=re.DOTALL)
        links = re.findall(r"\]\(([^):#]+)[)#]", prose)
        return {(page.parent / link).resolve() for link in links}

    readme, pages = repository / "README.md", set(repository.glob("docs/*.md"))
    assert pages <= find_link_targets(readme)
    assert [
        path for page in [readme, *pages] for path in find_link_targets(page) if not path.exists()
    ] == []
