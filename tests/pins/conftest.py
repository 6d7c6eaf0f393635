import pytest

from tests.pins.desk import Desk


@pytest.fixture
async def start(tmp_path):
    """Each call is another process on the same state folder."""
    desks = []

    def start(folder=tmp_path, **settings):
        desks.append(Desk(folder, **settings))
        return desks[-1]

    yield start
    for desk in desks:
        await desk.store.close()
