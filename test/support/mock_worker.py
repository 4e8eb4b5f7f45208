"""A `Worker` each of whose processes has a mock H100 of its own."""

from contextlib import ExitStack
from functools import cache

from support import mock_cuda
from vyre_dialect.tools.worker import Worker

_until_the_process_ends = ExitStack()


class MockWorker(Worker):
    """`launches` has, for each piece of work, how many kernels it launched on the card."""

    def __init__(self):
        super().__init__()
        self.launches = []

    def start(self, generator, *arguments):
        super().start(_counting_launches, generator, arguments)

    def receive(self, seconds):
        value, launches = super().receive(seconds)
        self.launches.append(launches)
        return value


@cache
def _driver():
    return _until_the_process_ends.enter_context(mock_cuda.installed(sm=90, name="Mock H100"))


def _counting_launches(generator, arguments):
    calls = _driver().calls
    before = calls["cuLaunchKernel"]
    for value in generator(*arguments):
        yield value, calls["cuLaunchKernel"] - before
