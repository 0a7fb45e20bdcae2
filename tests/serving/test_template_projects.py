"""Templates that span files: layers, zips, nested stacks, container images and CDK's output."""

import io
import json
import zipfile

import pytest
from botocore.exceptions import ClientError

from durable_execution.local.serving.functions import ConfigError, unqualified_arn
from durable_execution.local.serving.template import load_template
from tests.serving.calls import call
from tests.serving.harness import Server

SITE = "python/lib/python3.13/site-packages"


def function(**properties):
    defaults = {"Runtime": "python3.13", "Handler": "app.handler"}
    return {"Type": "AWS::Serverless::Function", "Properties": defaults | properties}


def showing(value, **properties):
    return function(Environment={"Variables": {"VALUE": value}}, **properties)


def layer(content, **metadata):
    return {"Type": "AWS::Serverless::LayerVersion", "Properties": {"ContentUri": content}, "Metadata": metadata}


def nested(location, **parameters):
    return {"Type": "AWS::Serverless::Application", "Properties": {"Location": location, "Parameters": parameters}}


def image(metadata=None, **properties):
    return {
        "Type": "AWS::Serverless::Function",
        "Properties": {"PackageType": "Image", **properties},
        "Metadata": {"DockerContext": "image", **(metadata or {})},
    }


def ref(name):
    return {"Ref": name}


def output(stack, name):
    return {"Fn::GetAtt": [stack, f"Outputs.{name}"]}


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


class Project:
    def __init__(self, folder):
        self.folder = folder.resolve()
        self.skipped = {}
        self.notes = []

    def write(self, files):
        for name, content in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(content) if isinstance(content, dict) else content
            path.write_bytes(text if isinstance(text, bytes) else text.encode())

    def read(self, name, parameters=None):
        return load_template(
            self.folder / name, parameters, on_skip=self.skipped.__setitem__, on_note=self.notes.append
        )

    def load(self, resources, files=None, **sections):
        self.write({"template.json": {"Resources": resources, **sections}, **(files or {})})
        return self.read("template.json")

    def relative(self, paths):
        return [str(path.relative_to(self.folder)) for path in paths]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_layers_are_on_the_path_in_lambdas_order(project):
    raw = {"Type": "AWS::Lambda::LayerVersion", "Properties": {"Content": "b"}}
    main = function(Layers=[ref("B"), ref("AWS::NoValue"), ref("C0123456789")])
    files = dict.fromkeys([f"a/{SITE}/x.py", f"b/{SITE}/x.py", "c/x.py"], "")
    resources = {"Main": main, "A": layer("a"), "B": raw, "C": layer("c", BuildMethod="python3.13")}

    path = project.load(resources, files, Globals={"Function": {"Layers": [ref("A")]}})["Main"].import_path

    assert project.relative(path) == [f"b/{SITE}", f"a/{SITE}", "c", "b/python", "a/python"]
    assert project.notes == []


@pytest.mark.parametrize(
    ("entry", "files", "note"),
    [
        ("arn:aws:lambda:us-east-1:111122223333:layer:tools:7", {}, "tools:7 is not loaded: it is not in the template"),
        (ref("Shared"), {}, "no folder 'shared'"),
        (ref("Shared"), {"shared/x.py": ""}, "no python/ folder"),
        (ref("Shared"), {"shared/python/lib/python3.9/site-packages/x.py": ""}, "not loaded for python3.13"),
        (ref("Remote"), {}, "its content is not local"),
        (ref("Shared"), {"shared/python/x/y.cpython-39-s390x-linux-gnu.so": ""}, "compiled for another Python"),
    ],
)
def test_a_layer_that_cannot_be_used_gets_one_note(project, entry, files, note):
    resources = {"A": function(), "B": function(), "Shared": layer("shared"), "Remote": layer("s3://b/k.zip")}

    assert list(project.load(resources, files, Globals={"Function": {"Layers": [entry]}})) == ["A", "B"]
    assert [note in each for each in project.notes] == [True]


def test_a_layer_that_needs_a_parameter_does_not_cost_the_function(project):
    assert list(project.load({"Main": function(Layers=[ref("Arn")])}, Parameters={"Arn": {}})) == ["Main"]
    assert "--parameter Arn=VALUE" in project.notes[0]


def test_a_built_folder_outranks_cdks_metadata(project):
    built = function(CodeUri="built") | {"Metadata": {"aws:asset:path": "asset.gone"}}

    assert project.load({"Main": built}, {"built/app.py": ""})["Main"].code_dir.name == "built"


def test_code_may_be_a_zip_one_file_or_inline(project):
    resources = {
        "Zip": function(CodeUri="app.zip"),
        "File": function(CodeUri="src\\app.py"),
        "Inline": function(InlineCode="inline", Handler="index.handler"),
    }
    functions = project.load(resources, {"app.zip": zipped({"../app.py": "zip"}), "src/app.py": "file"})

    assert [path.read_text() for each in functions.values() for path in each.code_dir.iterdir()] == [
        "zip",
        "file",
        "inline",
    ]


def test_a_zip_past_lambdas_limit_is_not_unpacked(project):
    data = bytearray(zipped({"app.py": ""}))
    size = data.index(b"PK\x01\x02") + 24
    data[size : size + 4] = (2**30).to_bytes(4, "little")

    project.load({"Main": function(), "Big": function(CodeUri="big.zip")}, {"big.zip": bytes(data)})

    assert "more than 250 MB" in project.skipped["Big"]


CHILD = {
    "Parameters": {"Given": {"Type": "String", "Default": "default"}},
    "Resources": {"Worker": showing(ref("Given"), CodeUri="src", AutoPublishAlias="live")},
    "Outputs": {"Arn": {"Value": ref("WorkerAliaslive")}},
}
CHILD_FILES = {"child/stack.json": CHILD, "child/src/app.py": ""}


def test_values_pass_into_and_out_of_a_nested_stack(project):
    resources = {"Main": showing(output("Child", "Arn")), "Child": nested("child/stack.json", Given=ref("Main"))}

    functions = project.load(resources, CHILD_FILES)

    assert functions["Main"].environment == {"VALUE": unqualified_arn("Worker:live")}
    assert functions["Worker"].environment == {"VALUE": "Main"}
    assert functions["Worker"].code_dir == project.folder / "child/src"


def test_nested_functions_with_one_logical_id_are_named_for_their_stacks(project):
    green = {"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": "child/stack.json"}}
    resources = {"Worker": showing(output("Green", "Arn")), "Blue": nested("child/stack.json", Given=[1, 2])}

    functions = project.load(resources | {"Green": green}, CHILD_FILES)

    assert {name: each.environment["VALUE"] for name, each in functions.items()} == {
        "Worker": unqualified_arn("Green-Worker:live"),
        "Blue-Worker": "1,2",
        "Green-Worker": "default",
    }


def test_a_layer_passes_from_one_nested_stack_to_another(project):
    files = {
        "lib/stack.json": {"Resources": {"Lib": layer(".")}, "Outputs": {"Lib": {"Value": ref("Lib")}}},
        "lib/python/x.py": "",
        "app.json": {"Parameters": {"Lib": {"Type": "String"}}, "Resources": {"Main": function(Layers=[ref("Lib")])}},
    }
    resources = {"App": nested("app.json", Lib=output("Libs", "Lib")), "Libs": nested("lib/stack.json")}

    assert project.relative(project.load(resources, files)["Main"].import_path) == ["lib/python"]


@pytest.mark.parametrize(
    ("location", "reason"),
    [
        ("template.json", "nested in itself"),
        ("gone.yaml", "no file 'gone.yaml'"),
        ("broken.yaml", "Correct the YAML"),
        ("https://example.com/stack.yaml", "not a local file"),
        ({"ApplicationId": "arn:aws:serverlessrepo:::applications/x"}, "not a local file"),
    ],
)
def test_a_nested_stack_that_cannot_be_read_is_left_out(project, location, reason):
    resources = {"Main": showing(output("Child", "Arn")), "Child": nested(location)}

    assert project.load(resources, {"broken.yaml": "a: ["})["Main"].environment == {"VALUE": "Child"}
    assert reason in project.skipped["Child"]


def test_a_cycle_of_outputs_or_a_misspelt_one_leaves_out_those_that_need_it(project):
    echo = CHILD | {"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}, "Outputs": {"Out": {"Value": ref("Given")}}}
    resources = {
        "Main": function(),
        "Circular": showing(output("A", "Out")),
        "Misspelt": showing(output("A", "Owt")),
        "A": nested("echo.json", Given=output("B", "Out")),
        "B": nested("echo.json", Given=output("A", "Out"), Gievn="x"),
    }

    assert list(project.load(resources, {"echo.json": echo})) == ["Main"]
    assert "Break the cycle" in project.skipped["Circular"]
    assert "no output 'Owt'" in project.skipped["Misspelt"]
    assert "B is passed Gievn" in project.notes[0]


def test_an_output_that_only_a_deployment_knows_gets_a_note(project):
    network = {"Parameters": {"Vpc": {}}, "Resources": {"Q": {"Type": "X"}}, "Outputs": {"Id": {"Value": ref("Vpc")}}}

    functions = project.load({"Main": showing(output("Net", "Id")), "Net": nested("net.json")}, {"net.json": network})

    assert functions["Main"].environment == {"VALUE": "Net"}
    assert "Set it in the Parameters of Net" in project.notes[0]


def test_stacks_that_multiply_are_cut_short(project):
    files = {f"{n}.json": {"Resources": dict.fromkeys("AB", nested(f"{n + 1}.json"))} for n in range(40)}

    assert list(project.load({"Main": function(), "Deep": nested("0.json")}, files)) == ["Main"]
    assert all("more than 200 stacks" in reason for reason in project.skipped.values())


@pytest.mark.parametrize(
    ("lines", "handler", "folders"),
    [
        ('COPY app.py requirements.txt ./\nCMD ["app.handler"]', "app.handler", ["image"]),
        ("copy src/ ${LAMBDA_TASK_ROOT}\r\n# comment\r\ncmd \\\r\n app.run", "app.run", ["image/src"]),
        ('COPY --chown=me ["src/*.py", "."]\nCMD [ "app.run" ]', "app.run", ["image/src"]),
        ('COPY src ./src\nCMD ["src/app.run"]', "src.app.run", ["image"]),
        ('COPY . /code\nWORKDIR /code/src\nCMD ["app.run"]', "app.run", ["image/src"]),
        ('COPY lib .\nCOPY src/app.py app.py\nCMD ["app.run"]', "app.run", ["image/src", "image/lib"]),
        ('COPY src .\nENTRYPOINT ["python", "-m", "awslambdaric", "app.run"]', "app.run", ["image/src"]),
        ('CMD ["app.run"]\nRUN <<EOF\nCMD other.run\nEOF', "app.run", ["image"]),
        (
            'ARG DIR="/fn"\nCOPY src $DIR\nFROM python\nWORKDIR ${DIR}\nCOPY --from=base ${DIR} ${DIR}\nCMD app.run',
            "app.run",
            ["image/src"],
        ),
    ],
)
def test_an_image_runs_from_the_folder_that_its_dockerfile_copies(project, lines, handler, folders):
    files = dict.fromkeys(["image/app.py", "image/src/app.py", "image/lib/x.py"], "")

    main = project.load({"Main": image()}, files | {"image/Dockerfile": f"FROM python AS base\n{lines}"})["Main"]

    assert (main.handler, project.relative([main.code_dir, *main.import_path])) == (handler, folders)


def test_the_template_overrides_the_dockerfile(project):
    dockerfile = 'FROM a AS one\nARG N=1\nENV A=$N B="b c" PATH=/opt\nENV C d\nCMD app.old\nFROM b\nENV A=last'
    metadata = {"Dockerfile": "Other", "DockerBuildArgs": {"N": "2"}, "DockerBuildTarget": "one"}
    resource = image(metadata, ImageConfig={"Command": ["app.new"]}, Environment={"Variables": {"C": "own"}})

    main = project.load({"Main": resource}, {"image/app.py": "", "image/Other": dockerfile})["Main"]

    assert (main.handler, main.environment) == ("app.new", {"A": "2", "B": "b c", "C": "own"})


@pytest.mark.parametrize(
    ("files", "way"),
    [
        ({"image/Dockerfile": 'FROM python\nCMD ["python", "app.py"]'}, "set ImageConfig.Command"),
        ({"image/Dockerfile": 'FROM node\nCMD ["app.handler"]', "image/app.js": ""}, "no Python module app"),
        ({"image/Dockerfile": "ENV A=aaaa\n" + "ENV A=$A$A\n" * 60}, "more than 32 KB"),
        ({"image/app.py": ""}, "Set Metadata.Dockerfile"),
    ],
)
def test_an_image_that_cannot_run_is_given_a_way(project, files, way):
    assert list(project.load({"Main": function(), "Image": image()}, files)) == ["Main"]
    assert way in project.skipped["Image"]


def cdk_output(*, metadata):
    """Two stacks, shaped as aws-cdk-lib 2.275 writes them. Its app leaves out the metadata when run without the CLI."""
    code, lib, inner, picture = (letter * 64 for letter in "abcd")

    def asset(kind, path, **properties):
        return {"Type": kind, "Properties": properties, "Metadata": {"aws:asset:path": path} if metadata else {}}

    def in_s3(digest):
        return {"S3Bucket": {"Fn::Sub": "assets-${AWS::AccountId}-${AWS::Region}"}, "S3Key": f"{digest}.zip"}

    def python(**properties):
        properties |= {"Code": in_s3(code), "Runtime": "python3.13", "Handler": "app.handler"}
        return asset("AWS::Lambda::Function", "asset.code", **properties)

    shop = {
        "Flow1A": python(Layers=[{"Fn::ImportValue": "Base:Lib"}]),
        "Live2B": {"Type": "AWS::Lambda::Alias", "Properties": {"FunctionName": ref("Flow1A"), "Name": "live"}},
        "Inner3C": asset(
            "AWS::CloudFormation::Stack",
            "Inner.nested.template.json",
            TemplateURL={"Fn::Join": ["", ["https://s3.", ref("AWS::URLSuffix"), f"/{inner}.json"]]},
            Parameters={"live": ref("Live2B")},
        ),
        "Image4D": asset(
            "AWS::Lambda::Function", "asset.image", PackageType="Image", Code={"ImageUri": f"assets:{picture}"}
        ),
    }
    base = {"Lib5E": asset("AWS::Lambda::LayerVersion", "asset.lib", Content=in_s3(lib)), "Audit6F": python()}
    paths = {code: "asset.code", lib: "asset.lib", inner: "Inner.nested.template.json"}
    manifest = {
        "files": {f"{digest}-0a1b2c3d": {"source": {"path": path}} for digest, path in paths.items()},
        "dockerImages": {picture: {"source": {"directory": "asset.image"}}},
    }
    return {
        "cdk.out": {"version": "1"},
        "Shop.assets.json": {} if metadata else manifest,
        "Shop.template.json": {"Resources": shop},
        "Base.template.json": {
            "Resources": base,
            "Outputs": {"Lib": {"Value": ref("Lib5E"), "Export": {"Name": "Base:Lib"}}},
        },
        "Inner.nested.template.json": {
            "Parameters": {"live": {"Type": "String"}},
            "Resources": {"Pay7A": python(Environment={"Variables": {"FLOW": ref("live")}})},
        },
        "asset.image/Dockerfile": 'FROM python\nCMD ["app.handler"]',
        **dict.fromkeys(["asset.code/app.py", "asset.lib/python/x.py", "asset.image/app.py"], ""),
    }


@pytest.mark.parametrize("metadata", [True, False])
def test_cdks_assets_are_the_code(project, metadata):
    project.write(cdk_output(metadata=metadata))

    functions = project.read("Shop.template.json")

    assert {name: project.relative([each.code_dir, *each.import_path]) for name, each in functions.items()} == {
        "Flow1A": ["asset.code", "asset.lib/python"],
        "Image4D": ["asset.image"],
        "Pay7A": ["asset.code"],
    }
    assert functions["Flow1A"].aliases == ("live",)
    assert functions["Pay7A"].environment == {"FLOW": unqualified_arn("Flow1A:live")}


def test_cdks_folder_gives_every_stack(project):
    project.write(cdk_output(metadata=True) | {"Broken.template.json": "{"})

    assert list(project.read(".")) == ["Audit6F", "Flow1A", "Image4D", "Pay7A"]
    assert list(project.skipped) == ["Broken"]
    with pytest.raises(ConfigError, match="no parameter 'Stage'"):
        project.read(".", {"Stage": "dev"})


APP = """
import colorsys, kit.first, kit.second, late, own, shadowed

def handler(event, context):
    return [module.SOURCE for module in (kit.first, kit.second, late, own, shadowed)]
"""


def test_the_server_runs_what_it_can_and_explains_the_rest(project):
    first = {"kit/__init__.py": "", "kit/first.py": "SOURCE = 'a'", "shadowed.py": "SOURCE = 'a'"}
    second = {"kit/__init__.py": "", **dict.fromkeys(["kit/second.py", "shadowed.py", "own.py"], "SOURCE = 'b'")}
    resources = {
        "Main": function(CodeUri="src", Timeout=60, Layers=[*map(ref, "ABC"), "arn:aws:lambda:::layer:tools:7"]),
        "Unbuilt": function(FunctionName="unbuilt", CodeUri="dist/app.zip"),
        "Empty": function(Handler="missing.handler"),
        "A": layer("a.zip"),
        "B": layer("b"),
        "C": layer("c"),
    }
    foreign = {"x.cpython-39-s390x-linux-gnu.so": "", "colorsys.py": "raise OSError", "late.py": "SOURCE = 'c'"}
    project.write({f"c/python/{name}": text for name, text in foreign.items()})
    project.write({f"b/python/{name}": text for name, text in second.items()})
    project.write({"a.zip": zipped({f"python/{name}": text for name, text in first.items()})})
    project.write({"src/app.py": APP, "src/own.py": "SOURCE = 'own'", "template.json": {"Resources": resources}})

    with Server("--template", "template.json", cwd=project.folder) as server:
        assert call(server, "Main", {})["Payload"] == ["a", "b", "c", "own", "b"]
        project.write({"b/python/shadowed.py": "SOURCE = 'edited'"})
        assert call(server, "Main", {})["Payload"][-1] == "edited"
        with pytest.raises(ClientError, match=r"ResourceNotFoundException.*no file 'dist/app\.zip'"):
            call(server, "unbuilt:live", {})

    assert "unbuilt is left out: template.json: Unbuilt.CodeUri: there is no file" in server.output()
    assert "Main: The layer arn:aws:lambda:::layer:tools:7 is not loaded" in server.output()
    assert "Empty cannot run yet: there is no module missing" in server.output()
