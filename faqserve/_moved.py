"""Keeps the released paths of modules that have moved and that hold a part of the public interface."""

import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED = {
    "faqserve.adaptive.draws": "faqserve.adaptive.sampling.draws",
    "faqserve.adaptive.results": "faqserve.adaptive.sessions.results",
    "faqserve.adaptive.session": "faqserve.adaptive.sessions.session",
    "faqserve.adaptive.settings": "faqserve.adaptive.sessions.settings",
}


class _Redirect(Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_MOVED[module.__name__])


sys.meta_path.append(_Redirect())
