"""Building encoders, heads and methods from settings such as ``{type: crnn, gate: cg}``."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from typing import Any, Generic, TypeVar, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from sedkit.core.errors import InputError, choices

Part = TypeVar("Part")
Settings = dict[str, Any]


def explain(error: ValidationError, where: str = "") -> str:
    """The first fault that pydantic found, as ``key: what is wrong``."""
    fault = error.errors()[0]
    key = ".".join(str(part) for part in (where, *fault["loc"]) if _is_key(part))
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    got = "" if isinstance(fault["input"], dict) else f" (got {fault['input']!r})"
    return f"{key + ': ' if key else ''}{message}{got}."


def _is_key(part: str | int) -> bool:
    """Pydantic also puts list positions and the names of union members in a location."""
    return isinstance(part, str) and part != "" and "[" not in part and "constrained-" not in part


class Registry(Generic[Part]):
    """The built-in parts of one kind by name; a user's own is named as ``module:Class``."""

    def __init__(self, kind: str, base: type[Part], built_in: Mapping[str, str]) -> None:
        self.kind, self.base, self.built_in = kind, base, built_in

    def find(self, settings: Settings) -> type[Part]:
        name = str(settings.get("type"))
        module, _, attribute = self.built_in.get(name, name).partition(":")
        if not attribute:
            raise InputError(
                f"{self.kind}.type: '{name}' is unknown. {choices(name, self.built_in)} "
                "Name a class of your own as module:Class."
            )
        try:
            found = getattr(import_module(module), attribute)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"{self.kind}.type: cannot import '{name}' ({error}). "
                "Install its package, or add its folder to PYTHONPATH."
            ) from error
        if not (isinstance(found, type) and issubclass(found, self.base)):
            raise InputError(f"{self.kind}.type: '{name}' must subclass {self.base.__name__}.")
        return found

    def complete(self, settings: Settings) -> Settings:
        """The settings, checked against the keyword-only arguments of the part's constructor.

        Defaults are filled in, so that a stored model never depends on those of a later release.
        """
        constructor = self.find(settings).__init__
        hints = get_type_hints(constructor, include_extras=True)
        defaults = {
            name: parameter.default
            for name, parameter in inspect.signature(constructor).parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY
        }
        for key in sorted(settings.keys() - defaults.keys() - {"type"}):
            raise InputError(f"{self.kind}.{key}: unknown key. {choices(key, defaults)}")
        checked = {"type": settings["type"]}
        for key, default in defaults.items():
            if key not in settings and default is inspect.Parameter.empty:
                raise InputError(f"{self.kind}.{key}: this key is required. Give it a value.")
            adapter = TypeAdapter(hints.get(key, Any), config=ConfigDict(allow_inf_nan=False))
            try:
                checked[key] = adapter.validate_python(settings.get(key, default))
            except ValidationError as error:
                raise InputError(explain(error, f"{self.kind}.{key}")) from error
        return checked

    def build(self, settings: Settings, *context: Any) -> Part:
        """`context` fills the constructor's positional arguments."""
        arguments = self.complete(settings)
        del arguments["type"]
        return self.find(settings)(*context, **arguments)
