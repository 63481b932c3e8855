"""Packages that hold a module for each family, so that a new family is a new file."""

import pkgutil
from importlib import import_module
from types import ModuleType
from typing import Any


def modules_in(package: str) -> dict[str, ModuleType]:
    found = pkgutil.iter_modules(import_module(package).__path__)
    return {module.name: import_module(f"{package}.{module.name}") for module in found}


def declared_in(package: str, name: str) -> list[Any]:
    """The value of `name` in each of the package's modules that has one."""
    return [vars(module)[name] for module in modules_in(package).values() if name in vars(module)]
