"""The models that a run holds, in this process and in any others of its launch."""

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any

from faqserve_client._runner.sampling import fresh_seed
from faqserve_client.harnesses.lm_eval import apis, ranks
from faqserve_client.harnesses.lm_eval.lists import BatchSearch
from faqserve_client.harnesses.lm_eval.models import LmEvalModel, free_memory, is_api, open_model, seed
from faqserve_client.harnesses.lm_eval.sampling import resumed


class Memory:
    """The models that are open. Others are loaded only once these are gone."""

    def __init__(self, tokenizer: Any, batch_size: int | None) -> None:
        self._tokenizer, self.batch_size = tokenizer, batch_size
        self._held: Sequence[Any] = ()
        self._stack, self._ranks = ExitStack(), ranks.current()
        self.lms: list[Any] = []
        self.searches: list[BatchSearch | None] = []

    @property
    def copies(self) -> int:
        """How many processes hold the models."""
        return self._ranks.count if self._ranks else 1

    def hold(self, wanted: Sequence[Any], with_new_seeds: bool) -> None:
        """Load these models in the place of any others. `with_new_seeds` reseeds those that seed at load."""
        if self._held != list(wanted):
            self._everywhere("hold_here", [(wanted, with_new_seeds)] * self.copies)

    def reseed(self) -> None:
        """Seed every process's generators anew, each with seeds of its own."""
        self._everywhere("seed_here", [([fresh_seed() for _ in range(3)],) for _ in range(self.copies)])

    def answer(self, side: int, kind: str, requests: list[Any]) -> list[Any]:
        """Return one model's response to each request. All are of this kind, such as `loglikelihood`."""
        if self._ranks is None or is_api(self.lms[side]):
            return self.answer_here(side, kind, requests)
        bare, copies = [replace(request, doc={}, resps=[]) for request in requests], self.copies
        shares = self._everywhere("answer_here", [(side, kind, bare[rank::copies]) for rank in range(copies)])
        return [shares[place % copies][place // copies] for place in range(len(requests))]

    def _everywhere(self, method: str, arguments: Sequence[Sequence[Any]]) -> list[Any]:
        if self._ranks is None:
            return [getattr(self, method)(*arguments[0])]
        return self._ranks.on_all(self, method, arguments)

    def hold_here(self, wanted: Sequence[Any], with_new_seeds: bool) -> None:
        """`hold`, in this process alone."""
        loaded_here = any(isinstance(model, LmEvalModel) and not is_api(model) for model in self._held)
        self.close()
        if loaded_here:
            free_memory()
        for model in wanted:
            opened = open_model(resumed(model) if with_new_seeds else model, self._tokenizer, self.batch_size)
            lm = self._stack.enter_context(opened)
            if is_api(lm) and lm not in self.lms:
                self._stack.enter_context(apis.shared(lm))
            self.lms.append(lm)
            self.searches.append(BatchSearch(lm) if BatchSearch.applies_to(lm) else None)
        self._held = list(wanted)

    def seed_here(self, seeds: Sequence[int]) -> None:
        """Seed this process's generators."""
        seed(seeds)

    def answer_here(self, side: int, kind: str, requests: list[Any]) -> list[Any]:
        """`answer`, in this process alone."""
        if not requests:
            return []
        search = self.searches[side]
        with search.for_list_of(kind) if search else nullcontext():
            return list(getattr(self.lms[side], kind)(requests))

    def close(self) -> None:
        """Let go of the open models."""
        self._held, self.lms, self.searches = (), [], []
        self._stack.close()
