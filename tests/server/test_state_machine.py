"""Any order of asks, tells, retries, stops and restarts, on two replicas, against a plain model."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from faqserve.service.contents import ExportQuery
from faqserve.service.idempotency import IdempotencyKey
from faqserve.service.sessions import NewSession
from faqserve.service.state import Turn
from tests.server.samples import assert_follows_from_draws, fitted, told, upload

REPLICAS = st.integers(0, 1)


def test_sessions_as_a_state_machine(make_service):
    replicas = [make_service(), make_service(start=False)]
    replicas[0].banks.replace("b", upload(questions=30))
    fitted(replicas[0], "b")
    _, archive = replicas[0].contents.export("b", ExportQuery())

    class Machine(RuleBasedStateMachine):
        @initialize(budget=st.sampled_from([None, 6, 20]), max_pending=st.sampled_from([2, 256]))
        def begin(self, budget, max_pending):
            options = {"budget": budget, "max_pending": max_pending, "seed": 0}
            self.id = replicas[0].sessions.create(NewSession(bank="b", model="m", **options))["id"]
            self.asked, self.free, self.scores, self.sent = [], set(), {}, []
            self.final = None

        def take(self, replica, turn):
            key = IdempotencyKey(f"{self.id}-{len(self.sent)}", "content")
            answer = replicas[replica].live.take_turn(self.id, turn, key)
            self.sent.append((turn, key, answer))
            for question in (question["id"] for question in answer["questions"]):
                assert question not in self.scores and self.final is None
                assert question in self.free or question not in self.asked, "a leased question went out again"
                self.free.discard(question)
                self.asked += [] if question in self.asked else [question]
            if answer["session"]["status"] == "finished":
                self.final = self.final or answer["session"]["result"]
            return answer

        @rule(replica=REPLICAS, count=st.integers(1, 8), reclaim=st.booleans())
        def ask(self, replica, count, reclaim):
            self.free |= set(self.asked) if reclaim else set()
            self.take(replica, Turn(ask=count, reclaim=reclaim))

        @precondition(lambda self: self.asked)
        @rule(replica=REPLICAS, data=st.data(), count=st.integers(0, 3))
        def tell(self, replica, data, count):
            scores = data.draw(st.dictionaries(st.sampled_from(self.asked), st.sampled_from([0.0, 0.5, 1.0])))
            failed = data.draw(st.lists(st.sampled_from(self.asked), max_size=2))
            conflicts = [
                question for question, score in scores.items() if self.scores.get(question, score) != score
            ]
            self.scores, self.free = scores | self.scores, self.free | set(failed)
            assert self.take(replica, told(scores, failed=failed, ask=count))["conflicts"] == conflicts

        @precondition(lambda self: self.sent)
        @rule(replica=REPLICAS, data=st.data())
        def retry(self, replica, data):
            turn, key, answer = self.sent[data.draw(st.integers(0, len(self.sent) - 1))]
            assert replicas[replica].live.take_turn(self.id, turn, key) == answer

        @precondition(lambda self: len(self.sent) > 5)
        @rule(replica=REPLICAS)
        def stop(self, replica):
            assert self.take(replica, Turn(stop=True))["session"]["status"] == "finished"

        @rule(replica=REPLICAS)
        def restart(self, replica):
            for cache in (replicas[replica].live.cache, replicas[replica].bank_cache.cache):
                cache.drop(lambda slot: True)

        @invariant()
        def the_store_agrees_with_the_model(self):
            session = replicas[0].sessions.get(self.id)
            assert session["result"]["scored"] == len(self.scores)
            if self.final is None:
                assert session["pending"] == [
                    question for question in self.asked if question not in self.scores
                ]
            else:
                assert all(
                    session["result"][name] == self.final[name] for name in ("estimate", "low", "high")
                )

        def teardown(self):
            for replica in replicas if hasattr(self, "id") else ():
                draws = replica.sessions.draws(self.id)["items"]
                assert [(d["question"], d["score"]) for d in draws] == [
                    (q, self.scores.get(q)) for q in self.asked
                ]
                assert_follows_from_draws(replica.sessions.get(self.id), draws, archive)

    run_state_machine_as_test(Machine, settings=settings(max_examples=20, stateful_step_count=25))
