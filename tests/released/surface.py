"""The names, arguments, flags and routes of the installed packages."""

import dataclasses
import inspect
import tempfile
from contextlib import closing
from importlib import import_module

import typer

PACKAGES = ("faqserve", "faqserve_client")
OTHER_MODULES = (
    "faqserve_client.trainer",
    *(f"faqserve_client.harnesses.{name}" for name in ("lm_eval", "inspect", "endpoint")),
)
COMMANDS = {"faqserve": "faqserve.cli.main", "faqserve-client": "faqserve_client.cli"}


def arguments(function):
    """Each argument's kind and default. Only a default that JSON can hold is recorded."""
    described = {}
    for name, parameter in inspect.signature(function).parameters.items():
        described[name] = {"kind": parameter.kind.name, "required": parameter.default is parameter.empty}
        if isinstance(parameter.default, str | int | float | None):
            described[name]["default"] = parameter.default
    return described


def members(cls):
    names = {name for name in dir(cls) if not name.startswith("_") and not hasattr(Exception, name)}
    return names | {
        field.name for field in (dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ())
    }


def _described(value):
    if not inspect.isclass(value):
        return {"arguments": arguments(value)}
    methods = {name: getattr(value, name, None) for name in sorted(members(value))}
    return {
        "arguments": arguments(value) if inspect.isfunction(value.__init__) else None,
        "members": {name: arguments(one) if callable(one) else None for name, one in methods.items()},
    }


def _exported(package):
    for name in package.__all__:
        if inspect.ismodule(value := getattr(package, name)):
            yield from _exported(value)
        else:
            yield f"{package.__name__}:{name}", _described(value)


def names():
    found = {}
    for package in map(import_module, PACKAGES):
        found.update(_exported(package))
    for module in map(import_module, OTHER_MODULES):
        for name, value in vars(module).items():
            if getattr(value, "__module__", "").startswith("faqserve") and not name.startswith("_"):
                found[f"{module.__name__}:{name}"] = _described(value)
    return found


def flags():
    found = {}

    def visit(name, command):
        options = [one for one in command.params if one.param_type_name == "option"]
        found[name] = {
            "arguments": [one.nargs for one in command.params if one not in options],
            "flags": sorted(flag for one in options for flag in (*one.opts, *one.secondary_opts)),
            "required": sorted(one.opts[0] for one in options if one.required),
            "variables": sorted(one.envvar for one in options if isinstance(one.envvar, str)),
        }
        for word, child in getattr(command, "commands", {}).items():
            visit(f"{name} {word}", child)

    for name, module in COMMANDS.items():
        visit(name, typer.main.get_command(import_module(module).app))
    return found


def openapi():
    from faqserve.api.app import create_app
    from faqserve.api.guard import AccessPolicy
    from faqserve.service.server import Service
    from faqserve.store.schema import open_database

    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Service(open_database(f"sqlite:///{folder}/empty.db"))) as service,
    ):
        return create_app(service, AccessPolicy()).openapi()


def routes():
    document = openapi()

    def fields(schema, place=""):
        """The dotted name of each field, and whether it is required."""
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            return {} if name == "JsonValue" else fields(document["components"]["schemas"][name], place)
        found = {}
        for name, inner in schema.get("properties", {}).items():
            found |= {place + name: name in schema.get("required", ())} | fields(inner, f"{place}{name}.")
        for inner in [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]:
            found |= fields(inner, place)
        return found

    def body(part):
        contents = part.get("content", {}).values()
        return {name: needed for one in contents for name, needed in fields(one.get("schema", {})).items()}

    return {
        f"{method.upper()} {path}": {
            "takes": {one["name"]: one.get("required", False) for one in operation.get("parameters", ())}
            | body(operation.get("requestBody", {})),
            "gives": {code: sorted(body(one)) for code, one in operation["responses"].items()},
        }
        for path, by_method in document["paths"].items()
        for method, operation in by_method.items()
    }
