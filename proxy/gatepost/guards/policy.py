"""Refuses what the policy denies, or could not decide."""

from gatepost.pipeline.call import Call
from gatepost.pipeline.guard import Guard
from gatepost.pipeline.refusal import Refusal
from gatepost.policy.judge import Judge, Verdict


class PolicyGuard(Guard):
    advisory = True

    def __init__(self, judge: Judge) -> None:
        self._judge = judge

    async def on_request(self, call: Call) -> None:
        verdict = call.decision
        if not isinstance(verdict, Verdict):
            call.decision = verdict = await self._judge.decide(call)
        if verdict.failure:
            raise verdict.failure
        if not verdict.allowed:
            raise Refusal("policy_denied", *(verdict.denials or ["no rule allows this call"]))
