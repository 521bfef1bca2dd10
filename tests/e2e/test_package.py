"""The packages, the man page and the completions, from the release build."""
import os
import re
import subprocess
import tarfile

import pytest

from conftest import RELEASE

CONTENT = {
    "bin/vuln-check",
    "share/man/man1/vuln-check.1",
    "share/bash-completion/completions/vuln-check",
    "share/zsh/vendor-completions/_vuln-check",
    "share/fish/vendor_completions.d/vuln-check.fish",
    "share/doc/vuln-check/copyright",
}
COMPLETIONS = [
    ("vuln-check contai", ["contain", "container"]),
    ("vuln-check contain --scen", ["--scenario-timeout"]),
    ("vuln-check container --port 80 --mem", ["--memory"]),
    ("vuln-check insi", []),
]


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120, **options).stdout


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not (RELEASE.parent / "CPackConfig.cmake").exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("PACKAGE TESTS NOT RUN: build the release")
    folder = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", RELEASE.parent, "--prefix", folder)
    return folder


def test_the_install_the_deb_and_the_tarball_hold_the_same_files_and_a_static_binary(prefix, tmp_path):
    output_of("cpack", "--config", RELEASE.parent / "CPackConfig.cmake", "-B", tmp_path)
    [deb], [tarball] = tmp_path.glob("*.deb"), tmp_path.glob("*.tar.gz")
    output_of("dpkg-deb", "--extract", deb, tmp_path / "deb")
    with tarfile.open(tarball) as archive:
        packed = {member.name.split("/", 1)[1] for member in archive if member.isfile()}
    assert files_in(prefix) == files_in(tmp_path / "deb/usr") == packed == CONTENT
    binary = tmp_path / "deb/usr/bin/vuln-check"
    assert "INTERP" not in output_of("readelf", "--program-headers", binary)
    assert output_of(binary, "--version", env={}).split()[1] == output_of("dpkg-deb", "--field", deb, "Version").strip()


def test_the_man_page_is_well_formed_and_has_every_option_of_the_help(prefix):
    page = prefix / "share/man/man1/vuln-check.1"
    assert output_of("mandoc", "-T", "lint", "-W", "error", page) == ""
    text = page.read_text().replace("\\-", "-").replace("\\&", "")
    sections = {part.split("\n")[0]: part for part in text.split("\n.SS ")[1:]}
    assert {"contain", "container", "fixture"} <= sections.keys()
    for name, section in ({"": text} | sections).items():
        usage = output_of(prefix / "bin/vuln-check", *name.split(), "--help").split("Examples:")[0]
        for option in re.findall(r"^ {2,10}(--[a-z0-9-]+)", usage, re.MULTILINE):
            assert f"\\fB{option}\\fR" in section, name


@pytest.mark.parametrize("line, expected", COMPLETIONS)
def test_bash_completes_commands_and_their_own_options(prefix, line, expected):
    script = 'source "$1"; COMP_WORDS=($2); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _vuln_check; echo "${COMPREPLY[@]}"'
    completion = prefix / "share/bash-completion/completions/vuln-check"
    assert sorted(output_of("bash", "-c", script, "bash", completion, line).split()) == expected


@pytest.mark.parametrize("line, expected", COMPLETIONS)
def test_fish_completes_commands_and_their_own_options(prefix, tmp_path, line, expected):
    completion = prefix / "share/fish/vendor_completions.d/vuln-check.fish"
    offered = output_of("fish", "--no-config", "-c", "source $argv[1]; complete -C $argv[2]", completion, line,
                        cwd=tmp_path, env={"HOME": str(tmp_path / "home"), "PATH": f"{prefix}/bin:/usr/bin"})
    assert sorted(entry.split("\t")[0] for entry in offered.splitlines()) == expected


def test_zsh_is_given_the_options_of_the_command_on_the_line(prefix):
    script = '_arguments() { print -l -- "$@" }; words=(vuln-check contain --); CURRENT=3; source "$1"'
    offered = output_of("zsh", "-fc", script, "zsh", prefix / "share/zsh/vendor-completions/_vuln-check")
    assert "*--scenario-timeout=[" in offered
    assert "--memory" not in offered
