"""Lists what programs can depend on, one fact a line. A release's lines must all stay true.

    surface.py CHECKOUT BIN    records that checkout and its built programs as the release

A line is worded so that an addition leaves it alone, and a break does not: an optional parameter
adds a line, while a required one changes the line that lists those.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import yaml

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
RELEASED = HERE / "released"
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("SUMAC_")}


def output(*command, **options):
    return subprocess.check_output(command, text=True, **{"env": ENVIRONMENT} | options)


def tools(name):
    script = 'root=$1; . "$root/scripts/common.sh"; ensure_environment "$2"'
    output("bash", "-euc", script, "bash", ROOT, name)
    return ROOT / ".env" / name


def flags(checkout, programs):
    listing = output(programs / "sumac", "--help").partition("SUBCOMMANDS:")[2]
    commands = [["sumac", name] for name in re.findall(r"^  (\w+)", listing, re.MULTILINE)]
    for command in [["sumac-server"], ["sumac"], *commands]:
        text, name = output(programs / command[0], *command[1:], "--help"), " ".join(command)
        required = []
        # An entry's names and type, then its description, which starts in column 30.
        entry = r"^(  [-A-Z]| {10}-)(.*(?:\n {30}.*)*)"
        for start, rest in re.findall(entry, text, re.MULTILINE):
            joined = re.sub(r", +-", ",-", start.strip() + rest)
            names, kind = re.match(r"(\S+) ?(\S*)", joined).groups()
            words, spellings = " ".join(joined.split()), names.split(",")
            takes = names[0] == "-" and kind not in ("", "Excludes:", "Needs:")
            yield from (f"{name} {spelling}{' VALUE' * takes}" for spelling in spellings)
            required += spellings[:1] if "REQUIRED" in words else []
            if variable := re.search(r"\(Env:(\w+)\)", words):
                yield f"{name} {spellings[0]} is also ${variable[1]}"
            if default := re.search(r" \[([^]]+)\]$", words):
                yield f"{name} {spellings[0]} is by default {default[1]}"
        yield f"{name} requires {required}"


def metrics(checkout, programs):
    # Some appear only with a GPU or a certificate.
    for source in (checkout / "server").rglob("*.cc"):
        yield from re.findall(r'"((?:sumac|process)_[a-z_]+)"', source.read_text())
    ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    command = [programs / "sumac-server", *ports, "--cuda=off", "--drain-delay=0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, env=ENVIRONMENT, **pipes) as server:
        try:
            target, address = re.findall(r"=(\S+)", server.stdout.readline())
            output(programs / "sumac", "reduce", "-", "--op=sum", "--target", target, input="[1]")
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"http://{address}/metrics", timeout=60) as page:
                text = page.read().decode()
        finally:
            server.terminate()
    for name, kind in re.findall(r"^# TYPE (sumac_\w+) (\w+)", text, re.MULTILINE):
        yield f"{name} is a {kind}"
    for name, labels in re.findall(r"^(sumac_\w+)(\S*) ", text, re.MULTILINE):
        keys = re.findall(r"(\w+)=", labels)
        yield f"{name} has the labels {keys}"
        for bound in re.findall(r'\ble="([^"]+)"', labels):
            yield f"{name} has the bucket {bound}"


def chart(checkout, programs):
    folder = checkout / "deploy/helm/sumac"
    schema = json.loads((folder / "values.schema.json").read_text())

    def defaults(path, value):
        if not (isinstance(value, dict) and value):
            yield f"{path[1:]} is by default {json.dumps(value)}"
            return
        for key, inner in value.items():
            yield from defaults(f"{path}.{key}", inner)

    def rules(path, rule):
        rule = schema["definitions"][rule["$ref"].rpartition("/")[2]] if "$ref" in rule else rule
        for keyword in "type", "enum":
            allowed = rule.get(keyword, [])
            for each in allowed if isinstance(allowed, list) else [allowed]:
                yield f"{path[1:] or 'the whole'} may be {each}"
        limits = {k: rule[k] for k in ("minimum", "maximum", "pattern", "required") if k in rule}
        yield f"{path[1:] or 'the whole'} has the limits {json.dumps(limits)}"
        for key, inner in rule.get("properties", {}).items():
            yield from rules(f"{path}.{key}", inner)

    yield from defaults("", yaml.safe_load((folder / "values.yaml").read_text()))
    yield from rules("", schema)


def python(checkout, programs):
    sources = checkout / "client/python"
    output(sys.executable, sources / "generate_stubs.py")
    environment = ENVIRONMENT | {"PYTHONPATH": str(sources)}
    return output(sys.executable, HERE / "python_names.py", env=environment).splitlines()


def cpp(checkout, programs):
    with tempfile.TemporaryDirectory() as prefix:
        install = ["--install", programs.parent, "--component=client", f"--prefix={prefix}"]
        output(tools("build") / "bin/cmake", *install)
        include = Path(prefix, "include/sumac")
        yield from cpp_of_headers(include, [p.relative_to(include) for p in include.rglob("*.h")])


def cpp_of_headers(include, headers):
    yield from (f"header {header}" for header in headers)
    command = [tools("lint") / "bin/clang++", "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    command += [f"-I{include}", f"-isystem{tools('build')}/include"]
    command += ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=sumac"]
    dump = output(*command, input="".join(f"#include <{header}>\n" for header in sorted(headers)))
    # One document follows another.
    for node in json.loads("[" + dump.replace("\n}\n{", "\n},{") + "]"):
        yield from declarations(node, "")


def declarations(node, scope):
    """Of one node of Clang's syntax tree, and of the public ones inside it."""
    kind, inner = node["kind"], node.get("inner", [])
    name = f"{scope}::{node.get('name', '')}".removeprefix("::")
    types = node.get("type", {})
    if node.get("isImplicit") or not node.get("name"):
        return
    if kind == "EnumDecl":
        value = -1
        for constant in (each for each in inner if each["kind"] == "EnumConstantDecl"):
            given = re.search(r'"value": "(-?\d+)"', json.dumps(constant))
            value = int(given[1]) if given else value + 1
            yield f"{name}::{constant['name']} = {value}"
    elif kind == "CXXRecordDecl" and node.get("completeDefinition"):
        yield f"{node['tagUsed']} {name} needs {[n['name'] for n in inner if n.get('pure')]}"
        yield from (f"{name} is a {base['type']['qualType']}" for base in node.get("bases", []))
        visible, fields = node["tagUsed"] == "struct", 0
        for member in inner:
            if member["kind"] == "AccessSpecDecl":
                visible = member["access"] != "private"
            elif visible and member["kind"] == "FieldDecl":
                yield f"{name} has as field {fields} {member['type']['qualType']} {member['name']}"
                fields += 1
            elif visible:
                yield from declarations(member, name)
    elif kind == "NamespaceDecl":
        for member in inner:
            yield from declarations(member, name)
    elif kind.endswith("TemplateDecl"):
        pattern = next(each for each in inner if each.get("name") == node["name"])
        yield from (f"template {line}" for line in declarations(pattern, scope))
    elif kind in ("VarDecl", "TypeAliasDecl"):
        yield f"{name}: {types.get('desugaredQualType', types['qualType'])}"
    elif types and not node.get("explicitlyDeleted"):
        parameters = [each for each in inner if each["kind"] == "ParmVarDecl"]
        for count in range(sum("init" not in each for each in parameters), len(parameters) + 1):
            yield f"{name}: {types['qualType']} with {count} arguments"


PARTS = [flags, metrics, chart, python, cpp]


def record(checkout, programs):
    for part in PARTS:
        lines = sorted(set(part(checkout, programs)))
        (RELEASED / f"{part.__name__}.txt").write_text("".join(f"{line}\n" for line in lines))
    image = ["--exclude-source-info", "-o", RELEASED / "protos.binpb"]
    output(tools("lint") / "bin/buf", "build", *image, cwd=checkout)


if __name__ == "__main__":
    record(*(Path(argument).resolve() for argument in sys.argv[1:]))
