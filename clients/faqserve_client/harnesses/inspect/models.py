"""Loading Inspect's models. A local one can wait until every check has passed, or until it is its turn."""

import sys
from typing import Any

from inspect_ai.model import Model, ModelInfo, get_model, set_model_info

from faqserve_client.errors import ModelError
from faqserve_client.formats.redaction import register, scrub
from faqserve_client.harnesses.inspect import internals
from faqserve_client.types import Json

_LOCAL = ("hf", "vllm", "vllm-completions", "sglang", "transformer_lens", "nnterp")


def load_model(model: Any, **arguments: Any) -> Any:
    """Load a model with Inspect's `get_model`, and register its keys. Raises `ModelError` if that fails."""
    internals.init_dotenv()
    try:
        loaded = get_model(model, **arguments)
    except Exception as error:
        raise ModelError(scrub(f"the model failed to load: {type(error).__name__}: {error}")) from error
    # The caller may have built it, and its address may come from a variable.
    register(loaded.model_args, {"api_key": loaded.api.api_key, "base_url": loaded.api.base_url})
    _describe(str(loaded))
    return loaded


def _describe(name: str) -> None:
    """Register a Hugging Face model that Inspect does not know, or it would load the weights again."""
    if name.startswith("hf/") and internals._get_model_info_direct(name) is None:
        set_model_info(name, ModelInfo())


class LazyProvider:
    """Stands in for a local model's provider, and loads it if asked for more than its name."""

    def __init__(self, memory: "Memory", name: str, config: Any, arguments: Json) -> None:
        provider, _, self.model_name = name.partition("/")
        self._memory, self._name, self._config, self._arguments = memory, name, config, arguments
        self._loaded: Any = None
        self._models: list[Any] = []
        self.base_url, self.do_sample = arguments.get("base_url"), arguments.get("do_sample")
        internals.set_registry_info(
            self, internals.RegistryInfo(type="modelapi", name=f"inspect_ai/{provider}")
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.load_weights(), name)

    def model(self, config: Any) -> Any:
        """Return a `Model` with this config, whose weights are not loaded yet."""
        self._models.append(model := Model(self, config))
        return model

    def load_weights(self) -> Any:
        """Load the real provider if need be, hand it to this one's models, and return it."""
        if self._loaded is None:
            self._memory.make_room()
            self._loaded = load_model(self._name, config=self._config, memoize=False, **self._arguments)
        for model in self._models:
            # Each keeps its own config, since entrants that differ in their prompts share the weights.
            vars(model).update(vars(self._loaded), config=model.config)
        return self._loaded.api

    def unload(self) -> None:
        """Free the weights, and stand in for the provider again."""
        if self._loaded is None:
            return
        api, self._loaded = self._loaded.api, None
        for model in self._models:
            model.api = self
        # The thread that batches calls holds on to its last network, so the weights are emptied in place.
        for weights in getattr(getattr(api, "model", None), "parameters", tuple)():
            weights.data = weights.data.new_empty(0)
        api.close()
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.empty_cache()


class Memory:
    """The local models of a run, whose weights load on first use. A race holds one at a time."""

    def __init__(self, one_at_a_time: bool = False) -> None:
        self._one_at_a_time = one_at_a_time
        self._known: list[tuple[tuple[str, Json], LazyProvider]] = []

    def model(self, given: Any, config: Any, **arguments: Any) -> Any:
        """Return a model. A local one that is given by name is not loaded yet, and shares its weights."""
        if not isinstance(given, str) or given.partition("/")[0] not in _LOCAL:
            return load_model(given, config=config, **arguments)
        provider = next((each for key, each in self._known if key == (given, arguments)), None)
        if provider is None:
            self._known.append(((given, arguments), provider := LazyProvider(self, given, config, arguments)))
            _describe(given)
        return provider.model(config)

    def make_room(self) -> None:
        """Unload the other models, if only one may be in memory."""
        if self._one_at_a_time:
            self.close()

    def close(self) -> None:
        """Unload every model."""
        for _, provider in self._known:
            provider.unload()


def ensure_loaded(model: Any) -> None:
    """Load the model's weights now, if they were put off."""
    if isinstance(model.api, LazyProvider):
        model.api.load_weights()
