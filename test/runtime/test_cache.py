import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import vyre_dialect
from benchmarks.programs import Matmul
from support.cases import case
from vyre_dialect.runtime.compilation import cache, compiler

SOURCE = Matmul(32, 32, 32).mlir()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def builds(folder, monkeypatch):
    seen, build = [], compiler.build
    monkeypatch.setattr(compiler, "build", lambda *arguments: seen.append(arguments) or build(*arguments))
    return seen


def test_a_hit_is_the_same_program(builds):
    loops = case("loops_dynamic")
    first, second = loops.compile(), loops.compile()
    assert len(builds) == 1
    assert (second.ptx, second.remarks, second.schedules) == (first.ptx, first.remarks, first.schedules)
    loops.check_run(second)


def test_a_hit_imports_no_xdsl(folder):
    vyre_dialect.compile(SOURCE, "sm_80")
    script = (
        "import sys, vyre_dialect; vyre_dialect.compile(sys.stdin.read(), 'sm_80'); sys.exit('xdsl' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], input=SOURCE, text=True, check=True)


def test_the_key_covers_source_options_and_compiler(builds, monkeypatch):
    vyre_dialect.compile(SOURCE, "sm_80")
    vyre_dialect.compile(SOURCE + " ", "sm_80")
    vyre_dialect.compile(SOURCE, "sm_86")
    vyre_dialect.compile(SOURCE, "sm_80", stages=2)
    vyre_dialect.compile(SOURCE, "sm_80", cache=False)
    monkeypatch.setattr(cache, "_compiler_stamp", lambda: ["edited"])
    vyre_dialect.compile(SOURCE, "sm_80")
    assert len(builds) == 6


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-100], lambda data: data.replace(b"mma.sync", b"mma.sink")]
)
def test_a_damaged_entry_is_replaced(folder, builds, damage):
    wanted = vyre_dialect.compile(SOURCE, "sm_80").ptx
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert vyre_dialect.compile(SOURCE, "sm_80").ptx == vyre_dialect.compile(SOURCE, "sm_80").ptx == wanted
    assert len(builds) == 2


def test_a_folder_that_cannot_be_made_is_a_miss(folder):
    folder.write_text("a file")
    assert "mma.sync" in vyre_dialect.compile(SOURCE, "sm_80").ptx


def test_readers_never_see_half_an_entry(folder):
    values = [letter * 200_000 for letter in "abcd"]
    cache.store("key", values[0])

    def churn(value):
        return {cache.store("key", value) or cache.load("key") for _ in range(20)}

    with ThreadPoolExecutor(len(values)) as pool:
        assert set().union(*pool.map(churn, values)) <= set(values)


def test_old_entries_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 8)
    for number in range(30):
        cache.store(str(number), number)
    assert 0 < len(list(folder.iterdir())) <= 8


def test_large_entries_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    for number in range(5):
        cache.store(str(number), "x" * 1000)
    assert len(list(folder.iterdir())) == 2


def test_an_entry_that_can_never_fit_spares_the_others(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    cache.store("small", 1)
    os.utime(folder / "small.vyre", (1, 1))
    cache.store("huge", "x" * 3000)
    assert (cache.load("small"), cache.load("huge")) == (1, None)


def test_an_interrupted_write_leaves_no_draft(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cache.store("key", 1)
    assert not list(folder.iterdir())


def test_the_draft_of_a_killed_process_goes_once_it_is_old(folder):
    folder.mkdir()
    for name in ("draft-old.vyre", "draft-new.vyre"):
        (folder / name).touch()
    os.utime(folder / "draft-old.vyre", (0, 0))
    cache.store("key", 1)
    assert {path.name for path in folder.iterdir()} == {"draft-new.vyre", "key.vyre"}
